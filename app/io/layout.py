"""Candidate table layouts: a line near the top of a file, split as if the table started there."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from truecurve.io.names import (
    find_matching_columns,
    is_possible_value,
    is_value_like,
    unescape_spreadsheet_text,
)
from truecurve.io.options import EDGE_LINES, ReadOptions
from truecurve.io.splitting import SplitRow, is_comment, split_lines

SEPARATORS = "\t;,|&"  # In order of precedence: a comma beside a semicolon or a tab is a decimal mark.
MAX_HEADER_LINES = 10  # Limits both the lines of a multiline heading and the unit rows below it.

type NumberedLine = tuple[
    int, str
]  # Line number and text. The text spans several lines for a multiline heading.


@dataclass(frozen=True)
class TableLayout:
    """The table's first line, which is its header or its first row."""

    line_number: int
    text: str
    separator: str
    cells: list[str]
    quotes: bool | None
    is_header: bool = True
    has_row_name_column: bool = False
    units_length: int | None = None  # if later cells of the units row hold settings, such as a time step

    @property
    def column_names(self) -> list[str]:
        headings = [re.sub(r"\s*\n\s*", " ", cell.strip()) if self.is_header else "" for cell in self.cells]
        return [
            unescape_spreadsheet_text(name) or f"column {position}"
            for position, name in enumerate(headings, 1)
        ]

    @property
    def body_line_number(self) -> int:
        return self.line_number + self.text.count("\n") if self.is_header else self.line_number

    def count_matching_names(self, column_names: Sequence[str]) -> int:
        return sum(bool(find_matching_columns(self.column_names, name)) for name in column_names)

    def split_line(self, text: str) -> list[str]:
        return _split_cells(text, self.separator, self.quotes)

    def starts_table(self, lines: Sequence[str]) -> bool:
        """Whether the first of `lines` has two or more headings, and soon below it is a row of as many cells."""
        headings = self.split_line(lines[0])
        if sum(bool(cell.strip()) for cell in headings) < 2 or is_comment(lines[0], headings):
            return False
        if any(map(is_possible_value, headings)):
            return False
        rows = (cells for cells in map(self.split_line, lines[1:]) if any(map(is_possible_value, cells)))
        return get_trimmed_length(next(rows, [])) == get_trimmed_length(headings)

    def is_compatible(self, row: SplitRow) -> bool:
        cells = row[1]
        has_same_length = len(cells) == len(self.cells) or get_trimmed_length(cells) == get_trimmed_length(
            self.cells
        )
        return has_same_length or self.has_row_names(row)

    def has_row_names(self, row: SplitRow) -> bool:
        """Whether `row` starts with an R row name, which has no heading.

        A stray separator also adds a cell, so this requires R's quoting, or a non-value before a tab.
        """
        _, cells, text = row
        if not self.is_header or len(cells) != len(self.cells) + 1 or not cells[-1].strip():
            return False
        is_quoted = self.text.startswith('"') and text.startswith('"') and text.count('"') < 2 * len(cells)
        return is_quoted or (self.separator == "\t" and not is_possible_value(cells[0]))


def get_trimmed_length(cells: Sequence[str]) -> int:
    return max((position for position, cell in enumerate(cells, 1) if cell.strip()), default=0)


def iter_nonblank_lines(lines: Sequence[str], options: ReadOptions) -> Iterator[NumberedLine]:
    index = 0
    while index < min(len(lines), EDGE_LINES):
        text = lines[index]
        if options.quotes is not False and text.count('"') % 2:
            text = _join_quoted_lines(lines[index : index + MAX_HEADER_LINES], options)
        if text.strip(SEPARATORS + " \n"):
            yield options.skip_lines + index + 1, text
        index += text.count("\n")


def _join_quoted_lines(lines: Sequence[str], options: ReadOptions) -> str:
    """Join the first line to those that its quotes span, unless they contain a value."""
    balanced_ends = (end for end in range(2, len(lines) + 1) if "".join(lines[:end]).count('"') % 2 == 0)
    spanned_lines = lines[: next(balanced_ends, 1)]
    text = "".join(spanned_lines)
    separator = options.separator or _detect_separator(text)
    is_one_row = (
        sum(cell.count("\n") for cell in _split_cells(text, separator, True)) == len(spanned_lines) - 1
    )
    has_values = any(
        is_value_like(cell) for line in spanned_lines[1:] for cell in _split_cells(line, separator, False)
    )
    return text if is_one_row and (options.quotes or not has_values) else lines[0]


def _detect_separator(text: str) -> str:
    unquoted = re.sub(r'"[^"]*"', "", text)
    return next((separator for separator in SEPARATORS if separator in unquoted), " ")


def _split_cells(text: str, separator: str, quotes: bool | None) -> list[str]:
    try:
        return next(split_lines(re.findall(".*\n", text), separator, quotes))
    except csv.Error as error:
        raise ValueError(
            f"the line that starts {text[:30]!r} cannot be split into cells ({error})."
        ) from error


def parse_layout(line_number: int, text: str, options: ReadOptions) -> TableLayout:
    separator = options.separator or _detect_separator(text)
    return TableLayout(
        line_number, text, separator, _split_cells(text, separator, options.quotes), options.quotes
    )
