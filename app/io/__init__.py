"""Read the columns of a data file, and write tables as CSV.

pandas and pyarrow are imported on first use, so that the command's --help is fast.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from truecurve.io.names import escape_spreadsheet_text
from truecurve.io.options import ReadOptions, add_reading_options
from truecurve.io.request import ColumnRequest
from truecurve.io.table import Table

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "ColumnRequest",
    "ReadOptions",
    "Table",
    "add_reading_options",
    "infer_compression",
    "parse_values",
    "read_table",
    "write_table",
]

DEFAULT_OPTIONS = ReadOptions()


def read_table(
    path: str | PathLike[str], columns: Sequence[str] | ColumnRequest, options: ReadOptions = DEFAULT_OPTIONS
) -> Table:
    """Read columns, given by name or by position from 1, as float64, datetime64 or timedelta64.

    `options.date_format` applies to the first column. An invalid or unreadable file raises ValueError.
    """
    from truecurve.io.sources import read_cells
    from truecurve.io.values import parse_table

    request = columns if isinstance(columns, ColumnRequest) else ColumnRequest(tuple(columns))
    file = Path(path)
    try:
        return parse_table(*read_cells(file, request, options), request, options)
    except OSError as error:
        raise ValueError(f"{file}: {error.strerror or error}. Check the path and its permissions.") from error
    except ValueError as error:
        raise ValueError(f"{file}{', transposed' * options.transpose}: {error}") from error


def parse_values(texts: Sequence[str], options: ReadOptions = DEFAULT_OPTIONS) -> pd.Series:
    """Parse numbers or dates from the command line, by the same rules as the cells of a file."""
    import pandas as pd

    from truecurve.io.values import parse_columns

    all_iso_dates = all(re.match(r"\d{4}-\d\d-\d\d", text) for text in texts)
    if all_iso_dates and not (options.date_format or "").startswith("%Y-%d"):
        options = replace(options, date_format=None)  # ISO dates are accepted whatever --date-format is.
    cells = pd.Series(texts, index=pd.RangeIndex(1, len(texts) + 1, name="value"), dtype="string[pyarrow]")
    (values,) = parse_columns([cells], replace(options, missing=()), separator=None)
    if values.isna().any():
        raise ValueError(f"{cells[values.isna()].iloc[0]!r} is a missing value. Give a number or a date.")
    return values


def write_table(frame: pd.DataFrame, path_or_text_stream: str | PathLike[str] | TextIO) -> None:
    """Write the columns, without the index, as full-precision CSV. Text is escaped for spreadsheets."""
    escaped = frame.copy()
    for column_index, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OSU":
            escaped.isetitem(column_index, frame.iloc[:, column_index].map(escape_spreadsheet_text).array)
    names = [escape_spreadsheet_text(" ".join(str(name).splitlines())) for name in frame.columns]
    escaped.set_axis(names, axis="columns").to_csv(
        path_or_text_stream,
        index=False,
        quoting=csv.QUOTE_NONNUMERIC,
        na_rep="NaN",
        lineterminator="\n",
        compression=infer_compression(path_or_text_stream)
        if isinstance(path_or_text_stream, str | PathLike)
        else None,
    )


def infer_compression(path: str | PathLike[str]) -> Any:
    """Return pandas' `compression` argument for `path`. An archive such as out.zip contains only out.csv."""
    name = Path(path).name
    if name.lower().endswith(".zst"):
        raise ValueError(f"Cannot write {name}: to compress it, end its name in .gz, .bz2, .xz or .zip.")
    archive_match = re.fullmatch(r"(?i)(.*?)(?:\.csv)?\.(?:(zip)|tar(?:\.gz|\.bz2|\.xz)?)", name)
    if archive_match is None:
        return "infer"
    return {"method": "zip" if archive_match[2] else "tar", "archive_name": f"{archive_match[1]}.csv"}
