"""The default prior on the weights. It does not depend on the units or the origin of x or t.

Scales here are Euclidean norms over the rows, each row divided by its sigma: √N times an sd.
"""

import numpy as np

from truecurve.common.arrays import Array, compute_euclidean_norms
from truecurve.models.bases.design import Design
from truecurve.models.bases.polynomial import PolynomialTerm
from truecurve.models.bases.term import Term
from truecurve.models.data.reduction import QR_ROUNDING_TOLERANCE, Reduction
from truecurve.models.priors.positive import Exponential, Gamma
from truecurve.models.priors.prior import FreeParameter, Prior
from truecurve.models.priors.weights import WeightPrior

CONSTANT_SD = 10.0  # in units of S
# An unpenalized weight has variance (1 + 25/N) S²: wide enough for negligible shrinkage, since no
# orthonormal weight can exceed S, and narrow enough that the evidence still detects a real effect.
_EXTRA_ROWS = 25
_ROWS_PER_WEIGHT = 2  # with fewer, least squares predicts badly
_SMALL_GROUP_SIZE = 2  # a group this small, such as a quadratic's, is unpenalized whenever it has full rank


def build_default_weight_prior(
    design: Design, reduction: Reduction, t_norm: float, single_alpha: bool, trend_scale: float = 1.0
) -> WeightPrior:
    """Build the default prior for data of scale S, where `t_norm` = S√N.

    The curve's projection on the intercept and the unpenalized columns gets a fixed, wide, isotropic prior,
    so that correlated columns are shrunk no more than others. The other columns have precision α.
    `single_alpha` penalizes the polynomial columns too, as in PRML 3.5. `trend_scale` multiplies the sd of
    the unpenalized columns of polynomials, and of the slope of a spline.
    """
    for term, span in zip(design.terms, design.slices, strict=True):
        _check_nonconstant(design, reduction, term, span)
    unpenalized, rejected = _select_unpenalized(design, reduction, single_alpha)
    is_penalized = np.ones(design.size, bool)
    is_penalized[unpenalized] = False
    matrix, target = np.zeros((design.size, design.size)), np.zeros(design.size)
    order = np.concatenate([unpenalized, np.flatnonzero(is_penalized)])
    q_factor = np.linalg.qr(reduction.r_factor[:, unpenalized])[0]
    projection = np.triu((q_factor.T @ reduction.r_factor)[:, [*order, -1]])
    projection *= np.sign(np.diag(projection))[:, None]
    matrix[np.ix_(unpenalized, order)] = projection[:, :-1] / (
        t_norm * np.sqrt(1 + _EXTRA_ROWS / reduction.row_count)
    )
    if design.intercept:
        mean = projection[0] / (CONSTANT_SD * t_norm)
        matrix[0, order], target[0] = mean[:-1], mean[-1]
    determinacy = _compute_determinacy(design, reduction, is_penalized, rejected)
    for term, span in zip(design.terms, design.slices, strict=True):
        if isinstance(term, PolynomialTerm):
            matrix[span] /= trend_scale  # its penalized rows are still zero
        if len(columns := np.arange(design.size)[span][is_penalized[span]]):
            sds = _compute_unit_sds(
                term, reduction.design_factor[design.centred_rows, span], is_penalized[span], determinacy
            )
            matrix[columns, columns] = 1 / (term.prior_sd * t_norm * sds)
    sd_prior = _build_sd_prior(len(rejected), reduction.row_count, determinacy)
    alpha = FreeParameter("alpha", sd_prior, "weight_sd") if is_penalized.any() else 1.0
    return WeightPrior(
        matrix, target, is_penalized, alpha, _describe_prior(design, is_penalized, rejected, sd_prior)
    )


def _compute_determinacy(
    design: Design, reduction: Reduction, is_penalized: Array, rejected: list[int]
) -> float:
    """Return 0 at one row per weight, rising to 1 at two; 0 if a column is penalized other than for lack of rows."""
    tolerances = np.maximum(design.rounding_errors, design.min_rms)
    if (
        not rejected
        or len(rejected) < is_penalized.sum()
        or not reduction.has_full_rank(np.arange(design.size), tolerances)
    ):
        return 0.0
    return min((reduction.row_count / (design.size - design.intercept) - 1) / (_ROWS_PER_WEIGHT - 1), 1.0)


