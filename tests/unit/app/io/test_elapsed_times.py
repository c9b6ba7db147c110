from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import pytest
from helpers.table_files import read_content, write_workbook

from truecurve.io import ReadOptions, parse_values, read_table


def get_seconds(table):
    return table.columns[0].dt.total_seconds().tolist()


def read_times(directory, cells, **options):
    return read_content(directory, "x;y\n" + "".join(f"{cell};1\n" for cell in cells), **options)


@pytest.mark.parametrize(
    ("cells", "date_format", "expected"),
    [
        (["0:10:00", "26:10:00", "130:00:01"], None, [600, 94200, 468001]),
        (["00:00:05", "00:01:05.25"], None, [5, 65.25]),
        (["-0:00:30", "0:00:30"], None, [-30, 30]),
        (["0:00:01,5", "0:00:03,0"], None, [1.5, 3]),
        (["05:30.5", "59:59.9", "75:00.0"], None, [330.5, 3599.9, 4500]),
        (["0 days 02:00:00", "1 days 02:10:00"], None, [7200, 94200]),
        (["23:00:00", "1 day, 2:10:00"], None, [82800, 94200]),
        (["0:30", "26:10"], "%H:%M", [1800, 94200]),
        (["0:30", "90:10"], "%M:%S", [30, 5410]),
        (["0:30:00", "26:10:00"], "%H:%M:%S", [1800, 94200]),
    ],
)
def test_elapsed_time_is_a_duration(tmp_path, cells, date_format, expected):
    assert get_seconds(read_times(tmp_path, cells, date_format=date_format)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_formatted_seconds_round_trip(tmp_path, seed):
    seconds = np.sort(np.random.default_rng(seed).integers(0, 10**7, 30)).tolist()
    cells = [f"{value // 3600}:{value // 60 % 60:02}:{value % 60:02}" for value in seconds]
    assert get_seconds(read_times(tmp_path, cells)) == seconds


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["23:50:00", "00:10:00"], "'00:10:00' at line 3.*clock wrapped"),
        (["59:30.0", "00:30.0"], "clock wrapped"),
        (["0:30", "1:30"], "--date-format"),
        (["0:30:00", "1:75:00"], "'1:75:00' at line 3"),
    ],
)
def test_ambiguous_time_is_rejected(tmp_path, cells, message):
    with pytest.raises(ValueError, match=message):
        read_times(tmp_path, cells)


@pytest.mark.parametrize("last", [timedelta(hours=26, minutes=10), datetime(1900, 1, 1, 2, 10)])
def test_workbook_durations(tmp_path, last):
    file = write_workbook(tmp_path, data=[["x", "y"], [time(0, 5, 30, 500_000), 1], [time(20), 2], [last, 3]])
    assert get_seconds(read_table(file, ["x", "y"])) == pytest.approx([330.5, 72000, 94200])


def test_parquet_durations_and_range_index(tmp_path):
    frame = pd.DataFrame({"age": pd.to_timedelta([1, 30, 50], "h")}, pd.RangeIndex(10, 40, 10, name="step"))
    frame.to_parquet(tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet", ["age", "step"])
    assert get_seconds(table) == [3600, 108000, 180000]
    assert table.columns[1].tolist() == [10, 20, 30]


def test_command_line_values_follow_the_same_rules():
    assert parse_values(["36:00:00"], ReadOptions()).tolist() == [pd.Timedelta(days=1.5)]


def test_workbook_dates_in_1900_stay_dates(tmp_path):
    dates = [datetime(1900, 1, 15), datetime(1900, 4, 1), datetime(1901, 1, 1)]
    file = write_workbook(tmp_path, data=[["x", "y", "clock"], *([day, 1, time(9)] for day in dates)])
    assert read_table(file, ["x", "y"]).columns[0].tolist() == dates
