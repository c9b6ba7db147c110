"""The lines below a header: rows of equal length, optionally preceded by units and followed by a footer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from truecurve.io.cells import get_missing_markers
from truecurve.io.layout import MAX_HEADER_LINES, TableLayout, get_trimmed_length
from truecurve.io.names import (
    find_matching_columns,
    has_number,
    is_possible_value,
    is_value_like,
    normalize_name,
)
from truecurve.io.options import EDGE_LINES, ReadOptions
from truecurve.io.request import ColumnRequest
from truecurve.io.splitting import is_comment, split_rows
from truecurve.io.table import SkippedLine

SUMMARY_LABEL_PATTERN = re.compile(r"\s*((grand )?totals?|sum|mean|average):?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class TableBody:
    """The first row sets the column count, which may differ from the header's only by a trailing separator."""

    layout: TableLayout
    column_indices: list[int]
    missing_value_markers: list[str]
    first_line_number: int
    first_cells: list[str]

    @classmethod
    def from_lines(
        cls,
        layout: TableLayout,
        lines: Sequence[str],
        request: ColumnRequest,
        options: ReadOptions,
        skipped_lines: list[SkippedLine],
    ) -> Self:
        """Find the first data row. Append the comment and unit lines above it to `skipped_lines`."""
        column_indices = request.find_indices(layout.column_names)
        markers = get_missing_markers(options)
        unit_count = 0
        for line_number, cells, text in split_rows(
            lines, layout.body_line_number, layout.separator, layout.quotes
        ):
            body = cls(layout, column_indices, markers, line_number, cells)
            if cells and not (
                layout.is_header
                and unit_count < MAX_HEADER_LINES
                and body._is_text_only(cells[: layout.units_length])
            ):
                return body
            unit_count += bool(cells)
            skipped_lines.append(SkippedLine(line_number, "units" if cells else "comment", text.strip()))
        raise ValueError(
            f"there are no rows below the header on line {layout.line_number} that contain a number."
        )

    @property
    def column_count(self) -> int:
        is_complete = len(self.first_cells) >= max(
            get_trimmed_length(self.layout.cells), max(self.column_indices) + 1
        )
        return len(self.first_cells if is_complete else self.layout.cells)

    def read_rows(
        self, lines: Sequence[str], start_line: int, skipped_lines: list[SkippedLine], *, is_last: bool
    ) -> tuple[list[int], list[list[str]]]:
        """Return row line numbers and the requested columns. Append comments and footers to `skipped_lines`."""
        column_count, header_length, column_indices = (
            self.column_count,
            len(self.layout.cells),
            self.column_indices,
        )
        footer_line_numbers = self._find_footer(lines, start_line) if is_last else set()
        line_numbers: list[int] = []
        flat_cells: list[str] = []  # One list per row is slow for a million rows.
        last_row: list[str] = []
        for line_number, cells, text in split_rows(
            lines, start_line, self.layout.separator, self.layout.quotes
        ):
            if not cells or line_number in footer_line_numbers:
                skipped_lines.append(SkippedLine(line_number, "footer" if cells else "comment", text.strip()))
            elif len(cells) != column_count or (
                column_count > header_length and "".join(cells[header_length:]).strip()
            ):
                raise self._build_row_length_error(line_number, cells)
            else:
                line_numbers.append(line_number)
                for index in column_indices:
                    flat_cells.append(cells[index])
                last_row = cells
        if is_last and any(
            SUMMARY_LABEL_PATTERN.fullmatch(cell) and cell not in self.first_cells for cell in last_row
        ):
            raise ValueError(
                f"line {line_numbers[-1]} looks like a summary of the rows above. Delete it, relabel it, or "
                "ignore it with --skip-footer."
            )
        stride = len(column_indices)
        return line_numbers, [flat_cells[offset::stride] for offset in range(stride)]

    def find_next_table(self, lines: Sequence[str], start_line: int) -> int | None:
        """Return the index of the line that starts another table: after a blank line, a header precedes any row."""
        blank_characters = self.layout.separator + " \t\n"
        for index in [index for index, text in enumerate(lines[:-1], 1) if not text.strip(blank_characters)]:
            following = lines[index : index + MAX_HEADER_LINES]
            if start_line + index <= self.first_line_number or not following[0].strip(blank_characters):
                continue
            for offset, text in enumerate(following):
                if self.layout.starts_table(following[offset:]):
                    return index
                cells = self.layout.split_line(text)
                if any(is_possible_value(cell) for cell in cells[:1]) or (
                    len(cells) == self.column_count
                    and sum(is_possible_value(cells[column]) for column in self.column_indices) > 1
                ):
                    break
        return None

    def check_unique(self, later_lines: Sequence[str], start_line: int) -> None:
        """Raise ValueError if a table in `later_lines` has the requested columns too."""
        names = [self.layout.column_names[index] for index in self.column_indices]
        for text in later_lines:
            is_candidate = normalize_name(names[0]) in normalize_name(text)
            if is_candidate and all(
                find_matching_columns(self.layout.split_line(text), name) for name in names
            ):
                raise ValueError(
                    f"line {start_line} starts another table, and the columns {', '.join(map(repr, names))} are in "
                    "more than one. Keep one table, or join them under one header."
                )

    def _find_footer(self, lines: Sequence[str], start_line: int) -> set[int]:
        """Return the numbers of the trailing text lines that follow the last line that could be data."""
        footer = set()
        for index in reversed(range(len(lines))[-EDGE_LINES:]):
            cells = self.layout.split_line(lines[index])
            has_unmatched_quote = self.layout.quotes is not False and lines[index].count('"') % 2
            if is_comment(lines[index], cells) or not "".join(cells).strip():
                continue
            is_text = self._is_text_only(cells) or self._is_sentence(cells)
            if start_line + index == self.first_line_number or has_unmatched_quote or not is_text:
                break
            footer.add(start_line + index)
        return footer

    def _is_text_only(self, cells: Sequence[str]) -> bool:
        """Whether no cell contains a number, excluding a data row whose values are all missing."""
        requested_cells = [cells[index] if index < len(cells) else "" for index in self.column_indices]
        is_complete = len(cells) >= get_trimmed_length(self.layout.cells)
        is_missing = all(
            cell.strip().lower() in self.missing_value_markers
            for cell in (requested_cells if is_complete else cells)
        )
        return not is_missing and not any(map(has_number, cells))

    def _is_sentence(self, cells: Sequence[str]) -> bool:
        """Whether the line is prose, such as "Saved on 1 May".

        Prose starts with a word where data rows start with a value, and differs from them in shape.
        """
        nonblank, first_row_nonblank = (
            [cell for cell in row if cell.strip()] for row in (cells, self.first_cells)
        )
        requested_cells = [cells[index] for index in self.column_indices if index < len(cells)]
        has_different_shape = len(cells) != self.column_count or (
            len(nonblank) == 1 and len(first_row_nonblank) > 1
        )
        starts_with_word = re.match(r"\W*[^\W\d]", nonblank[0]) and is_value_like(first_row_nonblank[0])
        has_value = (
            any(map(is_possible_value, [nonblank[0], *requested_cells]))
            or nonblank[0].strip().lower() in self.missing_value_markers
        )
        return has_different_shape and bool(starts_with_word) and not has_value

    def _build_row_length_error(self, line_number: int, cells: Sequence[str]) -> ValueError:
        layout = self.layout
        differs_from_first_row = line_number != self.first_line_number and len(cells) != len(self.first_cells)
        reference_number, reference_cells = (
            (self.first_line_number, self.first_cells)
            if differs_from_first_row
            else (layout.line_number, layout.cells)
        )
        separator = {" ": "spaces", "\t": "tabs"}.get(layout.separator, repr(layout.separator))
        return ValueError(
            f"split at {separator}, line {line_number} has {len(cells)} cell(s) but line {reference_number} has "
            f"{len(reference_cells)}. Every row needs the same number of cells, with quotes around any that "
            "contains the separator, and every column needs a heading, including row names. If the separator "
            "is wrong, pass --separator. If the line is not data, pass --skip-lines or --skip-footer."
        )
