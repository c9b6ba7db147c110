"""Gaussian radial basis functions."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from truecurve.common.arguments import MAX_WEIGHTS, validate_integer
from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.term import Term
from truecurve.models.data.axis import AxisPositions, as_length
from truecurve.models.data.columns import as_numbers_in_unit
from truecurve.models.data.domain import Domain


@stored("Radial", "centres", "width", "intercept")
@dataclass(frozen=True, repr=False)
class Radial(Basis):
    """φ_j(x) = exp(-(x - μ_j)² / (2 width²)) (PRML, equation 3.4).

    `centres` is the number of evenly spaced μ_j over the data's range, or for numeric x the μ_j themselves.
    `width` is their mean spacing unless given.
    """

    centres: Any
    width: Any = None
    _: KW_ONLY
    intercept: bool = True

    def __post_init__(self) -> None:
        if np.ndim(self.centres) == 0:
            centres: Any = validate_integer("centres", self.centres, 2, MAX_WEIGHTS - 1)
        else:
            centres = tuple(as_numbers_in_unit("centres", self.centres).values.tolist())
            if not centres or (self.width is None and len(set(centres)) < 2):
                raise ValueError(f"centres needs two distinct values, or one and a width; got {centres}.")
        object.__setattr__(self, "centres", centres)
        if self.width is not None:
            object.__setattr__(self, "width", as_length("width", self.width))

    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        domain.check_single_column("Radial")
        if isinstance(self.centres, int):
            centres = np.linspace(*domain.get_range("Radial"), self.centres)
        elif domain.axis.kind == "numbers":
            centres = AxisPositions(self.centres, zone=None).to_basis(domain.axis, "centres")
        else:
            raise ValueError(f"x holds {domain.axis.kind}, so centres must be a count, such as Radial(10).")
        if self.width is None:
            width = float(np.ptp(centres)) / (len(centres) - 1)
        else:
            width = domain.axis.convert_length("width", self.width)
        return (RadialBasisTerm(centres, width, has_auto_centres=isinstance(self.centres, int)),)


@stored("RadialBasisTerm", "centres", "width", "has_auto_centres")
@dataclass(frozen=True, eq=False)
class RadialBasisTerm(Term):
    centres: Array
    width: float
    has_auto_centres: bool

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"bump {j + 1}" for j in range(len(self.centres)))

    @property
    def extent(self) -> tuple[float, float] | None:
        return (self.centres[0], self.centres[-1]) if self.has_auto_centres else None

    @property
    def required_x(self) -> Array:
        return self.centres

    def compute_columns(self, x: Array) -> Array:
        return np.asarray(np.exp(-0.5 * self._standardize(x) ** 2))

    def compute_derivatives(self, x: Array) -> Array:
        return np.asarray(-self._standardize(x) / self.width * self.compute_columns(x))

    def compute_integrals(self, low: float, high: float) -> Array:
        from scipy.special import ndtr

        cdf_low, cdf_high = ndtr(self._standardize(np.array([low, high])))
        return np.asarray((cdf_high - cdf_low) * self.width * np.sqrt(2 * np.pi))

    def _standardize(self, x: Array) -> Array:
        return np.asarray((x[:, None] - self.centres) / self.width)
