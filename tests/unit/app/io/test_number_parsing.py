"""Thousands separators, currency symbols and percent signs."""

import pytest
from helpers.table_files import POSITIONS, get_values, read_content


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("1,234.5", "2,000"), [1234.5, 2000]),
        (("1.234,5", "2.000"), [1234.5, 2000]),
        (("1,234,567", "12"), [1234567, 12]),
        (("1.234.567", "0,5"), [1234567, 0.5]),
        (("-$1,234.50", "$-2"), [-1234.5, -2]),
        (("1.234,50\u00a0€", "−2 €"), [1234.5, -2]),
        (("R$ 1,5", "R$ 2"), [1.5, 2]),
        (("12.5%", "-3 %"), [12.5, -3]),
    ],
)
def test_thousands_separators_and_symbols_are_parsed(tmp_path, cells, expected):
    assert get_values(read_content(tmp_path, "x;y\n1;{}\n2;{}\n".format(*cells)))[1] == expected


def test_symbols_in_first_row_are_reported_and_read_as_data(tmp_path):
    table = read_content(tmp_path, "5%,$1\n6%,$2\n", POSITIONS)
    assert get_values(table) == [[5, 6], [1, 2]]
    assert [note[-2] for note in table.format_notes()] == ["%", "$"]


def test_percentages_beside_name_are_read_as_header(tmp_path):
    assert get_values(read_content(tmp_path, "x,5%,95%\n1,2,3\n", ("2", "3"))) == [[2], [3]]
