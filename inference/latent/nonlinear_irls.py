"""IRLS for a model with nonlinear terms: reweighted Gaussian noise approximates heavy-tailed noise."""

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.latent.irls import reweight_rows, run_irls
from truecurve.inference.latent.varying_columns import VaryingColumnsModel
from truecurve.inference.optimization.search import search_all_rows, search_optima
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.models.bound import BoundModel
from truecurve.models.data.rows import Rows
from truecurve.models.summary import DataSummary

_WINDOW_SIZE = 5  # of the running median that detects outliers before any curve is fitted
_MAX_STEPS = 7


def build_reweighted_model(data: DataSummary) -> VaryingColumnsModel:
    """Build the Gaussian model of the rows reweighted at the robust fit of highest likelihood."""
    model, rows = data.model, data.all_rows
    likelihood, initial_rows = model.noise.bind_rows(rows), [rows]
    if model.axis.column_count == 1 and len(rows) > 2 * _WINDOW_SIZE:
        curve = _compute_running_median(rows)
        beta = _estimate_beta(model, likelihood.compute_residuals(curve))
        initial_rows.append(reweight_rows(rows, likelihood.compute_working_weights(curve, beta)))
    with np.errstate(all="ignore"):
        curve, beta = max((_fit_robustly(data, start) for start in initial_rows), key=lambda fit: fit[2])[:2]
    reweighted = reweight_rows(rows, likelihood.compute_working_weights(curve, beta))
    optima = search_all_rows(VariableProjection(model, reweighted), data.sample.row_indices)
    return VaryingColumnsModel.from_optima(model, reweighted, optima)


def _fit_robustly(data: DataSummary, initial_rows: Rows) -> tuple[Array, float, float]:
    """The curve, β and the log likelihood, by IRLS from the least-squares fit to `initial_rows`."""
    model, likelihood = data.model, data.model.noise.bind_rows(data.all_rows)
    point = search_optima(VariableProjection(model, initial_rows[data.sample.row_indices])).points[:1]

    def solve(rows: Rows, _: float) -> tuple[Array, None]:
        nonlocal point
        point, (residuals,) = VariableProjection(model, rows).run_levenberg_marquardt(point, 5, 0.01)
        return rows.t - residuals * rows.noise_scale, None

    curve = solve(initial_rows, 1.0)[0]
    beta = _estimate_beta(model, likelihood.compute_residuals(curve))
    curve, beta, _ = run_irls(
        likelihood, curve, beta, solve, lambda residuals, _: _estimate_beta(model, residuals), _MAX_STEPS
    )
    scores = np.sqrt(beta) * likelihood.compute_residuals(curve)
    return curve, beta, float(np.sum(model.noise.distribution.compute_log_density(scores) + np.log(beta) / 2))


def _estimate_beta(model: BoundModel, residuals: Array) -> float:
    """From the median absolute residual, unless β is fixed."""
    if isinstance(model.level.beta, float):
        return model.level.beta
    scale = np.hypot(np.median(np.abs(residuals)) / special.ndtri(0.75), np.sqrt(model.level.variance_floor))
    return float((scale or 1.0) ** -2)


def _compute_running_median(rows: Rows) -> Array:
    """For each row, the median of t at its neighbours."""
    order, half = np.argsort(rows.x.values, kind="stable"), _WINDOW_SIZE // 2
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(rows.t[order], half, "reflect"), _WINDOW_SIZE)
    medians = np.empty(len(rows))
    medians[order] = np.median(np.delete(windows, half, axis=1), axis=1)
    return medians
