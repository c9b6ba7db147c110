"""Banners, units, comments and footers around a table's rows."""

import pytest
from helpers.table_files import NAMES, POSITIONS, get_values, read_content


@pytest.mark.parametrize("columns", [NAMES, POSITIONS])
@pytest.mark.parametrize(
    ("text", "expected_skipped"),
    [
        ("x,y\n(s),(V)\n1,2\n3,4\n", {2: "units"}),
        ("x,y\nV,nA\n,Avg\n1,2\n3,4\n", {2: "units", 3: "units"}),
        ("x;y;z\n1/cm;m/s^2;10^3 m-2\n1;2;0\n3;4;0\n", {2: "units"}),
        ("x y\n[s] [counts/s]\n--- ---\n1 2\n3 4\n", {2: "units", 3: "units"}),
        ("Scope 7\nRate,100\n\nx,y\ns,V\n1,2\n3,4\n", {1: "banner", 2: "banner", 5: "units"}),
        ("Title,\nx,y\n1,2\n3,4\n,\nSaved on 1 May 2024,\n", {1: "banner", 6: "footer"}),
        ("x,y\n1,2\n# 9,9\n3,4\n\nEnd,of run\nPoints: 2\n", {3: "comment", 6: "footer", 7: "footer"}),
        ("x y\n1,0 2,0\n3,0 4,0\n", {}),
        ("x,y,note\n1,2,a;b\n3,4,c\n", {}),
        ("```\nx,y\n1,2\n3,4\n```", {1: "banner", 5: "footer"}),
        ('x,y,"a\nnote"\n1,2,a\n3,4,"b\nc"\n', {}),
        ('x\ty\t"note\n1\t2\t5"\n3\t4\t\n', {}),
    ],
)
def test_non_data_lines_are_reported(tmp_path, text, expected_skipped, columns):
    table = read_content(tmp_path, text, columns)
    assert get_values(table) == [[1, 3], [2, 4]]
    assert [column.name for column in table.columns] == ["x", "y"]
    assert {line.line: line.kind for line in table.skipped_lines} == expected_skipped
    assert all(
        f"{line} ({text!r})" in " ".join(table.format_notes()) for line, _, text in table.skipped_lines
    )


def test_banner_above_headerless_table_is_skipped(tmp_path):
    table = read_content(tmp_path, "Spectrometer\nScans\t10\nTime: 5\n5\t2\n3\t4\n<<end>>\n", POSITIONS)
    assert get_values(table) == [[5, 3], [2, 4]]
    assert [line.line for line in table.skipped_lines] == [1, 2, 3, 6]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("x,y\nblank,0\n1,2\n", NAMES, "'blank' at line 2"),
        ("x,y\n<0.1,ND\n1,2\n", NAMES, "'<0.1' at line 2"),
        ("x,y\n1 mg,2 kg\n1,2\n", NAMES, "'1 mg' at line 2"),
        ("x,y\n#REF!,#REF!\n1,2\n", NAMES, "'#REF!' at line 2"),
        ("id,x,y\na,NA,\nb,1,2\n", NAMES, "missing .* line 2"),
        ("id,x,y\nb,1,2\na,,\n", NAMES, "missing .* line 3"),
        ("x,y\n1,2\nlow,high\n3,4\n", NAMES, "'low' at line 3"),
        ("x,y\n1,2\nabout 3,about 4\n", NAMES, "'about 3' at line 3"),
        ("x,y\n1,2\n3;4\n", NAMES, "line 3 has 1 cell"),
        ("x,y\n1,2\nNA\n", NAMES, "line 3 has 1 cell"),
        ("x,y\n1,2\nlost,4,5\n", NAMES, "line 3 has 3 cell.*--skip-footer"),
        ("x,y\n2024-01-01,2\nJan 5 2024,\n", NAMES, "'Jan 5 2024' at line 3"),
        ("x,y\n1,2\nTotal,2\nThe end\n", NAMES, "line 3 looks like a summary"),
        ("1,oops\n3,4\n", POSITIONS, "'oops' at line 1"),
        ("a,b\noops,2\n3,4\n", POSITIONS, "'oops' at line 2"),
        ("x,y,\n1,2\n", ("1", "3"), "line 2 has 2 cell"),
        ("x,y\n5,6,25\n", POSITIONS, "line 2 has 3 cell"),
        ("7\n3,4\n", POSITIONS, "line 1 looks like data.*--skip-lines 1"),
        ("7,oops\nRestarted\n3,4\n", POSITIONS, "line 1 looks like data"),
        ("id,x,y\na,1,5,2\n", NAMES, "line 2 has 4 cell"),
        ('"x","y"\n"1","5","2"\n', NAMES, "line 2 has 3 cell"),
        ("x y\n1 5 6\n2 7 8\n", NAMES, "row names"),
        ("x,y\n1,$2\n3,4\n", NAMES, r"has the sign \$, but '4' at line 3"),
        ("x,y\n1,$2\n3,€4\n", NAMES, "'€4' at line 3"),
        ("x,y\n1,0.2\n3,40%\n", NAMES, "'40%' at line 3"),
        ('x,y\n1,"$1,234"\n', NAMES, "ambiguous"),
        ('x,y\n1,"1,234.5"\n2,"1.234,5"\n', NAMES, "'1.234,5' at line 3"),
        ('x,y\n1,"1,234.5"\n2,"12,5"\n', NAMES, "'12,5' at line 3"),
    ],
)
def test_possible_data_line_raises_instead_of_being_skipped(tmp_path, text, columns, message):
    with pytest.raises(ValueError, match=message):
        read_content(tmp_path, text, columns)


def test_skip_footer_removes_numeric_rows(tmp_path):
    assert get_values(read_content(tmp_path, "x,y\n1,2\nPoints,1\nTotal,2\n", skip_footer=2)) == [[1], [2]]


def test_skip_footer_that_removes_every_row_raises(tmp_path):
    with pytest.raises(ValueError, match="no rows"):
        read_content(tmp_path, "5,6\n", POSITIONS, skip_footer=1)
