"""Converts one argument (a list, array, table or quantity) to validated numbers, dates or durations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.data.containers import (
    convert_arrow_table,
    get_arrow_time_zone,
    get_mask,
    has_rows,
    is_dask,
    is_data_array,
)
from truecurve.models.data.times import check_time_unit, to_common_unit, to_utc
from truecurve.models.data.units import convert_units, split_unit


@stored("Column", "values", "names", "zone", "unit", "is_transposed")
@dataclass(frozen=True, eq=False)
class Column:
    """Values of shape (rows,) or (rows, columns), with the input's metadata.

    Timezone-aware dates are stored in UTC. `unit` is the physical unit of a quantity.
    """

    values: Array
    names: tuple[str, ...] = ()
    zone: str | None = None
    unit: str | None = None
    is_transposed: bool = False  # whether the input had one array per column, as curve_fit takes


def as_column(name: str, data: Any) -> Column:
    """Convert `data` to float64, datetime64 or timedelta64 values. Reject missing, masked or infinite ones."""
    column = read_column(name, data)
    check_finite(name, data, column.values)
    return column


def read_column(name: str, data: Any) -> Column:
    """Convert `data` without checking its values. They are a `np.ma.MaskedArray` if any is masked."""
    if isinstance(data, Column):
        return data
    data = data.compute() if is_dask(data) else convert_arrow_table(data)
    magnitudes, unit = split_unit(name, data)
    mask = get_mask(data)
    if mask is not None and isinstance(magnitudes, np.ndarray) and magnitudes.dtype.kind in "OSU":
        magnitudes = np.where(
            mask, np.array(None), np.asarray(magnitudes, object)
        )  # masked text may not parse
    values, zone = _convert_to_array(name, magnitudes)
    if values.ndim > 2 or 0 in values.shape[1:]:
        raise ValueError(f"{name} has shape {values.shape}; give one value, or one row of values, per point.")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if mask is not None:
        values = np.ma.MaskedArray(values, mask.reshape(values.shape))
    return Column(values, _get_column_names(data, values), zone, unit)


def transpose_column(column: Column) -> Column:
    return replace(
        column, values=column.values.T if len(column.values) > 1 else column.values[0], is_transposed=True
    )


def find_masked_rows(*columns: Array) -> Array:
    """Return whether each row has a masked value in any of `columns`, or a scalar False if none has a mask."""
    is_masked = np.asarray(False)
    for values in columns:
        if isinstance(values, np.ma.MaskedArray):
            is_masked = is_masked | np.ma.getmaskarray(values).reshape(len(values), -1).any(axis=1)
    return is_masked


def check_finite(name: str, data: Any, values: Array, is_omitted: Array | None = None) -> Array:
    """Return `values` without a mask. Reject a missing, masked or infinite one, except in an omitted row.

    `is_omitted` is None if the caller cannot leave rows out. `data` supplies the row labels.
    """
    numbers = np.asarray(values)
    is_valid = np.isfinite(numbers)
    if isinstance(values, np.ma.MaskedArray):
        is_valid &= ~values.mask
    if is_valid.all():
        return numbers
    remedy = "Correct them or drop those rows."
    if is_omitted is not None:
        is_valid = (is_valid.T | is_omitted).T
        remedy = f"Correct them, drop those rows, or mask them, as np.ma.masked_invalid({name}) does."
    if not is_valid.all():
        first_invalid = tuple(np.argwhere(~is_valid)[0])
        is_infinite = np.broadcast_to(np.isinf(numbers), is_valid.shape)[first_invalid]
        raise ValueError(
            f"{name} has {'an infinite' if is_infinite else 'a missing'} value at "
            f"{_describe_row(data, first_invalid[0])}; "
            f"{np.count_nonzero(~is_valid):,} of its values cannot be used. {remedy}"
        )
    return numbers


def as_numbers_in_unit(name: str, data: Any, unit: str | None = None) -> Column:
    """Return one numeric column in `unit`. A quantity is converted, or rejected if `unit` is None."""
    column = read_numeric_column(name, data)
    values = convert_units(name, check_finite(name, data, column.values), column.unit, unit)
    return replace(column, values=values, unit=unit)


def read_numeric_column(name: str, data: Any) -> Column:
    """Return one numeric column, in the unit of `data`, as `read_column` does."""
    column = read_column(name, data)
    if column.values.ndim != 1 or column.values.dtype.kind != "f":
        actual = f"{column.values.dtype} values of shape {column.values.shape}"
        raise ValueError(f"{name} must be one column of numbers; got {actual}.")
    return column


def as_sigma(data: Any, row_count: int, unit: str | None = None) -> Array:
    """Return one positive sd per row, in t's `unit`. A scalar is broadcast to `row_count` rows."""
    return np.broadcast_to(check_sigma(data, read_sigma(data, row_count, unit)), row_count)


def read_sigma(data: Any, row_count: int, unit: str | None) -> Array:
    """Return one unchecked sd, or one per row, in t's `unit` and with any mask."""
    column = read_numeric_column("sigma", data)
    if not is_scalar(data) and len(column.values) != row_count:
        raise ValueError(f"sigma has {len(column.values):,} values for {row_count:,} rows; give one per row.")
    sigma = convert_units("sigma", np.asarray(column.values), column.unit, unit, is_difference=True)
    return np.ma.MaskedArray(sigma, np.ma.getmask(column.values)) if np.ma.is_masked(column.values) else sigma


