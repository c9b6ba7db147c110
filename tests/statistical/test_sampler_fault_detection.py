"""`validate` rejects NUTS draws from a model with an injected fault."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.diagnoses import assert_disagrees
from support import make_sine_data

import truecurve as tc
from truecurve.inference.mcmc.observations import draw_observations
from truecurve.models import scan
from truecurve.models.likelihoods.likelihood import Likelihood

pytestmark = pytest.mark.statistical


@pytest.mark.slow
def test_wrong_alpha_disagrees(textbook, exact):
    model, x, t = textbook
    assert_disagrees(tc.validate(tc.sample(replace(model, alpha=0.0065), x, t, seed=0), exact), "too small")


@pytest.mark.slow
def test_precision_used_as_sd_disagrees(textbook, exact, monkeypatch):
    monkeypatch.setattr(
        Likelihood,
        "compute_scale",
        staticmethod(lambda values, _, xp: values["beta"] ** (-0.5 if xp is np else 1)),
    )
    assert_disagrees(tc.validate(tc.sample(*textbook, plain=True, seed=0), exact), "raw rows")


@pytest.mark.slow
def test_predictive_draws_without_noise_disagree(nuts, exact):
    grid = np.linspace(0, 1, 7)
    curve = nuts.draws.weights @ exact.model.design_matrix(grid).T
    assert_disagrees(tc.validate(nuts, exact, x=grid, predictive=curve), "have no noise")


@pytest.mark.slow
def test_predictive_draws_with_wrong_noise_sd_disagree(nuts, exact):
    grid = np.linspace(0, 1, 7)
    noisy = draw_observations(nuts.posterior, grid, np.full(7, 1.05), 0).reshape(
        *nuts.draws.weights.shape[:-1], len(grid)
    )
    assert_disagrees(tc.validate(nuts, exact, x=grid, predictive=noisy), "sd of the predictive noise is")


@pytest.mark.slow
@pytest.mark.parametrize("row_count", [10, 100_000])
def test_row_dropped_in_shared_reduction_disagrees(textbook, row_count, monkeypatch):
    original = scan.reduce_rows
    monkeypatch.setattr(scan, "reduce_rows", lambda design, x, rows: original(design, x[1:], rows[1:]))
    problem = textbook[0], *make_sine_data(row_count)
    assert_disagrees(tc.validate(tc.sample(*problem, seed=0), tc.analytic(*problem)), "raw rows")


@pytest.mark.slow
def test_ill_conditioned_weights_never_agree():
    x, t = make_sine_data(25)
    problem = tc.CurveModel(tc.Polynomial(3), alpha=1e-60, beta=11.1), 1.7e9 + 3600 * x, t
    exact, draws = tc.analytic(*problem), tc.sample(*problem, seed=0).draws.weights
    for reference in (exact, tc.Exact(exact.weights, exact.covariance)):
        assert "Only the marginals" in str(tc.validate(draws, reference))
        assert tc.validate(draws, reference).verdict == "consistent"
        assert tc.validate(draws + exact.weight_sd, reference).verdict == "disagrees"
