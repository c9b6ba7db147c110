"""A trapezoid grid that gives the quantiles of a unimodal density in up to three dimensions, with no sampling."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.grid_quantiles import GridQuantiles, compute_grid_quantiles
from truecurve.inference.integration.modes import Mode
from truecurve.inference.integration.result import TARGET_ERROR
from truecurve.inference.integration.sample import TAIL_QUANTILE_SENSITIVITY

MAX_PRODUCT_DIMENSION = 3
_SINH_SCALE = 4.0  # in sds; stored grids depend on it
_INITIAL_STEP, _INITIAL_RADIUS = 0.5, 9  # in u, and in steps
_EXTENSION = 3  # steps
_STEP_RATIO = 0.7
_MAX_POINTS = 100_000
_MAX_COST = 5e6  # microseconds of one refinement; see `Density.cost`
_MAX_EDGE_MASS = 3e-6
_MIN_NODE_MASS = 1e-8
_MAX_NODE_ERROR = 1e-3  # of the moments on every second node, for those to serve as the small rule
_MAX_COARSE_ERROR = 0.03  # the trapezoid rule's error is then about the square of this or less
_PROBABILITIES = np.array([0.025, 0.16, 0.5, 0.84, 0.975])


class GridRule(NamedTuple):
    """`points` is (node, coordinate), and `weights` has the shape of the grid."""

    points: Array
    weights: Array

    def compute_quantiles(self, means: Array, variances: Array | None, probabilities: Array) -> GridQuantiles:
        """`means` and `variances` are (quantity, node)."""
        shape = len(means), *self.weights.shape
        variances = None if variances is None else variances.reshape(shape)
        return compute_grid_quantiles(self.weights, means.reshape(shape), variances, probabilities)


@stored("ProductGrid", "mode", "origin", "step", "log_masses")
@dataclass(frozen=True, eq=False)
class ProductGrid:
    """Nodes at u = origin + step × index, in the sinh coordinates of `mode`. The last axis is the first coordinate.

    The root of `mode` is upper triangular, so consecutive nodes differ only in that coordinate.
    """

    mode: Mode
    origin: Array
    step: float
    log_masses: Array  # NaN where not yet evaluated

    @cached_property
    def points(self) -> Array:
        """As (*grid, coordinate)."""
        offsets = (
            z[..., None] * column
            for z, column in zip(np.ix_(*self._whitened_axes), self.mode.root.T[::-1], strict=True)
        )
        return np.asarray(sum(offsets, self.mode.position))

    @cached_property
    def weights(self) -> Array:
        masses = np.exp(self.log_masses - self.log_masses.max())
        return np.asarray(masses / masses.sum())

    @property
    def log_evidence(self) -> float:
        return float(self.log_masses.max() - np.log(self.weights.max()))

    @cached_property
    def error(self) -> float:
        """In posterior sds: that of the coordinates' quantiles, and the effect of the mass beyond the edges."""
        if not self._coarse_error < _MAX_COARSE_ERROR:
            return np.inf
        rule = self.get_rule()
        errors = rule.compute_quantiles(rule.points.T, None, _PROBABILITIES).errors
        return float(
            errors.max() + self._coarse_error**2 + TAIL_QUANTILE_SENSITIVITY * self._edge_masses.sum()
        )

    @cached_property
    def nodes(self) -> tuple[Array, Array]:
        """A small rule: in three dimensions every second node, if that is accurate enough."""
        stride = 2 if self.weights.ndim > 2 and self._coarse_error < _MAX_NODE_ERROR else 1
        points, weights = (array[self._get_slices(stride)] for array in (self.points, self.weights))
        has_mass = weights > _MIN_NODE_MASS
        return points[has_mass], weights[has_mass] / weights[has_mass].sum()

    def get_rule(self, stride: int = 1) -> GridRule:
        """The nodes at every `stride`th value of the first coordinate."""
        weights = self.weights[..., ::stride]
        return GridRule(self.points[..., ::stride, :].reshape(weights.size, -1), weights / weights.sum())

    def evaluate_missing(self, density: Density) -> Self:
        log_slopes = [np.log(self.step * np.hypot(1, z / _SINH_SCALE)) for z in self._whitened_axes]
        log_volumes = reduce(np.add.outer, log_slopes) + np.linalg.slogdet(self.mode.root).logabsdet
        log_masses, is_missing = self.log_masses.copy(), np.isnan(self.log_masses)
        log_masses[is_missing] = density.evaluate(self.points[is_missing]) + log_volumes[is_missing]
        evaluated = replace(self, log_masses=log_masses)
        vars(evaluated).update(points=self.points)
        return evaluated

    def extend_edges(self) -> Self | None:
        """Add nodes beyond each edge that has mass; None if there is no such edge."""
        if not (padding := _EXTENSION * (self._edge_masses > _MAX_EDGE_MASS)).any():
            return None
        log_masses = np.pad(self.log_masses, padding, constant_values=np.nan)
        return replace(self, origin=self.origin - self.step * padding[::-1, 0], log_masses=log_masses)

    def reduce_step(self) -> Self:
        shape = np.ceil((np.array(self.log_masses.shape) - 1) / _STEP_RATIO).astype(int) + 1
        return replace(self, step=_STEP_RATIO * self.step, log_masses=np.full(shape, np.nan))

    @cached_property
    def _whitened_axes(self) -> list[Array]:
        """a sinh(u / a) along each axis, in sds of `mode`."""
        pairs = zip(self.origin[::-1], self.log_masses.shape, strict=True)
        return [
            _SINH_SCALE * np.sinh((start + self.step * np.arange(size)) / _SINH_SCALE)
            for start, size in pairs
        ]

    @cached_property
    def _edge_masses(self) -> Array:
        """As (axis, end)."""
        axes = range(self.weights.ndim)
        return np.array([[self.weights.take(end, axis).sum() for end in (0, -1)] for axis in axes])

    @cached_property
    def _coarse_error(self) -> float:
        """The largest change in the evidence and the whitened moments from keeping every second node."""
        changes, slices = -self.weights, self._get_slices(2)
        changes[slices] += 2**changes.ndim * self.weights[slices]
        marginals = (
            np.moveaxis(changes, axis, 0).reshape(size, -1).sum(axis=1)
            for axis, size in enumerate(changes.shape)
        )
        moments = (np.array([z**0, z, np.hypot(1, z)]) for z in self._whitened_axes)
        return float(np.abs(list(map(np.matvec, moments, marginals, strict=True))).max())

    def _get_slices(self, stride: int) -> tuple[slice, ...]:
        return (slice(None, None, stride),) * self.log_masses.ndim


