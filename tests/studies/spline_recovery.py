"""Accuracy and coverage of spline fits, for simulated curves and for CO₂ forecasts."""

import numpy as np
from oracles.reference_data import load_co2

import truecurve as tc

RUN_COUNT = 200


def evaluate_two_scale_sine(x):
    return np.sin(6 * x) + 0.1 * np.sin(200 * x)


def evaluate_narrow_peak(x):
    return np.exp(-0.5 * ((x - 37) / 0.3) ** 2)


def evaluate_saturation(x):
    return x / (0.3 + x)


# Values are (true_curve, x, noise_sd, grid, run_count).
RECOVERY_CASES = {
    "sin 6x + 0.1 sin 200x, a million rows, noise 1": (
        evaluate_two_scale_sine,
        np.linspace(0, 1, 10**6),
        1.0,
        np.linspace(0, 1, 2001),
        RUN_COUNT // 10,
    ),
    "A peak of height 1 and sd 0.3 in a range of 100, 1,000 rows, noise 0.03": (
        evaluate_narrow_peak,
        np.linspace(0, 100, 1000),
        0.03,
        np.linspace(0, 100, 2001),
        RUN_COUNT,
    ),
    "The same, within 3 sds of the peak": (
        evaluate_narrow_peak,
        np.linspace(0, 100, 1000),
        0.03,
        np.linspace(36.1, 37.9, 101),
        RUN_COUNT,
    ),
    "x / (0.3 + x), 60 log-spaced x from 0.01 to 100, noise 0.01": (
        evaluate_saturation,
        np.geomspace(0.01, 100, 60),
        0.01,
        np.geomspace(0.01, 100, 500),
        RUN_COUNT,
    ),
    "sin 6x, 200 rows, noise 0.3": (
        lambda x: np.sin(6 * x),
        np.linspace(0, 1, 200),
        0.3,
        np.linspace(0, 1, 201),
        RUN_COUNT,
    ),
}


def measure_curve_recovery(basis, true_curve, x, noise_sd, grid, run_count):
    """Return four arrays over runs: knot count, maximum error, 95% band coverage, and any "outliers" finding."""
    results = []
    for seed in range(run_count):
        t = true_curve(x) + np.random.default_rng(seed).normal(0, noise_sd, len(x))
        fit = tc.analytic(tc.CurveModel(basis), x, t)
        prediction, expected = fit.predict(grid), true_curve(grid)
        low, high = prediction.curve_interval()
        coverage = np.mean((low <= expected) & (expected <= high))
        has_outliers = "outliers" in fit.residuals.findings
        results.append(
            [len(fit.labels) - 2, np.abs(prediction.mean - expected).max(), coverage, has_outliers]
        )
    return np.transpose(results)


def measure_co2_forecasts(knot_count=30, noise=None, cutoff_years=range(1980, 2013, 2), horizon_years=5):
    """Return the 95% interval's coverage and width, and the RMS error, of Mauna Loa forecasts from `cutoff_years`."""
    x, t, _ = load_co2()
    model, results = tc.CurveModel(tc.Spline(knot_count) + tc.Fourier(4, period=1), noise=noise), []
    for cutoff in cutoff_years:
        is_training, is_held_out = x < cutoff, (x >= cutoff) & (x < cutoff + horizon_years)
        prediction = tc.analytic(model, x[is_training], t[is_training]).predict(x[is_held_out])
        (low, high), observed = prediction.interval(), t[is_held_out]
        results.append(
            [(low <= observed) & (observed <= high), high - low, (prediction.mean - observed) ** 2]
        )
    coverage, width, mean_squared_error = np.concatenate(results, axis=1).mean(axis=1)
    return coverage, width, np.sqrt(mean_squared_error)
