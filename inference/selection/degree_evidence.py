"""The evidence of polynomials of many degrees at once, under the default prior on the weights.

In the reduced rows y = Rc + noise, the first three depend only on the prior of the constant, linear and
quadratic terms. The rest depend on α only through r = β/α: with d_j the singular values of their columns, in
prior sds, and y_j the projections of y on the left singular vectors, each y_j is N(0, (1 + r d_j²) / β). So
the work that grows with the degree is done once per r, not once per (α, β).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from truecurve.common.arrays import Array, compute_euclidean_norms
from truecurve.models.priors.prior import FreeParameter
from truecurve.models.summary import DataSummary

_UNPENALIZED_COUNT = 3  # weights whose prior does not depend on α
_MAX_DEGREE = 30  # above this, the posterior of r may be too narrow for the grid step
_MIN_NOISE = 1e-6  # relative to t's spread: below it, the SVD's rounding error matters
_RATIO_STEP, _BETA_STEP = 0.2, 0.7  # in log r, and in sds of log β
_LOG_DEPTH = 20.0  # log density at the grid's peak minus that at its edges
_HALF_GRID_TOLERANCE = 3e-4  # relative change at twice the step; the full grid's error is about its square


@dataclass(frozen=True, eq=False)
class _Spectra:
    """Each array has a row for each degree."""

    eigenvalues: Array  # d_j²
    projections: Array  # y_j²
    rss: Array  # the residual sum of squares at that degree
    variances: Array  # of the first three y under the prior, and 0 above the degree
    deviations: Array  # their squared deviations from the prior mean

    @classmethod
    def from_data(cls, data: DataSummary, degrees: Array) -> Self:
        reduction, prior, head = data.reduction, data.model.weight_prior, slice(_UNPENALIZED_COUNT)
        in_degree, sds = np.arange(len(prior.matrix)) <= degrees[:, None], 1 / np.diag(prior.matrix)
        # At any degree, the default prior gives the penalized columns the same total variance.
        penalized_sds = sds * prior.is_penalized * in_degree
        norms = compute_euclidean_norms(
            penalized_sds * compute_euclidean_norms(reduction.design_factor[1:], axis=0)
        )
        penalized_sds *= (norms.max() / np.where(norms, norms, 1))[:, None]
        tail = slice(_UNPENALIZED_COUNT, None)
        u, singular_values, _ = np.linalg.svd(
            reduction.design_factor[tail, tail] * penalized_sds[:, None, tail]
        )
        prior_sds = (np.diag(reduction.design_factor) * sds)[head]
        deviations = (reduction.projected_t[head] - prior_sds * prior.target[head]) ** 2
        rss = reduction.residual_norm**2 + reduction.row_count * data.model.level.variance_floor
        return cls(
            eigenvalues=singular_values**2,
            projections=(reduction.projected_t[tail] @ u) ** 2,
            rss=rss + ~in_degree[:, head] @ deviations,
            variances=in_degree[:, head] * prior_sds**2,
            deviations=in_degree[:, head] * deviations,
        )


def compute_degree_evidence(data: DataSummary, degrees: Array) -> Array:
    """log p(t) at each of `degrees`, from `data` at the highest. NaN if unsupported or not converged."""
    if not _is_supported(data):
        return np.full(len(degrees), np.nan)
    log_masses = _compute_log_masses(data, _Spectra.from_data(data, degrees))
    log_max = log_masses.max(axis=(1, 2))
    masses = np.exp(np.maximum(log_masses - log_max[:, None, None], -2 * _LOG_DEPTH))
    marginals = [sums for sums in (masses.sum(axis=2), masses.sum(axis=1)) if sums.shape[1] > 1]
    total = marginals[0].sum(axis=1)
    is_converged = [
        (np.abs(2 * sums[:, ::2].sum(axis=1) / total - 1) < _HALF_GRID_TOLERANCE)
        & (sums[:, 0] + sums[:, -1] < np.exp(-_LOG_DEPTH) * total)
        for sums in marginals
    ]
    return np.where(np.all(is_converged, axis=0), log_max + np.log(total), np.nan)


def _is_supported(data: DataSummary) -> bool:
    model, reduction = data.model, data.reduction
    return bool(
        model.weight_prior.is_default
        and model.is_proper
        and _UNPENALIZED_COUNT < model.design.size <= min(_MAX_DEGREE + 1, reduction.row_count - 1)
        and not model.weight_prior.is_penalized[:_UNPENALIZED_COUNT].any()
        and reduction.residual_norm > _MIN_NOISE * compute_euclidean_norms(reduction.r_factor[1:, -1])
        and not any(parameter.prior.bounds for parameter in model.free_parameters.values())
    )


def _compute_log_masses(data: DataSummary, spectra: _Spectra) -> Array:
    """The log of p(t, log r, log β) times each cell's area, as (degree, r, β)."""
    model, reduction, alpha = data.model, data.reduction, data.model.weight_prior.alpha
    assert isinstance(alpha, FreeParameter)
    log_ratio, log_cell = _build_ratio_grid(data, spectra)
    inflation = 1 + np.exp(log_ratio)[:, None] * spectra.eigenvalues[:, None]
    rss = spectra.rss[:, None, None] + (1 / inflation) @ spectra.projections[..., None]
    if isinstance(precision := model.level.beta, FreeParameter):
        offsets = _build_beta_offsets(reduction.row_count - _UNPENALIZED_COUNT)
        log_beta = np.log((reduction.row_count - _UNPENALIZED_COUNT) / rss) + offsets
        log_prior = precision.compute_log_density(log_beta) + np.log(offsets[1] - offsets[0])
    else:
        log_beta, log_prior = np.full(rss.shape, np.log(precision)), np.zeros(1)
    beta = np.exp(log_beta)
    determinant, quadratic = np.ones_like(rss), rss
    for variance, deviation in zip(spectra.variances.T, spectra.deviations.T, strict=True):
        factor = 1 + variance[:, None, None] * beta
        determinant, quadratic = determinant * factor, quadratic + deviation[:, None, None] / factor
    log_likelihood = (
        reduction.row_count * (log_beta - np.log(2 * np.pi)) - np.log(determinant) - beta * quadratic
    ) / 2
    log_likelihood -= np.log(inflation).sum(axis=2, keepdims=True) / 2
    log_prior = log_prior + alpha.compute_log_density(log_beta - log_ratio[:, None]) + log_cell[:, None]
    return np.asarray(log_likelihood + log_prior - reduction.sum_log_sigma)


def _build_ratio_grid(data: DataSummary, spectra: _Spectra) -> tuple[Array, Array]:
    """Nodes in log r and their log widths. Cells widen quickly for r d² < 1, where only the prior varies."""
    precision, reduction = data.model.level.beta, data.reduction
    beta = (
        reduction.row_count / reduction.residual_norm**2
        if isinstance(precision, FreeParameter)
        else precision
    )
    start = -np.log(max(spectra.eigenvalues.max(), spectra.variances[:, 1].max()))
    steps = np.arange(-np.log(2.4 * _LOG_DEPTH), np.log(beta * (2 * _LOG_DEPTH) ** 2) - start, _RATIO_STEP)
    return start + steps - np.exp(-steps), np.log(_RATIO_STEP * (1 + np.exp(-steps)))


def _build_beta_offsets(dof: int) -> Array:
    """Offsets of log β from its mode given r. β is nearly Gamma(dof / 2), with a longer lower tail in logs."""
    sd, z_max = np.sqrt(2 / dof), np.sqrt(2 * _LOG_DEPTH) + 0.5
    return np.arange(-z_max * sd - 2 * _LOG_DEPTH / dof, z_max * sd, min(_BETA_STEP * sd, _RATIO_STEP))
