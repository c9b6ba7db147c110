"""Densities, transforms and PyMC declarations of the priors on nonlinear parameters."""

from itertools import pairwise

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import truecurve as tc
from truecurve.models.priors.bounded import MultiscaleUniform
from truecurve.models.priors.soft import SoftLogUniform, SoftUniform, TailedLogUniform

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
PRIORS = [SoftUniform(-3, 7), SoftLogUniform(0.2, 50), TailedLogUniform(0.5, 40), MultiscaleUniform(-2, 3)]


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_density_integrates_to_quantile_probabilities(prior):
    probabilities = np.array([0.001, 0.1, 0.5, 0.97, 0.9999])
    quantiles = prior.compute_quantile(probabilities)
    masses = [
        integrate.quad(lambda value: np.exp(prior.compute_log_density(np.array(value))), *bounds)[0]
        for bounds in pairwise(quantiles)
    ]
    np.testing.assert_allclose(masses, np.diff(probabilities), rtol=1e-6)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_transform_has_correct_jacobian_and_inverse(prior):
    unconstrained = np.linspace(-3, 3, 12)
    value, log_jacobian = prior.constrain(unconstrained, prior.parameters, np)
    above, below = (prior.constrain(unconstrained + step, prior.parameters, np)[0] for step in (1e-6, -1e-6))
    np.testing.assert_allclose(np.log((above - below) / 2e-6), log_jacobian, atol=1e-6)
    np.testing.assert_allclose(prior.unconstrain(value), unconstrained, atol=1e-8)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_pymc_draws_follow_prior(prior):
    with pm.Model():
        draws = pm.draw(
            prior.declare(pm, "value", prior.parameters, shape=4000), random_seed=0, mode="FAST_COMPILE"
        )
    counts = np.histogram(draws, [-np.inf, *prior.compute_quantile(np.linspace(0, 1, 21)[1:-1]), np.inf])[0]
    assert stats.chisquare(counts).pvalue > 1e-4


def test_log_uniform_passes_options_to_pymc():
    with pm.Model(coords={"group": ["a", "b"]}) as model:
        tc.LogUniform(1, 9).declare(pm, "value", np.array([1.0, 9.0]), dims="group")
    assert model.named_vars_to_dims["value"] == ("group",)
