"""The log density of the model of `to_pymc`."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import truecurve as tc


@pytest.mark.slow
def test_log_density_matches_textbook_formula(textbook):
    model, x, t = textbook
    pymc_model, w = model.to_pymc(x, t), np.linspace(-1, 1, 10)
    assert isinstance(pymc_model, pm.Model)
    dims = {"x": ("row",), "w": ("weight",), "curve": ("row",), "t": ("row",)}
    assert {name: tuple(pymc_model.named_vars_to_dims[name]) for name in dims} == dims
    expected = (
        stats.norm(0, 0.005**-0.5).logpdf(w).sum()
        + stats.norm(np.polyval(w[::-1], x), 11.1**-0.5).logpdf(t).sum()
    )
    assert pymc_model.compile_logp(mode="FAST_COMPILE")({"w": w}) == pytest.approx(expected, rel=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.3, 0.0])
def test_default_model_matches_exact_noise_posterior(noise):
    x = np.linspace(0, 1, 12)
    t = 2 * x + np.random.default_rng(0).normal(0, noise, 12)
    exact = tc.analytic(tc.CurveModel(tc.Polynomial(1), prior=tc.Flat()), x, t)
    compute_log_density = exact.model.to_pymc(x, t).compile_logp(mode="FAST_COMPILE")
    log_sd = -np.log(exact.beta) / 2 + np.linspace(-3, 3, 121)
    # Integrating out the two weights multiplies the density at their mode by sd².
    log_densities = (
        np.array([compute_log_density({"w": exact.weights, "noise_sd_log__": value}) for value in log_sd])
        + 2 * log_sd
    )
    assert np.average(log_sd, weights=np.exp(log_densities - log_densities.max())) == pytest.approx(
        log_sd[60], abs=1e-5
    )
