"""Posterior and prior predictive draws have the expected moments."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from helpers.case_a_predictions import CASE_A_MEANS, CASE_A_SDS
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc

pytestmark = pytest.mark.statistical

LINE = tc.CurveModel(tc.Polynomial(1))


@pytest.mark.slow
def test_sampled_prediction_matches_posterior_at_new_x(case_a):
    nuts = tc.sample(*case_a, seed=0)
    first = nuts.predict([2.0])
    assert first.mean[0] == pytest.approx(CASE_A_MEANS[2], abs=0.05)
    assert first.sd[0] == pytest.approx(CASE_A_SDS[2], rel=0.05)
    for row_count in (1, 2, 3, 4):
        prediction = nuts.predict(np.full(row_count, 2.0))
        assert_allclose(prediction.mean, np.repeat(first.mean, row_count), rtol=1e-14, strict=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:The effect of Potentials", "error:The following trace variables")
@pytest.mark.parametrize("use_default_prior", [False, True])
def test_pymc_posterior_predictive_reuses_posterior_draws(case_a, use_default_prior):
    model, x, t = (LINE, *make_sine_data(20)) if use_default_prior else case_a
    nuts = tc.sample(model, x, t, draws=500, seed=0)
    with model.to_pymc(x, t) as pymc_model:
        assert {variable.name for variable in pymc_model.free_RVs} <= set(nuts.idata.posterior)
        if not use_default_prior:
            x = [2.0]
            pm.set_data({"x": x}, coords={"row": [0]})
        predictive_draws = pm.sample_posterior_predictive(
            nuts.idata, predictions=True, random_seed=0
        ).predictions["t"]
    prediction = tc.analytic(nuts.model, *((x, t) if use_default_prior else case_a[1:])).predict(x)
    assert np.abs((predictive_draws.mean(("chain", "draw")) - prediction.mean) / prediction.sd).max() < 0.12
    assert_allclose(predictive_draws.std(("chain", "draw")), prediction.sd, rtol=0.1)


@pytest.mark.slow
def test_pointwise_groups_support_loo_and_predictive_checks():
    model, x, t = tc.CurveModel(tc.Polynomial(3)), *make_sine_data(40)
    nuts = tc.sample(model, x, t, seed=0)
    tree = nuts.pointwise()
    assert az.loo(tree).elpd == pytest.approx(tc.compare([model], x, t).loo[0], abs=0.2)
    assert_allclose(tree.posterior_predictive["t"].std(("chain", "draw")), nuts.predict(x).sd, rtol=0.05)
    assert az.plot_ppc_dist(tree).viz["figure"].item().axes
    assert "log_likelihood" not in nuts.idata


@pytest.mark.slow
def test_prior_predictive_has_prior_moments():
    prior = tc.prior_predictive(
        tc.CurveModel(tc.Polynomial(1), alpha=0.25, beta=4), [0, 2], draws=5000, seed=0
    )
    assert_allclose(prior.t.var(axis=0), [4.25, 20.25], rtol=0.08)
    assert_allclose((prior.t - prior.curve).std(), 0.5, rtol=0.04)


@pytest.mark.slow
def test_prior_predictive_without_proper_prior_raises():
    for model, message in (
        (tc.CurveModel(tc.Polynomial(1)), "Give t"),
        (tc.CurveModel(tc.Linear(), prior=tc.Flat()), "flat"),
    ):
        with pytest.raises(ValueError, match=message):
            tc.prior_predictive(model, [0, 2])
