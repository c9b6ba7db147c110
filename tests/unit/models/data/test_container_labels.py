"""Row labels and column names of pandas, xarray, Polars and Arrow inputs."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from helpers.container_data import DAYS, LINE, T, X
from numpy.testing import assert_allclose

import truecurve as tc


def make_labelled_array(values, labels):
    return xr.DataArray(values, {"row": labels})


def make_station_array(values):
    return xr.DataArray(values, {"height": ("station", X)}, dims="station")


@pytest.mark.parametrize(
    ("x", "t", "sigma", "message"),
    [
        (pd.Series([*X, np.nan]).dropna(), pd.Series([np.nan, *T]).dropna(), None, "x and t have different"),
        (pd.DataFrame(X, DAYS), pd.Series(T, DAYS.shift(1)), None, "row 0 is 2024-01-01 .* and 2024-01-02"),
        (make_labelled_array(X, X), make_labelled_array(T, X)[::-1], None, "different orders"),
        (pd.Series(X), make_labelled_array(T, X)[::-1], None, "different orders"),
        (make_labelled_array(X, DAYS), pd.Series(T, DAYS)[::-1], None, "different orders"),
        (make_station_array(X), make_station_array(T)[::-1], None, "different orders"),
        (pd.Series(X, [0, 0, 1, 1, 2, 2]), pd.Series(T, [0, 1, 0, 1, 2, 2]), None, "row 1 is 0 in one and 1"),
        (X, pd.Series(T), pd.Series(1 + X)[::-1], "t and sigma have the same index labels"),
        (da.from_array(X, 3), pd.Series(T), pd.Series(1 + X)[::-1], "t and sigma have the same index labels"),
    ],
)
def test_mismatched_row_labels_raise(x, t, sigma, message):
    with pytest.raises(ValueError, match=message):
        tc.maximum_likelihood(LINE, x, t, sigma=sigma)


@pytest.mark.parametrize(
    ("x", "t"),
    [
        (pd.Series(X, DAYS)[::-1], pd.Series(T, DAYS)[::-1]),
        (pd.Series(X), pd.Series(T, DAYS)),
        (pd.Series(X), pd.Series(T, range(1990, 1996))),
        (pd.Series(X), pd.Series(T, X / 2)),
        (pd.Series(X), pd.Series(T, pd.MultiIndex.from_product([[0, 1], list("abc")]))),
        (
            pd.Series(X, DAYS.tz_localize("UTC")),
            pd.Series(T, DAYS.tz_localize("UTC")).tz_convert("Asia/Tokyo"),
        ),
        (pd.Series(X, DAYS.as_unit("s")), make_labelled_array(T, DAYS.as_unit("ns"))),
        (pd.Index(X), pd.Series(T, list("fedcba"))),
        (make_labelled_array(T, X).row, make_labelled_array(T, X)),
        (make_station_array(T).height, make_station_array(T)),
        (xr.DataArray(X), pd.Series(T, [5, 3, 1, 0, 2, 4])),
    ],
)
def test_matching_or_default_labels_pair_by_position(x, t):
    assert_allclose(tc.maximum_likelihood(LINE, x, t).weights, [1, 2])


@pytest.mark.parametrize(
    "make_table",
    [
        pl.DataFrame,
        pa.table,
        lambda columns: xr.DataArray(pd.DataFrame(columns), name="inputs"),
    ],
)
def test_columns_are_matched_by_name(make_table):
    fit = tc.maximum_likelihood(
        tc.CurveModel(tc.Linear()), make_table({"a": X, "b": X**2}), 1 + 2 * X + 3 * X**2
    )
    assert fit.labels == ("constant", "a", "b")
    assert fit.predict(make_table({"b": [100.0], "a": [0.0]})).mean == pytest.approx(301)
    assert fit.predict(make_labelled_array([100.0, 0.0], ["b", "a"])).mean == pytest.approx(301)
