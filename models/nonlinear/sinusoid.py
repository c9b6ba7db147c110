"""A sinusoid of unknown period."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.nonlinear.basis import NonlinearBasis, ParameterKind, RowSpacing
from truecurve.models.nonlinear.decay import Decay
from truecurve.models.nonlinear.growth import Growth
from truecurve.models.nonlinear.peak import Peak
from truecurve.models.nonlinear.product import Product
from truecurve.models.nonlinear.scans import find_max_frequency, scan_frequencies
from truecurve.models.nonlinear.term import SearchRanges, SortedResiduals
from truecurve.models.priors.prior import ParameterValues, Prior
from truecurve.models.priors.soft import TailedLogUniform

_MAX_PERIOD = 2  # in ranges of x


@stored("Sinusoid", "intercept", "period")
@dataclass(frozen=True, repr=False)
class Sinusoid(NonlinearBasis):
    """sin · sin(2π(x - x₀) / period) + cos · cos(2π(x - x₀) / period), where x₀ is the lowest x.

    A summary also has the `amplitude` and the `phase`, in radians, of amplitude · sin(2π(x - x₀) / period + phase).
    Multiply it by a `Decay`, a `Growth` or a `Peak` to give it that envelope.

    :param period: A number or a duration, or a prior in units of x (days, for dates). The default is
        log-uniform, from the shortest period that the rows resolve to twice the range of x,
        with an upper tail.
    """

    period: Any = None
    parameter_kinds: ClassVar[dict[str, ParameterKind]] = {"period": "length"}
    coefficient_names = ("sin", "cos")
    equation = "{sin} sin(2 pi {start} / {period}) + {cos} cos(2 pi {start} / {period})"
    max_coefficient_sd = 100.0

    def build_default_priors(self, spacing: RowSpacing) -> dict[str, Prior]:
        return {
            "period": TailedLogUniform(
                min(1 / find_max_frequency(spacing.x), spacing.range), _MAX_PERIOD * spacing.range
            )
        }

    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        half_phase = (x - p["low"]) * (np.pi / p["period"])
        if xp is not np:
            return [xp.sin(2 * half_phase), xp.cos(2 * half_phase)]
        tangent = np.tan(half_phase)  # NumPy's is several times faster than its sine and cosine
        one_plus_cosine = 2 / (1 + tangent * tangent)
        return [tangent * one_plus_cosine, one_plus_cosine - 1]

    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        (sine, cosine), omega = self.compute_columns(x, p, np), 2 * np.pi / p["period"]
        return [omega * cosine, -omega * sine]

    def compute_antiderivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        (sine, cosine), omega = self.compute_columns(x, p, np), 2 * np.pi / p["period"]
        return [-cosine / omega, sine / omega]

    def compute_quantities(self, p: ParameterValues) -> ParameterValues:
        phasor = p["sin"] + 1j * p["cos"]
        return {"amplitude": np.abs(phasor), "phase": phasor}

    def propose_starts(self, ranges: SearchRanges, residuals: SortedResiduals) -> ParameterValues:
        min_period, max_period = ranges["period"]
        return {"period": 1 / scan_frequencies(residuals, 1 / max_period, 1 / min_period)}

    def __rmul__(self, other: object) -> Basis:
        if isinstance(other, Decay | Growth | Peak) and len(other.parts) == 1:
            return Product(other, self)
        return super().__rmul__(other)

    __mul__ = __rmul__
