"""Run time of each feature, through the library and the command line, on a small and a large input."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from clock import ALPHA, BETA, format_duration, make_subprocess_task, measure_wall_time, simulate_sine_data
from markdown_table import print_table

import truecurve as tc

FIXED_PRECISION_MODEL = tc.CurveModel(tc.Polynomial(9), alpha=ALPHA, beta=BETA)
DEFAULT_MODEL, LARGE_MODEL = tc.CurveModel(tc.Polynomial(9)), tc.CurveModel(tc.Spline(198))
LARGE_GRID, SMALL_GRID = np.linspace(0, 1, 10**6), np.linspace(0, 1, 200)


def build_tasks(row_count, directory):
    x, t = simulate_sine_data(row_count, seed=7)
    fixed_precision_exact, exact, large_exact = (
        tc.analytic(model, x, t) for model in (FIXED_PRECISION_MODEL, DEFAULT_MODEL, LARGE_MODEL)
    )
    sampled, large_sampled = (tc.sample(model, x, t, seed=0) for model in (DEFAULT_MODEL, LARGE_MODEL))
    polynomial_models = [tc.CurveModel(tc.Polynomial(degree)) for degree in range(16)]
    pd.DataFrame({"x": x, "t": t}).to_csv(directory / "data.csv", index=False)
    exact.save(directory / "fit.nc")
    fit_arguments = ["-m", "truecurve", "fit", directory / "data.csv", "--x", "x", "--y", "t"]
    return {
        "`maximum_likelihood`": lambda _: tc.maximum_likelihood(FIXED_PRECISION_MODEL, x, t),
        "`analytic`, α and β known": lambda _: tc.analytic(FIXED_PRECISION_MODEL, x, t),
        "`analytic`, unknown": lambda _: tc.analytic(DEFAULT_MODEL, x, t),
        "`analytic`, `Spline()`": lambda _: tc.analytic(tc.CurveModel(tc.Spline()), x, t),
        "`analytic`, 200 weights": lambda _: tc.analytic(LARGE_MODEL, x, t),
        "`update` with 100 rows": lambda _: exact.update(x[:100], t[:100]),
        "`find_map`": lambda _: tc.find_map(DEFAULT_MODEL, x, t),
        "`sample`": lambda seed: tc.sample(DEFAULT_MODEL, x, t, seed=seed),
        "`sample`, 200 weights": lambda seed: tc.sample(LARGE_MODEL, x, t, seed=seed),
        "`validate`": lambda _: tc.validate(sampled, exact),
        "`validate`, 200 weights": lambda _: tc.validate(large_sampled, large_exact),
        "`compare`, 16 degrees, with leave-one-out": lambda _: tc.compare(polynomial_models, x, t).table,
        "`predict`, a million points": lambda _: exact.predict(LARGE_GRID),
        "their intervals, α and β known": lambda _: fixed_precision_exact.predict(LARGE_GRID).interval(),
        "their intervals, unknown": lambda _: exact.predict(LARGE_GRID).interval(),
        "intervals at 200 points, from draws": lambda _: sampled.predict(SMALL_GRID).interval(),
        "a simultaneous band": lambda _: exact.predict(SMALL_GRID).simultaneous(),
        "`invert`": lambda _: exact.invert([0.5, 0.6]),
        "in a notebook: a fit's table and its figure": lambda _: (
            exact._repr_html_(),
            exact.plot().figure.canvas.draw(),
        ),
        "`save` and `load`, sampled": lambda _: (
            sampled.save(directory / "nuts.nc"),
            tc.load(directory / "nuts.nc"),
        ),
        "`truecurve fit --degree 9`": make_subprocess_task(*fit_arguments, "--degree", "9"),
        "`truecurve fit`, choosing the model": make_subprocess_task(*fit_arguments),
        "`truecurve predict`": make_subprocess_task("-m", "truecurve", "predict", directory / "fit.nc"),
    }


def time_task(task):
    first_seconds = measure_wall_time(task, 1, warm_up=False)[0]
    return format_duration(
        first_seconds if first_seconds > 3 else measure_wall_time(task, 3, warm_up=False)[0]
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as small_directory, tempfile.TemporaryDirectory() as large_directory:
        small_tasks, large_tasks = (
            build_tasks(137, Path(small_directory)),
            build_tasks(10**6, Path(large_directory)),
        )
        print_table(
            ["Work", "137 rows", "A million rows"],
            ([name, time_task(small_tasks[name]), time_task(large_tasks[name])] for name in small_tasks),
        )
    plate_file = Path(__file__).resolve().parents[1] / "docs/data/plate.csv"
    plate = ("-m", "truecurve", "fit", plate_file, "--x", "dose", "--y-range", "A", "D", "--shape", "hill")
    commands = {
        "`truecurve --help`": make_subprocess_task("-m", "truecurve", "--help"),
        "`truecurve demo`": make_subprocess_task("-m", "truecurve", "demo"),
        "`truecurve demo`, with an empty compiler cache": make_subprocess_task(
            "-m", "truecurve", "demo", cold_cache=True
        ),
        "Four dose-response curves, as a batch": make_subprocess_task(*plate),
        "As a global fit, with `--no-check`": make_subprocess_task(
            *plate, "--shared", "bottom", "top", "--no-check"
        ),
        "As a global fit, with its verdict": make_subprocess_task(*plate, "--shared", "bottom", "top"),
    }
    print_table(["Command", "Time"], ([name, time_task(task)] for name, task in commands.items()))
