"""The default prior on the weights of a model with nonlinear terms: Zellner's g-prior at each θ."""

from dataclasses import replace

import numpy as np

from truecurve.common.arrays import Array, compute_euclidean_norms
from truecurve.models.bases.design import Design
from truecurve.models.bases.inner_product import InnerProduct
from truecurve.models.data.reduction import Reduction, compute_r_factor
from truecurve.models.data.rows import Rows
from truecurve.models.nonlinear.coefficients import get_offset_names
from truecurve.models.nonlinear.columns import get_nonlinear_mask, list_nonlinear_terms
from truecurve.models.nonlinear.positive_prior import get_positive_priors, replace_positive_priors
from truecurve.models.nonlinear.term import NonlinearTerm
from truecurve.models.priors.coefficient import PositiveCoefficient
from truecurve.models.priors.default import CONSTANT_SD, build_default_weight_prior
from truecurve.models.priors.weights import WeightPrior


def reduce_about_mean(
    design: Design, reduction: Reduction, rows: Rows, is_weighted: bool
) -> Reduction | None:
    """The reduction of t under a constant alone, if a user's function holds the model's only constant."""
    if not _has_implicit_intercept(design):
        return None
    scales, ones_norm = _compute_row_scales(reduction, rows, is_weighted)
    return replace(
        reduction, r_factor=compute_r_factor(ones_norm * np.column_stack([scales, scales * rows.t]))
    )


def _has_implicit_intercept(design: Design) -> bool:
    return not design.intercept and any(
        term.formula.spans_constant for term, _ in list_nonlinear_terms(design)
    )


def _compute_row_scales(reduction: Reduction, rows: Rows, is_weighted: bool) -> tuple[Array, float]:
    """The row scales, normalized to a unit vector, and the norm of a column of ones in `reduction`."""
    scales = 1 / rows.noise_scale if is_weighted else np.ones(len(rows))
    norm = float(compute_euclidean_norms(scales))
    return scales / norm, norm if is_weighted else reduction.ones_column_norm


def build_g_prior(
    design: Design, reduction: Reduction, rows: Rows, t_norm: float, is_weighted: bool
) -> tuple[Design, WeightPrior]:
    """The curve's coordinates on an orthonormal basis of the unpenalized columns at θ are N(0, 100 Σt²).

    t is centred if the model has a constant. The marginal likelihood then depends on θ only through the residual
    sum of squares, until a coefficient's sd reaches `max_coefficient_sd`. Penalized columns keep their prior.

    :param t_norm: √(Σt²) over the rows of `reduction`.
    :param is_weighted: Whether the rows are weighted by 1 / sigma², as in `reduction`.
    :returns: The design with its inner product, and the prior on its working weights.
    """
    scales, ones_norm = _compute_row_scales(reduction, rows, is_weighted)
    origin = float(scales**2 @ rows.t) if _has_implicit_intercept(design) else 0.0
    sd, nonlinear = CONSTANT_SD * t_norm / ones_norm, get_nonlinear_mask(design)
    prior = _build_weight_prior(design, reduction, t_norm, sd)
    t_range = max(np.ptp(rows.t) if design.intercept else np.abs(rows.t).max(), sd / CONSTANT_SD)
    max_sds = [
        term.formula.max_coefficient_sd for term, _ in list_nonlinear_terms(design) for _ in term.labels
    ]
    product = InnerProduct(
        rows.x.values,
        scales if np.ptp(scales) else scales[:1],
        ridge=sd / (t_range * np.array(max_sds)),
        fixed_columns=tuple(np.flatnonzero(~nonlinear & ~prior.is_penalized).tolist()),
        origin=origin,
    )
    positive = PositiveCoefficient(scale=sd, curve_rms=sd, t_range=t_range)
    design = replace_positive_priors(design, dict.fromkeys(get_positive_priors(design), positive))
    has_coefficients = nonlinear.any() or any(
        get_offset_names(term.formula) for term, _ in list_nonlinear_terms(design)
    )
    return replace(design, inner_product=product if has_coefficients else None), prior


def _build_weight_prior(design: Design, reduction: Reduction, t_norm: float, sd: float) -> WeightPrior:
    """N(0, sd²) on each nonlinear working column, and the default prior, widened to match, on the others."""
    nonlinear = get_nonlinear_mask(design)
    matrix, target, is_penalized = np.diag(nonlinear / sd), np.zeros(design.size), np.zeros(design.size, bool)
    description = f"Zellner's g-prior, with an rms of {sd:.4g} for each orthonormal column"
    if nonlinear.all():
        return WeightPrior(matrix, target, is_penalized, 1.0, f"the default: {description}")
    pairs = [
        pair
        for pair in zip(design.terms, design.part_indices, strict=True)
        if not isinstance(pair[0], NonlinearTerm)
    ]
    fixed = replace(
        design, terms=tuple(term for term, _ in pairs), part_indices=tuple(part for _, part in pairs)
    )
    r_factor = compute_r_factor(reduction.r_factor[:, [*np.flatnonzero(~nonlinear), -1]])
    default = build_default_weight_prior(
        fixed, replace(reduction, r_factor=r_factor), t_norm, single_alpha=False
    )
    sd_factors: Array = np.where(default.is_penalized, 1.0, CONSTANT_SD)
    if design.intercept:
        sd_factors[0] = 1.0
    matrix[np.ix_(~nonlinear, ~nonlinear)] = default.matrix / sd_factors[:, None]
    target[~nonlinear], is_penalized[~nonlinear] = default.target / sd_factors, default.is_penalized
    description = (
        f"{default.description}; {description}" if is_penalized.any() else f"the default: {description}"
    )
    return WeightPrior(matrix, target, is_penalized, default.alpha, description)
