"""Data and accessors for the tests of splines, `log_x` and sums of terms."""

import numpy as np
from studies.spline_recovery import evaluate_narrow_peak
from support import make_sine_data

X, T = make_sine_data(40)
EXTRAPOLATION_X = np.array([-0.6, 0.5, 1.1, 1.9])
POSITIVE_X = np.exp(6 * X - 2)
PEAK_X = np.linspace(0, 100, 600)
PEAK_T = evaluate_narrow_peak(PEAK_X) + np.random.default_rng(0).normal(0, 0.03, len(PEAK_X))


def get_knots(fit):
    return fit.model.design.domain.knots
