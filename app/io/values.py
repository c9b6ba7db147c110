"""Conversion of cells to a table of numbers and dates with no missing or infinite values."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from truecurve.io.cells import describe_first_cell, get_missing_markers, suggest_cell_fix, to_chunked_array
from truecurve.io.dates import parse_dates
from truecurve.io.names import get_unit_symbol
from truecurve.io.numbers import parse_numbers
from truecurve.io.options import ReadOptions
from truecurve.io.request import ColumnRequest
from truecurve.io.table import Table

DATE_PATTERN = r"\d[-/:]\d|\d\.\d+\.\d{4}|\d{4}\.\d+\.\d|\d\d\.\d\d\.\d\d$|(?i:[a-z]{3}).*\d\d"
STACKED_NAME = "response"
TYPE_DETECTION_CELL_COUNT = 25  # Enough that a few invalid cells do not change the majority.


def parse_table(cells: Table, separator: str | None, request: ColumnRequest, options: ReadOptions) -> Table:
    """Parse the requested `cells`, and stack their series. A row with a missing value is dropped, or is an error."""
    value_cells = cells.columns[: -1 if request.label else None]
    columns, start = parse_columns(value_cells, options, separator), len(request.values)
    labels = [_parse_labels(cells.columns[-1], options)] if request.label else []
    if len(series := columns[start:]) > 1:
        for column in series:
            if column.dtype.kind != "f":
                raise ValueError(
                    f"column {column.name!r} contains dates or times, and a series needs numbers."
                )
        if not options.drop_missing:
            _select_complete_rows([*columns, *labels], options)  # raises with the name of the series
        columns, labels = _stack_series(columns[:start], series, labels)
    complete, dropped_count = _select_complete_rows([*columns, *labels], options)
    symbols = {column.name: get_unit_symbol(str(column.loc[complete[0].index[0]])) for column in value_cells}
    remarks = [
        f"Read column {name!r} unscaled, without the symbol {sign}." for name, sign in symbols.items() if sign
    ]
    return replace(
        cells,
        columns=tuple(complete[: len(columns)]),
        labels=complete[-1] if labels else None,
        dropped=dropped_count,
        remarks=(*cells.remarks, *remarks),
    )


def _parse_labels(column: pd.Series, options: ReadOptions) -> pd.Series:
    """Labels are text. Only a blank cell or a marker from --missing is missing, since "None" is a common label."""
    texts = (
        _format_numbers(column) if column.dtype.kind == "f" else column.astype("str").fillna("")
    ).str.strip()
    return texts.mask(texts.isin(["", *options.missing]))


def _stack_series(
    values: list[pd.Series], series: list[pd.Series], labels: list[pd.Series]
) -> tuple[list[pd.Series], list[pd.Series]]:
    """Return the columns and the labels in long form. Without `labels`, each row gets the heading of its series."""
    stacked = pd.concat(series).rename(STACKED_NAME)
    headings = pd.Series(np.repeat([str(column.name) for column in series], len(series[0])), stacked.index)
    values, labels = ([pd.concat([column] * len(series)) for column in part] for part in (values, labels))
    return [*values, stacked], labels or [headings]


def parse_columns(
    columns: Sequence[pd.Series], options: ReadOptions, separator: str | None
) -> list[pd.Series]:
    """Parse each column as float64, datetime64 or timedelta64, with NaN or NaT for missing values."""
    parsed, numeric_columns = dict(enumerate(columns)), {}
    for index, column in enumerate(columns):
        date_format = options.date_format if index == 0 else None
        if date_format and column.dtype.kind == "f":
            parsed[index] = parse_dates(_format_numbers(column), date_format, options)
        elif not isinstance(column.dtype, pd.StringDtype):
            continue
        elif date_format or _is_date_column(column, options):
            parsed[index] = parse_dates(column, date_format, options)
        else:
            numeric_columns[index] = column
    parsed.update(
        zip(numeric_columns, parse_numbers(list(numeric_columns.values()), options, separator), strict=True)
    )
    return [
        _validate_finite(parsed[index], column, options).reindex(column.index)
        for index, column in enumerate(columns)
    ]


def _format_numbers(column: pd.Series) -> pd.Series:
    """Convert stored numbers that encode dates, such as 20240131, to text."""
    return column.astype("string[pyarrow]").str.removesuffix(".0").fillna("")


def _is_date_column(column: pd.Series, options: ReadOptions) -> bool:
    """Whether most of the first cells look like dates. A majority vote lets errors name the invalid cell."""
    markers = get_missing_markers(options)
    cells = (cell.as_py().strip() for cell in to_chunked_array(column))
    first_cells = list(
        islice((cell for cell in cells if cell.lower() not in markers), TYPE_DETECTION_CELL_COUNT)
    )
    return 2 * sum(bool(re.search(DATE_PATTERN, cell)) for cell in first_cells) > len(first_cells)


def _validate_finite(values: pd.Series, cells: pd.Series, options: ReadOptions) -> pd.Series:
    if values.dtype.kind != "f":
        return values
    if sentinels := _parse_numeric_sentinels(options):
        # Compare in the column's dtype, since -99.99 differs between float32 and float64.
        values = values.mask(np.isin(values, np.array(sentinels, dtype=values.to_numpy().dtype)))
    if (is_infinite := np.isinf(values.to_numpy())).any():
        invalid_cells = cells.loc[values.index[is_infinite]]
        raise ValueError(
            f"{describe_first_cell(invalid_cells)} is infinite. {suggest_cell_fix(invalid_cells)}"
        )
    return values.astype("float64")


def _parse_numeric_sentinels(options: ReadOptions) -> list[float]:
    """Parse numeric missing markers, so that --missing -99.99 also matches -99.990 and -99,99."""
    markers = [marker.strip().lower() for marker in options.missing]
    if options.decimal != ",":  # The comma of 9,999 may be a thousands separator.
        markers = [marker for marker in markers if not re.fullmatch(r"-?\d+,\d{3}", marker)]
    markers = [marker.replace(",", ".") for marker in markers]
    number_pattern = r"[-+]?(inf(inity)?|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)"
    return [float(marker) for marker in markers if re.fullmatch(number_pattern, marker)]


def _select_complete_rows(
    columns: Sequence[pd.Series], options: ReadOptions
) -> tuple[Sequence[pd.Series], int]:
    """Return `columns` without the rows that have a missing value, and the count of those."""
    is_incomplete = np.any([pd.isna(column.array) for column in columns], axis=0)
    if is_incomplete.all():
        sparsest = min(columns, key=lambda column: column.count())
        raise ValueError(
            f"no row has a value in every requested column: {sparsest.name!r} has {sparsest.count()}. "
            "Check the file and the columns."
        )
    if is_incomplete.any():
        if not options.drop_missing:
            first_index = int(is_incomplete.argmax())
            column = next(column for column in columns if column.isna().iloc[first_index])
            raise ValueError(
                f"a value is missing in {is_incomplete.sum()} of {len(is_incomplete)} rows, first at "
                f"{column.index.name} {column.index[first_index]}, column {column.name!r}. "
                "Fill the values in, or drop those rows with --drop-missing."
            )
        line_numbers = columns[0].index[~is_incomplete]
        columns = [
            pd.Series(column.array[~is_incomplete], line_numbers, name=column.name, copy=False)
            for column in columns
        ]
    return columns, int(is_incomplete.sum())
