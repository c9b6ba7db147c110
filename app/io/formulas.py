"""Formula cells with no cached value, as in a workbook that a script wrote. Calamine does not expose formulas."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

_XLSX_WORKBOOK, _ODS_CONTENT = "xl/workbook.xml", "content.xml"
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"

type CellIndex = tuple[int, int]  # row and column, from 0


def find_uncached_formulas(file: Path, sheet_name: str) -> list[CellIndex]:
    """Find formula cells with no cached value in an XLSX or ODS sheet. Binary formats always cache one."""
    if not zipfile.is_zipfile(file):
        return []
    with zipfile.ZipFile(file) as archive:
        if _XLSX_WORKBOOK in archive.namelist():
            return _find_in_xlsx(archive, sheet_name)
        if _ODS_CONTENT in archive.namelist():
            return list(_find_in_ods(archive.read(_ODS_CONTENT), sheet_name))
    return []


def _find_in_xlsx(archive: zipfile.ZipFile, sheet_name: str) -> list[CellIndex]:
    workbook = ElementTree.fromstring(archive.read(_XLSX_WORKBOOK))
    sheet = archive.read(_get_sheet_path(archive, workbook, sheet_name))
    if not re.search(rb"f[\s/>](?<=[<:]..)", sheet):  # no <f> element, so the XML need not be parsed
        return []
    values = dict(_read_formula_values(ElementTree.fromstring(sheet)))
    # XlsxWriter stores 0 for every formula, and sets this flag so that the application recalculates them.
    is_stale = any(
        element.get("fullCalcOnLoad") in ("1", "true") for element in workbook.iterfind("{*}calcPr")
    )
    has_placeholders = is_stale and set(values.values()) <= {None, "0"}
    return [cell_index for cell_index, value in values.items() if value is None or has_placeholders]


def _get_sheet_path(archive: zipfile.ZipFile, workbook: ElementTree.Element, sheet_name: str) -> str:
    sheet = next(element for element in workbook.iterfind(".//{*}sheet") if element.get("name") == sheet_name)
    identifier = next(value for key, value in sheet.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(element.attrib["Target"] for element in relationships if element.get("Id") == identifier)
    path = "xl/" + target.removeprefix("/").removeprefix("xl/")
    # Part names are case-insensitive in the format's specification.
    return next(name for name in archive.namelist() if name.lower() == path.lower())


def _read_formula_values(sheet: ElementTree.Element) -> Iterator[tuple[CellIndex, str | None]]:
    """Yield each formula's cached value, or None. A row or cell without an `r` attribute follows the previous one."""
    row_number = 0
    for row in sheet.iterfind("{*}sheetData/{*}row"):
        row_number, column_number = int(row.get("r", row_number + 1)), 0
        for cell in row.iterfind("{*}c"):
            column_number = _parse_column_number(cell.get("r", "")) or column_number + 1
            if cell.find("{*}f") is not None:
                value = cell.findtext("{*}v", cell.findtext("{*}is"))
                is_text = cell.get("t") in ("str", "inlineStr")  # An empty string is a valid result.
                yield (row_number - 1, column_number - 1), value if is_text else value or None


def _parse_column_number(reference: str) -> int:
    """Return the 1-based column of a cell reference: 28 for AB7, and 0 for an empty reference."""
    letters = reference.rstrip("0123456789").upper()
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def _find_in_ods(content: bytes, sheet_name: str) -> Iterator[CellIndex]:
    if b":formula=" not in content:
        return
    tables = ElementTree.fromstring(content).iter(f"{_ODS_TABLE}table")
    table = next(element for element in tables if element.get(f"{_ODS_TABLE}name") == sheet_name)
    row_index = 0
    for row in table.iter(f"{_ODS_TABLE}table-row"):
        column_index = 0
        for cell in row:
            # A cached empty string has no value type, but has a paragraph element.
            if cell.get(f"{_ODS_TABLE}formula") and not cell.get(_ODS_VALUE_TYPE) and not len(cell):
                yield row_index, column_index
            column_index += int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
        row_index += int(row.get(f"{_ODS_TABLE}number-rows-repeated", 1))
