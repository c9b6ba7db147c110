"""Trapezoidal quadrature for a unimodal density in one or two dimensions: few evaluations, and an accurate evidence."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, softmax

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.modes import Mode

MAX_GRID_DIMENSION = 2  # in three dimensions, a converged grid needs more points than importance sampling
SINH_SCALE = 2.0  # the spacing is uniform within about this many sds of the mode, and geometric beyond
LOG_MASS_CUTOFF = 18.0  # a cell whose log mass is this far below the maximum is negligible
MAX_COORDINATE = 30  # limit on |u|: over a million sds
MAX_GRID_POINTS = 20_000
GRID_BUDGET = 3e6  # microseconds
INTERPOLATION_TOLERANCE = 1e-3  # on ∫|p - interpolant|, for the interpolant of the previous grid
COARSE_GRID_TOLERANCE = 1e-4  # on the log evidence, for the previous grid to serve as the compressed rule
SPLINE_POWER = 8  # the spline interpolates p^(1/SPLINE_POWER), which is smooth and bounded where log p → -∞
SPLINE_COST = 0.3  # microseconds


@dataclass(frozen=True, eq=False)
class TrapezoidGrid:
    """The log density of u at origin + step × index, where x = mode + root a sinh(u / a) and a is SINH_SCALE."""

    mode: Mode
    origin: Array
    step: float
    log_densities: Array
    error: float = np.inf

    @property
    def log_evidence(self) -> float:
        return float(logsumexp(self.log_densities) + len(self.origin) * np.log(self.step))

    @property
    def coordinates(self) -> Array:
        return np.asarray(self.origin + self.step * np.moveaxis(np.indices(self.log_densities.shape), 0, -1))

    def build_compressed_rule(self) -> tuple[Array, Array]:
        """Return quadrature points and weights, from the grid of twice the step if its evidence is accurate enough."""
        coarse = replace(
            self, step=2 * self.step, log_densities=self.log_densities[_get_coarse_slices(self.log_densities)]
        )
        return (
            coarse if abs(coarse.log_evidence - self.log_evidence) < COARSE_GRID_TOLERANCE else self
        ).build_quadrature_rule()

    def build_quadrature_rule(self) -> tuple[Array, Array]:
        """Return all points of non-negligible mass, and their weights."""
        mask = self.log_densities > self.log_densities.max() - LOG_MASS_CUTOFF
        return _apply_sinh_transform(self.mode, self.coordinates[mask])[0], softmax(self.log_densities[mask])

    def build_interpolant(self, density: Density) -> Density:
        """Return `density` with its log density replaced by the grid's spline, which is cheap to evaluate."""
        inverse = np.linalg.inv(self.mode.root)

        def interpolate_density(points: Array) -> Array:
            u = SINH_SCALE * np.arcsinh((points - self.mode.position) @ inverse.T / SINH_SCALE)
            return np.asarray(self.interpolate_log_density(u) - _apply_sinh_transform(self.mode, u)[1])

        return replace(density, log_density=interpolate_density, cost=SPLINE_COST)

    def interpolate_log_density(self, u: Array) -> Array:
        """Evaluate the log density of u by spline interpolation."""
        from scipy.ndimage import map_coordinates

        indices = np.moveaxis((u - self.origin) / self.step, -1, 0)
        spline_values = map_coordinates(self._spline_coefficients, indices, order=5, prefilter=False)
        return np.asarray(self.log_densities.max() + SPLINE_POWER * np.log(spline_values.clip(0)))

    @cached_property
    def _spline_coefficients(self) -> Array:
        from scipy.ndimage import spline_filter

        return np.asarray(
            spline_filter(np.exp((self.log_densities - self.log_densities.max()) / SPLINE_POWER), order=5)
        )


def build_converged_grid(density: Density, mode: Mode) -> TrapezoidGrid | None:
    """Extend a grid until its edges have negligible mass, and halve its step until it converges.

    Return None if that exceeds the limit on points or on coordinates.
    """
    d = density.dimension
    # Use a triangular root, since tails often follow a coordinate axis.
    mode = replace(mode, root=mode.root @ np.linalg.qr(mode.root.T).Q)
    grid = _evaluate_missing(density, TrapezoidGrid(mode, np.full(d, -4.0), 1.0, np.full((9,) * d, np.nan)))
    max_points = min(MAX_GRID_POINTS, max(GRID_BUDGET / density.cost, 50**d))
    while grid.log_densities.size < max_points and np.abs(grid.coordinates).max() < MAX_COORDINATE:
        padding = _find_truncated_edges(grid.log_densities) * round(1 / grid.step)
        if padding.any():
            log_densities = np.pad(grid.log_densities, padding, constant_values=np.nan)
            grid = _evaluate_missing(
                density,
                replace(grid, origin=grid.origin - grid.step * padding[:, 0], log_densities=log_densities),
            )
        elif grid.error < INTERPOLATION_TOLERANCE:
            return grid
        elif grid.log_densities.size * 2**d < max_points:
            grid = _halve_step(density, grid)
        else:
            break
    return None


def _halve_step(density: Density, grid: TrapezoidGrid) -> TrapezoidGrid:
    log_densities = np.full(2 * np.array(grid.log_densities.shape) - 1, np.nan)
    log_densities[_get_coarse_slices(log_densities)] = grid.log_densities
    fine = _evaluate_missing(density, replace(grid, step=grid.step / 2, log_densities=log_densities))
    exact, estimate = np.exp(
        np.array([fine.log_densities, grid.interpolate_log_density(fine.coordinates)])
        - fine.log_densities.max()
    )
    return replace(fine, error=float(np.abs(exact - estimate).sum() / exact.sum()))


def _get_coarse_slices(values: Array) -> tuple[slice, ...]:
    return (slice(None, None, 2),) * values.ndim


def _find_truncated_edges(log_densities: Array) -> Array:
    """Return whether the lower and the upper edge of each axis have non-negligible mass, with shape (d, 2)."""
    edge_maxima = [
        [log_densities.take(edge, axis).max() for edge in (0, -1)] for axis in range(log_densities.ndim)
    ]
    return np.asarray(np.array(edge_maxima) > log_densities.max() - LOG_MASS_CUTOFF)


def _evaluate_missing(density: Density, grid: TrapezoidGrid) -> TrapezoidGrid:
    """Return `grid` with `density` evaluated at each point whose log density is NaN."""
    log_densities, is_missing = grid.log_densities.copy(), np.isnan(grid.log_densities)
    points, log_jacobians = _apply_sinh_transform(grid.mode, grid.coordinates[is_missing])
    log_densities[is_missing] = density.evaluate(points) + log_jacobians
    return replace(grid, log_densities=log_densities)


def _apply_sinh_transform(mode: Mode, u: Array) -> tuple[Array, Array]:
    """Return x(u) and log |dx/du|."""
    log_jacobians = np.log(np.cosh(u / SINH_SCALE)).sum(axis=-1) + np.linalg.slogdet(mode.root).logabsdet
    return mode.position + SINH_SCALE * np.sinh(u / SINH_SCALE) @ mode.root.T, log_jacobians
