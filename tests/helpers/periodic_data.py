"""Inputs and accessors for the tests of period estimation in `auto`."""

import numpy as np

import truecurve as tc

EVEN_X = np.arange(60.0)
UNEVEN_X = np.sort(np.random.default_rng(1).uniform(0, 60, 60))


def evaluate_sine(x, period):
    return np.sin(2 * np.pi * x / period + 1)


def get_periods(choice):
    basis = choice.best.model.stated.basis
    return [term.period for term in getattr(basis, "members", ()) if isinstance(term, tc.Fourier)]
