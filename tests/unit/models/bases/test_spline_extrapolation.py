"""Extrapolation variance of a spline, against a spline with knots that extend beyond the data."""

import numpy as np
import pytest
from helpers.spline_problems import EXTRAPOLATION_X, T, X
from numpy.testing import assert_allclose
from oracles.extended_spline import (
    compare_with_extended_spline,
    compute_extended_spline_posterior,
    make_p_spline_model,
)
from scipy import integrate

import truecurve as tc

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")


@pytest.mark.parametrize("knot_count", [2, 3, 8, 30])
def test_extrapolation_matches_spline_with_extended_knots(knot_count):
    assert max(compare_with_extended_spline(knot_count)) < 1e-6


@pytest.mark.slow
def test_distant_forecast_variance_grows_cubically():
    fit = tc.analytic(tc.CurveModel(tc.Spline(11), alpha=3, beta=7), X, T)
    assert fit.predict(1e9).curve_sd[0] ** 2 == pytest.approx(1e30 / 3 / 3, rel=1e-6)
    assert np.isfinite(fit.predict([1e9]).simultaneous()).all()


@pytest.mark.slow
@pytest.mark.parametrize("noise", [None, tc.StudentT(3)], ids=str)
def test_inverse_interval_bounds_match_extrapolated_interval(noise):
    t = 3 * X + np.random.default_rng(0).normal(0, 0.05, len(X))
    fit = tc.analytic(tc.CurveModel(tc.Spline(5), prior=tc.Normal(0, [5, 5, *[0.03] * 5]), noise=noise), X, t)
    (solution,) = fit.invert(6.0, within=(1, 4)).solutions
    prediction = fit.predict([solution.low, solution.high])
    low, high = prediction.interval()
    assert np.abs((np.array([high[0], low[1]]) - 6) / prediction.sd).max() < (0.15 if noise else 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [tc.Correlated(), tc.Varying(2)], ids=str)
def test_extrapolation_variance_applies_under_noise_model(noise):
    fit = tc.analytic(tc.CurveModel(tc.Spline(5), alpha=0.5, noise=noise), X, T)
    prediction, design_row = fit.predict(3.25), fit.model.design_matrix([3.25])[0]
    expected_sd = np.sqrt(
        design_row @ fit.covariance @ design_row + (np.sum(np.arange(9) ** 2) + 1 / 36) / 0.5
    )
    assert prediction.curve_sd[0] == pytest.approx(expected_sd, rel=1e-9)
    widths = [np.ptp(prediction.interval()), np.ptp(prediction.curve_interval()), 3.92 * prediction.sd[0]]
    assert_allclose(widths, 3.92 * expected_sd, rtol=0.01)


@pytest.fixture(scope="module")
def spline_fit():
    return tc.analytic(tc.CurveModel(tc.Spline(8), alpha=3, beta=7), X, T)


def test_validate_rejects_x_outside_knots(spline_fit):
    draws = np.random.default_rng(0).multivariate_normal(spline_fit.weights, spline_fit.covariance, (4, 100))
    with pytest.raises(ValueError, match="past the ends"):
        tc.validate(draws, spline_fit, x=EXTRAPOLATION_X)


def test_to_pymc_rejects_x_outside_knots(spline_fit):
    with pytest.raises(ValueError, match="past the ends"):
        spline_fit.model.to_pymc(EXTRAPOLATION_X, EXTRAPOLATION_X)


def test_log_x_integral_sd_matches_spline_with_extended_knots():
    linear_x_model = make_p_spline_model(8, 30.0, 11.0)
    fit = tc.analytic(
        tc.CurveModel(linear_x_model.basis, prior=linear_x_model.prior, beta=11.0, log_x=True), np.exp(X), T
    )
    root, grid = compute_extended_spline_posterior(X, T, 8, 16, 30.0, 11.0)[1], np.linspace(-1, 2.5, 5001)
    expected_sd = np.linalg.norm(integrate.simpson(root(grid).T * np.exp(grid), x=grid))
    assert fit.integral(np.exp(-1), np.exp(2.5)).sd[0] == pytest.approx(expected_sd, rel=1e-6)
