"""Batched least squares with bounds on the weights."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

from truecurve.inference.optimization.bounded_projection import solve_bounded_least_squares


def test_solution_matches_scipy_for_correlated_columns():
    generator = np.random.default_rng(0)
    matrices = generator.normal(size=(200, 12, 1)) + 0.1 * generator.normal(size=(200, 12, 5))
    targets, bounds = (
        generator.normal(size=(200, 12)),
        ([0, 0, -1, -np.inf, 0], [np.inf, np.inf, 1, np.inf, 2]),
    )
    expected = [lsq_linear(*problem, bounds, "bvls").x for problem in zip(matrices, targets, strict=True)]
    low, high = (np.tile(bound, (200, 1)) for bound in bounds)
    assert_allclose(solve_bounded_least_squares(matrices, targets, low, high), expected, atol=1e-9)
