"""Accuracy, mode search and speed for nonlinear terms.

Usage: python benchmarks/nonlinear.py [nist | sampled] [DATASET ...]
       python benchmarks/nonlinear.py [choice | modes | speed] [RUN_COUNT]
       python benchmarks/nonlinear.py scale
"""

import sys
import tracemalloc
import warnings
from functools import partial

import numpy as np
from clock import measure_cpu_time
from markdown_table import print_table
from matplotlib.figure import Figure
from oracles.nist_nonlinear import count_nist_digits, load_nist_metadata, load_nist_problem
from oracles.nonlinear_problems import TERM_COLUMNS
from studies.integration_accuracy import override_target_error
from studies.mode_search import count_missed_optima, simulate_spectrum

import truecurve as tc


def build_nist_row(name, with_draws):
    model, x, t, _ = load_nist_problem(name)
    (estimate_digits, standard_error_digits), row = count_nist_digits(name), [name]
    row += [f"{estimate_digits:.1f}", f"{standard_error_digits:.1f}"]
    try:
        exact, seconds = measure_cpu_time(lambda: tc.analytic(model, x, t))
    except ValueError:
        return *row, "rejected", *("-----" if with_draws else "--")
    row += [
        f"{exact.error:.4f}",
        sum(mode.mass > 0.01 for mode in exact.posterior.quadrature.integral.modes),
        f"{seconds:.2f}",
    ]
    if not with_draws:
        return row
    fit = tc.sample(model, x, t, seed=1)
    return *row, tc.validate(fit, exact).verdict, f"{fit.diagnostics.ess:,.0f}", fit.diagnostics.divergences


def print_nist_table(*names, with_draws=False):
    headings = [
        "Set",
        "Digits of estimates",
        "Of standard errors",
        "Reference's error",
        "Modes over 1%",
        "CPU s",
    ]
    print_table(
        [*headings, "Verdict", "ESS", "Divergences"] if with_draws else headings,
        (build_nist_row(name, with_draws) for name in names or load_nist_metadata()),
    )


@override_target_error(0.05)
def print_peak_selection_table(run_count=100):
    generator = np.random.default_rng(0)
    models = [tc.CurveModel(tc.Peak()), tc.CurveModel(tc.Peak() + tc.Peak())]

    def compute_log_odds():
        try:
            return -np.diff(tc.compare(models, *simulate_spectrum(generator, 1)[:2]).log_evidence)[0]
        except ValueError:
            return np.nan

    log_odds, seconds = measure_cpu_time(lambda: np.array([compute_log_odds() for _ in range(run_count)]))
    row = (
        run_count,
        np.sum(log_odds > 0),
        np.isnan(log_odds).sum(),
        f"{np.nanmedian(log_odds):.1f}",
        f"{seconds / run_count:.1f}",
    )
    print_table(
        ["One-peak spectra", "One peak preferred", "Rejected", "Median log odds", "CPU s a run"], [row]
    )


def print_mode_search_table(run_count=200):
    rows = (
        (problem_name, run_count, *count_missed_optima(problem_name, run_count))
        for problem_name in ("Two peaks", "Uneven sinusoid")
    )
    print_table(["Data", "Runs", "Missed by least squares", "Missed among the posterior's modes"], rows)


TIMING_PARAMETERS = {
    tc.Decay: {"lifetime": 2.0},
    tc.Peak: {"centre": 4.0, "width": 0.5},
    tc.Logistic: {"midpoint": 4.0, "width": 0.8},
}


def simulate_timing_data(shape, row_count, seed=0):
    x = np.linspace(0, 10, row_count)
    return x, np.random.default_rng(seed).normal(
        1 + 2 * TERM_COLUMNS[shape](x, **TIMING_PARAMETERS[shape])["height"], 0.1
    )


def build_speed_row(shape, repeat_count):
    """`pm.sample` runs with a warm compiler cache on one core, so that all its CPU time is in this process."""
    import pymc as pm

    model = tc.CurveModel(shape())

    def time_pymc(seed):
        pymc_model = model.to_pymc(*simulate_timing_data(shape, 100))
        options = {"nuts_sampler": "nutpie", "cores": 1, "progressbar": False, "quiet": True}
        return measure_cpu_time(
            lambda: pm.sample(2000, chains=4, model=pymc_model, random_seed=seed, **options)
        )[1]

    def time_analytic(seed):
        return measure_cpu_time(lambda: tc.analytic(model, *simulate_timing_data(shape, 100, seed)))[1]

    analytic_seconds = np.median(list(map(time_analytic, range(16)))[1:])
    pymc_seconds = np.median(list(map(time_pymc, range(repeat_count + 1)))[1:])
    return (
        shape.__name__,
        f"{1000 * analytic_seconds:.0f} ms",
        f"{pymc_seconds:.1f} s",
        f"{pymc_seconds / analytic_seconds:.0f}x",
    )


def print_speed_table(repeat_count=3):
    print_table(
        ["100 rows", "`analytic`", "`pm.sample`", "Ratio"],
        (build_speed_row(shape, repeat_count) for shape in TIMING_PARAMETERS),
    )


def measure_time_and_memory(method, shape, row_count):
    """Of a fit, its summary and its plot. Memory is traced in a second run, since tracing takes time."""
    x, t = simulate_timing_data(shape, row_count)

    def run_fit():
        fit = method(tc.CurveModel(shape()), x, t)
        fit.summary()
        fit.plot(ax=Figure().subplots())

    seconds = measure_cpu_time(run_fit)[1]
    tracemalloc.start()
    run_fit()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds:.2g} s, {peak_bytes / 1e6:.0f} MB"


def print_scale_table():
    row_counts = 10_000, 100_000, 1_000_000
    measure_time_and_memory(tc.analytic, tc.Decay, 100)  # excludes import time from the measurements
    rows = (
        (
            f"`{method.__name__}`",
            f"`{shape.__name__}`",
            *(measure_time_and_memory(method, shape, row_count) for row_count in row_counts),
        )
        for method in (tc.maximum_likelihood, tc.analytic)
        for shape in TIMING_PARAMETERS
    )
    print_table(["Method", "Term", *(f"{row_count:,} rows" for row_count in row_counts)], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tc.ModelWarning)
    warnings.simplefilter("ignore", tc.SamplingWarning)
    subcommands = {
        "nist": print_nist_table,
        "sampled": partial(print_nist_table, with_draws=True),
        "choice": print_peak_selection_table,
    }
    subcommands |= {"modes": print_mode_search_table, "speed": print_speed_table, "scale": print_scale_table}
    for subcommand in sys.argv[1:2] or ["sampled", "choice", "modes"]:
        subcommands[subcommand](
            *(int(argument) if argument.isdigit() else argument for argument in sys.argv[2:])
        )
