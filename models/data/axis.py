"""The x axis: conversion between floats and the input's numbers, dates or durations."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Literal, Self

import numpy as np

from truecurve.common.arguments import validate_positive
from truecurve.common.arrays import Array, make_jittered_grid
from truecurve.common.schema import stored
from truecurve.models.data.columns import Column, as_column, transpose_column
from truecurve.models.data.labels import get_row_index
from truecurve.models.data.times import as_duration, from_days, to_days
from truecurve.models.data.units import convert_units, split_unit

type Length = float | np.timedelta64
type AxisKind = Literal["numbers", "dates", "durations"]

_KIND_BY_DTYPE: dict[str, AxisKind] = {"f": "numbers", "M": "dates", "m": "durations"}
_MAX_REPR_VALUES = 5


@stored(
    "Axis",
    "kind",
    "column_count",
    "input_names",
    "origin",
    "zone",
    "unit",
    "is_log",
    "is_transposed",
    "log_threshold",
)
@dataclass(frozen=True)
class Axis:
    """Maps x to floats. Dates become days since `origin`, and durations become days.

    With `is_log` the floats are still x, but the basis is evaluated at log x, and grids are spaced in log x.
    With a `log_threshold`, plots and grids are linear in x below it and logarithmic above it.
    """

    kind: AxisKind
    column_count: int
    input_names: tuple[str, ...] = ()
    origin: np.datetime64 | None = None
    zone: str | None = None
    unit: str | None = None
    is_log: bool = False
    is_transposed: bool = False  # as in `Column`. It decides how a square x is read
    log_threshold: float = 0.0

    @classmethod
    def from_column(cls, x: Column) -> Self:
        kind, column_count = _KIND_BY_DTYPE[x.values.dtype.kind], _count_columns(x.values)
        if kind != "numbers" and column_count > 1:
            raise ValueError(f"x has {column_count} columns of {kind}; only a single column may hold {kind}.")
        origin = x.values.min() if kind == "dates" else None
        return cls(kind, column_count, x.names, origin, x.zone, x.unit, is_transposed=x.is_transposed)

    @property
    def names(self) -> tuple[str, ...]:
        default_names = (
            ("x",) if self.column_count == 1 else tuple(f"x{index + 1}" for index in range(self.column_count))
        )
        return self.input_names or default_names

    def parse_x(self, x: Any) -> Array:
        """Convert a user-supplied `x` to floats. With several columns, a 1-D `x` is one point."""
        column = as_column("x", x)
        shape = column.values.shape
        is_array = isinstance(x, tuple | list | np.ndarray) and len(shape) == 2
        if is_array and shape[0] == self.column_count > 1 and (shape[1] != shape[0] or self.is_transposed):
            column = transpose_column(column)
        if self.column_count > 1 and column.values.shape == (self.column_count,):
            labels = get_row_index(x)
            names = () if labels is None else tuple(map(str, labels))
            column = replace(column, values=column.values[None, :], names=names)
        return self.to_numbers(column)

    def to_numbers(self, x: Column) -> Array:
        self._check_compatible(x)
        if self.kind != "numbers":
            return to_days(x.values, self.origin)
        values = convert_units("x", x.values, x.unit, self.unit)
        if self.is_log and (values <= 0).any():
            raise ValueError(f"log_x=True needs every x to be positive; got {values.min():g}.")
        if self.column_count > 1 and x.names and self.input_names and x.names != self.input_names:
            return values[:, [x.names.index(name) for name in self.input_names]]
        return values

    def to_basis(self, numbers: Array) -> Array:
        """Transform x to basis coordinates: log x if `is_log`, otherwise x."""
        return np.log(numbers) if self.is_log else numbers

    def from_basis(self, basis_x: Array) -> Array:
        return np.exp(basis_x) if self.is_log else basis_x

    def build_grid(self, low: float, high: float, point_count: int) -> Array:
        """Return points from `low` to `high`, approximately uniform in basis coordinates."""
        if unit := self.log_threshold:
            grid = unit * np.sinh(
                make_jittered_grid(np.arcsinh(low / unit), np.arcsinh(high / unit), point_count)
            )
            return np.concatenate([[low], grid[1:-1].clip(low, high), [high]])
        basis_low, basis_high = self.to_basis(np.array([low, high]))
        interior = make_jittered_grid(basis_low, basis_high, point_count)[1:-1]
        return np.concatenate([[low], self.from_basis(interior).clip(low, high), [high]])

    def to_column(self, numbers: Array) -> Column:
        """Invert `to_numbers`, to the nanosecond within a day of `origin`, otherwise to the microsecond."""
        values = numbers if self.kind == "numbers" else from_days(numbers, self.origin)
        return Column(values, self.input_names, self.zone, self.unit, self.is_transposed)

    def to_input_type(self, numbers: Array) -> Any:
        """Convert floats back to the input's type of x: numbers, dates or durations."""
        if self.kind == "numbers":
            return numbers
        import pandas as pd

        times = from_days(numbers, self.origin)
        if self.origin is None:
            return pd.TimedeltaIndex(times)
        dates = pd.DatetimeIndex(times)
        return dates if self.zone is None else dates.tz_localize("UTC").tz_convert(self.zone)

    def format_value(self, number: float, digits: int = 6) -> str:
        if self.kind == "numbers":
            return f"{number:.{digits}g}"
        # Round in UTC, since a local time is ambiguous when daylight saving time ends.
        value = self.to_input_type(np.array([number]))[0]
        value = (
            value.round("s")
            if self.zone is None
            else value.tz_convert("UTC").round("s").tz_convert(self.zone)
        )
        return str(value).removesuffix(" 00:00:00")

    def convert_length(self, name: str, length: Length) -> float:
        """Convert a period or a width to axis units (days, for dates and durations)."""
        if isinstance(length, np.timedelta64) == (self.kind == "numbers"):
            expected = (
                "a number" if self.kind == "numbers" else "a duration, such as '365.25D' or a timedelta"
            )
            raise ValueError(f"x holds {self.kind}, so {name} must be {expected}; got {length}.")
        return float(to_days(np.asarray(length))) if isinstance(length, np.timedelta64) else length

    def _check_compatible(self, x: Column) -> None:
        kind, column_count = _KIND_BY_DTYPE[x.values.dtype.kind], _count_columns(x.values)
        if kind != self.kind:
            raise ValueError(f"x holds {kind}, but the fit was made on {self.kind}.")
        if column_count != self.column_count:
            raise ValueError(f"x has {column_count} column(s), but the fit was made on {self.column_count}.")
        if (x.zone is None) != (self.zone is None):
            expected = "no time zone" if self.zone is None else f"the time zone {self.zone}"
            raise ValueError(
                f"The fit's dates had {expected}; give x in the same way, to avoid a shift by the UTC offset."
            )
        if column_count > 1 and x.names and self.input_names and set(x.names) != set(self.input_names):
            raise ValueError(f"x has the columns {x.names}, but the fit was made on {self.input_names}.")


