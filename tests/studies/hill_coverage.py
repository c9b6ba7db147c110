"""Coverage of Hill's 95% intervals at fixed truths."""

import warnings

import numpy as np

import truecurve as tc

DOSES = np.repeat([0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10], 3)
NOISE_SD = 4.0


def count_covered(truth, data_set_count, seed):
    """For each parameter in `truth`, the number of simulated data sets whose interval contains it."""
    generator, counts = np.random.default_rng(seed), dict.fromkeys(truth, 0)
    powers = (DOSES / truth["ec50"]) ** truth["slope"]
    curve = truth["bottom"] + (truth["top"] - truth["bottom"]) * powers / (1 + powers)
    for _ in range(data_set_count):
        with warnings.catch_warnings(action="ignore", category=tc.ModelWarning):
            table = tc.analytic(tc.CurveModel(tc.Hill()), DOSES, generator.normal(curve, NOISE_SD)).summary()
        for name, value in truth.items():
            counts[name] += bool(table.low[name] <= value <= table.high[name])
    return counts
