"""Splines: knot selection, extrapolation bands, and speed against R's mgcv.

Usage: python benchmarks/splines.py [speed] [chosen] [ends]
"""

import os
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
from clock import format_duration, measure_cpu_time
from markdown_table import print_selected_tables, print_table
from oracles.extended_spline import compare_with_extended_spline
from oracles.reference_data import DATA_DIRECTORY
from studies.spline_recovery import RECOVERY_CASES, measure_co2_forecasts, measure_curve_recovery

import truecurve as tc


def generate_recovery_rows():
    for name, case in RECOVERY_CASES.items():
        for basis in (tc.Spline(30), tc.Spline()):
            knot_counts, max_errors, coverage, has_outliers = measure_curve_recovery(basis, *case)
            error_quantiles = f"{np.median(max_errors):.3f}, {np.quantile(max_errors, 0.9):.3f}"
            yield [
                name,
                f"`{basis}`",
                f"{np.median(knot_counts):.0f}",
                error_quantiles,
                f"{coverage.mean():.1%}",
                f"{has_outliers.mean():.0%}",
            ]


BAM_SCRIPT = """
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
numbers <- matrix(readBin(arguments[1], "double", 2 * as.numeric(arguments[2])), ncol = 2)
rows <- data.frame(x = numbers[, 1], t = numbers[, 2])
k <- as.numeric(arguments[3]) + 2
seconds <- function(kind) sum(system.time(bam(t ~ s(x, bs = kind, k = k), data = rows, discrete = TRUE))[1:2])
cat(min(sapply(rep(c("ps", "cr"), 5), seconds)))
"""


def time_analytic(basis, x, t, repeat_count=5):
    """Return the minimum CPU seconds of a complete fit, including its residual tests."""
    return min(
        measure_cpu_time(lambda: tc.analytic(tc.CurveModel(basis), x, t))[1] for _ in range(repeat_count)
    )


def time_bam(knot_count, x, t):
    """Return the minimum CPU seconds of mgcv on one thread, over its P-spline and cubic regression spline bases."""
    with tempfile.TemporaryDirectory() as directory:
        script_path, data_path = Path(directory, "bam.R"), Path(directory, "rows")
        script_path.write_text(BAM_SCRIPT)
        np.concatenate([x, t]).tofile(data_path)
        command, thread_limit = (
            ["Rscript", script_path, data_path, str(len(x)), str(knot_count)],
            {"OMP_NUM_THREADS": "1"},
        )
        return float(
            subprocess.run(command, env=os.environ | thread_limit, check=True, capture_output=True).stdout
        )


def generate_timing_rows():
    seasonal_basis = tc.Fourier(4, period=0.1)
    for basis, row_count, has_peer in (
        (tc.Spline(), 10**6, False),
        (tc.Spline(30), 10**6, False),
        (tc.Spline(200), 10**6, True),
        (tc.Spline(200) + seasonal_basis, 10**6, False),
        (tc.Spline(200), 3000, True),
        (tc.Spline(1998), 3000, False),
    ):
        generator = np.random.default_rng(0)
        x = generator.uniform(size=row_count)
        t = np.sin(6 * x) + generator.normal(0, 0.3, row_count)
        analytic_seconds, peer_cells = (
            time_analytic(basis, x, t, repeat_count=2 if basis == tc.Spline(1998) else 5),
            ["", ""],
        )
        if has_peer and shutil.which("Rscript"):
            bam_seconds = time_bam(basis.knots, x, t)
            peer_cells = [format_duration(bam_seconds), f"{bam_seconds / analytic_seconds:.1f}x"]
        yield [f"`{basis}`", f"{row_count:,}", format_duration(analytic_seconds), *peer_cells]


def print_speed_table():
    print_table(
        ["Basis", "Rows", "`analytic`", "mgcv's `bam(discrete=TRUE)`", "Speed-up"], generate_timing_rows()
    )


def print_recovery_table():
    print_table(
        ["Curve", "Basis", "Knots", "Largest error: median, 9 in 10", "95% band covers", 'Called "outliers"'],
        generate_recovery_rows(),
    )


def print_extrapolation_tables():
    print_table(
        ["Knots", "Values: mean", "sd", "Slopes: mean", "sd", "Areas: mean", "sd"],
        (
            [knot_count, *(f"{error:.0e}" for error in compare_with_extended_spline(knot_count))]
            for knot_count in (3, 8, 30, 100)
        ),
    )
    if DATA_DIRECTORY.is_dir():
        coverage, width, error = measure_co2_forecasts()
        print_table(
            ["CO₂, five years ahead", "95% covers", "Width, ppm", "RMS error, ppm"],
            [["30 knots, independent noise", f"{coverage:.1%}", f"{width:.1f}", f"{error:.2f}"]],
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_selected_tables(
        {"speed": print_speed_table, "chosen": print_recovery_table, "ends": print_extrapolation_tables}
    )
