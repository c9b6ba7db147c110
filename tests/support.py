import os

import numpy as np
import pytest
from oracles.reference_data import DATA_DIRECTORY

import truecurve as tc
from truecurve.testing import assert_agrees

# In CI the tests run regardless, so that missing data fail them.
requires_reference_data = pytest.mark.skipif(
    not DATA_DIRECTORY.is_dir() and os.environ.get("CI", "").lower() not in ("true", "1"),
    reason=f"the public reference data are not in {DATA_DIRECTORY}; set TRUECURVE_DATA",
)


def make_sine_data(row_count, seed=0, noise=0.3):
    x = np.linspace(0, 1, row_count)
    return x, np.sin(2 * np.pi * x) + np.random.default_rng(seed).normal(0, noise, row_count)


def assert_nuts_agrees(model, x, t, sigma=None, length=2000, **options):
    """A rejection is confirmed on a longer run, so a correct sampler fails about once in 10,000."""
    fits = []

    def run(draws, seed):
        fits.append(tc.sample(model, x, t, sigma=sigma, draws=draws, seed=seed, **options))
        return fits[-1]

    assert_agrees(run, tc.analytic(model, x, t, sigma=sigma), length=length)
    return fits[-1]


def assert_same_posterior(fit, other_fit, x, other_x=None, tolerance=1e-6):
    """Means within `tolerance` posterior sds, and sds within it relative."""
    first, second = fit.predict(x), other_fit.predict(x if other_x is None else other_x)
    assert np.all(np.abs(first.mean - second.mean) <= tolerance * first.curve_sd)
    np.testing.assert_allclose(second.curve_sd, first.curve_sd, rtol=tolerance)
    np.testing.assert_allclose(second.sd, first.sd, rtol=tolerance)


def draw_independent_samples(exact, seed=0, shape=(4, 2000)):
    """Simulate an external sampler, for tests of the validator alone."""
    return np.random.default_rng(seed).multivariate_normal(
        exact.weights, exact.covariance, shape, method="cholesky"
    )
