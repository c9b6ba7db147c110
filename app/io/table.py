"""The result of reading a file: its columns, and a record of skipped lines and dropped rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

MAX_LINES_SHOWN, MAX_CHARACTERS_SHOWN = 3, 40  # So that a note fits a line or two of a terminal.


class SkippedLine(NamedTuple):
    """A line that is not blank, and is neither the header nor a row."""

    line: int
    kind: Literal["banner", "units", "comment", "footer", "table"]
    text: str


@dataclass(frozen=True)
class Table:
    """The requested columns, indexed by 1-based line number (row number for Parquet)."""

    columns: tuple[pd.Series, ...]
    dropped: int = 0
    skipped_lines: tuple[SkippedLine, ...] = ()
    remarks: tuple[str, ...] = ()
    labels: pd.Series | None = None

    def format_notes(self) -> list[str]:
        notes = list(self.remarks)
        for kind in dict.fromkeys(skipped.kind for skipped in self.skipped_lines):
            lines = [skipped for skipped in self.skipped_lines if skipped.kind == kind]
            listing = ", ".join(
                f"{line} ({text[:MAX_CHARACTERS_SHOWN]!r})" for line, _, text in lines[:MAX_LINES_SHOWN]
            )
            if len(lines) > MAX_LINES_SHOWN:
                listing += f" and {len(lines) - MAX_LINES_SHOWN:,} more, to line {lines[-1].line}"
            subject = "another table, from line" if kind == "table" else f"{kind} line(s)"
            notes.append(f"Skipped {subject} {listing}.")
        if self.dropped:
            notes.append(f"Dropped {self.dropped:,} row(s) with a missing value.")
        return notes
