"""Frequentist properties of the default prior, for true weights that are not drawn from it."""

import numpy as np
from oracles.default_prior_posterior import compute_default_prior_errors, draw_default_prior_case
from scipy import stats

import truecurve as tc

RUN_COUNT = 1000


def measure_weight_coverage(basis, row_count, weight_index, effect_size, has_sigma, run_count=RUN_COUNT):
    """Return the fraction of 95% intervals that contain the weight at `weight_index`.

    Its true value is `effect_size` standard errors. Of the other weights, the constant is 5 and the rest are 0.
    """
    covered_count, model = 0, tc.CurveModel(basis)
    for seed in range(run_count):
        generator = np.random.default_rng([seed, row_count, int(10 * effect_size)])
        x = (
            generator.normal(size=(row_count, 30))
            if basis == tc.Linear()
            else np.arange(row_count) / row_count
        )
        phi = basis.design_matrix(x)
        sigma = 0.3 * generator.uniform(0.7, 1.4, row_count) if has_sigma else np.full(row_count, 0.3)
        true_weights = np.eye(phi.shape[1])[0] * 5
        true_weights[weight_index] = effect_size * np.sqrt(
            np.linalg.inv(phi.T / sigma**2 @ phi)[weight_index, weight_index]
        )
        fit = tc.analytic(
            model, x, phi @ true_weights + generator.normal(0, sigma), sigma=sigma if has_sigma else None
        )
        low, high = compute_weight_interval(fit, weight_index)
        covered_count += low <= true_weights[weight_index] <= high
    return covered_count / run_count


def compute_weight_interval(fit, weight_index):
    """Return the 2.5% and 97.5% posterior quantiles of the weight at `weight_index`."""
    return tuple(fit.summary()[["low", "high"]].iloc[weight_index])


# Values are (basis, row_count, weight_index, has_sigma).
WEIGHT_COVERAGE_CASES = {
    "A mean, 2 rows with error bars": (tc.Polynomial(0), 2, 0, True),
    "A slope, 2 rows with error bars": (tc.Polynomial(1), 2, 1, True),
    "A slope, 3 rows with error bars": (tc.Polynomial(1), 3, 1, True),
    "A mean, 4 rows": (tc.Polynomial(0), 4, 0, False),
    "A slope, 4 rows": (tc.Polynomial(1), 4, 1, False),
    "A slope, 10 rows": (tc.Polynomial(1), 10, 1, False),
    "One of 30 in `Linear()`, 100 rows": (tc.Linear(), 100, 7, False),
    "One of 30 in `Fourier`, 100 rows": (tc.Fourier(15, 1), 100, 29, False),
}


def compute_interval_width_ratio(row_count, seed):
    """Return the width of the slope's interval relative to the classical t interval, for a low-noise line."""
    x = np.linspace(0, 10, row_count)
    t = 0.01 + 0.1 * x + np.random.default_rng(seed).normal(0, 0.003, row_count)
    low, high = tc.analytic(tc.CurveModel(tc.Polynomial(1)), x, t).derivative([5]).interval()
    return (high - low)[0] / (2 * stats.t.ppf(0.975, row_count - 2) * stats.linregress(x, t).stderr)


def compute_prediction_mse(row_count, draw_weights, seed):
    """Return the mean squared error of a new observation, in noise variances, for `Linear()` with 30 columns."""
    generator = np.random.default_rng([seed, row_count])
    x, weights = generator.normal(size=(row_count, 30)), draw_weights(generator)
    fit = tc.analytic(tc.CurveModel(tc.Linear()), x, x @ weights + generator.normal(size=row_count))
    return 1 + fit.weights[0] ** 2 + np.sum((fit.weights[1:] - weights) ** 2)


WEIGHT_GENERATORS = {
    "All of sd 1": lambda generator: generator.normal(size=30),
    "All of sd 0.2": lambda generator: generator.normal(0, 0.2, 30),
    "One of 1": lambda _: np.eye(30)[7],
    "None": lambda _: np.zeros(30),
}


def detect_seasonality(harmonic_count, seed):
    """Return 1 if the seasonal model is preferred for 48 months with a trend and an amplitude of 2 noise sds."""
    generator, x = np.random.default_rng(seed), np.arange(48)
    t = 0.05 * x + 2 * np.sin(2 * np.pi * x / 12 + generator.uniform(0, 7)) + generator.normal(size=48)
    models = [
        tc.CurveModel(basis)
        for basis in (tc.Polynomial(1), tc.Polynomial(1) + tc.Fourier(harmonic_count, 12))
    ]
    return np.argmax(tc.compare(models, x, t).log_evidence)


def compute_random_case_errors(seed):
    """Return `compute_default_prior_errors` for a random case, or NaNs if the fit raises ValueError."""
    case = draw_default_prior_case(seed)
    try:
        return compute_default_prior_errors(
            tc.analytic(tc.CurveModel(tc.Polynomial(case.degree)), case.x, case.t), case
        )
    except ValueError:
        return np.full(3, np.nan)


def average_over_seeds(function, run_count):
    return np.mean([function(seed) for seed in range(run_count)])
