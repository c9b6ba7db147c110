"""Dates as x, and durations as periods."""

import numpy as np
import pandas as pd
import pytest
from helpers.container_data import LINE
from numpy.testing import assert_allclose
from support import assert_same_posterior, make_sine_data

import truecurve as tc

DATES = pd.date_range("2021-03-01", periods=40, freq="19h")
WEEKLY = tc.CurveModel(tc.Polynomial(1) + tc.Fourier(2, period="7D"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.to_numpy().astype("M8[h]"),
        lambda d: d.as_unit("ns"),
        lambda d: pd.Series(d.tz_localize("UTC").tz_convert("America/New_York")),
        lambda d: list(d.to_pydatetime()),
        lambda d: list(d.tz_localize("UTC").tz_convert("Europe/Berlin").to_pydatetime()),
        lambda d: [date.isoformat() for date in d],
        lambda d: d.to_period("h"),
        lambda d: d - DATES[0],
    ],
)
def test_dates_of_any_resolution_or_zone_convert_to_days(convert):
    days, t, new_dates = np.arange(40) * 19 / 24, make_sine_data(40)[1], DATES + pd.Timedelta("10D")
    numeric_fit = tc.analytic(tc.CurveModel(tc.Polynomial(1) + tc.Fourier(2, period=7)), days, t)
    date_fit = tc.analytic(WEEKLY, convert(DATES), t)
    assert_same_posterior(numeric_fit, date_fit, days + 10, convert(new_dates))
    assert_allclose(date_fit.weights, numeric_fit.weights, rtol=1e-6)
    assert list(date_fit.predict(convert(new_dates)).outside) == list(new_dates > DATES[-1])


def test_dates_preserve_nanoseconds():
    tick = np.timedelta64(1, "ns")
    ticks = np.datetime64("2024-05-01T12:00:00") + np.arange(5) * tick
    assert tc.maximum_likelihood(LINE, ticks, range(5)).predict(ticks[-1] + 3 * tick).mean[
        0
    ] == pytest.approx(7)


def test_dates_span_centuries():
    dates = np.array(["0812-01-01", "1412-01-01", "2012-01-01"], dtype="M8[D]")
    assert tc.maximum_likelihood(LINE, dates, [0, 1, 2]).predict(dates[-1:].astype("M8[ns]")).mean[
        0
    ] == pytest.approx(2, abs=1e-5)


def test_prediction_x_must_match_fitted_type():
    t = make_sine_data(40)[1]
    fit = tc.analytic(WEEKLY, DATES, t)
    for x, message in (([3.0], "made on dates"), (DATES.tz_localize("UTC"), "no time zone")):
        with pytest.raises(ValueError, match=message):
            fit.predict(x)


def test_period_type_must_match_x_type():
    t = make_sine_data(40)[1]
    with pytest.raises(ValueError, match="must be a duration"):
        tc.analytic(tc.CurveModel(tc.Fourier(1, period=7)), DATES, t)
    with pytest.raises(ValueError, match="must be a number"):
        tc.analytic(WEEKLY, t, t)


@pytest.mark.parametrize(
    "period",
    ["365", " 365.25 ", "", "1,5D", "1 2D", "1MS", "P1M", np.timedelta64(1, "M"), np.timedelta64(1, "Y")],
)
def test_period_without_fixed_unit_raises(period):
    with pytest.raises(ValueError, match="fixed duration"):
        tc.Fourier(1, period)
    with pytest.raises(ValueError, match="fixed duration"):
        tc.Radial(3, width=period)


@pytest.mark.parametrize("period", ["1.5D", "36h", "1 day, 12:00:00", "1D 11h 60min", "P1DT12H", "2160m"])
def test_period_formats_are_parsed(period):
    assert tc.Fourier(1, period).period == np.timedelta64(36, "h")
