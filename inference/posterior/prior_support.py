"""The prior's mass on curves that a likelihood with a bounded predictor allows."""

import numpy as np
from scipy.special import logsumexp

from truecurve.common.arrays import Array
from truecurve.inference.integration.normal_scores import draw_even_scores
from truecurve.models.nonlinear.positive_prior import compute_log_prior_ratios
from truecurve.models.summary import DataSummary

_BATCH_SIZE, _MAX_BATCHES = 4096, 32
_MIN_VALID_COUNT = 1000  # the logarithm's standard error is then under 0.03
_MAX_ROWS = 200


@np.errstate(all="ignore")
def estimate_log_valid_mass(data: DataSummary) -> float:
    """The prior is truncated to valid curves, so the evidence is divided by this mass. 0 for an unbounded predictor."""
    if not data.model.noise.has_bounded_predictor:
        return 0.0
    rng, log_weights = np.random.default_rng(0), np.empty(0)
    while len(log_weights) < _MAX_BATCHES * _BATCH_SIZE and np.isfinite(log_weights).sum() < _MIN_VALID_COUNT:
        log_weights = np.append(log_weights, _draw_log_weights(data, rng))
    return float(max(logsumexp(log_weights), 0.0) - np.log(len(log_weights)))


def _draw_log_weights(data: DataSummary, rng: np.random.Generator) -> Array:
    model, rows, prior = data.model, data.sample_rows, data.model.weight_prior
    order = np.argsort(rows.x.values.reshape(len(rows), -1)[:, 0])
    likelihood = model.noise.bind_rows(
        rows[order[np.unique(np.linspace(0, len(rows) - 1, _MAX_ROWS).astype(int))]]
    )
    scores, u = np.split(
        draw_even_scores(_BATCH_SIZE, len(model.free_parameters) + model.design.size, rng),
        [len(model.free_parameters)],
        axis=1,
    )
    for column, parameter in zip(scores.T, model.free_parameters.values(), strict=True):
        column[:] = parameter.normal_to_coordinate(column)
    values = model.space.to_values(scores)
    c = np.linalg.solve(
        prior.matrix, (prior.target + u * values["alpha"][:, None] ** (-0.5 * prior.is_penalized)).T
    ).T
    curves = model.predictor.evaluate("value", likelihood.x, c, values).T
    log_ratios = sum(compute_log_prior_ratios(model.design, values).values(), np.zeros(_BATCH_SIZE))
    return np.where(np.isfinite(likelihood.compute_log_density(curves, values)), log_ratios, -np.inf)
