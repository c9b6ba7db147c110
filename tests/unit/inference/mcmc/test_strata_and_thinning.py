"""Separated modes and slowly mixing chains in the default sampler."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import truecurve as tc
from truecurve.inference.mcmc.settings import PosteriorDraws, SamplerRun
from truecurve.inference.mcmc.strata import Stratum
from truecurve.inference.mcmc.thinning import thin_chains


def test_stratum_recovers_the_normalizing_constant():
    distribution = stats.multivariate_t([1, 2, 3], np.diag([1, 4, 0.1]), df=8, seed=0)
    q = distribution.rvs((4, 2000))
    run = SamplerRun(PosteriorDraws(q, q, {}), {"lp": distribution.logpdf(q) + 7}, q, q[..., 0])
    stratum = Stratum.from_draws(run, q, np.ones((4, 2000), bool), log_volume=0.5)
    assert stratum.log_mass_error < 0.01
    assert stratum.log_mass == pytest.approx(7.5, abs=4 * stratum.log_mass_error)


def test_thinning_keeps_every_divergence():
    q, is_divergent = np.arange(6.0).reshape(1, 6, 1), np.arange(6)[None] == 4
    thinned, statistics = thin_chains(q, {"diverging": is_divergent, "lp": q[..., 0]}, 3)
    assert_array_equal(statistics["lp"], thinned[..., 0])
    assert_array_equal(statistics["diverging"], [[False, True]])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_sampler_weighs_two_separated_modes():
    x = np.linspace(0, 10, 60)
    t = (
        np.random.default_rng(0).normal(0, 0.01, 60)
        + np.exp(-2 * (x - 2.5) ** 2)
        + 0.99 * np.exp(-2 * (x - 7.5) ** 2)
    )
    model = tc.CurveModel(tc.Peak(), noise_sd=0.15)
    fit, exact = tc.sample(model, x, t, seed=1), tc.analytic(model, x, t)
    assert fit.run.stratum_count == 2
    mass = exact.posterior.mixture_weights @ (exact.posterior.values["centre"] > 5)
    assert 0.1 < mass < 0.9
    assert np.mean(fit.draws.unknowns["centre"] > 5) == pytest.approx(mass, abs=0.02)
    assert tc.validate(fit, exact).verdict == "agrees"
