"""Data and options shared by the tests of ArviZ trees and of predictions by PyMC."""

from functools import cache

from support import make_sine_data

import truecurve as tc

X, T = make_sine_data(30)
YEARS = 2000 + 10 * X
CUBIC = tc.CurveModel(tc.Polynomial(3))
SAMPLE_DIMS, UNCOMPILED = ("chain", "draw"), {"mode": "FAST_COMPILE"}


@cache
def sample_cubic_fit():
    """Sample CUBIC once per process. Callers must not modify the result."""
    return tc.sample(CUBIC, X, T, draws=500, seed=0)