@np.errstate(all="ignore")
def build_product_grid(density: Density, mode: Mode, points_per_cost: int = 1) -> ProductGrid | None:
    """Extend and refine a grid about `mode` until its error meets the target. None if that takes too many nodes.

    :param points_per_cost: The number of consecutive nodes that cost as much as one point of `density`.
    """
    covariance = mode.root @ mode.root.T
    if points_per_cost > 1:  # a quantity of the first coordinate alone is then constant along the other axes
        covariance[0, 1:] = covariance[1:, 0] = 0
    mode, dimension = (
        replace(mode, root=np.linalg.cholesky(covariance[::-1, ::-1])[::-1, ::-1]),
        density.dimension,
    )
    origin, shape = (
        np.full(dimension, -_INITIAL_STEP * _INITIAL_RADIUS),
        (2 * _INITIAL_RADIUS + 1,) * dimension,
    )
    grid = ProductGrid(mode, origin, _INITIAL_STEP, np.full(shape, np.nan))
    max_points = np.clip(_MAX_COST * points_per_cost / density.cost, 2 * grid.log_masses.size, _MAX_POINTS)
    while grid.log_masses.size <= max_points and np.isfinite(
        (grid := grid.evaluate_missing(density)).log_evidence
    ):
        if extended := grid.extend_edges():
            grid = extended
        elif grid.error < TARGET_ERROR:
            return grid
        else:
            grid = grid.reduce_step()
    return None
