"""Random generators of serially correlated noise and of autocorrelated chains."""

import numpy as np
from scipy.signal import lfilter


def draw_ar1_noise(generator, row_count, correlation=0.7, burn_in=50):
    """Draw an AR(1) series of unit sd, after discarding `burn_in` values."""
    innovations = generator.normal(size=row_count + burn_in)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], innovations)[burn_in:]


def make_ar1_sampler(correlation):
    """Return a function of (generator, x) that draws unit-sd AR(1) noise for each x."""
    return lambda generator, x: draw_ar1_noise(generator, len(x), correlation, burn_in=100)


def draw_random_walk(generator, x):
    """Draw a Gaussian random walk whose sd at the last row is 1."""
    return np.cumsum(generator.normal(size=len(x))) / np.sqrt(len(x))


def draw_ar1_chains(generator, shape, rho):
    """Draw stationary AR(1) chains of unit variance. `rho` is a scalar, or has one value per index of the last axis."""
    noise = generator.standard_normal(shape)
    chains = []
    for values, correlation in zip(np.moveaxis(noise, -1, 0), np.broadcast_to(rho, shape[-1]), strict=True):
        values[:, 1:] *= np.sqrt(1 - correlation**2)
        chains.append(lfilter([1], [1, -correlation], values, axis=1))
    return np.stack(chains, axis=-1)
