"""Parameterization and explicit knots of `Spline`."""

import numpy as np
import pandas as pd
import pytest
from helpers.spline_problems import EXTRAPOLATION_X, T, X
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline, make_lsq_spline
from support import assert_same_posterior, make_sine_data

import truecurve as tc


def test_spline_weights_are_second_differences_of_b_spline_coefficients():
    x, coefficients = np.linspace(0, 1, 50), np.random.default_rng(0).normal(size=8)
    curve = BSpline(np.arange(-3, 9) / 5, coefficients, 3)(x)
    fit = tc.maximum_likelihood(tc.CurveModel(tc.Spline(6)), x, curve)
    assert_allclose(fit.weights[2:], np.diff(coefficients, 2), atol=1e-10)


def test_excess_knots_do_not_increase_error():
    x, t = make_sine_data(100)
    fits = [tc.analytic(tc.CurveModel(tc.Spline(knot_count)), x, t) for knot_count in (20, 150)]
    coarse_error, fine_error = (np.std(fit.predict(x).mean - np.sin(2 * np.pi * x)) for fit in fits)
    assert fine_error < 1.05 * coarse_error < 0.12


@pytest.mark.parametrize("x_min", [0, 2, -4])
def test_spline_without_intercept_passes_through_origin(x_min):
    x = np.linspace(x_min, 10, 100)
    truth = 3 * np.arcsinh(x) if x_min < 0 else 3 * np.log1p(x)
    fit = tc.analytic(
        tc.CurveModel(tc.Spline(intercept=False)), x, truth + np.random.default_rng(0).normal(0, 0.1, 100)
    )
    assert_allclose([fit.predict(0).mean, fit.predict(0).curve_sd], 0, atol=1e-12)
    assert np.std(fit.predict(x).mean - truth) < 0.05
    assert not fit.residuals.findings


@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_explicit_knots_match_scipy_spline():
    interior_knots = [0.1, 0.15, 0.5, 0.93]
    fit = tc.maximum_likelihood(tc.CurveModel(tc.Spline(interior_knots[::-1])), X, T)
    expected = make_lsq_spline(X, T, [*[0] * 4, *interior_knots, *[1] * 4])
    assert_allclose(fit.predict(X).mean, expected(X), atol=1e-11)
    assert_allclose(
        fit.weights[3:-1], expected(interior_knots, nu=2) * np.array([0.075, 0.2, 0.39, 0.25]) ** 2
    )


@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_uniform_explicit_knots_match_knot_count():
    explicit_model, count_model = (tc.CurveModel(tc.Spline(knots)) for knots in (np.linspace(0, 1, 7), 7))
    assert_same_posterior(tc.analytic(explicit_model, X, T), tc.analytic(count_model, X, T), EXTRAPOLATION_X)


@pytest.mark.slow
@pytest.mark.parametrize("time_zone", [None, "Europe/Oslo"])
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_date_knots_match_numeric_knots_and_round_trip(time_zone, tmp_path):
    dates = pd.date_range("2024-05-01", periods=40, tz=time_zone)
    model = tc.CurveModel(tc.Spline(list(dates[[5, 9, 30]])))
    fit = tc.analytic(model, dates, T)
    assert_same_posterior(
        fit, tc.analytic(tc.CurveModel(tc.Spline([5, 9, 30])), range(40), T), dates, range(40)
    )
    assert "Spline([2024-05-06" in str(fit)
    fit.save(tmp_path / "fit.nc")
    assert tc.load(tmp_path / "fit.nc").model.stated == model
    with pytest.raises(ValueError, match="knots must be values like those of x"):
        tc.analytic(model, X, T)


@pytest.mark.parametrize(
    "knots", [[], [0.1, np.nan], [[0.1, 0.2], [0.3, 0.4]], 2.5, "many", range(5000)], ids=str
)
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_invalid_knots_are_rejected(knots):
    with pytest.raises(ValueError, match="knots"):
        tc.Spline(knots)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_large_spline_posterior_matches_dense_formula():
    x, t = make_sine_data(2500)
    model = tc.CurveModel(tc.Spline(450), alpha=3e5, beta=tc.Gamma(1e9, 1e9 / 7))
    fit, phi = tc.analytic(model, x, t), model.design_matrix(x)
    root = np.linalg.inv(np.linalg.qr(np.vstack([fit.beta**0.5 * phi, 3e5**0.5 * np.eye(452)]), mode="r"))
    assert_allclose(fit.weights, root @ ((phi @ root).T @ t) * fit.beta, atol=1e-5 * fit.weight_sd.min())
    assert_allclose(fit.weight_sd, np.linalg.norm(root, axis=1), rtol=1e-5)
