"""Units, extreme `sigma` values and unsupported inputs of the noise models."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers.noise_problem import SIGMA, T, X
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc

DATES = pd.Timestamp("2024-01-01") + pd.to_timedelta(X, "D")


def test_correlated_fit_is_invariant_to_units_and_row_order():
    model = tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated())
    original, transformed = tc.analytic(model, X, T), tc.analytic(model, DATES[::-1], 1e6 * T[::-1])
    expected = 1e6 * np.array(original.derivative(1).interval())
    # Both are integrals with an error of 0.003 sd, and the interval is about 4 sd wide.
    assert_allclose(
        transformed.derivative(DATES[0]).interval(),
        expected,
        atol=0.003 * np.ptp(expected),
    )


def test_correlation_length_accepts_duration_string():
    numeric_fit, date_fit = (
        tc.analytic(tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated(length)), x, T)
        for length, x in ((0.5, X), ("12h", DATES))
    )
    assert numeric_fit.log_evidence == pytest.approx(date_fit.log_evidence, abs=1e-4)


@pytest.mark.parametrize("noise", [tc.Scatter(), tc.StudentT(2)], ids=str)
def test_single_tiny_sigma_does_not_dominate_default_prior(noise):
    t, sigma = np.random.default_rng(0).normal(0, 1, 30), np.ones(30)
    t[0], sigma[0] = 8.0, 1e-4
    fit = tc.analytic(tc.CurveModel(tc.Polynomial(0), noise=noise), np.arange(30), t, sigma=sigma)
    assert abs(fit.weights[0]) < 0.8


@pytest.mark.parametrize(
    ("noise", "x", "sigma", "message"),
    [
        (tc.Correlated(), X, SIGMA, "leave sigma out"),
        (tc.Varying(), X, SIGMA, "leave sigma out"),
        (tc.Scatter(), X, None, "give sigma"),
        (tc.StudentT(), X, np.eye(24), "one kind of noise"),
        (tc.Correlated(), np.column_stack([X, X**2]), None, "one column of x"),
        (tc.Varying(), da.from_array(X), None, "every row in memory"),
        (None, X, np.ones((24, 24)), "positive definite"),
        (None, X, np.triu(np.ones((24, 24))), "symmetric"),
        (None, X, np.eye(23), "of shape"),
    ],
)
def test_unsupported_noise_input_is_rejected(noise, x, sigma, message):
    with pytest.raises(ValueError, match=message):
        tc.analytic(tc.CurveModel(tc.Linear(), noise=noise), x, T, sigma=sigma)


def test_data_above_size_limit_are_rejected():
    with pytest.raises(ValueError, match="past the limit of 3,000,000"):
        tc.analytic(tc.CurveModel(tc.Polynomial(9), noise=tc.Correlated()), *make_sine_data(400_000))
