"""Linear maps between the default prior's standardized weights u, the working weights c and the user's w."""

import numpy as np

from truecurve.common.arrays import EPS, Array
from truecurve.models.nonlinear.weight_map import has_weight_map
from truecurve.models.numeric_model import NumericModel

_MAX_ROUNDING_ERROR = 1e-8  # in u, whose unit is the scale of t; below the noise unless the fit is exact


def build_u_to_c_map(model: NumericModel) -> Array:
    return np.linalg.inv(model.weight_prior.matrix)


def build_u_to_w_map(model: NumericModel) -> Array:
    return np.asarray(model.design.weight_transform @ build_u_to_c_map(model))


def build_w_to_u_map(model: NumericModel) -> Array:
    return np.asarray(
        model.weight_prior.matrix @ model.design.to_working_weights(np.eye(model.design.size)).T
    )


def has_lossy_weights(model: NumericModel) -> bool:
    """Whether w in float64 cannot recover the curve, as for high powers of a year. Draws then store u too."""
    if not model.weight_prior.is_default:
        return False
    if has_weight_map(model.design):  # w is then not linear in u
        return True
    with np.errstate(over="ignore", invalid="ignore"):
        amplification = np.abs(build_w_to_u_map(model)) @ np.abs(build_u_to_w_map(model)).max(axis=1)
    return not EPS * amplification.max() < _MAX_ROUNDING_ERROR
