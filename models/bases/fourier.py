"""Sines and cosines of a known period."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from truecurve.common.arguments import MAX_WEIGHTS, validate_integer
from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.term import Term
from truecurve.models.data.axis import as_length
from truecurve.models.data.domain import Domain


@stored("Fourier", "harmonics", "period", "intercept")
@dataclass(frozen=True, repr=False)
class Fourier(Basis):
    """sin(2πjx / period) and cos(2πjx / period) for j = 1..harmonics.

    When x holds dates or durations, the period is a duration: a timedelta, or text such as "365.25D".
    """

    harmonics: int
    period: Any
    _: KW_ONLY
    intercept: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "harmonics", validate_integer("harmonics", self.harmonics, 1, (MAX_WEIGHTS - 1) // 2)
        )
        object.__setattr__(self, "period", as_length("period", self.period))

    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        domain.check_single_column("Fourier")
        return (FourierTerm(self.harmonics, domain.axis.convert_length("period", self.period)),)


@stored("FourierTerm", "harmonics", "period")
@dataclass(frozen=True, eq=False)
class FourierTerm(Term):
    harmonics: int
    period: float
    # If x covers only part of the period, least squares is ill-conditioned in the rest.
    min_rms = 0.01

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"{name} {j + 1}" for j in range(self.harmonics) for name in ("sin", "cos"))

    def compute_columns(self, x: Array) -> Array:
        return self._differentiate(x, 0)

    def compute_derivatives(self, x: Array) -> Array:
        return self._differentiate(x, 1)

    def compute_integrals(self, low: float, high: float) -> Array:
        return np.asarray(np.diff(self._differentiate(np.array([low, high]), -1), axis=0)[0])

    @property
    def unpenalized_groups(self) -> list[range]:
        return [range(2 * self.harmonics)]

    @property
    def relative_sds(self) -> Array:
        """The prior sd of harmonic j is 1/j times that of the first, for any phase."""
        return 1 / np.repeat(np.arange(1.0, self.harmonics + 1), 2)

    def _differentiate(self, x: Array, order: int) -> Array:
        """Return the imaginary and real parts of (iω)^order exp(iωx). Order -1 is the antiderivative."""
        frequency = 2j * np.pi * np.arange(1, self.harmonics + 1) / self.period
        phasors = np.exp(np.mod(x, self.period)[:, None] * frequency) * frequency**order
        return np.stack([phasors.imag, phasors.real], axis=-1).reshape(len(x), 2 * self.harmonics)
