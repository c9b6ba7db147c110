"""Correlated, varying and scattered noise: real data, coverage, and speed against mgcv and PyMC.

Usage: python benchmarks/noise.py [real] [forecasts] [slopes] [persistence] [verdicts] [speed]
"""

import logging
import shutil
import subprocess
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from clock import format_duration, measure_wall_time
from markdown_table import print_selected_tables, print_table
from oracles.reference_data import load_co2
from studies.integration_accuracy import override_target_error
from studies.noise_models import REAL_DATA_CASES, SLOPE_COVERAGE_CASES, compute_mcycle_early_band_widths
from studies.noise_processes import draw_random_walk, make_ar1_sampler
from studies.spline_recovery import measure_co2_forecasts

import truecurve as tc

RUN_COUNT = 1000


def build_real_data_row(name):
    model, (x, t, sigma) = REAL_DATA_CASES[name][0], REAL_DATA_CASES[name][1]()
    exact = tc.analytic(model, x, t, sigma=sigma)
    verdict_counts = Counter(
        tc.validate(tc.sample(model, x, t, sigma=sigma, seed=seed), exact).verdict for seed in range(10)
    )
    low, high = exact.predict(x, sigma=sigma).interval()
    coverage_by_third = [
        f"{part.mean():.1%}" for part in np.array_split(((low <= t) & (t <= high))[np.argsort(x)], 3)
    ]
    return [
        name,
        f"{exact.error:.4f}",
        verdict_counts["agrees"],
        ", ".join(exact.residuals.findings) or "none",
        ", ".join(coverage_by_third),
    ]


def measure_slope_coverage(noise, draw_noise, run_count=RUN_COUNT, row_count=200, slope=0.7):
    """Return the fraction of 95% intervals that contain the slope of a line on x from 0 to 1."""
    x, covered_count = np.linspace(0, 1, row_count), 0
    for seed in range(run_count):
        t = 3 + slope * x + draw_noise(np.random.default_rng(seed), x)
        low, high = tc.analytic(tc.CurveModel(tc.Polynomial(1), noise=noise), x, t).derivative(0.5).interval()
        covered_count += low[0] <= slope <= high[0]
    return covered_count / run_count


GAMM_SCRIPT = """
library(mgcv); d <- read.csv(commandArgs(TRUE)[1])
for (j in 1:4) { d[[paste0("s", j)]] <- sin(2 * pi * j * d$x); d[[paste0("c", j)]] <- cos(2 * pi * j * d$x) }
fit <- function() gamm(t ~ s(x, k = 32, bs = "ps") + s1 + c1 + s2 + c2 + s3 + c3 + s4 + c4, data = d,
                       correlation = corAR1())
invisible(fit())
cat(system.time(fit())[["elapsed"]])
"""


def build_gamm_row():
    """AR(1) is gamm's fastest correlation structure. With a nugget, as in `Correlated()`, it takes minutes.

    Both sides are warm, and they alternate.
    """
    model, (x, t, _) = REAL_DATA_CASES["CO₂, `Correlated()`"][0], load_co2()
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(
            Path(directory, "co2.csv"), np.column_stack([x, t]), delimiter=",", header="x,t", comments=""
        )
        Path(directory, "fit.R").write_text(GAMM_SCRIPT)

        def time_gamm():
            options = {"cwd": directory, "check": True, "capture_output": True, "text": True}
            return float(subprocess.run(["Rscript", "fit.R", "co2.csv"], **options).stdout)

        pairs = [(measure_wall_time(lambda _: tc.analytic(model, x, t), 1)[0], time_gamm()) for _ in range(7)]
    analytic_seconds, peer_seconds = np.median(pairs, axis=0)
    return [
        "CO₂, `Correlated()`",
        "mgcv's `gamm`",
        format_duration(analytic_seconds),
        format_duration(peer_seconds),
        f"{peer_seconds / analytic_seconds:.1f}x",
    ]


def simulate_short_series():
    x = np.linspace(0, 1, 100)
    return x, x + make_ar1_sampler(0.7)(np.random.default_rng(0), x), None


def build_pymc_row(name, model, load_data):
    """Time `analytic` against the same model in PyMC, sampled by nutpie with 4 x 1,000 draws."""
    import pymc as pm

    x, t, sigma = load_data()
    analytic_seconds = measure_wall_time(lambda _: tc.analytic(model, x, t, sigma=sigma), 3)[0]
    pymc_model = model.to_pymc(x, t, sigma=sigma)
    options = {"chains": 4, "cores": 2, "nuts_sampler": "nutpie", "quiet": True, "model": pymc_model}
    pm.sample(10, tune=10, **options)  # warms the compiler cache
    peer_seconds = measure_wall_time(
        lambda seed: pm.sample(1000, random_seed=seed, **options), 1, warm_up=False
    )[0]
    return [
        name,
        "`pm.sample`",
        format_duration(analytic_seconds),
        format_duration(peer_seconds),
        f"{peer_seconds / analytic_seconds:.1f}x",
    ]


def print_real_data_table():
    print_table(
        ["Data and noise", "Error", "Agrees, of 10", "Warnings", "95% band covers, by thirds"],
        map(build_real_data_row, REAL_DATA_CASES),
    )
    widths = compute_mcycle_early_band_widths()
    print(
        f"mcycle's 95% band before 14 ms: {widths.mean():.1f} wide on average, and {widths.max():.1f} at most.\n"
    )


