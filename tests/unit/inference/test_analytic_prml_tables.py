"""Fits of the PRML data set against its recomputed tables."""

import json

import numpy as np
import pytest
from helpers.prml_data import PRML_MODEL, load_prml_data
from numpy.testing import assert_allclose
from oracles.reference_data import DATA_DIRECTORY
from support import requires_reference_data

import truecurve as tc


@pytest.fixture(scope="module")
def tables():
    return json.loads((DATA_DIRECTORY / "prml/tables.json").read_text())["recomputed"]


@pytest.mark.slow
@requires_reference_data
def test_posterior_and_predictive_match_prml_table(tables):
    expected = {
        key: np.array(values, float) for key, values in tables["bayes_M=9_alpha=0.005_beta=11.1"].items()
    }
    exact = tc.analytic(PRML_MODEL, *load_prml_data())
    assert_allclose(exact.weights, expected["posterior_mean"], rtol=1e-10)
    assert_allclose(exact.weight_sd, expected["posterior_sd"], rtol=1e-10)
    assert_allclose(exact.predict(expected["x"]).mean, expected["predictive_mean"], rtol=1e-10)
    assert_allclose(exact.predict(expected["x"]).sd, expected["predictive_sd"], rtol=1e-10)


@pytest.mark.slow
@requires_reference_data
@pytest.mark.parametrize("degree", [0, 1, 3, 9])
def test_least_squares_weights_match_prml_table(tables, degree):
    fit = tc.maximum_likelihood(tc.CurveModel(tc.Polynomial(degree)), *load_prml_data())
    assert_allclose(fit.weights, np.array(tables["least_squares"][f"M={degree}"], float), rtol=1e-9)


@pytest.mark.slow
@requires_reference_data
def test_map_weights_match_prml_ridge_table(tables):
    x, t = load_prml_data()
    for name, penalty in {"ln_lambda=-18": np.exp(-18), "ln_lambda=0": 1, "lambda=10": 10}.items():
        mode = tc.find_map(tc.CurveModel(tc.Polynomial(9), alpha=penalty * 11.1, beta=11.1), x, t)
        assert_allclose(mode.weights, np.array(tables["ridge_M=9"][name], float), rtol=1e-5)
