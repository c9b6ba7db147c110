"""A basis whose columns are the columns of x."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.term import Term
from truecurve.models.data.domain import Domain


@stored("Linear", "intercept")
@dataclass(frozen=True, repr=False)
class Linear(Basis):
    """φ_j(x) = column j of x, which has shape (rows, columns)."""

    _: KW_ONLY
    intercept: bool = True

    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        midpoint = np.atleast_1d(domain.low + domain.high) / 2
        return (CentredTerm(domain.axis.names, midpoint * intercept),)


@stored("CentredTerm", "names", "midpoint")
@dataclass(frozen=True, eq=False)
class CentredTerm(Term):
    """The columns of x minus their midpoints. Uncentred, they may be nearly collinear with the constant."""

    names: tuple[str, ...]
    midpoint: Array
    is_standardized = True

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names

    @property
    def unpenalized_groups(self) -> list[range]:
        return [range(len(self.labels))]

    def compute_columns(self, x: Array) -> Array:
        return np.asarray(self.compute_basis(x) - self.midpoint)

    def compute_derivatives(self, x: Array) -> Array:
        return np.ones((len(x), 1))

    def compute_integrals(self, low: float, high: float) -> Array:
        return (high - low) * ((low + high) / 2 - self.midpoint)

    def compute_basis(self, x: Array) -> Array:
        return x.reshape(len(x), len(self.names))

    def build_weight_transform(self) -> Array:
        return np.vstack([-self.midpoint, np.eye(len(self.names))])
