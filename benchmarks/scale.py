"""Time and peak memory to fit, sample and validate Parquet files through Dask, with one process per size."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from clock import format_duration, simulate_sine_data
from markdown_table import print_table

ROWS_PER_FILE = 1_000_000


def print_measurements(paths):
    import dask.dataframe as dd

    import truecurve as tc

    model = tc.CurveModel(tc.Polynomial(9))
    tc.sample(model, *simulate_sine_data(100))  # excludes imports and compilation from the timing
    start, table = time.perf_counter(), dd.read_parquet(paths)
    exact = tc.analytic(model, table.x, table.t)
    verdict = tc.validate(tc.sample(model, table.x, table.t, seed=0), exact).verdict
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(
        f"{exact.rows:,}|{format_duration(time.perf_counter() - start)}|{peak_bytes / 1e6:,.0f} MB|{verdict}"
    )


def main():
    import pandas as pd

    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory) / f"{index}.parquet" for index in range(50)]
        for seed, path in enumerate(paths):
            pd.DataFrame(dict(zip("xt", simulate_sine_data(ROWS_PER_FILE, seed), strict=True))).to_parquet(
                path
            )
        outputs = (
            subprocess.check_output([sys.executable, __file__, *paths[:file_count]], text=True)
            for file_count in (5, 15, 50)
        )
        print_table(
            ["Rows", "Time", "Peak memory", "Verdict"], (output.strip().split("|") for output in outputs)
        )


if __name__ == "__main__":
    print_measurements(sys.argv[1:]) if sys.argv[1:] else main()
