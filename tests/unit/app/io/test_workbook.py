"""Sheets and cells of workbooks."""

from datetime import date, datetime

import pandas as pd
import pytest
from helpers.table_files import read_values, write_workbook

from truecurve.io import read_table

TABLE = [["x", "y"], [1, 0.1], [2, 1.125]]


def test_sheet_layout_follows_text_rules(tmp_path):
    rows = [[], [None, "A title"], [None, "x", 'y\n(5")'], [None, "day", "V"]]
    rows += [[None, date(2024, 2, 1), 1 / 3], [None, datetime(2024, 2, 2, 6), "2.5"], [None, "Saved 2024"]]
    file = write_workbook(tmp_path, data=rows)
    for columns in (["x", 'y (5")'], ["2", "3"]):
        x, y = read_table(file, columns).columns
        assert x.to_dict() == {5: pd.Timestamp("2024-02-01"), 6: pd.Timestamp("2024-02-02 06:00")}
        assert y.tolist() == [1 / 3, 2.5]


def test_numeric_cell_is_not_parsed_for_thousands_separator(tmp_path):
    file = write_workbook(tmp_path, data=[["x", "y"], [1.125, "1.234,5"]])
    assert read_values(file, decimal=",") == [[1.125], [1234.5]]
    with pytest.raises(ValueError, match="--decimal"):
        read_values(file)


def test_error_cell_is_not_missing_value(tmp_path):
    with pytest.raises(ValueError, match="'#DIV/0!' at line 4"):
        read_values(write_workbook(tmp_path, data=[*TABLE, [3, "#DIV/0!"]]), drop_missing=True)


def test_only_matching_sheet_is_selected(tmp_path):
    file = write_workbook(tmp_path, notes=[["About x and y"]], first=TABLE, empty=[])
    assert read_table(file, ["x", "y"]).format_notes() == ["Read the sheet 'first'."]


def test_sheet_option_selects_among_matching_sheets(tmp_path):
    file = write_workbook(tmp_path, first=TABLE, second=[["x", "y"], [5, 6]])
    assert read_values(file, sheet="Second") == read_values(file, sheet="2") == [[5], [6]]
    with pytest.raises(ValueError, match="'first', 'second' with --sheet"):
        read_values(file)
    with pytest.raises(ValueError, match="no sheet 'third'"):
        read_values(file, sheet="third")


def test_truncated_workbook_raises(tmp_path):
    file = write_workbook(tmp_path, data=TABLE)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(ValueError, match="cannot be read as a workbook"):
        read_values(file)


def test_text_file_with_workbook_extension_is_read_as_text(tmp_path):
    file = tmp_path / "book.xlsx"
    file.write_text("x\ty\n1\t2\n")
    assert read_values(file) == [[1], [2]]
    with pytest.raises(ValueError, match="--sheet is for a workbook"):
        read_values(file, sheet="data")
