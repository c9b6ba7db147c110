"""Identifiability checks for the parameters of nonlinear terms."""

import numpy as np
from scipy.special import expit

from truecurve.common.arrays import Array
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.posterior.point_estimate import PointEstimate
from truecurve.models.bound import BoundModel
from truecurve.models.nonlinear.columns import get_nonlinear_mask, list_nonlinear_terms
from truecurve.models.nonlinear.curves import get_parameter_labels
from truecurve.models.priors.coefficient import PositiveCoefficient
from truecurve.models.priors.prior import ParameterValues, Prior, describe_parameter
from truecurve.models.priors.soft import SoftPrior

CHECKED_LEVELS = np.array([0.005, 0.025, 0.975, 0.995])
_MAX_PRIOR_MASS = 0.5  # within the posterior's 95% interval
_MAX_LOG_ODDS_WIDTH = 3.0  # of that interval, on the prior's CDF; a prior's tail alone gives 3.7
_MAX_SD_RATIO = 0.3  # posterior sd / prior sd of a linear coefficient
_MIN_BOUND_GAP = 0.03  # from the 99% interval to a bound, in interval widths: a Gaussian about 2.3 sds away
_BOUND_TOLERANCE = 1e-3  # from a least-squares estimate to a bound, in the same unit


def check_identifiability(posterior: PosteriorDistribution) -> list[str]:
    """Report nonlinear parameters that the data do not determine, or that a prior bound truncates."""
    names = {
        key: name
        for key, name in get_parameter_labels(posterior.model.design).items()
        if key in posterior.model.free_parameters
    }
    if not names:
        return []
    quantiles = posterior.compute_parameter_quantiles(
        lambda values: np.array([values[key] for key in names]), CHECKED_LEVELS
    )
    estimates = {
        key: values[0] for key, values in posterior.values.items() if isinstance(posterior, PointEstimate)
    }
    notes = [
        check_parameter(posterior.model, key, column, estimates.get(key))
        for key, column in zip(names, quantiles.T, strict=True)
    ]
    return [*filter(None, notes), *_check_coefficients(posterior)]


def check_parameter(model: BoundModel, key: str, quantiles: Array, estimate: float | None) -> str:
    """A note based on the `quantiles` at CHECKED_LEVELS, or "" if the parameter is identified.

    :param estimate: That of a point fit, or None for a posterior.
    """
    (term,) = (term for term, _ in list_nonlinear_terms(model.design) if key in term.keys)
    name, prior, grid = (
        term.parameter_labels[key],
        model.free_parameters[key].prior,
        np.linspace(-30, 30, 1201),
    )
    if isinstance(prior, PositiveCoefficient):  # a posterior's interval already allows for the bound
        if estimate is not None and estimate < 1e-8 * prior.scale:
            return f"{name} is at its bound of 0, where standard errors do not apply. Use analytic()."
        return ""
    log_odds = np.interp(quantiles, prior.compute_quantile(expit(grid)), grid)
    first, low, high, last = expit(log_odds)
    is_wide = isinstance(prior, SoftPrior) and log_odds[2] - log_odds[1] > _MAX_LOG_ODDS_WIDTH
    is_open_above = is_wide and quantiles[2] > prior.parameters[1]
    if high - low > _MAX_PRIOR_MASS or is_open_above or (is_wide and quantiles[1] < prior.parameters[0]):
        advice = (
            term.formula.suggest_alternative(term.formula_keys[term.keys.index(key)]) if is_open_above else ""
        )
        cause = (
            ""
            if estimate is not None
            else f", which depends strongly on the prior {describe_parameter(name, prior)}"
        )
        interval = f"{quantiles[1]:.4g} to {quantiles[2]:.4g}"
        return f"The data do not determine {name}: its interval is {interval}{cause}. {advice}".strip()
    if not prior.bounds or min(first, 1 - last) > _MIN_BOUND_GAP * (last - first):
        return ""
    if estimate is not None and _is_interior(prior, estimate, quantiles):
        return ""  # an inactive bound does not affect least squares
    return _describe_truncation(name, prior.bounds, is_upper=bool(first > 1 - last))


def _check_coefficients(posterior: PosteriorDistribution) -> list[str]:
    """Report linear coefficients that only the default prior constrains, as when x ends before a plateau."""
    design, prior = posterior.model.design, posterior.model.weight_prior
    if not prior.is_default:
        return []
    is_undetermined = get_nonlinear_mask(design) & (posterior.c.sd * np.diag(prior.matrix) > _MAX_SD_RATIO)
    names = ", ".join(np.array(design.labels)[is_undetermined])
    return [f"The data do not determine {names}, so the default prior's width matters."] if names else []


def _is_interior(prior: Prior, estimate: float, quantiles: Array) -> bool:
    return bool(np.abs(np.array(prior.bounds) - estimate).min() > _BOUND_TOLERANCE * np.ptp(quantiles))


def _describe_truncation(name: str, bounds: tuple[float, ...], is_upper: bool) -> str:
    side = "upper" if is_upper else "lower"
    return (
        f"{name} is truncated by the {side} bound of its prior [{bounds[0]:.4g}, {bounds[1]:.4g}], which affects "
        "the result. Widen the prior if the value may lie outside it."
    )


def format_nonlinear_values(model: BoundModel, values: ParameterValues) -> str:
    """Format the free parameters of the nonlinear terms at one θ."""
    names = get_parameter_labels(model.design)
    return ", ".join(
        f"{name} = {float(values[key]):.4g}" for key, name in names.items() if key in model.free_parameters
    )
