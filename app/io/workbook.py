"""Reading of a workbook sheet. It is converted to tab-separated text, so that the rules for text apply."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, time
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from truecurve.io.cells import drop_missing_cells
from truecurve.io.dates import parse_dates
from truecurve.io.formulas import find_uncached_formulas
from truecurve.io.names import find_matching_columns, is_position
from truecurve.io.options import EDGE_LINES, ReadOptions
from truecurve.io.request import ColumnRequest
from truecurve.io.splitting import join_rows
from truecurve.io.table import Table
from truecurve.io.text import read_text_cells

# It has the form of a spreadsheet error code, so its row is not skipped as blank, as units or as a footer.
UNCACHED_FORMULA = "#UNCACHED_FORMULA"

type SheetRows = Sequence[Sequence[object]]


def read_sheet_cells(file: Path, request: ColumnRequest, options: ReadOptions) -> Table:
    """Read the requested columns as text or dates, with a remark if the sheet was selected from several."""
    rows, remarks = _load_rows(file, request.names, options)
    rows = list(map(_restore_durations, rows)) if options.transpose else _restore_column_durations(rows)
    text = join_rows([[_format_cell(cell, options.decimal or ".") for cell in row] for row in rows], "\t")
    table, _ = read_text_cells(text, request, replace(options, separator="\t", quotes=True))
    for column in table.columns:
        _check_formulas_cached(column)
    first_column, *other_columns = table.columns
    rows = list(zip(*rows, strict=True)) if options.transpose else rows
    if options.date_format and _has_only_stored_dates(drop_missing_cells(first_column, options), rows):
        first_column = parse_dates(first_column, None, options).reindex(first_column.index)
    return replace(table, columns=(first_column, *other_columns), remarks=remarks + table.remarks)


def _restore_column_durations(rows: SheetRows) -> SheetRows:
    return list(zip(*map(_restore_durations, zip(*rows, strict=True)), strict=True))


def _restore_durations(series: Sequence[object]) -> Sequence[object]:
    """Calamine reads a time of 24 hours or more as a date in January 1900. Beside other times, it is a duration."""
    if time not in set(map(type, series)):
        return series
    return [
        pd.Timestamp(cell) - pd.Timestamp("1899-12-31")
        if isinstance(cell, date) and (cell.year, cell.month) == (1900, 1)
        else cell
        for cell in series
    ]


def _load_rows(
    file: Path, column_names: Sequence[str], options: ReadOptions
) -> tuple[SheetRows, tuple[str, ...]]:
    try:
        with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheet_name = (
                _find_sheet_with_columns(column_names, book, options.transpose)
                if options.sheet is None
                else _resolve_sheet_name(options.sheet, book)
            )
            rows = book.get_sheet_by_name(sheet_name, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
            is_auto_selected = options.sheet is None and len(book.sheet_names) > 1
        uncached = find_uncached_formulas(file, sheet_name)
    except (CalamineError, BadZipFile, ParseError) as error:
        raise ValueError(
            f"this cannot be read as a workbook ({error}). Save it again, without a password."
        ) from error
    remarks = (f"Read the sheet {sheet_name!r}.",) if is_auto_selected else ()
    return _mark_uncached_formulas(rows, uncached), remarks


def _mark_uncached_formulas(rows: SheetRows, cell_indices: Sequence[tuple[int, int]]) -> SheetRows:
    """Write UNCACHED_FORMULA at `cell_indices`, which Calamine reads as empty or omits if outside the used range."""
    if not cell_indices:
        return rows
    row_count = max(len(rows), *(row + 1 for row, _ in cell_indices))
    column_count = max(*map(len, rows[:1]), 0, *(column + 1 for _, column in cell_indices))
    padded = [[*row, *[""] * (column_count - len(row))] for row in [*rows, *[()] * (row_count - len(rows))]]
    for row, column in cell_indices:
        padded[row][column] = UNCACHED_FORMULA
    return padded


def _check_formulas_cached(column: pd.Series) -> None:
    if len(line_numbers := column.index[column == UNCACHED_FORMULA]):
        raise ValueError(
            f"the formula at line {line_numbers[0]}, column {column.name!r}, has no cached value. Recalculate the "
            "workbook in a spreadsheet application and save it, or write values instead of formulas."
        )


def _has_only_stored_dates(cells: pd.Series, rows: SheetRows) -> bool:
    """Whether every one of `cells`, indexed by line, came from a date cell, which ignores --date-format."""
    return not cells.empty and all(
        any(isinstance(cell, date) and str(cell) == text for cell in rows[line - 1])
        for line, text in zip(cells.index, cells, strict=True)
    )


def _resolve_sheet_name(requested_name: str, book: CalamineWorkbook) -> str:
    names = book.sheet_names
    if matches := find_matching_columns(names, requested_name):
        return names[matches[0]]
    if is_position(requested_name) and int(requested_name) <= len(names):
        return names[int(requested_name) - 1]
    raise ValueError(f"there is no sheet {requested_name!r}. The sheets are {', '.join(map(repr, names))}.")


def _find_sheet_with_columns(column_names: Sequence[str], book: CalamineWorkbook, transpose: bool) -> str:
    """Return the only visible non-empty sheet or, if there are several, the only one with `column_names`."""
    visible = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(visible) == 1:
        return visible[0]
    leading_rows = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=EDGE_LINES)
        for name in visible
    }
    nonempty = [name for name in visible if leading_rows[name]]
    lines = {name: zip(*rows, strict=True) if transpose else rows for name, rows in leading_rows.items()}
    matching = [name for name in nonempty if any(_has_names(line, column_names) for line in lines[name])]
    if len(matching or nonempty) == 1:
        return (matching or nonempty)[0]
    choices = ", ".join(map(repr, matching or book.sheet_names))
    raise ValueError(
        f"{len(matching)} sheets have the requested columns. Choose one of {choices} with --sheet."
    )


def _has_names(row: Sequence[object], column_names: Sequence[str]) -> bool:
    headings = [cell for cell in row if isinstance(cell, str)]
    return all(is_position(name) or find_matching_columns(headings, name) for name in column_names)


def _format_cell(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        digits = repr(cell).removesuffix(".0")
        if digits[-4:-3] == "." and "e" not in digits:
            digits += "0"  # Otherwise the point in 1.234 could be parsed as a thousands separator.
        return digits.replace(".", decimal)
    return cell.value if isinstance(cell, CellError) else " ".join(str(cell).splitlines())
