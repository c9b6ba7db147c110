"""Posterior predictive draws by PyMC."""

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.pymc_guard import with_pymc_guard
from truecurve.inference.posterior.mixture import Mixture
from truecurve.inference.posterior.weighted_samples import WeightedSamples


def draw_observations(posterior: WeightedSamples, points: Array, sigma: Array, seed: int) -> Array:
    """Draw one observation per posterior draw and point, with shape (draws, points)."""
    return draw_from_components(posterior.compute_predictive(points, sigma), seed)


@with_pymc_guard
def draw_from_components(predictive: Mixture, seed: int) -> Array:
    """One draw from each component at each point, as (component, point)."""
    import pymc as pm
    import pytensor

    with pm.Model(model=None):
        observations = predictive.declare(pm, lambda values: pytensor.shared(values, shape=values.shape))
    # NumPy runs this single vectorized draw in less time than Numba needs to compile it.
    draws = pm.draw(observations, random_seed=np.random.default_rng([seed, 1]), mode="FAST_COMPILE")
    return np.asarray(draws, np.float64).T
