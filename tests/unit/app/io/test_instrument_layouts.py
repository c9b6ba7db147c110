"""Stacked tables, series in rows, settings in the units row, labels and several series."""

import pytest
from helpers.table_files import POSITIONS, get_values, read_content, write_workbook

from truecurve.io import ColumnRequest, ReadOptions, read_table

EXPECTED = [[1, 2, 3], [10, 20, 30]]
FIRST_TABLE = "x,y\n1,10\n2,20\n3,30\n"
PLATE = "dose,A,B,B,note\n1,10,20,21,ok\n2,11,,23,ok\n"


@pytest.mark.parametrize(
    "second", ["u,v\n7,8\n9,9\n", "GAIN,4,auto\nSCAN,TABLE\na,b,c\n1,2,3\n", "u,v\ns,V\n7,8\n"]
)
@pytest.mark.parametrize("columns", [("x", "y"), POSITIONS])
def test_table_ends_where_another_starts(tmp_path, second, columns):
    table = read_content(tmp_path, f"{FIRST_TABLE}\n{second}", columns)
    assert get_values(table) == EXPECTED
    assert table.format_notes()[0].startswith("Skipped another table, from line 6")


def test_second_table_is_found_by_its_names(tmp_path):
    assert get_values(read_content(tmp_path, f"u,v\n7,8\n9,9\n\n{FIRST_TABLE}")) == EXPECTED


def test_long_table_ends_where_another_starts(tmp_path):
    first, second = ("".join(f"{index},{scale * index}\n" for index in range(300_000)) for scale in (2, 3))
    table = read_content(tmp_path, f"x,y\n{first}\nu,v\n{second}")
    assert table.columns[1].tolist() == list(range(0, 600_000, 2))


@pytest.mark.parametrize("between", ["", "u,v\n7,8\n\n"])
def test_columns_in_two_tables_are_rejected(tmp_path, between):
    with pytest.raises(ValueError, match="in more than one"):
        read_content(tmp_path, f"{FIRST_TABLE}\n{between}{FIRST_TABLE}")


@pytest.mark.parametrize("line", ["4,40", "4,", "n/a,n/a"])
def test_rows_after_a_blank_line_are_read(tmp_path, line):
    table = read_content(tmp_path, f"{FIRST_TABLE}\n{line}\n5,50\n", drop_missing=True)
    assert table.columns[1].iloc[-1] == 50


def test_subtitle_does_not_start_another_table(tmp_path):
    with pytest.raises(ValueError, match="line 6"):
        read_content(tmp_path, f"{FIRST_TABLE}\nsecond run,\n5,50\n", drop_missing=True)


@pytest.mark.parametrize(
    "content",
    [
        "x,1,2,3\ny,10,20,30\n",
        "A title\n\nx;1,0;2;3\n# gain 2\ny;10;20;30\nz;1\n",
        "x 1 2 3\ny  10 20   30\n",
    ],
)
def test_transposed_text(tmp_path, content):
    assert get_values(read_content(tmp_path, content, transpose=True)) == EXPECTED


def test_transposed_workbook_finds_its_sheet(tmp_path):
    file = write_workbook(tmp_path, notes=[["about"]], data=[["x", 1, 2, 3], ["y", 10, 20, 30]])
    assert get_values(read_table(file, ["x", "y"], ReadOptions(transpose=True))) == EXPECTED


def test_units_row_with_settings(tmp_path):
    table = read_content(tmp_path, "x,y,Start,Increment,\ns,V,-1e-3,2e-6\n1,10,\n2,20,\n3,30,\n")
    assert get_values(table) == EXPECTED
    assert [line.kind for line in table.skipped_lines] == ["units"]


def test_title_above_twelve_hour_times_by_position(tmp_path):
    content = '"Logger 4"\n"n","when","y"\n1,05/06/24 01:00:00 PM,10\n2,05/06/24 02:00:00 PM,20\n'
    table = read_content(tmp_path, content, ("2", "3"), date_format="%m/%d/%y %I:%M:%S %p")
    assert table.columns[0].dt.hour.tolist() == [13, 14]


@pytest.mark.parametrize(
    "request_", [ColumnRequest(("x",), ("y",), label="g"), ColumnRequest(("2",), ("3",), label="1")]
)
def test_labels_stay_text(tmp_path, request_):
    table = read_content(tmp_path, "g,x,y\n007,1,10\n None ,2,20\n1-2,3,30\n", request_)
    assert (get_values(table), table.labels.tolist()) == (EXPECTED, ["007", "None", "1-2"])


def test_series_are_stacked_and_a_missing_cell_drops_only_itself(tmp_path):
    table = read_content(
        tmp_path, PLATE, ColumnRequest(("dose",), ("A", "4"), is_range=True), drop_missing=True
    )
    assert get_values(table) == [[1, 2, 1, 1, 2], [10, 11, 20, 21, 23]]
    assert (table.labels.tolist(), table.dropped) == (["A", "A", "B", "B", "B"], 1)


def test_missing_cell_of_a_series_is_located(tmp_path):
    with pytest.raises(ValueError, match="line 3, column 'B'"):
        read_content(tmp_path, PLATE, ColumnRequest(("dose",), ("A", "3")))
