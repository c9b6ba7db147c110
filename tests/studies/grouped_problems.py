"""Simulated global fits with fixed truths, and the coverage of their intervals."""

from typing import NamedTuple

import numpy as np

import truecurve as tc

DOSES = np.append(0, np.geomspace(0.01, 100, 11))
PLATE_MODEL = tc.CurveModel(tc.Hill(), shared=["bottom", "top"])
TIMES = np.linspace(0, 10, 12)


class GroupedData(NamedTuple):
    x: np.ndarray
    t: np.ndarray
    group: np.ndarray
    truth: dict


def stack_curves(x, curves, shared, **local):
    """Long data from `curves` (group, row), with the true value of each row of a summary."""
    truth = shared | {
        f"{name}[{index}]": value for name, values in local.items() for index, value in enumerate(values)
    }
    return GroupedData(np.tile(x, len(curves)), curves.ravel(), np.arange(len(curves)).repeat(len(x)), truth)


def simulate_plate(generator, ec50s):
    ec50s = np.asarray(ec50s, float)
    slopes = 0.8 + 0.8 * (np.arange(len(ec50s)) * 0.618 % 1)
    odds = (DOSES / ec50s[:, None]) ** slopes[:, None]
    curves = generator.normal(5 + 95 * odds / (1 + odds), 4)
    return stack_curves(DOSES, curves, {"bottom": 5, "top": 100, "noise_sd": 4}, ec50=ec50s, slope=slopes)


def simulate_decays(generator, add_noise, heights, constant, **shared):
    curves = add_noise(generator, constant + np.outer(heights, np.exp(-TIMES / 3)))
    return stack_curves(TIMES, curves, {"lifetime": 3} | shared, height=heights)


PROBLEMS = {
    "Plate with shared plateaus": (
        PLATE_MODEL,
        lambda generator: simulate_plate(generator, [0.1, 1, 10, 60]),
    ),
    "Decays with a shared lifetime": (
        tc.CurveModel(tc.Decay(), shared="lifetime"),
        lambda generator: simulate_decays(
            generator,
            lambda generator, curves: generator.normal(curves, 0.2),
            [0.3, 2, 30],
            1000,
            noise_sd=0.2,
        ),
    ),
    "Poisson decays": (
        tc.CurveModel(tc.Decay(intercept=False), noise=tc.Poisson(), shared="lifetime"),
        lambda generator: simulate_decays(
            generator, lambda generator, curves: generator.poisson(curves), [5, 20, 200], 0
        ),
    ),
}


def measure_coverage(model, simulate, run_count):
    """By parameter, with the groups pooled."""
    hits = {}
    for seed in range(run_count):
        x, t, group, truth = simulate(np.random.default_rng(seed))
        summary = tc.analytic(model, x, t, group=group).summary()
        for name, value in truth.items():
            hits.setdefault(name.partition("[")[0], []).append(
                summary.low[name] <= value <= summary.high[name]
            )
    return {name: np.mean(values) for name, values in hits.items()}
