"""NUTS on PyMC and Bambi models, against the reference from `analytic_from_pymc`."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers.pymc_regressions import GROUPS, X
from numpy.testing import assert_allclose
from studies.pymc_models import build_bambi_known_noise_model, build_eight_schools_model, sample_with_nutpie
from support import make_sine_data, requires_reference_data

import truecurve as tc
from truecurve.testing import assert_agrees

pytestmark = [pytest.mark.statistical, pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")]


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_gaussian_model_matches_curve_posterior_and_nuts(unit):
    x, t = make_sine_data(15)
    with pm.Model() as pymc_model:
        curve = pm.Normal("intercept", unit, 3 * unit) + np.column_stack([x, x**2]) @ pm.Normal(
            "slopes", 0, 5 * unit, shape=2
        )
        pm.Normal("t", curve, 0.4 * unit, observed=unit * t)
    prior = tc.Normal(np.array([1, 0, 0]) * unit, np.array([3, 5, 5]) * unit)
    expected = tc.analytic(tc.CurveModel(tc.Polynomial(2), prior=prior, beta=(0.4 * unit) ** -2), x, unit * t)
    reference = tc.analytic_from_pymc(pymc_model)
    assert_allclose(reference.weights, expected.weights, rtol=1e-8)
    assert_allclose(reference.covariance, expected.covariance, rtol=1e-8)
    if unit == 1:
        verdict = assert_agrees(
            lambda n, seed: pm.sample(n, chains=4, random_seed=seed, model=pymc_model, quiet=True), reference
        )
        assert "not the model's code" in " ".join(verdict.notes)


@pytest.mark.slow
def test_bambi_reference_uses_reported_intercept():
    model = build_bambi_known_noise_model()
    reference = tc.analytic_from_pymc(model)  # not yet built
    tree = sample_with_nutpie(model, 2000, 0)
    assert reference.weights[0] == pytest.approx(np.polyfit(model.data.x, model.data.y, 1)[1], abs=0.1)
    assert tc.validate(tree, reference, level=1e-3)
    with pytest.raises(ValueError, match="Pass the Bambi model itself"):
        tc.validate(tree, tc.analytic_from_pymc(model.backend.model))


@pytest.mark.slow
def test_bambi_group_effects_are_loaded_without_offsets():
    t = 2 + X + np.sin(GROUPS % 8) + np.random.default_rng(0).normal(0, 1, 72)
    model = bmb.Model("t ~ x + (1 | g)", pd.DataFrame({"t": t, "x": X + 5, "g": GROUPS % 8}))
    reference = tc.analytic_from_pymc(model)
    assert reference.var_names == ("sigma", "Intercept", "x", "1|g_sigma", "1|g")
    assert_agrees(lambda draws, seed: sample_with_nutpie(model, draws, seed), reference, length=4000)


@pytest.mark.slow
@requires_reference_data
@pytest.mark.parametrize("is_centred", [False, True])
def test_eight_schools_agrees_only_if_noncentred(is_centred):
    model = build_eight_schools_model(is_centred)
    reference = tc.analytic_from_pymc(model)
    assert reference.summary().loc["tau", "mean"] == pytest.approx(3.59771, abs=1e-5)
    if is_centred:
        verdict = tc.validate(sample_with_nutpie(model, 2000, 0), reference)
        assert not verdict
        assert "tau" in verdict.diagnosis[0]
    else:
        assert_agrees(lambda draws, seed: sample_with_nutpie(model, draws, seed), reference, length=2000)