@override_target_error(0.01)
def print_slope_coverage_table():
    """A target error of 0.01 sd takes a fifth of the time. `print_persistence_table` covers `Correlated()`."""
    rows = (
        [
            name,
            f"{measure_slope_coverage(None, draw_noise):.1%}",
            f"{measure_slope_coverage(noise, draw_noise):.1%}" if noise.is_independent else "",
        ]
        for name, (noise, draw_noise) in SLOPE_COVERAGE_CASES.items()
    )
    print_table(["True noise", "Constant noise", "Its own kind"], rows)


def print_persistence_table():
    """Print the coverage of a slope under `Correlated()`. A slope of 1.7 is comparable to the random walk's drift."""
    cases = [
        ("Random walk", draw_random_walk, 40, 400),
        ("Random walk", draw_random_walk, 200, 400),
        ("AR(1) at 0.5", make_ar1_sampler(0.5), 40, 400),
        ("AR(1) at 0.5", make_ar1_sampler(0.5), 200, 400),
    ]
    rows = (
        [
            name,
            row_count,
            run_count,
            f"{measure_slope_coverage(tc.Correlated(), draw_noise, run_count, row_count, 1.7):.1%}",
        ]
        for name, draw_noise, row_count, run_count in cases
    )
    print_table(["True noise", "Rows", "Sets", "95% intervals cover"], rows)


def build_verdict_row(name, draw_noise, row_count):
    """Sample a line under `Correlated()` on 50 fresh data sets."""
    model, x = tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated()), np.linspace(0, 1, row_count)
    verdicts, diagnostics = Counter(), []
    for seed in range(50):
        t = x + draw_noise(np.random.default_rng([seed, row_count]), x)
        fit = tc.sample(model, x, t, seed=seed)
        verdicts[tc.validate(fit, tc.analytic(model, x, t)).verdict] += 1
        diagnostics.append((fit.diagnostics.ess, fit.diagnostics.divergences > 0))
    ess, has_diverged = np.transpose(diagnostics)
    return [
        name,
        row_count,
        verdicts["agrees"],
        verdicts["disagrees"],
        int(has_diverged.sum()),
        f"{np.median(ess):,.0f}",
    ]


def print_verdict_table():
    noises = {
        "Independent": make_ar1_sampler(0),
        "AR(1) at 0.7": make_ar1_sampler(0.7),
        "Random walk": draw_random_walk,
    }
    print_table(
        ["True noise", "Rows", "Agrees, of 50", "Disagrees", "With a divergence", "Median ESS"],
        (build_verdict_row(*case, row_count) for case in noises.items() for row_count in (40, 300)),
    )


def print_long_series_table():
    def build_row(name, x):
        t = x / x[-1] + make_ar1_sampler(0.7)(np.random.default_rng(0), x)
        model = tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated())
        return name, format_duration(measure_wall_time(lambda _: tc.analytic(model, x, t), 1)[0])

    spacings = {"Even": np.arange(1e5), "Random": np.sort(np.random.default_rng(1).random(10**5))}
    print_table(["Spacing of 100,000 rows", "`analytic`"], (build_row(*case) for case in spacings.items()))


def build_temperature_row(noise):
    """Forecast 11 years past 45 years of monthly data with AR(1) noise at 0.7. The true value is 1.12."""
    x = np.arange(540) / 12
    t = 0.02 * x + 0.15 * make_ar1_sampler(0.7)(np.random.default_rng(0), x)
    predictions = (
        tc.analytic(tc.CurveModel(tc.Spline(knot_count), noise=noise), x, t).predict(x.max() + 11)
        for knot_count in (10, 30, 100)
    )
    return [
        f"`{noise}`",
        *(f"{prediction.mean[0]:.2f} ± {prediction.sd[0]:.2f}" for prediction in predictions),
    ]


def print_forecast_tables():
    rows = ([knot_count, *measure_co2_forecasts(knot_count, tc.Correlated())] for knot_count in (30, 100))
    print_table(
        ["Knots", "95% covers", "Width, ppm", "RMS error, ppm"],
        (
            [knot_count, f"{coverage:.1%}", f"{width:.1f}", f"{rms_error:.2f}"]
            for knot_count, coverage, width, rms_error in rows
        ),
    )
    print_table(["Noise", "10 knots", "30", "100"], map(build_temperature_row, (None, tc.Correlated())))


def print_speed_table():
    rows = [build_gamm_row()] if shutil.which("Rscript") else []
    # The PyMC model factorizes a dense covariance at each step, which is too slow to run on CO₂.
    cases = {name: case for name, case in REAL_DATA_CASES.items() if not name.startswith("CO₂")}
    cases["A line on 100 rows, `Correlated()`"] = (
        tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated()),
        simulate_short_series,
    )
    rows += [build_pymc_row(name, *case) for name, case in cases.items()]
    print_table(["Work", "Peer", "Ours", "Peer's", "Ratio"], rows)
    print_long_series_table()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print_selected_tables(
        {
            "real": print_real_data_table,
            "forecasts": print_forecast_tables,
            "slopes": print_slope_coverage_table,
            "persistence": print_persistence_table,
            "verdicts": print_verdict_table,
            "speed": print_speed_table,
        }
    )
