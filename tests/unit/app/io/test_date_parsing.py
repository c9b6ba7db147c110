"""Dates in text files."""

import pandas as pd
import pytest
from helpers.table_files import get_values, read_content


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-05-01", "2024-06-13T00:00:00"),
        ("2024/05/01", "2024/06/13"),
        ("01/05/2024", "13/06/2024"),
        ("5/1/2024", "6/13/2024"),
        ("01.05.2024", "13.06.2024"),
        ("1 May 2024", "13 Jun 2024"),
        ("01-MAY-2024", "13-JUN-2024"),
        ("May 1, 2024", "June 13, 2024"),
    ],
)
def test_date_formats_are_detected(tmp_path, cells):
    table = read_content(tmp_path, "x;y\n{};1\n{};2\n".format(*cells))
    assert get_values(table)[0] == [pd.Timestamp(2024, 5, 1), pd.Timestamp(2024, 6, 13)]


@pytest.mark.parametrize("cells", [("12:30 am", "1:00 pm"), ("12:30:00 AM", "01:00:00 PM")])
def test_twelve_hour_times_are_parsed(tmp_path, cells):
    table = read_content(tmp_path, "x,y\n1/13/2024 {},1\n1/13/2024 {},2\n".format(*cells))
    assert get_values(table)[0] == [pd.Timestamp("2024-01-13 00:30"), pd.Timestamp("2024-01-13 13:00")]


def test_date_format_applies_only_to_first_column(tmp_path):
    assert get_values(read_content(tmp_path, "x,y\n20240201,20240201\n", date_format="%Y%m%d")) == [
        [pd.Timestamp(2024, 2, 1)],
        [20240201],
    ]


def test_utc_offsets_apply_across_daylight_saving_transition(tmp_path):
    x = read_content(tmp_path, "x,y\n2024-10-27T02:30+02:00,1\n2024-10-27T02:30+01:00,2\n").columns[0]
    assert x.tolist() == [pd.Timestamp("2024-10-27T00:30Z"), pd.Timestamp("2024-10-27T01:30Z")]
