"""Headers, and selection of columns by name or position."""

import pytest
from helpers.table_files import NAMES, POSITIONS, get_values, read_content


def test_columns_are_selected_by_position(tmp_path):
    assert get_values(read_content(tmp_path, "#note\n5 6\n7 8\n", ["2", "1"])) == [[6, 8], [5, 7]]
    assert get_values(read_content(tmp_path, "a,b\n5,6\n", ["2", "a"])) == [[6], [5]]
    assert get_values(read_content(tmp_path, "t,u,2\n5,6,7\n", ["t", "2"])) == [[5], [7]]
    assert get_values(read_content(tmp_path, "5,5;6,5\n", ["1", "2"])) == [[5.5], [6.5]]


def test_missing_first_row_is_not_header(tmp_path):
    assert read_content(tmp_path, "NA,NA\n5,6\n", ["1", "2"], drop_missing=True).dropped == 1


def test_position_out_of_range_suggests_separator(tmp_path):
    with pytest.raises(ValueError, match="--separator space"):
        read_content(tmp_path, "1,5 2,5 3,5\n", ["1", "4"])


def test_short_first_row_suggests_skip_lines(tmp_path):
    with pytest.raises(ValueError, match="--skip-lines"):
        read_content(tmp_path, "4\n5 6\n", ["1", "2"])


def test_ambiguous_numeric_header_requires_option(tmp_path):
    with pytest.raises(ValueError, match="--no-header"):
        read_content(tmp_path, "1,2\n3,4\n", ["1", "2"])
    assert get_values(read_content(tmp_path, "1,2\n3,4\n", ["1", "2"], header=False)) == [[1, 3], [2, 4]]
    assert get_values(read_content(tmp_path, "1,2\n3,4\n", ["1", "2"], header=True)) == [[3], [4]]


@pytest.mark.parametrize(
    "text",
    ['"x" "y"\n"1" 5 6\n"2" 7 8\n', '"x","y"\n"a, b",5,6\n"c",7,8\n', "x\ty\ngene1\t5\t6\ngene2\t7\t8\n"],
)
@pytest.mark.parametrize("columns", [NAMES, ("2", "3")])
def test_r_row_names_are_detected(tmp_path, text, columns):
    table = read_content(tmp_path, text, columns)
    assert (get_values(table), table.columns[0].name) == ([[5, 7], [6, 8]], "x")
    assert "row names" in table.format_notes()[0]


@pytest.mark.parametrize("columns", [("time (s)", "Load (N)"), POSITIONS])
def test_multiline_headers_are_joined(tmp_path, columns):
    table = read_content(tmp_path, '"time\n(s)";"load \r\n(N)"\n1;2\n', columns)
    assert [(column.name, column[4]) for column in table.columns] == [("time (s)", 1), ("load (N)", 2)]
