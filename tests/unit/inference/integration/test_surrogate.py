"""The surrogate, on the log of a gamma vector under a rotation: its marginals and its integral are known."""

import numpy as np
import pytest
from scipy import special, stats

from truecurve.inference.integration.density import Density
from truecurve.inference.integration.integrator import integrate

LEVELS = np.array([0.025, 0.5, 0.975])


def build_density(shape, dimension, **options):
    matrix = np.linalg.qr(np.random.default_rng(0).standard_normal((dimension, dimension))).Q

    def compute_log_density(points):
        logs = points @ matrix
        return np.sum(shape * (logs - np.expm1(logs)), axis=1)

    names = tuple(f"v{index}" for index in range(dimension))
    return Density(names, compute_log_density, lambda z: z, np.zeros((1, dimension)), **options), matrix


def compute_quantile_error(integral, matrix, shape):
    """The largest over the gamma variables, in normal scores."""
    quantiles = [integral.compute_marginal(logs).quantile(LEVELS) for logs in (integral.points @ matrix).T]
    return np.abs(
        special.ndtri(stats.gamma(shape).cdf(shape * np.exp(quantiles))) - special.ndtri(LEVELS)
    ).max()


@pytest.mark.parametrize(("shape", "uses_surrogate"), [(1000, True), (10, True), (2, False)])
def test_expensive_density_is_within_stated_error(shape, uses_surrogate):
    density, matrix = build_density(shape, 4, cost=50.0)
    integral = integrate(density, progress=False)
    assert ("surrogate" in integral.method) == uses_surrogate
    assert compute_quantile_error(integral, matrix, shape) < 3 * integral.error + 0.003
    expected = 4 * (special.gammaln(shape) + shape - shape * np.log(shape))
    assert integral.log_evidence == pytest.approx(expected, abs=0.005)


@pytest.mark.slow
def test_nearly_gaussian_density_of_16_unknowns_is_within_stated_error():
    density, matrix = build_density(200, 16, has_exhaustive_starts=True)
    integral = integrate(density, progress=False)
    assert compute_quantile_error(integral, matrix, 200) < 3 * integral.error + 0.003 < 0.03


def test_skewed_density_of_16_unknowns_is_rejected():
    with pytest.raises(ValueError, match="limit is 12 where the posterior is this far from Gaussian"):
        integrate(build_density(1, 16, has_exhaustive_starts=True)[0], progress=False)
