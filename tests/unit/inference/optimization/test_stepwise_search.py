"""Sums of peaks on enough rows for forward selection, against SciPy started at the truth."""

import numpy as np
import pytest
from scipy.optimize import least_squares

import truecurve as tc

X = np.linspace(0, 10, 500)


def compute_curve(parameters):
    heights, centres, widths = parameters[1:].reshape(3, -1)
    return parameters[0] + np.exp(-(((X[:, None] - centres) / widths) ** 2) / 2) @ heights


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_peaks_reach_scipy_minimum(seed):
    generator = np.random.default_rng(seed)
    truth = np.concatenate(
        [[1], generator.uniform(1, 5, 3), generator.uniform(1, 9, 3), generator.uniform(0.1, 1, 3)]
    )
    t = generator.normal(compute_curve(truth), 0.1)
    expected = 2 * least_squares(lambda parameters: compute_curve(parameters) - t, truth).cost
    fit = tc.maximum_likelihood(tc.CurveModel(tc.Peak() + tc.Peak() + tc.Peak()), X, t)
    assert np.sum((fit.predict(X).mean - t) ** 2) <= expected * (1 + 1e-9)
