"""Dask adapter: passes each block to the code that processes in-memory rows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import dask
import dask.array as da
import numpy as np

from truecurve.models.data.columns import Column, is_scalar, read_column
from truecurve.models.data.containers import has_rows, is_dask
from truecurve.models.data.labels import check_same_labels
from truecurve.models.data.rows import Rows, read_block

_TEMPORARY_COLUMNS = ("truecurve t", "truecurve sigma")


@dataclass(frozen=True)
class DaskBlocks:
    """Delayed lists [x, t] or [x, t, sigma], computed on whichever scheduler is current."""

    blocks: tuple[Any, ...]

    @classmethod
    def from_inputs(cls, x: Any, t: Any, sigma: Any) -> Self:
        per_row, scalars = (
            ({"x": x, "t": t}, [sigma]) if is_scalar(sigma) else ({"x": x, "t": t, "sigma": sigma}, [])
        )
        for name, data in per_row.items():
            if is_dask(data) and not has_rows(data):
                raise ValueError(
                    f"{name} is a single lazy value. Give a Dask array or column, or compute it."
                )
        is_table_column = [is_dask(data) and hasattr(data, "divisions") for data in per_row.values()]
        if any(is_table_column) and not all(is_table_column):
            raise ValueError("x, t and sigma must all be Dask columns, or all be arrays.")
        blocks, starts = (
            (_partition_table(*per_row.values()), {}) if all(is_table_column) else _partition_arrays(per_row)
        )
        return cls(tuple((block, scalars, starts.get(index)) for index, block in enumerate(blocks)))

    def map[T](self, function: Callable[[Rows], T]) -> list[T]:
        apply = dask.delayed(_apply_to_block)
        return list(
            dask.compute(*(apply(function, index, *block) for index, block in enumerate(self.blocks)))
        )


def _partition_table(x: Any, *others: Any) -> list[Any]:
    """Join the columns in one table first: optimized separately, Dask may partition them differently."""
    if any(column.divisions != x.divisions or column.ndim != 1 for column in others):
        raise ValueError(
            "t and sigma must be single columns, from the same Dask table as x, with the same divisions."
        )
    table = x.to_frame("x" if x.name is None else x.name) if x.ndim == 1 else x
    table = table.assign(**dict(zip(_TEMPORARY_COLUMNS, others, strict=False)))
    return [
        dask.delayed(_split_partition)(partition, [column.name for column in others])
        for partition in table.to_delayed()
    ]


def _split_partition(table: Any, names: list[Any]) -> list[Any]:
    other_columns = [table[key].rename(name) for key, name in zip(_TEMPORARY_COLUMNS, names, strict=False)]
    x = table.iloc[:, : -len(other_columns)]
    return [x.iloc[:, 0] if x.shape[1] == 1 else x, *other_columns]


def _partition_arrays(columns: dict[str, Any]) -> tuple[list[Any], dict[int, int]]:
    """Return blocks of complete rows, with the same boundaries in every array, and any known first row indices."""
    in_memory = {name: data for name, data in columns.items() if not is_dask(data)}
    check_same_labels(**in_memory)
    parsed = {name: read_column(name, data) for name, data in in_memory.items()}
    arrays = [da.asarray(parsed[name].values if name in parsed else data) for name, data in columns.items()]
    lengths = [array.shape[0] for array in arrays]
    has_known_lengths = not np.isnan(lengths).any()
    if len(set(lengths if has_known_lengths else [array.numblocks[0] for array in arrays])) > 1:
        raise ValueError(f"x, t and sigma must be equally long, in matching blocks; got {lengths} rows.")
    row_chunks = {0: max((array.chunks[0] for array in arrays), key=len)} if has_known_lengths else {}
    blocks = [
        _rechunk_to_delayed(array, row_chunks, parsed.get(name))
        for name, array in zip(columns, arrays, strict=True)
    ]
    starts = dict(enumerate(accumulate(row_chunks.get(0, ())), start=1))
    return [list(block) for block in zip(*blocks, strict=True)], starts


def _rechunk_to_delayed(array: Any, row_chunks: dict[int, Any], source: Column | None) -> list[Any]:
    """Return delayed blocks, restoring the names, zone and unit of `source`, which a Dask array drops."""
    blocks = array.rechunk(row_chunks | dict.fromkeys(range(1, array.ndim), -1)).to_delayed().ravel()
    if source is None:
        return list(blocks)
    return [dask.delayed(Column)(block, source.names, source.zone, source.unit) for block in blocks]


def _apply_to_block[T](
    function: Callable[[Rows], T], block_index: int, per_row: list[Any], scalars: list[Any], start: int | None
) -> T:
    try:
        rows = read_block(*per_row, *scalars)
    except ValueError as error:
        location = f" Row 0 of this block is row {start} of the input." if start else ""
        raise ValueError(f"In block {block_index}: {error}{location}") from None
    return function(rows)
