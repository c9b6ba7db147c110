"""The bounded power-law prior of the correlation length."""

import numpy as np
import pytest
from scipy import integrate

from truecurve.models.likelihoods.length_prior import BoundedPowerLaw


@pytest.mark.parametrize("exponent", [0.3, -0.3])
def test_quantile_inverts_integrated_density(exponent):
    prior = BoundedPowerLaw(0.25, 1200, exponent)
    quantile = prior.compute_quantile(np.array(0.3))
    assert integrate.quad(lambda value: np.exp(prior.compute_log_density(value)), 0.25, quantile)[
        0
    ] == pytest.approx(0.3)


@pytest.mark.parametrize("exponent", [0.3, -0.3])
def test_pymc_log_density_matches_numpy(exponent):
    import pymc as pm

    prior, values = BoundedPowerLaw(0.25, 1200, exponent), np.array([0.3, 40, 1100])
    with pm.Model():
        length = prior.declare(pm, "length", prior.parameters)
    assert pm.logp(length, values).eval(mode="FAST_COMPILE") == pytest.approx(
        prior.compute_log_density(values)
    )
