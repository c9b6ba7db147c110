"""Pointwise intervals and simultaneous bands of predictions, derivatives and integrals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers.flat_prior_line import FLAT_LINE
from numpy.testing import assert_allclose
from scipy import stats
from support import make_sine_data

import truecurve as tc


def test_simultaneous_band_of_line_matches_working_hotelling():
    prediction = tc.analytic(replace(FLAT_LINE, beta=7), *make_sine_data(12)).predict([-1e3, 0.5, 1e3])
    assert_allclose(
        (prediction.simultaneous(0.9)[1] - prediction.mean) / prediction.curve_sd,
        np.sqrt(stats.chi2.ppf(0.9, 2)),
        rtol=0.02,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "basis", [tc.Polynomial(3, intercept=False), tc.Spline(), tc.Fourier(4, 0.13)], ids=str
)
def test_intervals_are_independent_of_point_count(basis):
    fit, x = (
        tc.analytic(tc.CurveModel(basis), *make_sine_data(25)),
        np.random.default_rng(0).uniform(-0.5, 1.5, 50_000),
    )
    large_batch, small_batch = fit.predict(x), fit.predict(x[:300])
    assert (
        np.abs((np.array(large_batch.interval())[:, :300] - small_batch.interval()) / small_batch.sd).max()
        < 1e-6
    )
    assert (
        np.abs(
            (np.array(large_batch.curve_interval())[:, :300] - small_batch.curve_interval())
            / small_batch.curve_sd
        ).max()
        < 1e-6
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", [tc.maximum_likelihood, tc.find_map])
def test_point_estimate_rejects_inversion_and_simultaneous_band(method):
    fit = method(FLAT_LINE, *make_sine_data(10))
    for compute_interval in (lambda: fit.invert(0.3), fit.predict([0.5]).simultaneous):
        with pytest.raises(ValueError, match="point estimate"):
            compute_interval()


def test_readouts_on_dates_use_days_as_unit():
    dates = pd.date_range("2024-01-01", periods=11, tz="Asia/Tokyo")
    fit = tc.analytic(replace(FLAT_LINE, beta=100), dates, 2.0 * np.arange(11))
    assert fit.derivative(dates[3]).mean[0] == pytest.approx(2)
    assert fit.integral(dates[0], dates[-1]).mean[0] == pytest.approx(100)
    assert abs(
        fit.invert(9).solutions[0].x - pd.Timestamp("2024-01-05 12:00", tz="Asia/Tokyo")
    ) < pd.Timedelta("1s")


def test_least_squares_readouts_match_statsmodels():
    x, t = make_sine_data(12)
    fit = tc.maximum_likelihood(tc.CurveModel(tc.Polynomial(2)), x, t)
    ols_fit = sm.OLS(t, np.vander(x, 3, increasing=True)).fit()
    for readout, contrast in ((fit.derivative(0.3), [0, 1, 0.6]), (fit.integral(0, 2), [2, 2, 8 / 3])):
        assert_allclose(readout.sd, ols_fit.t_test(contrast).sd[0])
        assert_allclose(np.ravel(readout.interval(0.9)), ols_fit.t_test(contrast).conf_int(0.1)[0])
    assert_allclose(np.ravel(fit.predict(2).curve_interval()), ols_fit.t_test([1, 2, 4]).conf_int()[0])


@pytest.mark.slow
@pytest.mark.parametrize(("method", "row_count"), [(tc.find_map, 12), (tc.maximum_likelihood, 3)])
def test_point_estimate_without_standard_errors_has_no_interval(method, row_count):
    fit = method(tc.CurveModel(tc.Polynomial(2)), *make_sine_data(row_count))
    for readout in (fit.derivative(0.3), fit.integral(0, 1)):
        assert np.isnan(readout.sd).all()
        assert "%" not in str(readout)
        with pytest.raises(ValueError, match="point estimate"):
            readout.interval()
    with pytest.raises(ValueError, match="point estimate"):
        fit.predict(0.3).curve_interval()
    assert not hasattr(fit, "invert")


@pytest.mark.parametrize("period_count", [255, 199, 10_000])
def test_simultaneous_band_grid_does_not_alias(period_count):
    """The band covers every phase, so its critical value is that of χ² with 2 degrees of freedom."""
    x = np.append(np.random.default_rng(0).uniform(0, period_count, 2000), [0, period_count])
    model = tc.CurveModel(tc.Fourier(1, 1, intercept=False), prior=tc.Flat(), beta=4)
    prediction = tc.analytic(model, x, np.sin(2 * np.pi * x)).predict([0.0])
    assert (prediction.simultaneous()[1] - prediction.mean) / prediction.curve_sd == pytest.approx(
        np.sqrt(stats.chi2.ppf(0.95, 2)), rel=0.02
    )


def test_simultaneous_band_resolves_narrow_radial_functions():
    x = np.repeat(np.append(np.linspace(0, 1000, 999), [123.4567, 765.4321]), 2)
    model = tc.CurveModel(tc.Radial([123.4567, 765.4321], 1e-3, intercept=False), prior=tc.Flat(), beta=4)
    prediction = tc.analytic(model, x, np.random.default_rng(0).normal(0, 0.5, len(x))).predict([123.4567])
    assert (prediction.simultaneous()[1] - prediction.mean) / prediction.curve_sd == pytest.approx(
        stats.norm.ppf((1 + 0.95**0.5) / 2), rel=0.02
    )


def test_noise_sd_interval_matches_chi_squared_interval():
    x, t = make_sine_data(12)
    fit = tc.analytic(
        tc.CurveModel(tc.Polynomial(1), prior=tc.Flat(), noise_sd=tc.LogUniform(1e-6, 1e6)), x, t
    )
    residual_ss = np.polyfit(x, t, 1, full=True)[1][0]
    assert_allclose(
        np.ravel(fit.noise_sd(0.5).interval()),
        np.sqrt(residual_ss / stats.chi2.ppf([0.975, 0.025], 10)),
        rtol=1e-3,
    )
