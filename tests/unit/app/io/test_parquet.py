"""Parquet files."""

import subprocess
import sys
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers.table_files import get_values, read_values

from truecurve.io import ReadOptions, read_table


def test_typed_columns_and_index_are_read(tmp_path):
    file = tmp_path / "data.PARQUET"
    times = pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo", name="t")
    columns = {"n": [1, None, 3], "d": [Decimal("0.1")] * 3, "day": [date(2024, 1, 2)] * 3}
    pd.DataFrame(columns, index=times).to_parquet(file)
    table = read_table(file, ["t", "N", "2", "day"], ReadOptions(drop_missing=True))
    assert get_values(table) == [[times[0], times[2]], [1, 3], [0.1, 0.1], [pd.Timestamp(2024, 1, 2)] * 2]
    assert (table.dropped, table.columns[0].index.tolist()) == (1, [1, 3])


def test_missing_marker_matches_float32_value(tmp_path):
    pd.DataFrame({"y": np.float32([1.5, -99.99])}).to_parquet(tmp_path / "y.parquet")
    table = read_table(tmp_path / "y.parquet", ["y"], ReadOptions(drop_missing=True, missing=("-99.99",)))
    assert (get_values(table), table.dropped, table.columns[0].dtype) == ([[1.5]], 1, "float64")


@pytest.mark.parametrize(
    "dates",
    [
        np.array(["1600-01-01T00:00:00.000001", "2300-01-01"], "M8[us]"),
        np.array(["2020-01-01T00:00:00.000000001", "2021-01-01"], "M8[ns]"),
    ],
)
def test_int96_timestamps_are_read(tmp_path, dates):
    pd.DataFrame({"x": dates}).to_parquet(tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    (column,) = read_table(tmp_path / "a.parquet", ["x"]).columns
    assert list(map(str, column.to_numpy())) == list(map(str, dates))


@pytest.mark.slow
def test_periods_are_read_as_dates(tmp_path):
    months = pd.period_range("2020-01", periods=2, freq="M", name="month")
    pd.DataFrame({"day": months.asfreq("D", "start")}, months).to_parquet(tmp_path / "a.parquet")
    # Use a new process, since writing the file registered the extension type in this one.
    script = "from truecurve.io import *; print(*(c[2] for c in read_table('a.parquet', ['month', 'day']).columns))"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.split() == ["2020-02-01", "00:00:00"] * 2


def test_decimals_round_to_nearest_float(tmp_path):
    decimals = [Decimal(10**25 + 7**power) / 10**22 for power in range(1, 29)]
    pd.DataFrame({"x": decimals}).to_parquet(tmp_path / "a.parquet")
    assert read_values(tmp_path / "a.parquet", ["x"]) == [[float(value) for value in decimals]]


def test_decimals_do_not_set_decimal_separator_of_text_columns(tmp_path):
    pd.DataFrame({"x": ["0,5"], "y": [Decimal("1.25")]}).to_parquet(tmp_path / "a.parquet")
    assert read_values(tmp_path / "a.parquet") == [[0.5], [1.25]]
