"""Pointwise intervals and simultaneous bands of a read-out, and grids that resolve a curve."""

from collections.abc import Callable

import numpy as np

from truecurve.common.arrays import Array, iter_chunks, make_jittered_grid, resample_systematic
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.likelihoods.links import IDENTITY
from truecurve.models.nonlinear.curves import get_evaluable_x
from truecurve.models.nonlinear.weight_map import to_working_weights
from truecurve.models.predictor import Evaluator
from truecurve.models.priors.prior import ParameterValues, select_batch

_MAX_EXACT_POINTS = 4096
_BAND_DRAWS = 8_000


def find_turning_points(posterior: PosteriorDistribution, grid: Array) -> Array:
    """The points of an increasing grid at which the mean curve changes direction."""
    is_increasing = np.diff(posterior.compute_moments("value", grid)[0]) > 0
    return np.asarray(grid[1:-1][is_increasing[:-1] != is_increasing[1:]])


def build_dense_grid(posterior: PosteriorDistribution, points: Array) -> Array:
    """A grid that resolves the curve's extrema, and spans the data's range and `points`."""
    data, design = posterior.data, posterior.model.design
    data_x = data.sample_rows.x.values
    if (evaluable := get_evaluable_x(design)) is not None:
        return evaluable
    if data_x.ndim > 1:
        return np.vstack([x[:: 1 + len(x) // 2000] for x in (points, data_x)])
    count = max(posterior.model.predictor.min_grid_size, 7 * design.size)
    low = float(data.low)
    high = float(data.high)
    outer_low, outer_high = points.min(initial=low), points.max(initial=high)
    axis, peaks = posterior.model.axis, design.required_x.clip(outer_low, outer_high)
    quantiles = np.quantile(data_x, np.linspace(0, 1, count // 4))  # finer where the data are dense
    grids = axis.build_grid(low, high, count), axis.build_grid(outer_low, outer_high, count), quantiles
    return np.unique(np.concatenate([*grids, peaks]))


def compute_intervals(
    posterior: PosteriorDistribution,
    functional: LinearFunctional,
    points: Array,
    moments: tuple[Array, Array],
    probability: float,
    sigma: Array | None,
) -> Array:
    """The rows (low, high), given the noise-free `moments` (mean, sd). `sigma` adds observation noise."""
    tail = (1 - probability) / 2
    is_large = (
        len(posterior.mixture_weights) > 1
        and points.ndim == 1
        and len(points) > _MAX_EXACT_POINTS
        and np.ptp(points) > 0
    )
    noise = posterior.model.noise
    if not is_large or (sigma is not None and (np.ptp(sigma) or noise.uses_residuals or noise.is_discrete)):
        return _compute_bounds(posterior, functional, points, tail, sigma)

    def add_noise(grid: Array, sd: Array) -> Array:
        return (
            sd
            if sigma is None
            else np.sqrt(sd**2 + posterior.compute_rms_noise(grid, sigma[: len(grid)]) ** 2)
        )

    def compute_z_bounds(grid: Array) -> Array:
        mean, sd = posterior.compute_moments(functional, grid)
        bounds = _compute_bounds(
            posterior, functional, grid, tail, None if sigma is None else sigma[: len(grid)]
        )
        return np.asarray((bounds - mean) / (add_noise(grid, sd) + 1e-300))

    if (z_bounds := _interpolate_cubic(compute_z_bounds, points, posterior.quantile_tolerance)) is None:
        return _compute_bounds(posterior, functional, points, tail, sigma)
    return np.asarray(moments[0] + z_bounds * add_noise(points, moments[1]))


def _compute_bounds(
    posterior: PosteriorDistribution,
    functional: LinearFunctional,
    points: Array,
    tail: float,
    sigma: Array | None,
) -> Array:
    bounds = np.empty((2, len(points)))
    for block in (
        (posterior if sigma is None else posterior.compressed).list_chunks(len(points)) if len(points) else ()
    ):
        if sigma is None:
            bounds[:, block] = _compute_curve_bounds(posterior, functional, points[block], (tail, 1 - tail))
        else:
            bounds[:, block] = posterior.compute_forecast_quantiles(
                points[block], sigma[block], (tail, 1 - tail)
            )
    return bounds


def _compute_curve_bounds(
    posterior: PosteriorDistribution, functional: LinearFunctional, points: Array, levels: tuple[float, float]
) -> Array:
    bounds = posterior.compute_quantiles(functional, points, levels)
    if (variance := posterior.compute_extrapolation_variance(functional, points)) is not None:
        is_outside = variance.any(axis=1)
        mixture = posterior.compute_marginals(functional, points[is_outside]).convolve_gaussian(
            variance[is_outside]
        )
        bounds[:, is_outside] = [mixture.compute_quantile(level) for level in levels]
    return bounds


def sample_max_deviations(
    posterior: PosteriorDistribution, functional: LinearFunctional, grid: Array
) -> Array:
    """The maximum of |curve - mean| / sd over `grid`, for each sampled posterior curve."""
    samples = posterior.draw_samples(_BAND_DRAWS, resolve_parameters=False)
    mean, sd = posterior.compute_moments(functional, grid)
    grid, mean, sd = grid[sd > 0], mean[sd > 0], sd[sd > 0]
    indices = resample_systematic(
        samples.mixture_weights,
        _BAND_DRAWS if np.ptp(samples.mixture_weights) else len(samples.mixture_weights),
    )
    priors = (
        posterior.model.build_extrapolation_priors(posterior.data.x_range)
        if posterior.compute_extrapolation_variance(functional, grid) is not None
        else []
    )
    roots = [prior.compute_covariance_root(functional, grid).T / sd for prior in priors]
    generator, deviations = np.random.default_rng(1), []
    standardize = _build_standardizer(posterior, functional, grid, mean, sd)
    for chunk in iter_chunks(len(indices), 256):
        values = select_batch(samples.values, indices[chunk])
        scores = standardize(samples.term_weights[indices[chunk]], values)
        for root in roots:
            scores += (
                generator.standard_normal((len(scores), len(root))) / np.sqrt(values["alpha"])[:, None] @ root
            )
        deviations.append(np.abs(scores, out=scores).max(axis=1, initial=0))
    return np.concatenate(deviations)


def _build_standardizer(
    posterior: PosteriorDistribution, functional: LinearFunctional, grid: Array, mean: Array, sd: Array
) -> Evaluator:
    """As `Predictor.build_standardizer`, for the curve under any link."""
    if posterior.link is IDENTITY:
        return posterior.model.predictor.build_standardizer(functional, grid, mean, sd)

    def standardize(weights: Array, values: ParameterValues) -> Array:
        c = to_working_weights(posterior.model.design, weights, values)
        return np.asarray((posterior.evaluate_curves(functional, grid, c, values).T - mean) / sd)

    return standardize


def _interpolate_cubic(function: Callable[[Array], Array], points: Array, tolerance: float) -> Array | None:
    """Evaluate a smooth `function` at `points` by cubic interpolation. None if that would be no faster.

    Each cell is bisected until the error at its midpoint is within `tolerance`.
    """
    from scipy.interpolate import CubicSpline

    grid = np.unique(
        np.concatenate([make_jittered_grid(points.min(), points.max(), 129), points[:: len(points) // 128]])
    )
    values, is_pending = function(grid), np.ones(len(grid) - 1, bool)
    while len(grid) < len(points) / 4:
        spline = CubicSpline(grid, values, axis=1)
        midpoints = (grid[:-1] + grid[1:])[is_pending] / 2
        exact = function(midpoints)
        failed = midpoints[np.abs(spline(midpoints) - exact).max(axis=0) > tolerance]
        grid, order = np.unique(np.concatenate([grid, midpoints]), return_index=True)
        values = np.concatenate([values, exact], axis=1)[:, order]
        if not len(failed):
            return np.asarray(CubicSpline(grid, values, axis=1)(points))
        is_pending = np.isin(grid[:-1], failed) | np.isin(grid[1:], failed)
        if not (np.diff(grid)[is_pending] > 1e-9 * np.ptp(grid)).all():
            break
    return None
