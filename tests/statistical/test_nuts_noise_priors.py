"""Priors on `noise_sd` in every inference method, against SciPy and the reference posterior."""

import numpy as np
import pytest
from scipy import integrate, stats
from support import assert_nuts_agrees, assert_same_posterior, make_sine_data

import truecurve as tc

pytestmark = pytest.mark.statistical
PRIORS = {
    tc.HalfNormal(0.7): stats.halfnorm(scale=0.7),
    tc.HalfCauchy(0.3): stats.halfcauchy(scale=0.3),
    tc.Exponential(mean=0.4): stats.expon(scale=0.4),
    tc.Uniform(0.1, 0.45): stats.uniform(0.1, 0.35),
    tc.Uniform(0, 3): stats.uniform(0, 3),
    tc.LogUniform(0.6, 40): stats.loguniform(0.6, 40),
    tc.Normal(0.2, 0.3): stats.truncnorm(-2 / 3, np.inf, 0.2, 0.3),
}
X, T = make_sine_data(9)
PHI = np.vander(X, 3, increasing=True)


def compute_marginal_likelihood(sd):
    return stats.multivariate_normal(cov=PHI @ PHI.T / 0.3 + sd**2 * np.eye(9)).pdf(T)


@pytest.mark.slow
@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_noise_prior_matches_scipy_in_all_methods(prior):
    model, scipy_prior = tc.CurveModel(tc.Polynomial(2), alpha=0.3, noise_sd=prior), PRIORS[prior]
    low, high = np.clip(scipy_prior.support(), 0.02, 40)
    evidence, second_moment = (
        integrate.quad(
            lambda sd, power=power: compute_marginal_likelihood(sd) * scipy_prior.pdf(sd) * sd**power,
            low,
            high,
            epsabs=0,
            points=[min(1, high)],
        )[0]
        for power in (0, 2)
    )
    exact = tc.analytic(model, X, T)
    assert exact.log_evidence == pytest.approx(np.log(evidence), abs=1e-6)
    assert exact.noise_variance == pytest.approx(second_moment / evidence, rel=1e-6)
    assert "noise_sd" in assert_nuts_agrees(model, X, T).idata.posterior
    mode = tc.find_map(model, X, T)
    sds = np.linspace(low, min(high, 2), 100_001)
    log_densities = (
        scipy_prior.logpdf(sds) - 9 * np.log(sds) - np.sum((T - PHI @ mode.weights) ** 2) / 2 / sds**2
    )
    assert mode.beta**-0.5 == pytest.approx(sds[np.argmax(log_densities)], abs=1e-4)
    prior_draws = tc.prior_predictive(model, X, draws=500, seed=0).beta ** -0.5
    assert stats.kstest(prior_draws, scipy_prior.cdf).pvalue > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("prior", [tc.LogUniform(0.01, 40), tc.Normal(0.2, 0.3)], ids=str)
def test_plain_pymc_model_agrees_under_noise_prior(prior):
    assert_nuts_agrees(
        tc.CurveModel(tc.Polynomial(1), alpha=0.3, noise_sd=prior), X, T, plain=True, length=4000
    )


@pytest.mark.slow
def test_fixed_noise_sd_is_equivalent_to_beta():
    sd_model, beta_model = (
        tc.CurveModel(tc.Polynomial(4), **options) for options in ({"noise_sd": 0.25}, {"beta": 16})
    )
    assert_same_posterior(tc.analytic(sd_model, X, T), tc.analytic(beta_model, X, T), X)
    assert_nuts_agrees(sd_model, X, T)
