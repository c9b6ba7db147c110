"""Autoregressive chains with standard normal marginals, and their reference."""

import numpy as np
from studies.noise_processes import draw_ar1_chains

import truecurve as tc

STANDARD_NORMAL = tc.Exact([0, 0], np.eye(2), labels=["a", "tau"])


def draw_chains(seed=0, shape=(4, 2000, 2), rho=0.0):
    return draw_ar1_chains(np.random.default_rng(seed), shape, rho)
