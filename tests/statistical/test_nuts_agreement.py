"""Samplers against the exact posterior."""

import numpy as np
import pytest
from helpers.gaussian_data import VALUES
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_nuts_agrees, make_sine_data

import truecurve as tc
from truecurve.inference.linalg import generalized_svd as pairing

pytestmark = pytest.mark.statistical


@pytest.mark.slow
def test_nuts_is_efficient_on_uncentred_x():
    problem = tc.CurveModel(tc.Polynomial(2), alpha=1e-30, beta=1), np.arange(2000, 2005), [4, 1, 0, 1, 4]
    exact = tc.analytic(*problem)
    assert_allclose(exact.weights, [4008004, -4004, 1], rtol=1e-9)
    assert_allclose([exact.predict(2005).mean[0], exact.predict(2005).sd[0]], [9, 2.366431913], rtol=1e-9)
    assert assert_nuts_agrees(*problem).statistics["n_steps"].mean() < 10


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"plain": True}, {"nuts_sampler": "pymc"}], ids=str)
def test_each_route_agrees_with_exact_posterior(case_a, options):
    assert_nuts_agrees(*case_a, **options)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"plain": True}, {"nuts_sampler": "pymc"}], ids=str)
def test_each_route_is_reproducible_and_records_sample_stats(case_a, options):
    first, repeated, reseeded = (tc.sample(*case_a, draws=300, seed=seed, **options) for seed in (5, 5, 6))
    assert_array_equal(first.idata.posterior["w"], repeated.idata.posterior["w"])
    assert not np.array_equal(first.weights, reseeded.weights)
    assert {"diverging", "energy", "reached_max_treedepth"} <= set(first.idata.sample_stats)


@pytest.mark.slow
def test_wrong_preconditioner_does_not_change_posterior(textbook, exact, monkeypatch):
    original = pairing._whiten_rows

    def perturb_preconditioner(matrix, target, q, root):
        root *= np.linspace(0.5, 2, len(root))
        centre = original(matrix, target, q, root)[1] + root[:, 0]
        return pairing.LeastSquaresBlock(matrix @ root, target - matrix @ centre), centre

    monkeypatch.setattr(pairing, "_whiten_rows", perturb_preconditioner)
    tc.testing.assert_agrees(lambda draws, seed: tc.sample(*textbook, draws=draws, seed=seed), exact)
    assert np.abs((tc.find_map(*textbook).weights - exact.weights) / exact.weight_sd).max() < 1e-6


@pytest.mark.slow
def test_large_fit_agrees_and_requires_rows_for_pointwise():
    x, t = make_sine_data(30_000)
    nuts = assert_nuts_agrees(tc.CurveModel(tc.Polynomial(9), alpha=0.005, beta=11.1), x, t)
    with pytest.raises(ValueError, match="Pass x and t"):
        nuts.pointwise()
    assert nuts.pointwise(x[:7], t[:7]).log_likelihood["t"].shape == (4, 2000, 7)
    with pytest.raises(ValueError, match="past the limit"):
        nuts.pointwise(x, t)


@pytest.mark.slow
def test_metropolis_is_inconclusive(textbook, exact):
    with pytest.warns(tc.SamplingWarning, match="R-hat"):
        metropolis_fit = tc.sample(*textbook, method="metropolis", seed=0)
    assert tc.validate(metropolis_fit, exact).verdict == "inconclusive"


@pytest.mark.slow
def test_advi_underestimates_sd_and_disagrees(textbook, exact):
    advi_fit = tc.sample(*textbook, method="advi", seed=0)
    assert tc.validate(advi_fit, exact).verdict == "disagrees"
    assert np.abs((advi_fit.weights - exact.weights) / exact.weight_sd).max() < 0.5
    assert (advi_fit.weight_sd < 0.6 * exact.weight_sd).all()


@pytest.mark.slow
def test_fit_gaussian_samples_agree_with_posterior():
    fit = tc.fit_gaussian(VALUES)
    tc.testing.assert_agrees(lambda draws, seed: fit.sample(draws=draws, seed=seed), fit.posterior)
