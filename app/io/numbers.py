"""Number parsing. An ambiguous comma or point is an error unless another cell or --decimal resolves it."""

import re
from collections.abc import Sequence
from contextlib import suppress

import pandas as pd
import pyarrow as pa

from truecurve.io.cells import (
    cast_canonical,
    cast_cells,
    describe_first_cell,
    drop_missing_cells,
    may_contain,
    suggest_cell_fix,
)
from truecurve.io.names import get_unit_symbol
from truecurve.io.options import EDGE_LINES, ReadOptions

EXPONENT_PATTERN = "(?:[eEdD][-+]?[0-9]+)?"
THOUSANDS_SEPARATORS = "'’\u00a0\u2009\u202f"  # Unambiguous between digits.
AMBIGUOUS_NUMBER_PATTERN = "[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"
THOUSANDS_SEPARATOR_BY_DECIMAL = {".": ",", ",": "."}


def parse_numbers(
    columns: Sequence[pd.Series], options: ReadOptions, separator: str | None
) -> list[pd.Series]:
    """Parse the non-missing cells as floats. All `columns` share one decimal mark."""
    with suppress(ValueError):  # Fast path: the first rows determine the mark, and Arrow parses every cell.
        decimal = options.decimal or _detect_decimal_mark(
            [column.head(EDGE_LINES) for column in columns], separator
        )
        if decimal == "." or not any(may_contain(column, ".") for column in columns):
            return [cast_canonical(column, pa.float64(), options, decimal) for column in columns]
    stripped = [_strip_unit_symbol(drop_missing_cells(column, options)) for column in columns]
    known_decimal = options.decimal or _infer_decimal_from_grouping(stripped)
    decimal = known_decimal or _detect_decimal_mark(stripped, separator) or "."
    thousands_separators = (
        THOUSANDS_SEPARATORS + THOUSANDS_SEPARATOR_BY_DECIMAL[decimal]
        if known_decimal
        else THOUSANDS_SEPARATORS
    )
    return [_parse_formatted_numbers(cells, decimal, thousands_separators) for cells in stripped]


def _strip_unit_symbol(cells: pd.Series) -> pd.Series:
    """Remove the first cell's currency or percent symbol from all cells. Raise ValueError if one lacks it."""
    symbol = "" if cells.empty else get_unit_symbol(cells.iloc[0])
    if not symbol:
        return cells
    escaped, space = re.escape(symbol), "[ \u00a0\u202f]"
    lacks_symbol = ~cells.str.contains(f"^[-+]?{escaped}|{escaped}$")
    if lacks_symbol.any():
        raise ValueError(
            f"{describe_first_cell(cells)} has the sign {symbol}, but "
            f"{describe_first_cell(cells[lacks_symbol])} does not. "
            "Use one unit for the whole column, or pass a non-numeric cell to --missing."
        )
    return cells.str.replace(f"{space}?{escaped}{space}?", "", n=1, regex=True)


def _infer_decimal_from_grouping(columns: Sequence[pd.Series]) -> str | None:
    """Return the decimal mark if a cell such as 1,234.5 or 1,234,567 identifies the thousands separator."""
    for decimal, group in THOUSANDS_SEPARATOR_BY_DECIMAL.items():
        pattern = f"[-+]?[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+(?:[{group}][0-9]{{3}}|[{decimal}][0-9]+)"
        if any(may_contain(cells, group) and cells.str.fullmatch(pattern).any() for cells in columns):
            return decimal
    return None


def _detect_decimal_mark(columns: Sequence[pd.Series], separator: str | None) -> str | None:
    """Return the decimal mark that `columns` use, or None if they do not determine it."""
    commas, points = (_select_numbers_with_mark(",", columns), _select_numbers_with_mark(".", columns))
    if commas and points:
        raise ValueError(
            f"{describe_first_cell(commas[0])} has a comma, but {describe_first_cell(points[0])} has a point. "
            "Use one decimal mark or, if one is a thousands separator, pass --decimal ',' or --decimal '.'."
        )
    # A point is ambiguous only in semicolon-separated files, which usually have decimal commas.
    if not commas and separator != ";":
        return "."
    if not commas and not points:
        return None
    if all(cells.str.fullmatch(AMBIGUOUS_NUMBER_PATTERN).all() for cells in commas + points):
        raise ValueError(
            f"{describe_first_cell((commas + points)[0])} is ambiguous: its mark could be a decimal "
            "mark or a thousands separator. Pass --decimal ',' or --decimal '.'."
        )
    return "," if commas else "."


def _select_numbers_with_mark(mark: str, columns: Sequence[pd.Series]) -> list[pd.Series]:
    candidates = [
        cells[cells.str.contains(mark, regex=False)] for cells in columns if may_contain(cells, mark)
    ]
    numbers = [
        cells[cells.str.fullmatch(_build_number_pattern(mark, THOUSANDS_SEPARATORS))] for cells in candidates
    ]
    return [cells for cells in numbers if not cells.empty]


def _build_number_pattern(decimal: str, thousands_separators: str) -> str:
    integer_part = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands_separators}][0-9]{{3}})+)"
    return f"[-+]?(?:{integer_part}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+){EXPONENT_PATTERN}"


def _parse_formatted_numbers(cells: pd.Series, decimal: str, thousands_separators: str) -> pd.Series:
    is_valid = cells.str.fullmatch(
        f"(?:{_build_number_pattern(decimal, thousands_separators)}|[-+]?(?i:inf|infinity|nan))"
    )
    if not is_valid.all():
        invalid_cells = cells[~is_valid]
        if re.fullmatch(r"[-+]?\d+([.,]\d+)+", invalid_cells.iloc[0]):
            raise ValueError(
                f"{describe_first_cell(invalid_cells)} is not a number with the decimal mark "
                f"{decimal!r}. Correct it, or "
                "pass --decimal ',' or --decimal '.', which makes the other mark a thousands separator."
            )
        raise ValueError(
            f"{describe_first_cell(invalid_cells)} is not a number. {suggest_cell_fix(invalid_cells)}"
        )
    for mark, replacement in (dict.fromkeys(thousands_separators, "") | {"d": "e", "D": "e"}).items():
        if may_contain(cells, mark):
            cells = cells.str.replace(mark, replacement, regex=False)
    return cast_cells(cells, pa.float64(), decimal)
