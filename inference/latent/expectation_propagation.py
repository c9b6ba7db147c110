"""Expectation propagation on each row's predictor. With many weights it is a far better proposal than Laplace's."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from truecurve.common.arrays import Array
from truecurve.inference.latent.working_posterior import WorkingPosterior
from truecurve.inference.optimization.scoring import ScoringProblem, ScoringState, WorkingSolver
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.linearization import build_working_rows
from truecurve.models.priors.prior import ParameterValues

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(16)
_DAMPING = 0.7
_MIN_PRECISION_RATIO = 0.01  # of a site to the row's Fisher information
_MAX_STEPS = 15
_TOLERANCE = 0.01  # of χ², and of the summed squares of the relative changes in the variances


@np.errstate(all="ignore")
def run_expectation_propagation(
    problem: ScoringProblem, solve: WorkingSolver, state: ScoringState
) -> ScoringState:
    """Update all sites in parallel, at the central θ. The sites are the state's working rows."""
    for _ in range(_MAX_STEPS):
        rows = state.linearization.rows
        estimate = solve(rows, state.estimate)
        state = problem.update_noise(replace(state, estimate=estimate))
        means, variances = _compute_marginals(problem, estimate.details)
        sites = _update_sites(problem, rows, means, variances, problem.get_noise_values(state))
        state = replace(state, linearization=state.linearization._replace(rows=sites))
        precision_changes = (sites.noise_scale**-2 - rows.noise_scale**-2) * variances
        score_changes = (sites.t - means) / sites.noise_scale**2 - (rows.t - means) / rows.noise_scale**2
        if np.sum(precision_changes**2 + score_changes**2 * variances) < _TOLERANCE / 10:
            break
    return state


def _compute_marginals(problem: ScoringProblem, posterior: WorkingPosterior) -> tuple[Array, Array]:
    model = problem.working_model
    values = model.space.to_values(posterior.mode.position[None])
    columns, offset = model.predictor.build_design("value", problem.likelihood.x, values)
    columns = columns.reshape(columns.shape[-2:])
    return columns @ posterior.c.mean + offset.ravel(), np.sum(
        (columns @ posterior.c.root) ** 2, axis=1
    ) + 1e-300


def _update_sites(
    problem: ScoringProblem, sites: Rows, means: Array, variances: Array, values: ParameterValues
) -> Rows:
    """Match each marginal to its product with likelihood / site, by Gauss-Hermite quadrature."""
    likelihood, sds, precisions = problem.likelihood, np.sqrt(variances), sites.noise_scale**-2
    offsets, scores = _NODES[:, None] * sds, (sites.t - means) * precisions
    batch = {name: np.full(len(_NODES), value) for name, value in values.items()}
    log_ratios = likelihood.compute_pointwise_log_density(means + offsets, batch) - offsets * (
        scores - precisions * offsets / 2
    )
    weights = softmax(np.fmax(log_ratios, -1e300) + np.log(_WEIGHTS)[:, None], axis=0)
    shifts = _NODES @ weights
    ratios = np.maximum(_NODES**2 @ weights - shifts**2, 0.1)
    information = likelihood.compute_information(likelihood.clip_curve(means), values)
    changes = np.where(np.abs(ratios - 1) > 1e-12, _DAMPING * (1 / ratios - 1) / variances, 0)
    updated = np.maximum(
        precisions + changes,
        _MIN_PRECISION_RATIO * np.minimum(information, precisions / _MIN_PRECISION_RATIO),
    )
    scores = scores + _DAMPING * shifts * sds * (1 / variances + updated - precisions) * (
        np.abs(shifts) > 1e-12
    )
    return build_working_rows(sites, means, scores, updated)
