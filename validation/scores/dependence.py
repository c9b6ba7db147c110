"""How joint scores depart from N(0, I) when the reference is an integral."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.integration.result import PosteriorIntegral

_MAX_SCORE = 3.5  # beyond it, weighted points do not resolve the tail of a CDF


class Distribution1D(Protocol):
    def quantile(self, probabilities: Any) -> Array: ...

    def to_normal_scores(self, values: Any) -> Array: ...


def compute_normal_scores(marginal: Distribution1D, values: Array) -> Array:
    """Return Φ⁻¹(CDF(values)), extrapolated by arcsinh beyond ±3.5 so that outlying draws stay distinct."""
    lowest, low, high, highest = marginal.quantile(
        special.ndtr([-_MAX_SCORE, 1 - _MAX_SCORE, _MAX_SCORE - 1, _MAX_SCORE])
    )
    clipped = np.clip(values, lowest, highest)
    scores, is_clipped = np.array(marginal.to_normal_scores(clipped)), clipped != values
    overshoot = values[is_clipped] - clipped[is_clipped]
    # The tail of a quantity that concentrates at a bound has zero width.
    tail_scale = np.maximum(np.where(overshoot > 0, highest - high, low - lowest), 1e-6 * (high - low))
    scores[is_clipped] += np.arcsinh(overshoot / tail_scale)
    return scores


@dataclass(frozen=True, eq=False)
class Dependence:
    """The first coordinates of the joint scores at the points of an integral, as (coordinate, point).

    They have mean 0 and covariance I, but are not jointly Gaussian. The other coordinates (all, if `points`
    is empty) are N(0, I) and independent of them.
    """

    points: Array = field(default_factory=lambda: np.empty((0, 0)))
    integral: PosteriorIntegral | None = None

    @cached_property
    def third_moments(self) -> Array:
        """E[z_i z_j z_k]."""
        size = len(self.points)
        return np.reshape([self._weighted_points * row @ self.points.T for row in self.points], (size,) * 3)

    @cached_property
    def radial_third_moments(self) -> Array:
        """E[z_i ‖z‖²]."""
        return np.asarray(self._weighted_points @ self._squared_norms)

    @cached_property
    def excess_kurtosis(self) -> float:
        """Mardia's excess kurtosis: E‖z‖⁴ minus its value for a Gaussian."""
        size = len(self.points)
        return float(np.sum(self._weighted_points * self.points * self._squared_norms) - size * (size + 2))

    def compute_squared_radius(self, joint: Array) -> Array:
        """Return ‖z‖² for `joint` (dimension, draw), with the dependent coordinates' term mapped to a χ²."""
        size = len(self.points)
        squared_radius = np.einsum("dn,dn->n", joint[size:], joint[size:]).astype(np.float64)
        if size:
            scores = self._radius_transform(np.sum(joint[:size] ** 2, axis=0))
            squared_radius += special.chdtri(size, special.ndtr(-np.minimum(scores, 30)))
        return np.asarray(squared_radius)

    def project(self, joint: Array, direction: Array) -> Array:
        """Project `joint` onto the unit `direction`, with the dependent coordinates' term made Gaussian."""
        size = len(self.points)
        projected, head = direction[size:] @ joint[size:], direction[:size]
        if head.any():
            projected = projected + np.linalg.norm(head) * self._fit_transform(head @ self.points)(
                head @ joint[:size]
            )
        return np.asarray(projected, dtype=np.float64)

    @cached_property
    def _weighted_points(self) -> Array:
        return self.points if self.integral is None else self.points * self.integral.weights

    @cached_property
    def _squared_norms(self) -> Array:
        return np.asarray(np.sum(self.points**2, axis=0))

    @cached_property
    def _radius_transform(self) -> Callable[[Array], Array]:
        return self._fit_transform(self._squared_norms)

    def _fit_transform(self, at_points: Array) -> Callable[[Array], Array]:
        assert self.integral is not None
        marginal = self.integral.compute_marginal(at_points)
        return lambda values: compute_normal_scores(marginal, values.astype(np.float64))
