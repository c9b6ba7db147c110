"""Two-dimensional Chebyshev approximation of an expensive smooth function from R² to Rⁿ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from truecurve.common.arrays import Array

type SmoothFunction = Callable[[Array], Array]  # from points (n, 2) to values (n, outputs)

_SKETCH_SIZE = 160  # of the randomized SVD, and so the maximum rank of the outputs
_TEST_POINT_COUNT = 16
_ORDER_MULTIPLIERS = 1.0, 1.4


@dataclass(frozen=True, eq=False)
class ChebyshevApproximation:
    """values = Σ_jk T_j(u) T_k(v) coefficients[j, k] · output_basis.

    (u, v) is the point, mapped from the box [low, high] to [-1, 1]².
    """

    low: Array
    high: Array
    coefficients: Array
    output_basis: Array

    @classmethod
    def from_function(
        cls, function: SmoothFunction, low: Array, high: Array, orders: Array, tolerance: float
    ) -> Self | None:
        """Fit an approximation, or return None if its error at random test points is not below `tolerance`."""
        test_points = low + (high - low) * np.random.default_rng(0).random((_TEST_POINT_COUNT, 2))
        for multiplier in _ORDER_MULTIPLIERS:
            approximation = cls._interpolate_at_nodes(
                function, low, high, np.ceil(multiplier * orders).astype(int), tolerance
            )
            if np.abs(approximation(test_points) - function(test_points)).max() < tolerance:
                return approximation
        return None

    @classmethod
    def _interpolate_at_nodes(
        cls, function: SmoothFunction, low: Array, high: Array, orders: Array, tolerance: float
    ) -> Self:
        nodes = [chebpts1(order) for order in orders]
        unit_points = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, 2)
        values = function(low + (high - low) * (unit_points + 1) / 2)
        if values.shape[1] > _SKETCH_SIZE:
            sketch = np.random.default_rng(0).standard_normal((_SKETCH_SIZE, len(values))) @ values
            subspace = np.linalg.qr(sketch.T).Q
        else:
            subspace = np.eye(values.shape[1])
        left, singular_values, right = np.linalg.svd(values @ subspace, full_matrices=False)
        is_retained = (
            np.abs(left).max(axis=0) * singular_values * np.abs(right @ subspace.T).max(axis=1)
            > tolerance / 4
        )
        u_transform, v_transform = (np.linalg.inv(chebvander(points, len(points) - 1)) for points in nodes)
        coefficients = v_transform @ (
            u_transform @ (left * singular_values)[:, is_retained].reshape(orders[0], -1)
        ).reshape(*orders, -1)
        return cls(low, high, coefficients, right[is_retained] @ subspace.T)

    @property
    def cost(self) -> float:
        """The approximate evaluation time per point, in microseconds."""
        return (self.coefficients.size + self.output_basis.size) / 2e4

    def is_in_domain(self, points: Array) -> Array:
        return np.asarray(((points >= self.low) & (points <= self.high)).all(axis=1))

    def __call__(self, points: Array) -> Array:
        unit_points = 2 * (points - self.low) / np.maximum(self.high - self.low, 1e-300) - 1
        u_basis, v_basis = map(
            _evaluate_polynomials, unit_points.clip(-1, 1).T, self.coefficients.shape[:2], strict=True
        )
        u_sums = (u_basis @ self.coefficients.reshape(len(self.coefficients), -1)).reshape(
            len(points), *self.coefficients.shape[1:]
        )
        return np.asarray((v_basis[:, None] @ u_sums)[:, 0] @ self.output_basis)


def _evaluate_polynomials(points: Array, count: int) -> Array:
    """T_j(cos a) = Re exp(ia)^j for j < `count`, as (point, j). A cumulative product is faster than cosines."""
    powers = np.empty((len(points), count), complex)
    powers[:, 0], powers[:, 1:] = 1, np.exp(1j * np.arccos(points))[:, None]
    return np.ascontiguousarray(np.multiply.accumulate(powers, axis=1, out=powers).real)
