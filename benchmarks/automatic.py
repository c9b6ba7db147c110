"""Selection accuracy and speed of `tc.auto`, and the speed of `truecurve fit --no-check`.

Usage: python benchmarks/automatic.py [choices] [classic] [forecasts] [speed] [command]
"""

import resource
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from clock import measure_cpu_time
from markdown_table import print_selected_tables, print_table
from oracles.reference_data import CLASSIC_DATASETS, load_classic_problem
from studies.model_selection import (
    DATASET_COUNT,
    evaluate_cycle,
    make_dates,
    measure_selection_rates,
    simulate_cooling,
    simulate_correlated_series,
    simulate_heteroscedastic_series,
    simulate_independent_series,
    simulate_revenue,
    simulate_seasonal_series,
)
from studies.noise_processes import draw_ar1_noise

import truecurve as tc

STATSMODELS_SCRIPT = """
import sys, pandas as pd, statsmodels.api as sm
data = pd.read_csv(sys.argv[1])
print(sm.OLS(data.t, sm.add_constant(data.x)).fit().summary())
"""


def print_selection_table():
    cases = [
        ("Independent noise, 48 months", simulate_independent_series, make_dates(48, "MS"), DATASET_COUNT),
        ("Independent noise, 200 days", simulate_independent_series, make_dates(200, "D"), DATASET_COUNT),
        ("Independent noise, x = 1 to 30", simulate_independent_series, np.arange(1.0, 31), DATASET_COUNT),
        (
            "A season twice the noise, 48 months",
            simulate_seasonal_series,
            make_dates(48, "MS"),
            DATASET_COUNT,
        ),
        (
            "Neighbours correlate at 0.7, 120 months",
            simulate_correlated_series,
            make_dates(120, "MS"),
            DATASET_COUNT // 4,
        ),
        (
            "The sd grows fivefold, 120 months",
            simulate_heteroscedastic_series,
            make_dates(120, "MS"),
            DATASET_COUNT // 4,
        ),
    ]
    print_table(
        [
            "About a line",
            "Sets",
            "Season",
            "Correlated",
            "Varying",
            "Log x",
            "Spline",
            "Season or other noise",
        ],
        (
            [
                name,
                dataset_count,
                *(f"{rate:.1%}" for rate in measure_selection_rates(simulate, x, dataset_count)),
            ]
            for name, simulate, x, dataset_count in cases
        ),
    )


def time_auto(x, t):
    choice, seconds = measure_cpu_time(tc.auto, x, t)
    return choice, f"{seconds:.2f}"


def print_classic_table():
    def build_row(name):
        choice, seconds = time_auto(*load_classic_problem(name)[1:])
        return [
            name,
            choice.best.rows,
            f"`{choice.names[0]}`",
            ", ".join(choice.best.residuals.findings) or "none",
            seconds,
        ]

    print_table(["Data", "Rows", "Chosen", "Misfits left", "CPU s"], map(build_row, CLASSIC_DATASETS))


def print_forecast_table():
    def build_row(name, simulate):
        errors, covered = [], []
        for generator in np.random.default_rng(0).spawn(DATASET_COUNT // 4):
            x, t, forecast_x, true_value = simulate(generator)
            forecast = tc.auto(x, t).best.predict(forecast_x)
            (low,), (high,) = forecast.curve_interval()
            errors.append(abs(forecast.curve_mean[0] / true_value - 1))
            covered.append(low < true_value < high)
        return [
            name,
            len(errors),
            f"{np.median(errors):.1%}",
            f"{max(errors):.1%}",
            f"{np.mean(covered):.0%}",
        ]

    print_table(
        ["Forecast", "Sets", "Median error", "Worst error", "95% holds the truth"],
        (build_row(*case) for case in (("revenue", simulate_revenue), ("cooling", simulate_cooling))),
    )


def print_speed_table():
    def build_row(name, simulate):
        cells = [name]
        for row_count in (1000, 1_000_000):
            x, u = pd.date_range("2022-01-01", "2025-01-01", periods=row_count), np.linspace(0, 1, row_count)
            choice, seconds = time_auto(x, simulate(np.random.default_rng(0), x, u))
            cells += [f"`{choice.names[0]}`", seconds]
        return cells

    cases = {
        "A line": lambda generator, x, u: generator.normal(3 * u),
        "A curve and two seasons": lambda generator, x, u: generator.normal(
            3 * np.sin(6 * u) + evaluate_cycle(x, 7) + evaluate_cycle(x, 365.25)
        ),
        "A curve, varying noise": lambda generator, x, u: generator.normal(3 * np.sin(6 * u), 0.3 + u),
        "A line, correlated noise": lambda generator, x, u: 3 * u + draw_ar1_noise(generator, len(u)),
        "A curve, correlated noise": lambda generator, x, u: (
            20 * np.sin(6 * u) + draw_ar1_noise(generator, len(u))
        ),
    }
    print_table(
        ["Three years of", "1,000 rows", "CPU s", "A million rows", "CPU s"],
        (build_row(*case) for case in cases.items()),
    )


def measure_subprocess_cpu_time(arguments):
    def get_child_cpu_time():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = get_child_cpu_time()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return get_child_cpu_time() - start


def print_command_table():
    with tempfile.TemporaryDirectory() as directory:
        path, x = Path(directory) / "small.csv", np.arange(50.0)
        pd.DataFrame({"x": x, "t": simulate_independent_series(np.random.default_rng(0), x)}).to_csv(
            path, index=False
        )
        truecurve_arguments = [
            "-m",
            "truecurve",
            "fit",
            path,
            "--x",
            "x",
            "--y",
            "t",
            "--degree",
            "1",
            "--no-check",
        ]
        cpu_seconds = [
            [
                measure_subprocess_cpu_time(arguments)
                for arguments in (truecurve_arguments, ["-c", STATSMODELS_SCRIPT, path])
            ]
            for _ in range(7)
        ]
    names = ["`truecurve fit --degree 1 --no-check`", "pandas and statsmodels"]
    print_table(
        ["A line through 50 rows", "CPU s"], zip(names, np.median(cpu_seconds, axis=0).round(2), strict=True)
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", tc.ModelWarning)
    print_selected_tables(
        {
            "choices": print_selection_table,
            "classic": print_classic_table,
            "forecasts": print_forecast_table,
            "speed": print_speed_table,
            "command": print_command_table,
        }
    )
