"""The truncated Cauchy prior against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from truecurve.models.priors.cauchy import Cauchy

BOUNDS = [(-np.inf, np.inf), (0, np.inf), (-np.inf, 3), (1, 50)]
COORDINATES = np.linspace(-12, 12, 9)


@pytest.mark.parametrize("bounds", BOUNDS)
def test_density_and_quantiles_match_scipy(bounds):
    prior, oracle = Cauchy(2, 0.5, *bounds), stats.cauchy(2, 0.5)
    (low, high), probabilities = oracle.cdf(bounds), special.expit(COORDINATES)
    values = oracle.ppf(low + (high - low) * probabilities)
    assert_allclose(prior.compute_quantile(probabilities), values, rtol=1e-8)
    assert_allclose(prior.compute_log_density(values), oracle.logpdf(values) - np.log(high - low))


@pytest.mark.parametrize("bounds", BOUNDS)
def test_transform_has_inverse_and_jacobian(bounds):
    prior = Cauchy(2, 0.5, *bounds)
    values, log_jacobians = prior.constrain(
        COORDINATES + np.array([[-1e-3], [0], [1e-3]]), prior.parameters, np
    )
    assert_allclose(prior.unconstrain(values[1]), COORDINATES, atol=1e-7)
    assert_allclose(np.exp(log_jacobians[1]), (values[2] - values[0]) / 2e-3, rtol=1e-5)
