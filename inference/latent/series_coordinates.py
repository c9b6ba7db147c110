"""Sampler coordinates of the free parameters under the default prior of correlated noise."""

from dataclasses import replace

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.modes import find_modes
from truecurve.inference.latent.marginal_transform import MarginalTransform, fit_marginal_transform
from truecurve.models.likelihoods.series_scaling import compute_log_semivariance, compute_median_gap
from truecurve.models.numeric_model import NumericModel
from truecurve.models.priors.prior import ParameterValues

_STEP = 1e-4  # of the finite differences of the shear


def has_sheared_coordinates(model: NumericModel) -> bool:
    return "base_share" in model.free_parameters


def shear_covariance(model: NumericModel, centre: Array, covariance: Array) -> Array:
    """The covariance of the sheared coordinates, from that of the model's about `centre`."""
    steps = _STEP * np.eye(len(centre))
    transposed = (shear_coordinates(model, centre + steps, -1) - shear_coordinates(model, centre, -1)) / _STEP
    return np.asarray(transposed.T @ covariance @ transposed)


def shear_coordinates(model: NumericModel, points: Array, sign: float) -> Array:
    """Add `sign` times the log semivariance to β's coordinate. +1 maps sheared coordinates to the model's."""
    is_beta = np.array([name == "beta" for name in model.free_parameters])
    return np.asarray(
        points + sign * is_beta * compute_shear(model, model.space.to_values(points))[..., None]
    )


def compute_shear(model: NumericModel, values: ParameterValues) -> Array:
    gap = compute_median_gap(model.design.domain.representative_x)
    return np.asarray(compute_log_semivariance(values, gap, np))


def fit_sheared_transform(model: NumericModel, density: Density) -> MarginalTransform:
    """Fit a Gaussian copula in sheared coordinates. A Laplace approximation misses the tails of the length."""
    sheared = Density(
        density.names,
        lambda points: density.evaluate(shear_coordinates(model, points, 1)),
        lambda scores: shear_coordinates(model, density.from_normal(scores), -1),
        shear_coordinates(model, np.asarray(density.starts), -1),
        density.cost,
    )
    main_mode = replace(find_modes(sheared)[0], mass=1.0)  # the warps are to span every mode
    return fit_marginal_transform(sheared, (main_mode,), sheared.dimension, may_warp=True)
