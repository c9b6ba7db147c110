"""Formula cells with and without a cached value."""

import re
import zipfile

import pytest
from helpers.table_files import read_values, write_workbook


def replace_in_archive(file, pattern, replacement):
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    assert any(re.search(pattern, text) for text in members.values())
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, re.sub(pattern, replacement, text))


def write_formula_result(directory, value, attributes=""):
    file = write_workbook(directory, data=[["x", "y"], [1, 5], [2, "=B2-5"]])
    replace_in_archive(file, r'<c r="B3".*?</c>', f'<c r="B3"{attributes}><f>B2-5</f><v>{value}</v></c>')
    return file


def write_ods(file, formula_attributes):
    """Write a header below two blank rows, a row of numbers, and a row of formulas, after two blank columns."""
    cells = [
        [f'office:value-type="string" office:string-value="{name}"' for name in "xy"],
        ['office:value-type="float" office:value="1"'] * 2,
        [f'table:formula="of:=1+1" {formula_attributes}'] * 2,
    ]
    blank = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = "".join(
        f"<table:table-row>{blank}{''.join(f'<table:table-cell {cell}/>' for cell in row)}</table:table-row>"
        for row in cells
    )
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table")
    )
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {namespaces}><office:body><office:spreadsheet><table:table table:name="a">'
            f'<table:table-row table:number-rows-repeated="2">{blank}</table:table-row>{rows}'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return file


@pytest.mark.parametrize("drop_missing", [False, True])
@pytest.mark.parametrize(
    ("rows", "location"),
    [
        ([[1, 1], ["=A2+1", "=B2*2"], [4, 9]], "line 3, column 'x'"),
        ([[1, 1], [4, 9], ["=A3+1", "=B3*2"]], "line 4, column 'x'"),
        ([["=1", "=2"], [4, 9]], "line 2, column 'x'"),
        ([[1, "=A2*2"], [2, "=A3*2"]], "line 2, column 'y'"),
    ],
    ids=["middle row", "last row", "first row", "column"],
)
def test_uncached_formula_raises(tmp_path, rows, location, drop_missing):
    file = write_workbook(tmp_path, notes=[["About"]], data=[["x", "y"], *rows])
    with pytest.raises(ValueError, match=f"formula at {location}, has no cached value"):
        read_values(file, drop_missing=drop_missing)


def test_uncached_formulas_outside_requested_columns_are_ignored(tmp_path):
    rows = [["=TODAY()"], ["x", "y", "product"], [1, 2, "=A3*B3"], [3, 4, "=A4*B4"]]
    assert read_values(write_workbook(tmp_path, data=rows, other=[["=1", "=2"]] * 4)) == [[1, 3], [2, 4]]


def test_cached_zero_is_read(tmp_path):
    file = write_formula_result(tmp_path, 0)
    replace_in_archive(file, 'fullCalcOnLoad="1"', "")
    assert read_values(file) == [[1, 2], [5, 0]]


def test_placeholder_zero_in_workbook_marked_for_recalculation_raises(tmp_path):
    with pytest.raises(ValueError, match="line 3, column 'y', has no cached value"):
        read_values(write_formula_result(tmp_path, 0))


def test_cached_empty_string_is_missing_value(tmp_path):
    assert read_values(write_formula_result(tmp_path, "", ' t="str"'), drop_missing=True) == [[1], [5]]


def test_ods_cached_formula_is_read(tmp_path):
    assert (
        read_values(write_ods(tmp_path / "a.ods", 'office:value-type="float" office:value="2"'))
        == [[1, 2]] * 2
    )


def test_ods_uncached_formula_raises(tmp_path):
    with pytest.raises(ValueError, match="line 5, column 'x', has no cached value"):
        read_values(write_ods(tmp_path / "a.ods", ""))
