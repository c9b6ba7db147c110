"""Starting points in θ for a model with nonlinear terms, from its least-squares optima."""

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.optimization.search import Optima
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.models.bases.design import Design
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.priors.prior import FreeParameter

_MAX_COORDINATE = 6.0  # a start beyond this is at a bound of its prior, where no mode can be


def has_equivalent_modes(design: Design) -> bool:
    """Whether other parameter values may give an identical curve. The least-squares search does not list those."""
    terms = [term for term, _ in list_nonlinear_terms(design)]
    variants = {(term.formula, term.settings) for term in terms}
    has_offset = any(term.formula.has_offset for term in terms)
    return has_offset or len(variants) > len({term.formula for term in terms})


def build_starts(projection: VariableProjection, optima: Optima) -> Array:
    """Each least-squares optimum with its own β, and any other free parameter at its prior's median."""
    model, points = projection.model, optima.points
    is_bounded = np.array(
        [bool(parameter.prior.bounds) for parameter in projection.free_parameters.values()], bool
    )
    clipped = np.where(is_bounded, points.clip(-_MAX_COORDINATE, _MAX_COORDINATE), points)
    if (clipped != points).any():
        with np.errstate(all="ignore"):
            max_squares = optima.rss * (1 + _MAX_COORDINATE / len(projection.rows))
            has_equal_fit = projection.compute_rss(clipped) <= max_squares
        points = np.where(has_equal_fit[:, None], clipped, points)
    coordinates = dict(zip(projection.free_parameters, points.T, strict=True))
    if isinstance(level := model.level.beta, FreeParameter):
        residual_dof = max(len(projection.rows) - model.design.size - len(coordinates), 1)
        betas = 1 / (optima.rss / residual_dof + model.level.variance_floor + 1e-290)
        coordinates["beta"] = level.to_coordinate(np.array([level.clip_to_support(beta) for beta in betas]))
    zero_scores = np.zeros(len(optima.points))
    columns = [
        coordinates[name] if name in coordinates else parameter.normal_to_coordinate(zero_scores)
        for name, parameter in model.free_parameters.items()
    ]
    return np.reshape(columns, (-1, len(zero_scores))).T
