"""Run time of each curve and noise type through the library, notebook output and the command line.

Usage: python benchmarks/kinds.py [ROW_COUNT ...]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from clock import format_duration, make_subprocess_task
from markdown_table import print_table

import truecurve as tc

ROW_COUNTS = 173, 17_300
PREDICTION_GRID = np.linspace(0, 12, 200)  # extends 20% beyond the data


def draw_white_noise(generator, x):
    return 0.1 * generator.normal(size=len(x))


def draw_correlated_noise(generator, x):
    return (
        0.02 * np.convolve(generator.normal(size=len(x) + 29), 0.85 ** np.arange(30), "valid")
        + draw_white_noise(generator, x) / 4
    )


def draw_student_t_noise(generator, x):
    return 0.1 * generator.standard_t(4, len(x))


def draw_heteroscedastic_noise(generator, x):
    return draw_white_noise(generator, x) * (0.3 + x / 5)


def evaluate_peak(x):
    return np.exp(-((x - 4) ** 2))


# Values are (model, command-line options, true curve, noise generator).
CASES = {
    "`Spline()`": (tc.CurveModel(tc.Spline()), "--spline", np.sin, draw_white_noise),
    "`Decay()`": (tc.CurveModel(tc.Decay()), "--shape decay", lambda x: np.exp(-x / 3), draw_white_noise),
    "`Peak()`": (tc.CurveModel(tc.Peak()), "--shape peak", evaluate_peak, draw_white_noise),
    "`Sinusoid()`": (
        tc.CurveModel(tc.Sinusoid()),
        "--shape sinusoid",
        lambda x: np.sin(3 * x),
        draw_white_noise,
    ),
    "`Breakpoint()`": (
        tc.CurveModel(tc.Breakpoint()),
        "--shape breakpoint",
        lambda x: abs(x - 6) / 5,
        draw_white_noise,
    ),
    "A quadratic, `StudentT()`": (
        tc.CurveModel(tc.Polynomial(2), noise=tc.StudentT()),
        "--degree 2 --student-t",
        lambda x: x**2 / 50,
        draw_student_t_noise,
    ),
    "A spline, `Varying()`": (
        tc.CurveModel(tc.Spline(), noise=tc.Varying()),
        "--spline --noise varying",
        np.sin,
        draw_heteroscedastic_noise,
    ),
    "A line, `Correlated()`": (
        tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated()),
        "--degree 1 --noise correlated",
        lambda x: x / 5,
        draw_correlated_noise,
    ),
    "`Decay()`, `Correlated()`": (
        tc.CurveModel(tc.Decay(), noise=tc.Correlated()),
        "--shape decay --noise correlated",
        lambda x: np.exp(-x / 3),
        draw_correlated_noise,
    ),
}


def render_notebook_output(fit):
    fit._repr_html_()
    fit.plot().figure.canvas.draw()
    plt.close("all")


def time_operations(model, x, t, directory):
    """Return the wall-clock seconds of each operation, on fits with empty caches."""
    seconds = []

    def run_and_time(operation):
        start = time.perf_counter()
        result = operation()
        seconds.append(time.perf_counter() - start)
        return result

    exact = run_and_time(lambda: tc.analytic(model, x, t))
    run_and_time(lambda: exact.predict(PREDICTION_GRID).table())
    run_and_time(lambda: render_notebook_output(exact))
    run_and_time(lambda: exact.save(directory / "fit.nc") or tc.load(directory / "fit.nc"))
    sampled = run_and_time(lambda: tc.sample(model, x, t, seed=0))
    run_and_time(lambda: tc.validate(sampled, exact))
    return seconds


def build_row(name, row_count, directory):
    (model, options, curve, draw_noise), generator = CASES[name], np.random.default_rng(row_count)
    x = np.sort(generator.uniform(0, 10, row_count))
    t = curve(x) + draw_noise(generator, x)
    np.savetxt(directory / "data.csv", np.column_stack([x, t]), delimiter=",", header="x,t", comments="")
    tc.validate(
        tc.sample(model, x, t, draws=50, seed=1), tc.analytic(model, x, t)
    )  # warms the compiler cache
    run_command = make_subprocess_task(
        "-m",
        "truecurve",
        "fit",
        directory / "data.csv",
        "--x",
        "x",
        "--y",
        "t",
        "--no-check",
        *options.split(),
    )
    seconds, start = time_operations(model, x, t, directory), time.perf_counter()
    run_command(0)
    return [name, f"{row_count:,}", *map(format_duration, [*seconds, time.perf_counter() - start])]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    row_counts = [int(argument) for argument in sys.argv[1:]] or ROW_COUNTS
    operation_headings = [
        "`analytic`",
        "200 intervals",
        "Notebook",
        "`save`, `load`",
        "`sample`",
        "`validate`",
        "`fit --no-check`",
    ]
    with tempfile.TemporaryDirectory() as directory:
        print_table(
            ["Model", "Rows", *operation_headings],
            (build_row(name, row_count, Path(directory)) for row_count in row_counts for name in CASES),
        )
