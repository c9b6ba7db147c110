"""Inputs and models for the tests of user-defined nonlinear functions."""

import numpy as np

import truecurve as tc

X = np.linspace(0, 10, 30)
TAU_PRIOR = tc.LogUniform(0.1, 100)


def build_model(function, **priors):
    return tc.CurveModel(tc.Nonlinear(function, **priors))
