"""Reading options have the same effect on every file format that stores typed values."""

from datetime import date
from decimal import Decimal

import pandas as pd
import pytest
from helpers.table_files import read_values, write_workbook


@pytest.fixture(params=["xlsx", "parquet"])
def write_typed_file(request, tmp_path):
    def write_columns(**columns):
        if request.param == "xlsx":
            return write_workbook(tmp_path, data=[list(columns), *zip(*columns.values(), strict=True)])
        pd.DataFrame(columns).to_parquet(tmp_path / "a.parquet")
        return tmp_path / "a.parquet"

    return write_columns


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_stored_decimals_ignore_decimal_option(write_typed_file, decimal):
    file = write_typed_file(x=[1, 2], y=[Decimal("1.234"), Decimal("-2.345")])
    assert read_values(file, decimal=decimal) == [[1, 2], [1.234, -2.345]]


def test_missing_marker_with_decimal_comma_matches_stored_number(write_typed_file):
    file = write_typed_file(x=[1, 2], y=[1.5, -9.999])
    assert read_values(file, decimal=",", missing=("-9,999",), drop_missing=True) == [[1], [1.5]]


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%Y-%d-%m"])
def test_stored_dates_ignore_date_format(write_typed_file, date_format):
    file = write_typed_file(x=[date(2024, 2, 1), None, date(2024, 2, 3)], y=[1, 2, 3])
    dates, _ = read_values(file, date_format=date_format, drop_missing=True)
    assert dates == [pd.Timestamp(2024, 2, 1), pd.Timestamp(2024, 2, 3)]


def test_stored_integers_follow_date_format(write_typed_file):
    dates, _ = read_values(write_typed_file(x=[20240131, 20240201], y=[1, 2]), date_format="%Y%m%d")
    assert dates == [pd.Timestamp(2024, 1, 31), pd.Timestamp(2024, 2, 1)]
