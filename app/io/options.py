"""Options for reading a data file."""

import argparse
from dataclasses import dataclass, fields
from typing import Literal, Self

EDGE_LINES = 1000  # Lines searched for a header at the start of a file, and for a footer at its end.
SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading a file. None means automatic detection, which raises if the file is ambiguous."""

    drop_missing: bool = False
    missing: tuple[str, ...] = ()
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    encoding: str = "utf-8"
    skip_lines: int = 0
    header: bool | None = None
    quotes: bool | None = None
    skip_footer: int = 0
    sheet: str | None = None
    transpose: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "missing", tuple(self.missing))
        object.__setattr__(self, "separator", SEPARATOR_ALIASES.get(self.separator or "", self.separator))
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"--separator takes one character, 'tab' or 'space', not {self.separator!r}.")
        if self.skip_lines < 0:
            raise ValueError(f"--skip-lines takes a count of 0 or more, not {self.skip_lines}.")
        if not 0 <= self.skip_footer <= EDGE_LINES:
            raise ValueError(f"--skip-footer takes a count from 0 to {EDGE_LINES}, not {self.skip_footer}.")

    @classmethod
    def from_arguments(cls, namespace: argparse.Namespace) -> Self:
        """Build the options from the arguments that `add_reading_options` defines."""
        return cls(**{field.name: getattr(namespace, field.name) for field in fields(cls)})


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    """Add one command-line option for each field of `ReadOptions`."""
    add_option = parser.add_argument_group("reading the file").add_argument
    add_option("--drop-missing", action="store_true", help="drop rows with a missing value, and count them")
    add_option(
        "--missing",
        action="append",
        default=[],
        metavar="VALUE",
        help="a value that means missing; repeatable",
    )
    add_option("--separator", metavar="CHAR", help="the column separator: one character, 'tab' or 'space'")
    add_option(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="'.' or ','; the other is then a thousands separator",
    )
    add_option("--date-format", metavar="FORMAT", help="the date or time format of x, such as %%d/%%m/%%Y")
    add_option(
        "--encoding", default="utf-8", metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)"
    )
    add_option("--skip-lines", type=int, default=0, metavar="N", help="ignore the first N lines")
    add_option("--skip-footer", type=int, default=0, metavar="N", help="ignore the last N lines")
    add_option("--sheet", metavar="NAME", help="a workbook's sheet, by name or position")
    add_option("--transpose", action="store_true", help="each series is a row, with its name first")
    add_option(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the table's first line names its columns",
    )
    add_option("--quotes", action=argparse.BooleanOptionalAction, help="whether double quotes enclose cells")
