"""Simulated time series, and the rates at which `tc.auto` selects each model feature."""

import numpy as np
import pandas as pd

import truecurve as tc
from studies.noise_processes import draw_ar1_noise

DATASET_COUNT = 200


def make_dates(row_count, frequency):
    return pd.date_range("2022-01-01", periods=row_count, freq=frequency)


def evaluate_cycle(x, period_days):
    return np.sin(2 * np.pi * np.asarray((x - x[0]) / pd.Timedelta(days=period_days)))


def draw_linear_trend(generator, x):
    return 10 + generator.normal(0, 3) * np.linspace(0, 1, len(x))


def simulate_independent_series(generator, x):
    return draw_linear_trend(generator, x) + generator.normal(size=len(x))


def simulate_seasonal_series(generator, x):
    """Add a yearly sinusoid with a random phase and an amplitude of twice the noise sd."""
    years = np.asarray((x - x[0]) / pd.Timedelta(days=365.25))
    return simulate_independent_series(generator, x) + 2 * np.sin(2 * np.pi * (years + generator.random()))


def simulate_correlated_series(generator, x):
    return draw_linear_trend(generator, x) + draw_ar1_noise(generator, len(x))


def simulate_heteroscedastic_series(generator, x):
    return draw_linear_trend(generator, x) + generator.normal(0, np.geomspace(0.5, 2.5, len(x)))


def detect_model_features(choice):
    """Return whether the selected model has a Fourier term, correlated noise, varying noise, log x and a spline."""
    return [feature in choice.code for feature in ("Fourier", "Correlated", "Varying", "log_x", "Spline")]


def measure_selection_rates(simulate, x, dataset_count=DATASET_COUNT):
    """Return the fraction of data sets with each of `detect_model_features`, then with any of the first three."""
    generators = np.random.default_rng(0).spawn(dataset_count)
    features = np.array(
        [detect_model_features(tc.auto(x, simulate(generator, x))) for generator in generators]
    )
    return [*features.mean(axis=0), features[:, :3].any(axis=1).mean()]


def simulate_revenue(generator):
    """Return x and t for 48 months, then the x and the true curve value 12 months later."""
    x = make_dates(60, "MS")
    curve = 20_000 + 160 * np.arange(60) + 3000 * evaluate_cycle(x, 365.25)
    return x[:48], generator.normal(curve[:48], 500), x[-1:], curve[-1]


def simulate_cooling(generator):
    """Return x and t for 30 minutes of Newtonian cooling, then the x and the true curve value at 60 minutes."""
    curve = 21 + 69 * np.exp(-np.arange(61) / 13)
    return np.arange(31.0), generator.normal(curve[:31], 0.25), [60.0], curve[-1]
