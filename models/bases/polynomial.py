"""Polynomials, computed in a Newton basis on nodes chosen from the data, or in the Legendre basis."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.polynomial import legendre, polynomial
from scipy.linalg import blas

from truecurve.common.arguments import MAX_WEIGHTS, validate_integer
from truecurve.common.arrays import Array
from truecurve.common.double_double import two_product
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.term import Term
from truecurve.models.data.domain import Domain


@stored("Polynomial", "degree", "intercept")
@dataclass(frozen=True, repr=False)
class Polynomial(Basis):
    """φ_j(x) = x^j for j = 0..degree, or from j = 1 with `intercept=False`."""

    degree: int
    _: KW_ONLY
    intercept: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", validate_integer("degree", self.degree, 0, MAX_WEIGHTS - 1))

    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        if self.degree == 0:
            return ()
        domain.check_single_column("Polynomial")
        return (build_newton_term(domain, self.degree, intercept),)

    def build_standard_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        if self.degree == 0:
            return ()
        domain.check_single_column("Polynomial")
        low, high = float(domain.low), float(domain.high)
        half_width = (high - low) / 2 or abs(low) or 1.0
        return (LegendreTerm(domain.axis.names[0], self.degree, (low + high) / 2, half_width, not intercept),)


@dataclass(frozen=True, eq=False)
class PolynomialTerm(Term):
    """The powers of x from 1 to `degree`, in a well-conditioned basis."""

    name: str

    @property
    @abstractmethod
    def degree(self) -> int: ...

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.name, *(f"{self.name}^{power}" for power in range(2, self.degree + 1)))

    @property
    def unpenalized_groups(self) -> list[range]:
        """The linear and the quadratic column."""
        return [range(column, column + 1) for column in range(min(self.degree, 2))]

    def compute_integrals(self, low: float, high: float) -> Array:
        """Gauss-Legendre quadrature, which is exact for polynomials."""
        points, weights = legendre.leggauss(self.degree // 2 + 1)
        half_width = (high - low) / 2
        return np.asarray(half_width * weights @ self.compute_columns(low + half_width * (points + 1)))

    def compute_basis(self, x: Array) -> Array:
        return np.asarray(polynomial.polyvander(x, self.degree)[:, 1:])

    def compute_basis_error(self, x: Array) -> Array:
        power, errors = x, [np.zeros_like(x)]
        for _ in range(self.degree - 1):
            power, rounding = two_product(power, x)
            errors.append(errors[-1] * x + rounding)
        return np.column_stack(errors)


@stored("NewtonTerm", "name", "nodes", "scales")
@dataclass(frozen=True, eq=False)
class NewtonTerm(PolynomialTerm):
    """Column j is Π_{i≤j} scale_i (x - node_i).

    The nodes are data points, so the columns stay well conditioned wherever the data lie, and those
    past the number of distinct x vanish exactly. The scales are powers of two and add no rounding.
    """

    nodes: Array
    scales: Array

    @property
    def degree(self) -> int:
        return len(self.nodes)

    def compute_columns(self, x: Array) -> Array:
        columns = x - self.nodes[:, None]
        columns *= self.scales[:, None]
        for j in range(1, len(columns)):
            columns[j] *= columns[j - 1]
        return np.asarray(columns.T)

    def compute_derivatives(self, x: Array) -> Array:
        value, slope, slopes = np.ones_like(x), np.zeros_like(x), []
        for node, scale in zip(self.nodes, self.scales, strict=True):
            value, slope = value * (x - node) * scale, (slope * (x - node) + value) * scale
            slopes.append(slope)
        return np.column_stack(slopes)

    def build_weight_transform(self) -> Array:
        return expand_newton_basis(lambda powers: np.concatenate([[0.0], powers]), self.nodes, self.scales)[
            :, 1:
        ]


@stored("LegendreTerm", "name", "order", "midpoint", "half_width", "through_origin")
@dataclass(frozen=True, eq=False)
class LegendreTerm(PolynomialTerm):
    """Column j is P_j(u), with u = (x - midpoint) / half_width; without a constant, (x / max|x|) P_{j-1}(u).

    The default prior is diagonal in these, so it stays well conditioned at any degree and for any rows.
    """

    order: int
    midpoint: float
    half_width: float
    through_origin: bool

    @property
    def degree(self) -> int:
        return self.order

    @property
    def relative_sds(self) -> Array:
        """√(2j + 1) / j: the prior rms of degree j is 1/j times that of the linear term."""
        power = np.arange(1, self.order + 1)
        return np.asarray(np.sqrt(2 * power + 1) / power)

    def compute_columns(self, x: Array) -> Array:
        rows = self._evaluate_legendre(x)
        return np.asarray((rows[:-1] * (x / self._max_abs_x) if self.through_origin else rows[1:]).T)

    def compute_derivatives(self, x: Array) -> Array:
        """Use the recurrence P'_{j+1} = P'_{j-1} + (2j + 1) P_j."""
        rows = self._evaluate_legendre(x)
        slopes = np.zeros((self.order + 2, len(x)))
        for j in range(self.order):
            slopes[j + 1] = slopes[j - 1] + (2 * j + 1) * rows[j] / self.half_width
        if self.through_origin:
            return np.asarray((rows[:-1] + x * slopes[:-2]).T / self._max_abs_x)
        return slopes[1:-1].T

    def build_weight_transform(self) -> Array:
        powers = np.zeros((self.order + 2, self.order + 2))  # row j: P_j's coefficients, from x^-1 (zero)
        powers[0, 1] = 1.0
        for j in range(self.order):
            times_u = (powers[j, :-1] - self.midpoint * powers[j, 1:]) * (
                (2 * j + 1) / (j + 1) / self.half_width
            )
            powers[j + 1, 1:] = times_u - j / (j + 1) * powers[j - 1, 1:]
        return powers[:-2, :-1].T / self._max_abs_x if self.through_origin else powers[1:-1, 1:].T

    @property
    def _max_abs_x(self) -> float:
        return abs(self.midpoint) + self.half_width

    def _evaluate_legendre(self, x: Array) -> Array:
        """Return the rows P_0 to P_order, by (j + 1) P_{j+1} = (2j + 1) u P_j - j P_{j-1}."""
        rows = np.empty((self.order + 1, len(x)))
        rows[0], rows[1] = 1.0, (x - self.midpoint) / self.half_width
        for j in range(1, self.order if len(x) else 0):
            row = np.multiply(rows[1], rows[j], out=rows[j + 1])
            blas.daxpy(rows[j - 1], blas.dscal((2 * j + 1) / (j + 1), row), a=-j / (j + 1))  # in place
        return rows


def build_newton_term(domain: Domain, degree: int, intercept: bool) -> NewtonTerm:
    """Choose Leja nodes: the smallest |x| first, then the x at which the previous column is largest."""
    x = domain.representative_x
    node = x[np.abs(x).argmin()] if intercept else 0.0
    column, nodes, scales = np.ones_like(x), [], []
    x_range = np.ptp(x) or np.abs(x).max() or 1.0
    for _ in range(degree):
        column = column * (x - node)
        index = np.abs(column).argmax()
        nodes.append(node)
        scales.append(2.0 ** -math.frexp(column[index] or x_range)[1])
        # Once every distinct x is a node, further nodes are arbitrary; near 0, T has least cancellation.
        column, node = column * scales[-1], x[index] if column[index] else np.clip(0.0, x.min(), x.max())
    return NewtonTerm(domain.axis.names[0], np.array(nodes), np.array(scales))


def expand_newton_basis(multiply_by_x: Callable[[Array], Array], nodes: Array, scales: Array) -> Array:
    """Column j holds the coefficients of Π_{i<j} scale_i (x - node_i) in another polynomial family."""
    matrix = np.zeros((len(nodes) + 1, len(nodes) + 1))
    matrix[0, 0] = 1.0
    for j, (node, scale) in enumerate(zip(nodes, scales, strict=True)):
        product = multiply_by_x(matrix[: j + 1, j])
        matrix[: len(product), j + 1] = product
        matrix[:, j + 1] = (matrix[:, j + 1] - node * matrix[:, j]) * scale
    return matrix
