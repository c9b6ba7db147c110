"""Speed of `read_table` against `pandas.read_csv` with the pyarrow engine, and with its default engine.

Usage: python benchmarks/reading.py [ROW_COUNT]
"""

import csv
import statistics
import sys
import tempfile
import time
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from clock import format_duration, simulate_sine_data
from markdown_table import print_table

from truecurve.io import ReadOptions, read_table

REPEAT_COUNT = 7


def generate_cases(row_count):
    """Yield the name, the table, the `to_csv` options and the `read_csv` options of each case."""
    x, y = simulate_sine_data(row_count)
    full_precision = pd.DataFrame({"x": x, "y": y})
    rounded = full_precision.round(4)
    yield "Two columns at full precision", full_precision, {}, {}
    yield "Four decimals", rounded, {}, {}
    yield "Two of ten columns", rounded.assign(**dict.fromkeys("abcdefgh", rounded.y)), {}, {}
    yield "Quoted labels beside them", rounded.assign(label="well, 1"), {"quoting": csv.QUOTE_NONNUMERIC}, {}
    yield "ISO times", rounded.assign(x=pd.date_range("2020", periods=row_count, freq="min")), {}, {}
    yield "1% missing", full_precision.assign(y=np.where(x < 0.01, np.nan, y)), {"na_rep": "NA"}, {}
    decimal_comma_options = {"sep": ";", "decimal": ","}
    yield "Semicolons and decimal commas", full_precision, decimal_comma_options, decimal_comma_options
    yield "gzip", rounded, {"compression": "gzip"}, {}


def time_interleaved(*tasks):
    """Return the median wall-clock seconds of each task. Interleaving exposes all tasks to the same load."""
    times = [[] for _ in tasks]
    for _ in range(REPEAT_COUNT):
        for task, samples in zip(tasks, times, strict=True):
            start = time.perf_counter()
            task()
            samples.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def generate_rows(row_count, directory):
    for name, table, write_options, read_options in generate_cases(row_count):
        path = Path(directory, "data.csv.gz" if "compression" in write_options else "data.csv")
        table.to_csv(path, index=False, **write_options)
        read_with_truecurve = partial(read_table, path, ["x", "y"], ReadOptions(drop_missing=True))
        read_with_pandas = partial(pd.read_csv, path, engine="pyarrow", usecols=["x", "y"], **read_options)
        np.testing.assert_array_equal(
            np.array(read_with_truecurve().columns[1]), read_with_pandas().y.dropna()
        )
        read_with_default_engine = partial(pd.read_csv, path, usecols=["x", "y"], **read_options)
        if name == "ISO times":  # only the pyarrow engine parses them unasked
            read_with_default_engine = partial(read_with_default_engine, parse_dates=["x"])
        seconds, *peer_seconds = time_interleaved(
            read_with_truecurve, read_with_pandas, read_with_default_engine
        )
        cells = ((format_duration(peer), f"{peer / seconds:.1f}x") for peer in peer_seconds)
        yield name, format_duration(seconds), *chain.from_iterable(cells)


if __name__ == "__main__":
    row_count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with tempfile.TemporaryDirectory() as directory:
        print_table(
            [
                f"{row_count:,} rows",
                "truecurve",
                "pandas with pyarrow",
                "Ratio",
                "Its default engine",
                "Ratio",
            ],
            generate_rows(row_count, directory),
        )
