"""Seeded Gaussian noise for synthetic data."""

import numpy as np


def add_noise(curve, sd=0.1, seed=0):
    return np.random.default_rng(seed).normal(curve, sd)
