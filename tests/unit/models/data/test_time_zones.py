"""Time zones, resolutions and ranges of dates are preserved."""

import datetime as dt

import astropy.units as u
import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers.container_data import DAYS, LINE, T, X
from numpy.testing import assert_allclose, assert_array_equal

import truecurve as tc
from truecurve.models.data.axis import Axis
from truecurve.models.data.columns import as_column
from truecurve.models.data.rows import as_rows, concatenate_rows

# Daylight saving time ends within this range.
NEW_YORK = pd.date_range("2021-11-07", periods=6, freq="h", tz="America/New_York")


@pytest.mark.parametrize(
    ("dates", "zone"),
    [
        (pl.Series(NEW_YORK), "America/New_York"),
        (pl.DataFrame({"when": NEW_YORK}), "America/New_York"),
        (pa.array(NEW_YORK), "America/New_York"),
        (pa.chunked_array([pa.array(NEW_YORK).dictionary_encode()]), "America/New_York"),
        (pa.table({"when": NEW_YORK}), "America/New_York"),
        (NEW_YORK.tz_convert(dateutil.tz.tzoffset(None, -12_600)), "UTC-03:30"),
        (list(NEW_YORK.tz_convert(dateutil.tz.tzutc()).to_pydatetime()), "UTC"),
        (NEW_YORK.tz_convert(dt.timezone(dt.timedelta(hours=2), "UTC+2")), "UTC+02:00"),
    ],
)
def test_time_zone_is_preserved(dates, zone):
    fit = tc.maximum_likelihood(LINE, dates, T)
    prediction = fit.predict(NEW_YORK)
    assert_allclose(prediction.mean, 1 + 2 * X)
    assert list(map(str, prediction.table().iloc[:, 0])) == list(map(str, NEW_YORK.tz_convert(zone)))
    with pytest.raises(ValueError, match="had the time zone"):
        fit.predict(NEW_YORK.tz_localize(None))


def test_dateutil_zone_with_daylight_saving_is_preserved():
    fit = tc.maximum_likelihood(LINE, NEW_YORK.tz_convert(dateutil.tz.gettz("Europe/Paris")), T)
    assert list(fit.predict(NEW_YORK).table().iloc[:, 0]) == list(NEW_YORK)


def test_ambiguous_local_hour_is_formatted_with_offset():
    axis = Axis.from_column(as_column("x", NEW_YORK))
    assert [axis.format_value(hours / 24) for hours in (1.00001, 2.00001)] == [
        "2021-11-07 01:00:00-04:00",
        "2021-11-07 01:00:00-05:00",
    ]


def test_polars_table_mixing_dates_and_numbers_raises():
    with pytest.raises(ValueError, match="not a number"):
        as_column("x", pl.DataFrame({"when": DAYS, "dose": X}))


@pytest.mark.parametrize("year", [1500, 1659, 2024, 2300])
def test_dates_of_any_century_round_trip(year):
    dates = np.datetime64(f"{year}-01-01") + np.arange(6) * np.timedelta64(400, "D")
    fit = tc.maximum_likelihood(LINE, dates, T)
    assert f"since {year}-01-01" in str(fit)
    assert_array_equal(fit.predict(dates[:1]).table().iloc[:, 0], dates[:1])
    assert_array_equal(fit.predict(dates).table().iloc[:, 0], dates)


def test_dates_of_different_resolutions_join_without_overflow():
    old, new = np.datetime64("1500-01-01"), np.datetime64("2000-01-01", "ns")
    joined = concatenate_rows([as_rows(np.array([date]), [1]) for date in (old, new)])
    for dates in (joined.x.values, as_column("x", [old, new]).values):
        assert list(np.datetime_as_string(dates, "D")) == ["1500-01-01", "2000-01-01"]


@pytest.mark.parametrize("seed", range(5))
def test_axis_conversion_round_trips(seed):
    ticks = np.random.default_rng(seed).integers(0, 10**13, 50)
    for x in (
        pd.Series(np.datetime64("2024-05-01") + ticks.astype("m8[ns]"), name="when").dt.tz_localize(
            "Asia/Tokyo"
        ),
        np.datetime64("1500-05-01") + (100 * ticks).astype("m8[us]"),
        (100 * ticks).astype("m8[us]"),
        ticks * u.nm,
    ):
        column = as_column("x", x)
        axis = Axis.from_column(column)
        restored = axis.to_column(axis.to_numbers(column))
        assert_array_equal(restored.values, column.values)
        assert (restored.names, restored.zone, restored.unit) == (column.names, column.zone, column.unit)
