"""Delimited text: dialects, quotes, missing values and errors."""

import pytest
from helpers.table_files import get_values, read_content
from oracles.reference_data import DATA_DIRECTORY
from support import requires_reference_data

from truecurve.io import ReadOptions, read_table


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,-2\n3,4.25\n",
        "\ufeffx,y\r\n1.5,-2\r\n3,4.25",
        "x,y\r1.5,-2\r3,4.25\r",
        "x\ty\n1,5\t-2\n3\t4,25\n",
        "sep=;\nx;y\n1,5;-2\n3;4,25\n",
        'x,y\n"1,5",-2\n3,"4,25"\n',
        "  x    y\n  1.5 \t -2 \n  3    4.25\n",
        '"y" "x" "a note"\n-2 1.5 "b c"\n4.25 3 d\n',
        "# x & y\n1.5 & -2\n3 & 4.25\n",
        "# y against x\n# x y\n1.5 -2\n# a remark, 3\n#another\n3 4.25\n",
        "Plot of y against x\nRate,100\n\nx,y\n\n1.5,-2\n,\n  \n3,4.25\n\n",
        " X , Y \n +1.5 , −2 \n3., 0.425D1\n",
        "x,y\n1.5,-2,\n3,4.25,\n",
        "# y vs x\n# x y z\n1.5 -2 0\n3 4.25 0\n",
        "x,y,\n1.5,-2\n3,4.25\n",
        "id,x,y\n#1,1.5,-2\n#2,3,4.25\n",
        'x,y,note\n1.5,-2,"two\n# lines"\n3,4.25,#DIV/0!\n',
    ],
)
def test_dialects_give_same_table(tmp_path, text):
    table = read_content(tmp_path, text)
    assert get_values(table) == [[1.5, 3], [-2, 4.25]]
    assert table.dropped == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("x,y\n", "no rows below the header"),
        ("A title\na,y\n1,2\n", "no column 'x'. The columns are 'a', 'y'"),
        ("A title\na,b\n1,2\n", "The columns are 'a', 'b'"),
        ("1,2\n3,4\n", "by position"),
        ("x,y,y\n1,2,3\n", "columns 2 and 3 are each named 'y'"),
        ("x,y\n1,2\n#DIV/0!,3\n", "'#DIV/0!' at line 3, column 'x', is not a number"),
        ("x y\n1 2\n#### ####\n", "'####' at line 3"),
        ("x;y\n1;2\n#ЗНАЧ!;#ЗНАЧ!\n", "'#ЗНАЧ!' at line 3"),
        ("x,y\n01/01/2024,1\n01/02/2024,2\n", "line 3.*ambiguous"),
        ("x,y\n1,2\n#N/A,#N/A\n", "missing in 1 of 2 rows, first at line 3"),
        ("x,y\n1,2\n3,-inf\n", "line 3, column 'y', is infinite"),
        ("x,y\n1,1e999\n", "is infinite"),
        ("x,y\n1,2\n3\n", "line 3 has 1 cell"),
        ("x,y\n1,5,2\n3,5,4\n", "line 2 has 3 cell"),
        ("x,y,note\n1,2,\n3,5,4,\n", "line 3 has 4 cell"),
        ('x,y,note\n1,2,"open\n3,4,a\n', "line 2 cannot be split"),
        ('x,y\n1,"2\n3"\n', "not a number"),
        ("1,2\nx,y\n3,4\n", "above the header"),
        ("x,y\n1,2\nx,y\n3,4\n", "'x' at line 3"),
        ("id,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "line 4 looks like a summary"),
        ("x;y\n1;1,234\n", "ambiguous.*--decimal"),
        ("x;y\n1;1.234\n", "ambiguous.*--decimal"),
        ("x\ty\n1\t1.234\n2\t2,5\n", "has a comma, but '1.234'"),
        ('x,y\n1,"1,234"\n', "--decimal"),
        ("x,y\n01/02/2024,1\n03/04/2024,2\n", "ambiguous.*'%m/%d/%Y'.*'%d/%m/%Y'"),
        ("x,y\n13/02/2024,1\n02/13/2024,2\n", "line 3.*not a date"),
        ("x,y\n13/02/24,1\n", "--date-format"),
        ("x,y\n2024-01-01,1\n2024-01-02,1\nnow,2\n", "'now' at line 4"),
        ("x,y\n2024-01-01T00:00Z,1\n2024-01-02T00:00,2\n", "has a time zone, but"),
        ("x,y,°\n1,2,3\n".encode("cp1252"), "--encoding cp1252"),
        ("x,y\n1,2\n".encode("utf-16"), "--encoding utf-16"),
    ],
)
def test_malformed_file_raises_specific_error(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_content(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x;y\n1;1,234\n", {"decimal": ","}, 1.234),
        ("x;y\n1;1,234\n", {"decimal": "."}, 1234),
        ("x;y\n1;1.234,5\n", {"decimal": ","}, 1234.5),
        ("x;y\n1;1\u00a0234,5\n", {}, 1234.5),
        ("x;y\n0,5;1,234\n", {}, 1.234),
        ("x:y\n1:2\n", {"separator": ":"}, 2),
        ("x\t\ty\n1\t2\n", {"separator": "space"}, 2),
        ("x,y\n1,2\n".encode("utf-16"), {"encoding": "utf-16"}, 2),
        ("9,9\nx,y\n1,2\n", {"skip_lines": 1}, 2),
    ],
)
def test_options_resolve_ambiguity(tmp_path, text, options, expected):
    assert get_values(read_content(tmp_path, text, **options))[1] == [expected]