def _build_sd_prior(weight_count: int, row_count: int, determinacy: float) -> Prior:
    """Build the prior of α^-½. As `determinacy` nears 1, it concentrates at the unpenalized sd, for continuity in N."""
    if not determinacy:
        return Exponential(mean=1.0)
    # Data with no signal reduce the Gamma shape by 1 per weight, so its maximum must far exceed weight_count.
    shape = 1 + weight_count * determinacy**2 / (1.25 - determinacy)
    return Gamma(shape, shape / (weight_count * (1 + _EXTRA_ROWS / row_count)) ** (determinacy / 2))


def _select_unpenalized(design: Design, reduction: Reduction, single_alpha: bool) -> tuple[Array, list[int]]:
    """Return the intercept and the unpenalized column groups that the rows determine; and the rejected columns."""
    groups = [
        [span.start + column for column in group]
        for term, span in zip(design.terms, design.slices, strict=True)
        for group in term.unpenalized_groups
        if term.is_alpha_exempt or not single_alpha
    ]
    selected, rejected = [0] if design.intercept else [], []
    tolerances = np.maximum(design.rounding_errors, design.min_rms)
    for group in sorted(groups, key=len):
        weight_count = len(selected) + len(group) - design.intercept
        has_rows = len(group) <= _SMALL_GROUP_SIZE or reduction.row_count >= _ROWS_PER_WEIGHT * weight_count
        if has_rows and reduction.has_full_rank(sorted(selected + group), tolerances):
            selected += group
        else:
            rejected += group
    return np.array(sorted(selected), int), sorted(rejected)


def _compute_unit_sds(term: Term, centred: Array, is_penalized: Array, determinacy: float) -> Array:
    """Return the sds of the penalized weights, scaled so that their columns' variances sum to 1."""
    norms = compute_euclidean_norms(centred, axis=0)
    sds = (1 / norms if term.is_standardized else term.relative_sds ** (1 - determinacy))[is_penalized]
    return np.asarray(
        sds / (compute_euclidean_norms(sds * norms[is_penalized]) or compute_euclidean_norms(norms))
    )


def _check_nonconstant(design: Design, reduction: Reduction, term: Term, span: slice) -> None:
    columns = reduction.design_factor[:, span]
    rounding = (
        QR_ROUNDING_TOLERANCE * compute_euclidean_norms(columns, axis=0)
        + reduction.ones_column_norm * design.rounding_errors[span]
    )
    is_constant = compute_euclidean_norms(columns[design.centred_rows], axis=0) <= rounding
    if is_constant.any() if term.is_standardized else is_constant.all():
        raise ValueError(
            f"{term.labels[int(np.argmax(is_constant))]} is constant over the data, so the default prior has no "
            "scale for its weight. Drop it from the basis (Polynomial(0) fits a constant), or give alpha or "
            "prior a value."
        )


def _describe_prior(design: Design, is_penalized: Array, rejected: list[int], prior: Prior) -> str:
    labels, parts = np.array(design.labels), []
    if not is_penalized.all():
        parts.append(f"wide on {_join_labels(labels[~is_penalized])}")
    if is_penalized.any():
        label = (
            f"Gamma({prior.shape:.3g}, {prior.rate:.3g})" if isinstance(prior, Gamma) else "Exponential(1)"
        )
        parts.append(f"N(0, 1/alpha) on {_join_labels(labels[is_penalized])}, with alpha^-1/2 ~ {label}")
    text = "the default, on standardised data: " + "; ".join(parts)
    if rejected:
        text += f". The rows do not determine {_join_labels(labels[rejected])} well enough for least squares"
    return text


def _join_labels(labels: Array) -> str:
    return (
        ", ".join(labels) if len(labels) <= 4 else f"{labels[0]}, ..., {labels[-1]} ({len(labels)} weights)"
    )
