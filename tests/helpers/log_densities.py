"""Log densities for tests of the integrator."""

import numpy as np


def compute_normal_log_density(points):
    """Return the unnormalised standard normal log density of each row of `points`."""
    return -np.sum(points**2, axis=1) / 2
