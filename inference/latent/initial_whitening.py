"""The whitening at an initial estimate of α and β."""

from dataclasses import replace

import numpy as np

from truecurve.common.arrays import EPS, compute_euclidean_norms
from truecurve.inference.linalg.diagonal import compute_evidence_and_variance
from truecurve.inference.linalg.whitening import Whitening, build_whitening
from truecurve.models.bases.polynomial import PolynomialTerm
from truecurve.models.data.reduction import Reduction
from truecurve.models.numeric_model import NumericModel
from truecurve.models.priors.positive import Gamma
from truecurve.models.priors.prior import FreeParameter

_MAX_STABLE_DEGREE = 30  # up to this degree, rounding error is below 1e-6 posterior sd
_LOG_EVIDENCE_TOLERANCE = 1e-4


def build_initial_whitening(model: NumericModel, reduction: Reduction) -> Whitening:
    """Raise ValueError if the posterior is improper, or is dominated by rounding error."""
    _check_identifiability(model, reduction)
    whitening = build_whitening(model, reduction, *_estimate_precisions(model, reduction))
    _check_stability(whitening)
    return whitening


def _check_identifiability(model: NumericModel, reduction: Reduction) -> None:
    size = model.design.size
    if model.weight_prior.is_flat and not reduction.has_full_rank(
        np.arange(size), model.design.rounding_errors
    ):
        raise ValueError(
            f"With a flat prior the weights are not unique: {reduction.row_count:,} row(s) at these x do not "
            f"determine {size} weights. Use fewer weights, or a proper prior."
        )


def _check_stability(whitening: Whitening) -> None:
    """An explicit prior on high powers of x can be ill-conditioned. Detect that by perturbing its rows by 2 eps."""
    model, prior = whitening.model, whitening.model.weight_prior
    degree = max((term.degree for term in model.design.terms if isinstance(term, PolynomialTerm)), default=0)
    if prior.sd is None or degree <= _MAX_STABLE_DEGREE:
        return
    rows = prior.matrix * (1 + 2 * EPS * np.random.default_rng(0).uniform(-1, 1, prior.matrix.shape))
    model = replace(model, weight_prior=replace(prior, matrix=rows))
    perturbed = build_whitening(model, whitening.reduction, whitening.alpha, whitening.beta)
    log_evidence, perturbed_log_evidence = (
        compute_evidence_and_variance(each, np.zeros(1), np.zeros(1))[0][0] for each in (whitening, perturbed)
    )
    if not abs(log_evidence - perturbed_log_evidence) < _LOG_EVIDENCE_TOLERANCE:
        raise ValueError(
            f"An explicit prior on the weights of degree {degree} is lost to rounding at these x. Lower the degree, "
            "scale x to [-1, 1], or omit prior: the default is stable at any degree."
        )


def _estimate_precisions(model: NumericModel, reduction: Reduction) -> tuple[float, float]:
    alpha, beta = model.precisions.values()
    if isinstance(alpha, FreeParameter):
        alpha = (
            (alpha.prior.shape / alpha.prior.rate) ** alpha.power if isinstance(alpha.prior, Gamma) else 1.0
        )
    if not isinstance(beta, FreeParameter):
        return alpha, beta
    dof, squares = reduction.row_count - model.design.size, reduction.residual_norm**2
    if isinstance(beta.prior, Gamma) and not beta.sd_name:
        return alpha, (beta.prior.shape + max(dof, 0) / 2) / (beta.prior.rate + squares / 2)
    if dof <= 0:
        dof = reduction.row_count
        squares = float(compute_euclidean_norms(reduction.r_factor[model.design.centred_rows, -1]) ** 2)
    estimate = dof / (squares + reduction.row_count * model.level.variance_floor or dof)
    return alpha, beta.clip_to_support(estimate)