def test_dropped_rows_are_counted_and_line_numbers_preserved(tmp_path):
    text = '# note\nX,y,z\n1,2,"a\nb"\n\n2,NA,\n3,-99.990,\n#DIV/0!,1,\n5,6,\n'
    table = read_content(tmp_path, text, drop_missing=True, missing=("-99.99", "#DIV/0!"))
    assert (get_values(table), table.dropped) == ([[1, 5], [2, 6]], 3)
    assert (table.columns[0].name, table.columns[0].index.tolist()) == ("X", [3, 9])


STRAY_QUOTES = [
    'x,y,note\n1,2,"3 inch\n3,4,\n\n5,6,4"\n7,8,\n',
    'note,x,y\n"3 inch,1,2\n4",3,4\n,5,6\n,7,8\n',
    'x,y,note\n1,2,ok\n3,4,"\n5,6,"\n7,8,ok\n',
    'x,y,note\n1,2,ok\n3,4,"never closed\n5,6,\n7,8,\n',
    'x,y,note\n1,2,"A" grade\n3,4,\n5,6,\n7,8,\n',
]


@pytest.mark.parametrize("text", STRAY_QUOTES)
def test_unbalanced_quote_loses_no_rows(tmp_path, text):
    expected = [[1, 3, 5, 7], [2, 4, 6, 8]]
    assert get_values(read_content(tmp_path, text.replace(",", "\t"))) == expected
    assert get_values(read_content(tmp_path, text, quotes=False)) == expected
    with pytest.raises(ValueError, match=r"line [23] .*--no-quotes"):
        read_content(tmp_path, text)


def test_quoted_cells_may_span_lines(tmp_path):
    assert get_values(read_content(tmp_path, 'note\tx\ty\n"two\nlines"\t1\t2\n\t3\t4\n')) == [[1, 3], [2, 4]]
    assert get_values(read_content(tmp_path, STRAY_QUOTES[0], quotes=True)) == [[1, 7], [2, 8]]


@requires_reference_data
@pytest.mark.parametrize(
    ("name", "columns", "options", "row_count"),
    [
        ("Howell1.csv", ["height", "weight"], {}, 544),
        ("lidar.txt", ["range", "logratio"], {}, 221),
        ("hogg_data_allerr.dat", ["x", "y", "sigm_y"], {}, 20),
        ("Filip.dat", ["2", "1"], {"skip_lines": 60}, 82),
        ("cherry_blossoms.csv", ["year", "doy"], {"drop_missing": True}, 827),
        ("co2_mm_mlo.txt", ["3", "4"], {"drop_missing": True, "missing": ("-99.99",)}, 712),
    ],
)
def test_published_files_have_expected_row_count(name, columns, options, row_count):
    assert (
        len(read_table(DATA_DIRECTORY / "raw" / name, columns, ReadOptions(**options)).columns[0])
        == row_count
    )
