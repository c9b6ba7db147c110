"""Models with more than 12 nonlinear parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import truecurve as tc

X, CENTRES, WIDTH = np.linspace(0, 70, 700), np.arange(5.0, 70, 10), 1.5
MODEL = tc.CurveModel(sum([tc.Peak()] * 6, tc.Peak()))
TRUTH = np.concatenate([[1], np.linspace(2, 5, 7), CENTRES, np.full(7, WIDTH)])


def compute_curve(parameters):
    heights, centres, widths = parameters[1:].reshape(3, 7)
    return parameters[0] + np.exp(-(((X[:, None] - centres) / widths) ** 2) / 2) @ heights


T = np.random.default_rng(0).normal(compute_curve(TRUTH), 0.05)


def test_analytic_rejects_more_than_26_unknowns():
    with pytest.raises(ValueError, match=r"27 unknowns.*limit is 26"):
        tc.analytic(tc.CurveModel(sum([tc.Peak()] * 12, tc.Peak())), X, T)


@pytest.mark.slow
def test_analytic_integrates_seven_determined_peaks():
    result = least_squares(lambda parameters: compute_curve(parameters) - T, TRUTH)
    errors = np.sqrt(
        np.diag(np.linalg.inv(result.jac.T @ result.jac)) * 2 * result.cost / (len(X) - len(TRUTH))
    )
    names = [
        "constant",
        *(f"{name}_{index}" for name in ("height", "centre", "width") for index in range(1, 8)),
    ]
    fit = tc.analytic(MODEL, X, T)
    summary = fit.summary().loc[names]
    assert fit.error < 0.01
    assert np.abs((summary.estimate - result.x) / errors).max() < 0.1
    assert_allclose(summary.sd, errors, rtol=0.03)


@pytest.mark.slow
def test_maximum_likelihood_fits_seven_peaks():
    expected = compute_curve(least_squares(lambda parameters: compute_curve(parameters) - T, TRUTH).x)
    assert_allclose(tc.maximum_likelihood(MODEL, X, T).predict(X).mean, expected, atol=1e-5)
