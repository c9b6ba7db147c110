"""Splitting of lines into rows of cells, without losing rows to stray quotes or comment detection."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from truecurve.io.names import is_possible_value

# The 1-based number of the row's first line, its cells, and the text of that line.
type SplitRow = tuple[int, list[str], str]


class QuotingError(ValueError):
    """The quotes in the row that starts at `line_number` may be literal text instead of cell delimiters."""

    def __init__(self, line_number: int, problem: str) -> None:
        super().__init__(
            f"line {line_number} {problem} If quotes in this file are ordinary text, pass --no-quotes."
        )
        self.line_number = line_number


def split_lines(
    lines: Iterable[str], separator: str, quotes: bool | None = None, *, strict: bool = False
) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    quote_character = None if quotes is False else '"'
    return csv.reader(
        lines, delimiter=separator, quotechar=quote_character, skipinitialspace=True, strict=strict
    )


def join_rows(rows: Iterable[Sequence[str]], separator: str) -> io.StringIO:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    text.seek(0)
    return text


def is_comment(line: str, cells: Sequence[str]) -> bool:
    """Whether the line starts with #, and is a horizontal rule, has a space next, or contains no value.

    Data rows can also start with #, as in #DIV/0! or a label such as #3.
    """
    text = line.strip()
    if not text.startswith("#"):
        return False
    return bool(re.match(r"##? |[-#=*]+$", text)) or not any(map(is_possible_value, cells))


def split_rows(
    lines: Sequence[str], start_line: int, separator: str, quotes: bool | None
) -> Iterator[SplitRow]:
    """Yield the non-blank rows of `lines`, numbered from `start_line`. A comment has no cells."""
    try:
        yield from _iter_rows(lines, start_line, separator, quotes)
    except QuotingError as error:
        if separator != "\t" or quotes is not None:
            raise
        # Continue as TSV without quoting.
        yield from _iter_rows(
            lines[error.line_number - start_line :], error.line_number, separator, quotes=False
        )


def _iter_rows(
    lines: Sequence[str], start_line: int, separator: str, quotes: bool | None
) -> Iterator[SplitRow]:
    reader = split_lines(lines, separator, quotes, strict=True)
    start = 0
    try:
        for cells in reader:
            line, end = lines[start], reader.line_num  # type: ignore[attr-defined]
            spans_lines = end > start + 1
            if (
                spans_lines
                and quotes is None
                and _has_multiple_data_rows(lines[start:end], separator, len(cells))
            ):
                raise QuotingError(
                    start_line + start,
                    f"opens a quote that closes on line {start_line + end - 1}, around "
                    "lines that look like rows. If that is one cell, pass --quotes.",
                )
            if "#" in line and not spans_lines and is_comment(line, cells):
                yield start_line + start, [], line
            elif "".join(cells).strip():
                yield start_line + start, cells, line
            start = end
    except csv.Error as error:
        problem = f"cannot be split into cells ({error})."
        if quotes is False:
            raise ValueError(f"line {start_line + start} {problem} Save it as CSV.") from error
        raise QuotingError(start_line + start, f"{problem} Check its quotes.") from error


def _has_multiple_data_rows(lines: Sequence[str], separator: str, column_count: int) -> bool:
    """Whether more than one of the `lines` that quotes join into one row is a valid data row by itself."""
    rows = split_lines(lines, separator, quotes=False)
    return sum(len(cells) == column_count and any(map(is_possible_value, cells)) for cells in rows) > 1
