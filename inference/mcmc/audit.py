"""Checks the sampled model's log density against the raw rows and the user-specified priors.

The sampler and the reference share one reduction and one form of the prior, so a bug in either would
bias both equally. This check recomputes the density from the original inputs.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from truecurve.common.arrays import CHUNK_SIZE, EPS, Array, compute_euclidean_norms, iter_chunks
from truecurve.common.schema import stored
from truecurve.inference.mcmc.settings import SamplerRun, select_audit_indices
from truecurve.models.bound import BoundModel
from truecurve.models.data.rows import Rows, RowSource
from truecurve.models.nonlinear.columns import get_nonlinear_mask
from truecurve.models.nonlinear.positive_prior import compute_log_prior_ratios
from truecurve.models.nonlinear.weight_map import has_weight_map
from truecurve.models.priors.normal import STANDARD_NORMAL, Normal
from truecurve.models.priors.prior import ParameterValues, Prior, get_batch_size
from truecurve.models.summary import DataSummary


@stored("DensityAudit", "max_error", "tolerance")
@dataclass(frozen=True)
class DensityAudit:
    """The largest error in log-density differences between draws, and the bound on its rounding error."""

    max_error: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.max_error <= self.tolerance


def audit_log_density(
    data: DataSummary, source: RowSource, run: SamplerRun, is_sampled_in_w: bool
) -> DensityAudit:
    """Recompute the audited draws' log densities. `is_sampled_in_w` allows for w's larger rounding error."""
    model, draws, indices = data.model, run.draws, select_audit_indices(*run.draws.shape)
    assert draws.coordinates is not None
    c, w = draws.coordinates[indices], draws.weights[indices]
    values = model.space.add_fixed(_get_fixed_precisions(model, len(c)), (len(c),)) | {
        name: samples[indices] for name, samples in draws.unknowns.items()
    }
    log_density, count, likelihood_error = np.sum(
        source.map(partial(_compute_log_likelihood, model, c, values)), axis=0
    )
    log_prior, prior_error = _compute_weight_log_prior(model, c, w, values["alpha"])
    expected = log_density - count * values["beta"] * model.level.variance_floor / 2 + log_prior
    expected = expected + _compute_parameter_log_prior(model, values)
    magnitudes = (
        np.abs(w) @ np.abs(model.design.to_working_weights(np.eye(len(w[0]))))
        if is_sampled_in_w and not has_weight_map(model.design)
        else np.abs(c)
    )
    norms = compute_euclidean_norms(data.reduction.r_factor, axis=0)
    norms[:-1][get_nonlinear_mask(model.design)] = data.reduction.ones_column_norm
    residual_error = 16 * EPS * np.sqrt(values["beta"]) * (magnitudes @ norms[:-1] + norms[-1])
    residual_norm = np.sqrt(np.abs(count * np.log(values["beta"]) - 2 * log_density))
    rounding_error = (
        residual_error * (residual_norm + residual_error)
        + prior_error
        + likelihood_error
        + 16 * EPS * (np.abs(expected) + count)
    )
    return DensityAudit(
        float(np.ptp(run.log_densities[indices] - expected)), float(1e-6 + rounding_error.max())
    )


def _get_fixed_precisions(model: BoundModel, count: int) -> ParameterValues:
    """Return `count` copies of the user's fixed α and β, with 1 for one that is not fixed."""
    specification = model.stated
    beta = specification.noise_sd**-2 if isinstance(specification.noise_sd, float) else specification.beta
    fixed = {"alpha": specification.alpha, "beta": beta}
    return {name: np.full(count, value if isinstance(value, float) else 1.0) for name, value in fixed.items()}


def _compute_log_likelihood(model: BoundModel, c: Array, values: ParameterValues, raw_rows: Rows) -> Array:
    """Return, for each draw, the log density of the residuals, the row count and any further rounding error."""
    total, error = np.zeros((2, len(c)))
    for chunk in iter_chunks(len(raw_rows), CHUNK_SIZE if model.noise.is_independent else len(raw_rows)):
        rows = model.convert_rows(raw_rows[chunk])
        likelihood = model.noise.bind_rows(rows)
        curve = model.predictor.evaluate("value", likelihood.x, c, values).T
        total += likelihood.compute_log_density(curve, values) + np.log(rows.noise_scale).sum()
        error += likelihood.estimate_rounding_error(values)
    return np.array([total, np.full(len(c), len(raw_rows)), error])


def _compute_weight_log_prior(model: BoundModel, c: Array, w: Array, alpha: Array) -> tuple[Array, Array]:
    """Return log p(w | α) up to a constant, and a bound on its rounding error."""
    user_prior, prior = model.stated.prior, model.weight_prior
    if prior.is_flat:
        return np.zeros(len(c)), np.zeros(len(c))
    if prior.is_default:
        factor = np.sqrt(np.where(prior.is_penalized, alpha[:, None], 1.0))
        offsets, magnitudes = c @ prior.matrix.T - prior.target, np.abs(c) @ np.abs(prior.matrix.T)
    else:
        user_prior = user_prior if isinstance(user_prior, Normal) else STANDARD_NORMAL
        factor = np.sqrt(alpha[:, None]) / np.full(w.shape, user_prior.sd)
        offsets = w - user_prior.mean
        magnitudes = np.abs(w)
    scores, errors = offsets * factor, 16 * EPS * magnitudes * factor
    return np.sum(np.log(factor) - scores**2 / 2, axis=1), np.sum(errors * (np.abs(scores) + errors), axis=1)


def _compute_parameter_log_prior(model: BoundModel, values: ParameterValues) -> Array:
    settings = {
        "alpha": model.stated.alpha,
        "beta": model.stated.beta or model.stated.noise_sd,
    }
    total = np.zeros(get_batch_size(values))
    for name, parameter in model.free_parameters.items():
        prior = setting if isinstance(setting := settings.get(name), Prior) else parameter.prior
        total = total + prior.compute_log_density(values[name] ** (1 / parameter.power))
    return sum(compute_log_prior_ratios(model.design, values).values(), total)
