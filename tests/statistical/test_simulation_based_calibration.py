"""`calibrate` passes correct samplers and fails incorrect ones."""

from dataclasses import replace

import arviz as az
import bambi as bmb
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytest
from helpers.calibration_models import X, draw_line_posterior, make_line_model
from scipy.special import expit
from support import make_sine_data

import truecurve as tc

pytestmark = pytest.mark.statistical


def convert_to_tree(draws):
    return az.from_dict({"posterior": {"b": draws[..., 1], "a": draws[..., 0]}})


@pytest.mark.slow
@pytest.mark.parametrize("noise", [None, tc.StudentT(4)])
def test_calibration_passes(noise):
    calibration = tc.calibrate(
        tc.CurveModel(tc.Polynomial(3), noise=noise), *make_sine_data(15), runs=100, seed=0, level=1e-3
    )
    assert calibration.passed
    assert calibration.names == ("constant", "x", "x^2", "x^3", "alpha", "beta", "log likelihood")


@pytest.mark.slow
def test_only_log_likelihood_rank_detects_prior_sampler():
    model, x = tc.CurveModel(tc.Polynomial(2), alpha=0.5, beta=9), np.linspace(0, 1, 15)
    prior_only_model = replace(model, beta=1e-12)
    calibration = tc.calibrate(
        model,
        x,
        runs=60,
        seed=0,
        level=1e-3,
        sampler=lambda t, seed: tc.sample(prior_only_model, x, t, draws=500, seed=seed),
    )
    assert [
        name for name, p in zip(calibration.names, calibration.p, strict=True) if p < calibration.level
    ] == ["log likelihood"]
    assert "failed" in str(calibration)


@pytest.mark.slow
@pytest.mark.parametrize("convert", [np.asarray, convert_to_tree])
@pytest.mark.parametrize("noise", [0.4, 0.2])
@pytest.mark.parametrize("kind", ["PyMC", "curve"])
def test_custom_sampler_may_return_tree_or_array(kind, noise, convert):
    options = {
        "runs": 80,
        "seed": 0,
        "level": 1e-3,
        "sampler": lambda t, seed: convert(draw_line_posterior(t, seed, noise)),
    }
    if kind == "PyMC":
        calibration = tc.calibrate(make_line_model(), **options)
    else:
        curve_model = tc.CurveModel(tc.Polynomial(1), prior=tc.Normal(0, 2), beta=0.4**-2)
        calibration = tc.calibrate(curve_model, X, var_names=["a", "b"], **options)
    assert calibration.passed == (noise == 0.4)


@pytest.mark.slow
def test_bambi_model_compiles_once_and_passes(monkeypatch):
    compile_calls, original = [], nutpie.compile_pymc_model
    monkeypatch.setattr(
        nutpie,
        "compile_pymc_model",
        lambda *args, **kwargs: compile_calls.append(1) or original(*args, **kwargs),
    )
    data = pd.DataFrame({"x": 30 + X, "y": np.sin(7 * X)})
    calibration = tc.calibrate(bmb.Model("y ~ x", data), runs=40, seed=0, level=1e-3)
    assert calibration.passed
    assert calibration.names == ("sigma", "Intercept", "x", "log likelihood")
    assert len(compile_calls) == 1


@pytest.mark.slow
def test_discrete_model_with_several_observed_variables_needs_custom_sampler():
    """The sampler receives the observed variables by name, and tied ranks are broken at random."""
    with pm.Model() as model:
        side = pm.Bernoulli("side", 0.4)
        pm.Normal("near", side, 2, observed=0.0)
        pm.Normal("far", side, 3, observed=pm.Data("held", [0.0, 0.0]))

    def run_sampler(data, seed):
        log_odds = np.log(0.4 / 0.6) + (data["near"] - 0.5) / 2**2 + np.sum(data["far"] - 0.5) / 3**2
        return np.random.default_rng(seed).random((2, 100, 1)) < expit(log_odds)

    assert tc.calibrate(model, sampler=run_sampler, seed=0, level=1e-3).passed
    assert not model["held"].get_value().any()
    with pytest.raises(ValueError, match="side, which is discrete"):
        tc.calibrate(model)
