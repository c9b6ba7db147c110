"""Simulated problems with fixed truths, for the likelihoods that are not Gaussian in t alone."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import special

import truecurve as tc

LINE = tc.Polynomial(1)


class Problem(NamedTuple):
    """`simulate(generator)` returns x, t and the per-row arguments."""

    model: object
    truth: dict
    simulate: object


def make_count_problem(basis, noise, truth, x, rate, dispersion=None):
    def simulate(generator):
        rates = rate if dispersion is None else generator.gamma(1 / dispersion, dispersion * rate)
        return x, generator.poisson(rates), {}

    return Problem(tc.CurveModel(basis, noise=noise), truth, simulate)


def make_binomial_problem(basis, truth, x, probability, trials):
    model = tc.CurveModel(basis, noise=tc.Binomial())
    return Problem(
        model, truth, lambda generator: (x, generator.binomial(trials, probability), {"trials": trials})
    )


def make_proportional_problem(basis, truth, x, curve):
    sd = np.hypot(truth["cv"] * curve, truth.get("floor", 0))
    model = tc.CurveModel(basis, noise=tc.Proportional(additive="floor" in truth))
    return Problem(model, truth, lambda generator: (x, generator.normal(curve, sd), {}))


def make_errors_in_x_problem(basis, truth, true_x, curve, sigma, error_fraction):
    sigma_x = error_fraction * true_x.std()

    def simulate(generator):
        return (
            generator.normal(true_x, sigma_x),
            generator.normal(curve, sigma),
            {"sigma": sigma, "sigma_x": sigma_x},
        )

    return Problem(tc.CurveModel(basis), truth, simulate)


def list_problems(row_count=100):
    x, doses = np.linspace(0, 10, row_count), np.geomspace(0.01, 100, row_count)
    normal_x, decay = 5 + 2 * special.ndtri((np.arange(row_count) + 0.5) / row_count), np.exp(-x / 3)
    return {
        "Poisson line, mean 0.2": make_count_problem(
            LINE, tc.Poisson(), {"constant": -0.8, "x": -0.2}, x, np.exp(-0.8 - 0.2 * x)
        ),
        "Poisson line, steep": make_count_problem(
            LINE, tc.Poisson(), {"constant": 8, "x": -4}, x, np.exp(8 - 4 * x)
        ),
        "Poisson decay, mean 0.2": make_count_problem(
            tc.Decay(intercept=False), tc.Poisson(), {"height": 1, "lifetime": 2}, x, np.exp(-x / 2)
        ),
        "Poisson decay on a background": make_count_problem(
            tc.Decay(), tc.Poisson(), {"constant": 2, "height": 40, "lifetime": 3}, x, 2 + 40 * decay
        ),
        "Negative binomial line": make_count_problem(
            LINE,
            tc.NegativeBinomial(),
            {"constant": 1, "x": 0.2, "dispersion": 0.5},
            x,
            np.exp(1 + 0.2 * x),
            0.5,
        ),
        "Bernoulli line": make_binomial_problem(
            LINE, {"constant": -3, "x": 0.6}, x, special.expit(0.6 * x - 3), 1
        ),
        "Binomial line, steep": make_binomial_problem(
            LINE, {"constant": -40, "x": 8}, x, special.expit(8 * x - 40), 20
        ),
        "Binomial Hill curve": make_binomial_problem(
            tc.Hill(),
            {"ec50": 2, "slope": 1.5, "bottom": 0.1, "top": 0.8},
            doses,
            0.1 + 0.7 / (1 + (2 / doses) ** 1.5),
            10,
        ),
        "Proportional decay": make_proportional_problem(
            tc.Decay(intercept=False), {"height": 50, "lifetime": 1.5, "cv": 0.2}, x, 50 * np.exp(-x / 1.5)
        ),
        "Proportional line with a floor": make_proportional_problem(
            LINE, {"constant": 0, "x": 3, "cv": 0.1, "floor": 0.5}, x, 3 * x
        ),
        "Line, x errors of 60%": make_errors_in_x_problem(
            LINE, {"constant": 1, "x": 2}, normal_x, 1 + 2 * normal_x, 1.0, 0.6
        ),
        "Line, x errors of 60%, even x": make_errors_in_x_problem(
            LINE, {"constant": 1, "x": 2}, x, 1 + 2 * x, 1.0, 0.6
        ),
        "Growth, x errors of 60%": make_errors_in_x_problem(
            tc.Growth(), {"rate": 0.25}, normal_x, np.exp(normal_x / 4), 0.3, 0.6
        ),
    }


def measure_coverage(problem, run_count, seed=0):
    """The fraction of 95% intervals that hold each true value."""
    generator, hits = np.random.default_rng(seed), []
    for _ in range(run_count):
        x, t, columns = problem.simulate(generator)
        with warnings.catch_warnings(action="ignore", category=tc.ModelWarning):
            table = tc.analytic(problem.model, x, t, **columns).summary()
        hits.append([table.low[name] <= value <= table.high[name] for name, value in problem.truth.items()])
    return dict(zip(problem.truth, np.mean(hits, axis=0), strict=True))
