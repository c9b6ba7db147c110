"""A spline's second differences beyond one end. No row depends on them, so they keep their prior."""

from dataclasses import dataclass

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.models.bases.functionals import LinearFunctional, build_log_quadrature

_PANEL_COUNT = 32  # gives the variance of an area in log x to about six digits


@dataclass(frozen=True)
class SplineExtrapolationPrior:
    """Second difference j = 1, 2, … is at start + j · step, and is N(0, sd² / α) independently of the weights.

    `step` is negative at the lower end. With `is_log`, `start` and `step` are in log x. Points are in x.
    """

    start: float
    step: float
    sd: float
    is_log: bool

    def compute_distance(self, x: Array) -> Array:
        """Return the distance of x beyond `start`, in steps, clipped at 0."""
        return np.asarray(np.maximum(((np.log(x) if self.is_log else x) - self.start) / self.step, 0))

    def compute_variance(self, functional: LinearFunctional, points: Array) -> Array:
        """Return the variance added to the functional at each point, at α = 1."""
        distance = self.compute_distance(points).reshape(len(points), 2 if functional == "area" else 1)
        indices, variance = np.flatnonzero(distance.any(axis=1)), np.zeros(len(points))
        if functional == "area" and self.is_log:
            variance[indices] = [self._compute_log_area_variance(*limits) for limits in distance[indices]]
            return variance
        for rows in (indices[chunk] for chunk in iter_chunks(len(indices))):
            nodes, weights = _build_sum_rule(np.sort(_find_edges(distance[rows])))
            effects = self._compute_effects(functional, points[rows], nodes)
            variance[rows] = np.sum(weights * effects**2, axis=1)
        return variance

    def compute_covariance_root(self, functional: LinearFunctional, points: Array) -> Array:
        """Return L, with a row per value or slope, such that LLᵀ is the added covariance at α = 1."""
        nodes, weights = _build_sum_rule(np.unique(_find_edges(self.compute_distance(points))))
        effects = self._compute_effects(functional, points, nodes[weights > 0])
        return np.asarray(np.sqrt(weights[weights > 0]) * effects)

    def _compute_effects(self, functional: LinearFunctional, points: Array, nodes: Array) -> Array:
        """Return the effect on the functional at each point of a second difference of one sd at each node."""
        distance = self.compute_distance(points)
        if functional == "area":
            low, high = (_integrate_hat(end[:, None] - nodes, 3) for end in distance.T)
            return np.asarray(self.sd * self.step * (high - low))
        if functional == "value":
            return self.sd * _integrate_hat(distance[:, None] - nodes, 2)
        x_per_step = self.step * (points[:, None] if self.is_log else 1.0)
        return np.asarray(self.sd * _integrate_hat(distance[:, None] - nodes, 1) / x_per_step)

    def _compute_log_area_variance(self, low: float, high: float) -> float:
        x, weights = build_log_quadrature(self.start + self.step * np.linspace(low, high, _PANEL_COUNT + 1))
        return float(np.sum((weights @ self.compute_covariance_root("value", x)) ** 2))


def _integrate_hat(v: Array, order: int) -> Array:
    """Integrate the hat function max(1 - |v|, 0), a column's second derivative, `order` = 1 to 3 times."""
    clipped = v.clip(-1, 1)
    inside = ((clipped + 1) ** (order + 1) - 2 * clipped.clip(0) ** (order + 1)) / (2, 6, 24)[order - 1]
    excess = (v - 1).clip(0)
    return np.asarray(inside + (0.0, excess, excess + excess**2 / 2)[order - 1])


def _find_edges(distance: Array) -> Array:
    """Return the indices j between which the effects are quadratic in j. Beyond the last they are zero."""
    floor = np.floor(distance)
    edges = [np.ones_like(floor[..., :1]), floor, floor + 1, floor + 2]
    return np.asarray(np.concatenate(edges, axis=-1).clip(1))


def _build_sum_rule(edges: Array) -> tuple[Array, Array]:
    """Return Gauss summation nodes and weights: three per interval of j, exact for a quintic."""
    count, midpoint = np.diff(edges), (edges[..., 1:] + edges[..., :-1] - 1) / 2
    offset_squared = np.maximum((3 * count**2 - 7) / 20, 0.25)
    outer_weight, offset = count * (count**2 - 1) / (24 * offset_squared), np.sqrt(offset_squared)
    nodes = np.concatenate([midpoint - offset, midpoint, midpoint + offset], axis=-1)
    return nodes, np.concatenate([outer_weight, count - 2 * outer_weight, outer_weight], axis=-1)