def check_sigma(data: Any, values: Array, is_omitted: Array | None = None) -> Array:
    """As `check_finite`, and reject an sd that is not positive."""
    sigma = check_finite("sigma", data, values, is_omitted)
    check_values("sigma", data, sigma, sigma <= 0, "must be positive", is_omitted)
    return sigma


def check_values(
    name: str, data: Any, values: Array, is_invalid: Array, requirement: str, is_omitted: Array | None = None
) -> None:
    """Raise ValueError at the first invalid value outside the omitted rows. `data` supplies the row labels."""
    if is_omitted is not None and is_invalid.any():
        is_invalid = is_invalid & ~is_omitted
    if is_invalid.any():
        row = int(np.argmax(is_invalid))
        value = np.broadcast_to(values, is_invalid.shape)[row]
        raise ValueError(f"{name} {requirement}, but is {value:g} at {_describe_row(data, row)}.")


def is_scalar(data: Any) -> bool:
    """Whether `data` is a scalar. A collection of length 1 is not."""
    if is_dask(data):
        return not has_rows(data)
    return not isinstance(data, list | tuple | Column) and np.ndim(data) == 0


def concatenate_columns(columns: Sequence[Column]) -> Column:
    """Concatenate `columns` row-wise, in the unit of the first."""
    first = columns[0]
    arrays = [convert_units("x", column.values, column.unit, first.unit) for column in columns]
    return replace(
        first, values=np.concatenate(to_common_unit(arrays) if first.values.dtype.kind in "Mm" else arrays)
    )


def _describe_row(data: Any, row: int) -> str:
    index = getattr(data, "index", None)
    if not hasattr(index, "names") or index is None or (index.name is None and index[row] == row):
        return f"row {row} (counting from 0)"
    return f"{index.name or 'index'} {index[row]} (row {row}, counting from 0)"


def _get_column_names(data: Any, values: Array) -> tuple[str, ...]:
    if hasattr(data, "columns"):
        return tuple(str(name) for name in data.columns)
    if values.ndim == 2:  # A DataArray names its columns along its second dimension.
        return tuple(map(str, data.indexes.get(data.dims[1], ()))) if is_data_array(data) else ()
    name = getattr(data, "name", None)
    return () if name is None or name == "" else (str(name),)


def _convert_to_array(name: str, data: Any) -> tuple[Array, str | None]:
    if getattr(getattr(data, "dtype", None), "tz", None) is not None:
        return to_utc(data.to_index() if is_data_array(data) else data)
    if (
        isinstance(data, list | tuple)
        and data
        and all(isinstance(item, np.datetime64 | np.timedelta64) for item in data)
    ):
        for item in {item.dtype: item for item in data}.values():
            check_time_unit(name, item)
        data = to_common_unit(data)
    try:
        values = np.atleast_1d(np.asarray(data))
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal length, or mixes numbers with other types.") from error
    except TypeError as error:
        raise ValueError(f"{name} cannot be read as numbers or dates: {error}") from error
    if values.dtype.kind in "biuf":
        return values.astype(np.float64, copy=False), None
    if values.dtype.kind in "Mm":
        check_time_unit(name, values)
        return values, get_arrow_time_zone(data)
    if values.dtype.kind == "c":
        raise ValueError(f"{name} holds complex numbers; fit the real and imaginary parts separately.")
    return _parse_objects(name, data, values.astype(object))


def _parse_objects(name: str, data: Any, cells: Array) -> tuple[Array, str | None]:
    """Parse an object array: numbers mixed with None, dates, durations, or their string forms."""
    import pandas as pd

    flat = cells.ravel()
    inferred_type = pd.api.types.infer_dtype(flat)
    if inferred_type in ("timedelta", "timedelta64"):
        return pd.to_timedelta(flat).to_numpy().reshape(cells.shape), None
    if inferred_type in ("date", "datetime", "datetime64", "period"):
        dates, zone = to_utc(pd.PeriodIndex(flat).to_timestamp() if inferred_type == "period" else flat)
        return dates.reshape(cells.shape), zone
    is_missing = pd.isna(flat)
    is_parsable = np.array([_is_number(cell) for cell in flat], dtype=bool) | is_missing
    if is_parsable.all():
        return np.where(is_missing, np.nan, flat).astype(np.float64).reshape(cells.shape), None
    if inferred_type == "string" and cells.ndim == 1 and not is_parsable[~is_missing].any():
        is_parsable = pd.notna(pd.to_datetime(flat, format="ISO8601", utc=True, errors="coerce")) | is_missing
        if is_parsable.all():
            return to_utc(np.array([pd.Timestamp(cell) for cell in flat]))
    first_invalid = int(np.argmin(is_parsable))
    location = _describe_row(data, first_invalid // (flat.size // len(cells)))
    raise ValueError(
        f"{name} has {flat[first_invalid]!r} at {location}, which is not a number or a year-first date."
    )


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except TypeError, ValueError:
        return False
    return isinstance(cell, Number | str | np.bool_)
