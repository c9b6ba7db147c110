"""A linear PyMC model and its exact sampler, for tests of `calibrate`."""

import numpy as np
import pymc as pm

X = np.linspace(-1, 1, 12)
DESIGN = np.column_stack([np.ones(len(X)), X])


def make_line_model():
    with pm.Model() as model:
        pm.Normal("t", pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * X, 0.4, observed=np.zeros(len(X)))
    return model


def draw_line_posterior(t, seed, noise=0.4):
    covariance = np.linalg.inv(np.eye(2) / 2**2 + DESIGN.T @ DESIGN / noise**2)
    return np.random.default_rng(seed).multivariate_normal(
        covariance @ DESIGN.T @ t / noise**2, covariance, (2, 250)
    )
