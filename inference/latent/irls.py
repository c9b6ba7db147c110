"""Finds the modes of a linear curve under heavy-tailed noise, and reweights the rows at the main one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.latent.approximation import LocalMode
from truecurve.inference.latent.precision_grid import PrecisionGrid, integrate_precisions
from truecurve.inference.linalg.diagonal import solve_diagonal
from truecurve.inference.linalg.whitening import Whitening, build_whitening
from truecurve.models.data.reduction import Reduction, reduce_rows
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.likelihood import RowLikelihood
from truecurve.models.numeric_model import NumericModel
from truecurve.models.summary import DataSummary

_SUBSAMPLE_SIZE = 1000
_SUBSET_COUNT = 48  # with 30% outliers, some subset of six rows has none with probability 0.998
_MAX_SUBSET_SIZE = 12  # with more weights than this, few subsets are free of outliers
_MAX_SEARCH_STEPS = 16
_WEIGHT_TOLERANCE = 0.01  # on the change in every row's weight, for every start
_MIN_MODE_DISTANCE = 3.0  # Mahalanobis distance above which two solutions are distinct modes


def run_irls[T](
    likelihood: RowLikelihood,
    curve: Array,
    beta: float,
    solve: Callable[[Rows, float], tuple[Array, T]],
    estimate_beta: Callable[[Array, float], float],
    max_steps: int,
) -> tuple[Array, float, T]:
    """Iteratively reweighted least squares, until a step changes χ² by less than 0.01.

    :param solve: From the reweighted rows and β to the fitted curve and any other result.
    :param estimate_beta: From the residuals and the previous β.
    :returns: The last curve, β and result of `solve`.
    """
    rows = likelihood.rows
    for _ in range(max_steps):
        previous_curve, previous_beta = curve, beta
        reweighted = reweight_rows(rows, likelihood.compute_working_weights(curve, beta))
        curve, result = solve(reweighted, beta)
        beta = estimate_beta(likelihood.compute_residuals(curve), beta)
        change = beta * np.sum(((curve - previous_curve) / reweighted.noise_scale) ** 2)
        if change + len(rows) * np.log(beta / previous_beta) ** 2 < 0.01:
            break
    return curve, beta, result


def reweight_rows(rows: Rows, weights: Array) -> Rows:
    return replace(rows, sigma=rows.noise_scale / np.sqrt(weights))


def build_reweighted_grid(
    data: DataSummary, grid: PrecisionGrid
) -> tuple[PrecisionGrid, tuple[LocalMode, ...]]:
    """From the Gaussian-noise `grid`, return the grid of the rows reweighted at the main mode, and all modes."""
    model, rows = data.model, data.all_rows
    _check_variance_floor(rows, model.level.variance_floor)
    whitening = build_whitening(grid.whitening.model, data.reduction, *grid.central_precisions)
    modes = _find_weight_modes(model, whitening, rows)
    grid = _reweight_grid(model, grid, rows, modes[0])
    if "alpha" in model.free_parameters:  # again, now that the outliers no longer set α
        grid = _reweight_grid(model, grid, rows, replace(modes[0], beta=grid.central_precisions[1]))
    return grid, modes


def _find_weight_modes(model: NumericModel, whitening: Whitening, all_rows: Rows) -> tuple[LocalMode, ...]:
    """Run IRLS from a batch of starts, on a subsample of the rows.

    The least-squares start can converge to a poor mode, as when one x is mistyped. So the other starts
    exclude the high-leverage rows, or use an elemental subset (as many rows as weights).
    """
    generator, distribution, size = np.random.default_rng(0), model.noise.distribution, len(whitening.centre)
    rows = all_rows[np.sort(generator.permutation(len(all_rows))[: max(_SUBSAMPLE_SIZE, 4 * size)])]
    columns, sampling_weight = model.design.compute_columns(rows.x.values), len(all_rows) / len(rows)
    a = columns @ whitening.root / rows.noise_scale[:, None]
    y = (rows.t - columns @ whitening.centre) / rows.noise_scale
    is_beta_estimated = "beta" in model.free_parameters and len(rows) > 2 * size
    weights, beta, prior = _build_initial_weights(a, generator), np.array([whitening.beta]), whitening.prior
    prior_precision, prior_information = prior.rows.T @ prior.rows, prior.residual @ prior.rows
    for step in range(_MAX_SEARCH_STEPS):
        scaled = sampling_weight * beta[:, None] * weights
        precision = (a.T * scaled[:, None]) @ a + prior_precision
        precision += 1e-14 * np.trace(precision, axis1=1, axis2=2)[:, None, None] * np.eye(size)
        z = np.linalg.solve(precision, (scaled * y @ a + prior_information)[..., None])[..., 0]
        squares = (y - z @ a.T) ** 2 + model.level.variance_floor
        if is_beta_estimated and not step:
            beta = 1 / (2 * np.median(squares, axis=1) + 1e-300)
        previous, weights = weights, distribution.compute_irls_weights(beta[:, None] * squares)
        if is_beta_estimated:
            beta = np.maximum(weights.sum(axis=1) - size, 1) / (np.vecdot(weights, squares) + 1e-300)
        if np.abs(weights - previous).max() < _WEIGHT_TOLERANCE:
            break
    beta = np.broadcast_to(beta, len(z))
    log_likelihood = (
        distribution.compute_log_density(np.sqrt(beta[:, None] * squares)).sum(axis=1)
        + len(rows) * np.log(beta) / 2
    )
    prior_squares = np.sum((prior.residual - z @ prior.rows.T) ** 2, axis=1)
    log_mass = sampling_weight * log_likelihood - prior_squares / 2 - np.linalg.slogdet(precision)[1] / 2
    indices = _select_distinct_modes(z, precision / sampling_weight, log_mass)
    masses = special.softmax(log_mass[indices])
    return tuple(
        LocalMode(whitening.centre + whitening.root @ z[k], beta[k], mass)
        for k, mass in zip(indices, masses, strict=True)
    )


def _build_initial_weights(a: Array, generator: np.random.Generator) -> Array:
    """The initial row weights, as (start, row)."""
    count, size = a.shape
    leverage = np.sum(a**2, axis=1)
    starts = [np.ones(count), 1.0 * (leverage <= np.quantile(leverage, 0.8))]
    if size <= _MAX_SUBSET_SIZE and count > size:
        # Scaled so that each subset has the total weight of all the rows.
        starts += list(count / size * (generator.random((_SUBSET_COUNT, count)).argsort(axis=1) < size))
    return np.array(starts)


def _select_distinct_modes(z: Array, precision: Array, log_mass: Array) -> list[int]:
    """The index of the best solution in each distinct mode, by decreasing `log_mass`."""
    indices: list[int] = []
    remaining = np.argsort(-log_mass)
    while len(remaining):
        indices.append(best := int(remaining[0]))
        offsets = z[remaining] - z[best]
        remaining = remaining[np.sum(offsets @ precision[best] * offsets, axis=1) > _MIN_MODE_DISTANCE**2]
    return indices


def _reweight_grid(model: NumericModel, grid: PrecisionGrid, rows: Rows, start: LocalMode) -> PrecisionGrid:
    """Run IRLS on every row at the grid's mean α, and integrate α and β for the reweighted rows."""
    gaussian_model, x = grid.whitening.model, rows.x.values
    alpha, columns = grid.central_precisions[0], model.design.compute_columns(x)
    fixed_model = replace(
        gaussian_model,
        level=replace(model.level, beta=1.0),
        weight_prior=replace(model.weight_prior, alpha=1.0),
    )

    def solve(reweighted: Rows, beta: float) -> tuple[Array, Reduction]:
        reduction = reduce_rows(model.design, x, reweighted)[0]
        return columns @ _compute_posterior_mean(
            build_whitening(fixed_model, reduction, alpha, beta)
        ), reduction

    def estimate_beta(residuals: Array, beta: float) -> float:
        if "beta" not in model.free_parameters or len(rows) <= 2 * model.design.size:
            return beta
        weights = model.noise.distribution.compute_irls_weights(beta * residuals**2)
        return float(
            weights.sum() / (weights @ residuals**2 + len(rows) * model.level.variance_floor + 1e-300)
        )

    likelihood = model.noise.bind_rows(rows)
    _, _, reduction = run_irls(likelihood, columns @ start.c, start.beta, solve, estimate_beta, 100)
    return integrate_precisions(gaussian_model, reduction, variances=False)


def _compute_posterior_mean(whitening: Whitening) -> Array:
    return np.asarray(
        whitening.centre + whitening.root @ solve_diagonal(whitening, np.zeros(1), np.zeros(1)).mean[0]
    )


def _check_variance_floor(rows: Rows, variance_floor: float) -> None:
    """Reject an extreme t, such as a fill value, whose rounding error in the sums exceeds the spread of the rest."""
    distances = np.abs(rows.t - np.median(rows.t)) / rows.noise_scale
    if 0 < np.median(distances) < 100 * np.sqrt(variance_floor):
        row = int(np.argmax(distances))
        raise ValueError(
            f"t is {rows.t[row]:g} at row {rows.input_indices[row]} (counting from 0), so extreme that its "
            "rounding error masks the other values. Drop it if it marks a missing value."
        )
