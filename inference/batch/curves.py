"""The input of a batch: sets of curves that have equally many rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.data.columns import Column, is_scalar, read_column
from truecurve.models.data.labels import check_same_labels
from truecurve.models.data.rows import Rows, as_rows
from truecurve.models.data.units import convert_units
from truecurve.models.groups.labels import read_groups


@stored("CurveSet", "indices", "columns", "shared_names")
@dataclass(frozen=True, eq=False)
class CurveSet:
    """`columns` holds "x", "t" and any per-row argument, as (curve, row), or as (row,) if in `shared_names`.

    :param indices: Of the curves in the batch. A t of NaN marks a missing reading.
    """

    indices: Array
    columns: dict[str, Column]
    shared_names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, selection: slice | Array) -> Self:
        return replace(self, indices=self.indices[selection], columns=self._select_columns(selection))

    @property
    def t(self) -> Array:
        return self.columns["t"].values

    def select_rows(self, mask: Array) -> Self:
        if mask.all():
            return self
        columns = {
            name: replace(
                column, values=column.values.compress(mask, axis=int(name not in self.shared_names))
            )
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns)

    def get_rows(self, index: int) -> Rows:
        """The validated rows of one curve, without its missing readings."""
        columns = self._select_columns(index)
        t = columns.pop("t")
        if (is_missing := np.isnan(t.values)).all():
            raise ValueError("Every reading of this curve is missing.")
        return as_rows(t=replace(t, values=np.ma.MaskedArray(t.values, is_missing)), **columns)

    def _select_columns(self, selection: int | slice | Array) -> dict[str, Column]:
        return {
            name: column if name in self.shared_names else replace(column, values=column.values[selection])
            for name, column in self.columns.items()
        }


def read_wide_curves(x: Any, t: Any, arguments: dict[str, Any]) -> tuple[Any, list[CurveSet]]:
    """The labels, which are a DataFrame's index or else 0, 1, ..., and the curves in the rows of `t`."""
    import pandas as pd

    if np.ndim(t) != 2 or not np.shape(t)[0]:
        raise ValueError(
            f"t must have the shape (curve_count, row_count); got {np.shape(t)}. For long data, pass group=."
        )
    shape, columns, shared_names = np.shape(t), {}, []
    for name, data in ({"x": x, "t": t} | arguments).items():
        column = _read_readings(name, data)
        if np.shape(data) == shape:
            columns[name] = replace(column, values=column.values.reshape(shape), names=())
        elif name != "x" and np.shape(data) == (shape[0], 1):
            columns[name] = replace(column, values=np.broadcast_to(column.values[:, None], shape), names=())
        elif is_scalar(data) or len(column.values) == shape[1]:
            columns[name] = replace(
                column, values=np.broadcast_to(column.values, (shape[1], *column.values.shape[1:]))
            )
            shared_names.append(name)
        else:
            raise ValueError(
                f"{name} has the shape {np.shape(data)}, and t has {shape[0]:,} curves of {shape[1]:,} rows. Give "
                f"{shape[1]:,} values, or one for each element of t. If the curves are t's columns, transpose it."
            )
    labels = t.index if isinstance(t, pd.DataFrame) else pd.RangeIndex(shape[0])
    if not labels.is_unique:
        raise ValueError(
            f"The index of t labels the curves, but {labels[labels.duplicated()][0]!r} is repeated."
        )
    return labels.to_flat_index(), [CurveSet(np.arange(shape[0]), _match_units(columns), tuple(shared_names))]


def read_long_curves(x: Any, t: Any, group: Any, arguments: dict[str, Any]) -> tuple[Any, list[CurveSet]]:
    """The labels, and a set of curves for each number of rows."""
    check_same_labels(x=x, t=t, group=group, **arguments)
    (codes, labels), columns = read_groups(group), {}
    for name, data in ({"x": x, "t": t} | arguments).items():
        column = _read_readings(name, data)
        columns[name] = (
            replace(column, values=column.values.repeat(len(codes))) if is_scalar(data) else column
        )
        if len(columns[name].values) != len(codes):
            raise ValueError(
                f"{name} has {len(column.values):,} rows and group has {len(codes):,}; give one per row."
            )
    if columns["t"].values.ndim > 1:
        raise ValueError(f"With group=, t must be one column; got the shape {np.shape(t)}.")
    return labels, list(_split_by_size(_match_units(columns), codes))


def _split_by_size(columns: dict[str, Column], codes: Array) -> Iterator[CurveSet]:
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    for size in np.unique(sizes):
        indices = np.flatnonzero(sizes == size)
        rows = order[(sizes.cumsum() - sizes)[indices, None] + np.arange(size)]
        yield CurveSet(
            indices, {name: replace(each, values=each.values[rows]) for name, each in columns.items()}, ()
        )


def _read_readings(name: str, data: Any) -> Column:
    """A masked number becomes NaN."""
    column = read_column(name, data)
    if name in ("t", "sigma") and column.values.dtype.kind != "f":
        raise ValueError(f"{name} must hold numbers; got {column.values.dtype} values.")
    return replace(
        column, values=np.ma.filled(column.values, np.array([np.nan]).astype(column.values.dtype)[0])
    )


def _match_units(columns: dict[str, Column]) -> dict[str, Column]:
    if (sigma := columns.get("sigma")) is None:
        return columns
    values = convert_units("sigma", sigma.values, sigma.unit, columns["t"].unit, is_difference=True)
    return columns | {"sigma": replace(sigma, values=values, unit=None)}