@stored("AxisPositions", "values", "zone")
@dataclass(frozen=True, repr=False)
class AxisPositions:
    """Sorted x values that a model specifies before it is bound to data: numbers, dates or durations."""

    values: tuple[Any, ...]
    zone: str | None

    @classmethod
    def from_values(cls, name: str, values: Any) -> Self:
        column = as_column(name, values)
        if column.values.ndim != 1 or column.unit is not None:
            raise ValueError(f"{name} must be a 1-D list of dates, or of plain numbers in the unit of x.")
        return cls(tuple(np.unique(column.values)), column.zone)

    def to_basis(self, axis: Axis, name: str) -> Array:
        """Return the values in the basis coordinates of `axis`."""
        try:
            return axis.to_basis(axis.to_numbers(Column(np.array(self.values), zone=self.zone)))
        except ValueError as error:
            raise ValueError(f"{name} must be values like those of x. Taken as x: {error}") from None

    def __repr__(self) -> str:
        column = Column(np.array(self.values), zone=self.zone)
        axis = Axis.from_column(column)
        labels = [axis.format_value(number) for number in axis.to_numbers(column)]
        abbreviated = labels if len(labels) <= _MAX_REPR_VALUES else [*labels[:2], "...", labels[-1]]
        return f"[{', '.join(abbreviated)}]"


def as_length(name: str, value: Any) -> Length:
    """Validate a positive number, or a positive duration given as a timedelta or a string such as '7D'."""
    if isinstance(value, str | timedelta | np.timedelta64):
        return as_duration(name, value)
    if split_unit(name, value)[1] is not None:
        raise ValueError(f"{name} must be a plain number, in the unit of x; got {value}.")
    return validate_positive(name, value)


def _count_columns(x: Array) -> int:
    return 1 if x.ndim == 1 else int(x.shape[1])
