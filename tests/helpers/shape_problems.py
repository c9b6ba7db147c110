"""Synthetic data for the built-in nonlinear shapes."""

import numpy as np
from oracles.nonlinear_problems import TERM_COLUMNS, evaluate_gaussian

import truecurve as tc

X = np.linspace(0.5, 10, 40)
NOISE = 0.05 * np.random.default_rng(1).standard_normal(40)
DECAY = 1 + 3 * np.exp(-(X - 0.5) / 2) + NOISE
TWO_PEAKS = 1 + 2 * evaluate_gaussian(X, 7, 0.4) - evaluate_gaussian(X, 3, 0.7) + NOISE
TRUE_PARAMETERS = {
    tc.Decay: {"lifetime": 2.0},
    tc.Growth: {"rate": 0.1},
    tc.Peak: {"centre": 4.0, "width": 0.7},
    tc.Logistic: {"midpoint": 4.0, "width": 0.7},
    tc.Saturation: {"half": 2.0},
    tc.PowerLaw: {"exponent": -0.6},
    tc.Sinusoid: {"period": 1.7},
    tc.Breakpoint: {"position": 6.1},
}


def make_shape_data(shape):
    return 1 + 2 * sum(TERM_COLUMNS[shape](X, **TRUE_PARAMETERS[shape]).values()) + NOISE
