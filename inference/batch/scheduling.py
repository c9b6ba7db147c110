"""Runs the blocks of a batch on threads, or on Dask."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from truecurve.common.arrays import iter_chunks
from truecurve.common.progress import show_delayed_progress_bar
from truecurve.inference.batch.blocks import BatchTask, list_unfitted
from truecurve.inference.batch.curves import CurveSet, read_long_curves, read_wide_curves
from truecurve.inference.batch.table import BatchTable, merge_tables
from truecurve.models.data.columns import is_scalar
from truecurve.models.data.containers import is_dask

_BLOCK_CELLS = {"analytic": 2**15, "maximum_likelihood": 2**20}
_MIN_BLOCK_CELLS = {"analytic": 2**10, "maximum_likelihood": 2**15}  # less does not repay binding the model
_MAX_WORKERS = 4

type Curves = tuple[Any, list[CurveSet]]  # the labels, and the sets that index them


def run_in_threads(task: BatchTask, curve_sets: Sequence[CurveSet], progress: bool) -> BatchTable:
    """The array operations of several blocks run in parallel, while this thread does the single fits."""
    worker_count, total = min(os.process_cpu_count() or 1, _MAX_WORKERS), sum(map(len, curve_sets))
    blocks = [block for curves in curve_sets for block in _split_blocks(task, curves, worker_count)]
    tables: list[BatchTable] = []
    pool, done_count = ThreadPoolExecutor(worker_count), 0
    try:
        with show_delayed_progress_bar("Fitting", progress) as report_progress:
            for block, together in zip(blocks, pool.map(task.fit_together, blocks), strict=True):
                unfitted, done_count = list_unfitted(block, together), done_count + len(block)
                for position, index in enumerate(unfitted):
                    report_progress((done_count - len(unfitted) + position) / total)
                    together.append(task.fit_alone(block, index))
                tables.append(merge_tables(together))
                report_progress(done_count / total)
    finally:
        pool.shutdown(cancel_futures=True)
    return merge_tables(tables)


def run_on_dask(
    task: BatchTask, readers: list[Any], is_sorted: bool, progress: bool
) -> tuple[Any, BatchTable, Any]:
    """The labels, the table, and the index in `readers` of each curve. `readers` are delayed `Curves`."""
    import dask
    import pandas as pd
    from dask.callbacks import Callback

    with show_delayed_progress_bar("Fitting", progress) as report_progress:

        def report_task(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
            report_progress(
                len(state["finished"])
                / sum(len(state[name]) for name in ("finished", "running", "ready", "waiting"))
            )

        with Callback(posttask=report_task):
            results = dask.compute(*(dask.delayed(_fit_partition)(task, reader) for reader in readers))
    sizes = [len(labels) for labels, _ in results]
    if not sum(sizes):
        raise ValueError("t has no rows.")
    labels = pd.Index(np.concatenate([np.asarray(labels) for labels, _ in results if len(labels)]))
    order = labels.argsort() if is_sorted else np.arange(len(labels))
    positions = np.split(np.argsort(order), np.cumsum(sizes)[:-1])
    tables = [
        _renumber(table, numbers) for (_, table), numbers in zip(results, positions, strict=True) if table
    ]
    return labels[order], merge_tables(tables), np.repeat(np.arange(len(sizes)), sizes)[order]


def partition_dask_input(x: Any, t: Any, group: Any, arguments: dict[str, Any]) -> list[Any]:
    """Delayed `Curves`. Long data are shuffled so that each curve lies in one partition."""
    import dask

    inputs = {"x": x, "t": t, **arguments}
    if group is not None:
        return _partition_long(inputs, group)
    inputs = {
        name: data.compute() if is_dask(data) and data.ndim < 2 else data for name, data in inputs.items()
    }
    if hasattr(t, "divisions"):
        if any(np.ndim(data) > 1 for name, data in inputs.items() if name != "t"):
            raise ValueError(
                "With a Dask table as t, x and the other arguments must be the same for every curve."
            )
        return [dask.delayed(_read_wide_partition)(inputs | {"t": part}, None) for part in t.to_delayed()]
    import dask.array as da

    if np.ndim(t) != 2 or np.isnan(np.shape(t)[0]):
        raise ValueError(f"t must have a known shape (curve_count, row_count); got {np.shape(t)}.")
    t = da.asarray(t).rechunk({1: -1})
    t = t.rechunk({0: min(max(t.chunks[0]), max(_BLOCK_CELLS["maximum_likelihood"] // t.shape[1], 1))})
    parts = {
        name: da.asarray(data).rechunk((t.chunks[0], -1)).to_delayed().ravel()
        for name, data in inputs.items()
        if np.ndim(data) == 2 and np.shape(data)[0] == t.shape[0]
    }
    return [
        dask.delayed(_read_wide_partition)(
            inputs | {name: blocks[index] for name, blocks in parts.items()}, start
        )
        for index, start in enumerate(np.cumsum([0, *t.chunks[0][:-1]]).tolist())
    ]


def _partition_long(inputs: dict[str, Any], group: Any) -> list[Any]:
    import dask

    scalars = {name: data for name, data in inputs.items() if is_scalar(data)}
    columns = {name: data for name, data in inputs.items() if name not in scalars}
    if not all(
        getattr(data, "divisions", None) == getattr(group, "divisions", ()) and data.ndim == 1
        for data in columns.values()
    ):
        raise ValueError("With Dask, x, t and group must be single columns of one Dask table.")
    table = group.to_frame("group").assign(**columns).shuffle("group")
    names = {name: data.name for name, data in columns.items()}
    return [dask.delayed(_read_long_partition)(part, names, scalars) for part in table.to_delayed()]


def _read_long_partition(table: Any, names: dict[str, Any], scalars: dict[str, Any]) -> Curves:
    if not len(table):
        return [], []
    columns = {name: table[name].rename(original) for name, original in names.items()} | scalars
    return read_long_curves(columns.pop("x"), columns.pop("t"), table["group"], columns)


def _read_wide_partition(inputs: dict[str, Any], start: int | None) -> Curves:
    import pandas as pd

    arguments = {name: data for name, data in inputs.items() if name not in ("x", "t")}
    labels, curve_sets = (
        read_wide_curves(inputs["x"], inputs["t"], arguments) if len(inputs["t"]) else ([], [])
    )
    return labels if start is None else pd.Index(labels) + start, curve_sets


def _fit_partition(task: BatchTask, curves: Curves) -> tuple[Any, BatchTable | None]:
    tables = [task.fit_block(curve_set) for curve_set in curves[1]]
    return curves[0], merge_tables(tables) if tables else None


def _renumber(table: BatchTable, numbers: Any) -> BatchTable:
    return replace(
        table,
        indices=numbers[table.indices],
        messages=tuple((text, numbers[indices]) for text, indices in table.messages),
    )


def _split_blocks(task: BatchTask, curves: CurveSet, worker_count: int) -> list[CurveSet]:
    cells = np.clip(curves.t.size / worker_count, _MIN_BLOCK_CELLS[task.method], _BLOCK_CELLS[task.method])
    return [curves[chunk] for chunk in iter_chunks(len(curves), math.ceil(cells / curves.t.shape[1]))]
