"""Pointwise log likelihoods, replicates and log priors of draws. `curve` has shape (draws, rows)."""

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.inference.mcmc.observations import draw_observations
from truecurve.inference.mcmc.settings import PosteriorDraws
from truecurve.inference.posterior.weighted_samples import WeightedSamples
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.distributions import GAUSSIAN
from truecurve.models.likelihoods.errors_in_x import ErrorsInXRows
from truecurve.models.nonlinear.positive_prior import compute_log_prior_ratios
from truecurve.models.numeric_model import NumericModel
from truecurve.models.priors.prior import select_batch
from truecurve.models.pymc.standardization import has_lossy_weights

_CHUNK_CELLS = 2**18  # draws x rows per chunk, to fit in the CPU cache


def draw_replicates(posterior: WeightedSamples, rows: Rows, curve: Array, seed: int) -> Array:
    """Draw from the distribution that the pointwise log likelihood evaluates, as LOO-PIT requires.

    Under correlated noise with precision P and residuals r, that is N(tₙ - (Pr)ₙ / Pₙₙ, 1 / Pₙₙ).
    """
    noise = posterior.model.noise
    if isinstance(likelihood := noise.bind_rows(rows), ErrorsInXRows):
        curves = posterior.compute_marginals("value", likelihood.x).means.T
        return likelihood.draw_t(curves, posterior.values, np.random.default_rng([seed, 1]))
    if noise.is_independent:
        return draw_observations(posterior, rows.x.values, noise.get_row_inputs(rows), seed)
    covariance = posterior.model.noise.build_covariance(rows)
    errors = np.random.default_rng([seed, 1]).normal(size=curve.shape)
    for chunk in iter_chunks(len(curve), max(_CHUNK_CELLS // len(rows), len(rows))):
        residuals = (rows.t - curve[chunk]) / rows.noise_scale
        solution, diagonal = covariance.apply_precision(
            residuals[..., None], select_batch(posterior.values, chunk)
        )
        errors[chunk] = errors[chunk] / np.sqrt(diagonal) - solution[..., 0] / diagonal
    return np.asarray(rows.t + rows.noise_scale * errors)


def compute_log_prior(model: NumericModel, draws: PosteriorDraws) -> dict[str, Array]:
    """Return the log density of each free variable of `to_pymc`, conditional on its parents."""
    ratios = compute_log_prior_ratios(model.design, model.space.add_fixed(draws.unknowns, draws.shape))
    return _compute_weight_log_prior(model, draws) | {
        parameter.declared_name: parameter.prior.compute_log_density(
            draws.unknowns[name] ** (1 / parameter.power)
        )
        + ratios.get(name, 0.0)
        for name, parameter in model.free_parameters.items()
    }


def _compute_weight_log_prior(model: NumericModel, draws: PosteriorDraws) -> dict[str, Array]:
    prior = model.weight_prior
    if prior.is_flat:
        return {"w": np.zeros_like(draws.weights)}
    alpha = model.space.add_fixed(draws.unknowns, draws.shape)["alpha"]
    inverse_sd = np.sqrt(np.where(prior.is_penalized, alpha[..., None], 1.0))
    u = draws.coordinates @ prior.matrix.T if prior.sd is None else draws.weights / prior.sd
    log_densities = GAUSSIAN.compute_log_density((u - prior.target) * inverse_sd) + np.log(inverse_sd)
    if prior.sd is not None:
        return {"w": log_densities - np.log(prior.sd)}
    if has_lossy_weights(model):
        return {"u": log_densities}
    return {
        "w": log_densities.sum(axis=-1)
        + prior.log_det
        - np.log(np.abs(np.diag(model.design.weight_transform))).sum()
    }
