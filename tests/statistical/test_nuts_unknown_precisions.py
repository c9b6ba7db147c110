"""NUTS against the reference posterior when alpha or beta is unknown."""

import numpy as np
import pytest
from helpers.regression_frame import make_regression_frame
from numpy.testing import assert_allclose
from oracles.default_prior_posterior import DefaultPriorCase, compute_default_prior_errors
from oracles.reference_data import CLASSIC_DATASETS, load_classic_problem
from support import assert_nuts_agrees, make_sine_data, requires_reference_data

import truecurve as tc

pytestmark = pytest.mark.statistical
CUBIC = tc.CurveModel(tc.Polynomial(3))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        CUBIC,
        tc.CurveModel(tc.Polynomial(0)),
        tc.CurveModel(tc.Polynomial(0), beta=3),
        tc.CurveModel(tc.Spline(10) + tc.Fourier(1, 0.3), beta=9),
        tc.CurveModel(tc.Polynomial(4), alpha=tc.Gamma(2, 30), beta=tc.Gamma(3, 0.4)),
        tc.CurveModel(tc.Polynomial(3, intercept=False), prior=tc.Flat(), beta=tc.Flat()),
    ],
    ids=str,
)
def test_nuts_agrees_and_records_unknown_precisions(model):
    nuts = assert_nuts_agrees(model, *make_sine_data(25))
    assert {parameter.declared_name for parameter in nuts.model.free_parameters.values()} <= set(
        nuts.idata.posterior
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [CUBIC, tc.CurveModel(tc.Polynomial(1), alpha=tc.Gamma(3, 2), beta=tc.Gamma(3, 0.4))], ids=str
)
def test_plain_pymc_model_agrees_with_reference(model):
    assert_nuts_agrees(model, *make_sine_data(40), plain=True, target_accept=0.95)


@pytest.mark.slow
def test_validate_diagnoses_biased_beta():
    x, t = make_sine_data(30)
    exact, draws = tc.analytic(CUBIC, x, t), tc.sample(CUBIC, x, t, seed=0).draws
    verdict = tc.validate(
        draws.weights, exact, alpha=draws.unknowns["alpha"], beta=1.2 * draws.unknowns["beta"]
    )
    assert verdict.verdict == "disagrees"
    assert "The mean of log beta is" in verdict.diagnosis[0]

    with pytest.raises(ValueError, match="pass alpha="):
        tc.validate(draws.weights, exact)


@pytest.mark.slow
def test_noise_free_data_give_exact_weights_and_nuts_agrees():
    x = np.linspace(0, 1, 12)
    exact = tc.analytic(CUBIC, x, 1 + 2 * x - x**3)
    assert_allclose(exact.weights, [1, 2, 0, -1], atol=1e-9)
    assert exact.predict([0.5]).sd[0] < 1e-7
    assert_nuts_agrees(CUBIC, x, 1 + 2 * x - x**3)


@pytest.mark.slow
def test_underdetermined_fit_has_finite_interval():
    nuts = assert_nuts_agrees(tc.CurveModel(tc.Polynomial(9)), *make_sine_data(3), length=4000)
    assert np.isfinite(nuts.predict([0.3]).interval()).all()


@pytest.mark.slow
@requires_reference_data
@pytest.mark.parametrize("name", CLASSIC_DATASETS)
def test_nuts_agrees_on_classic_data_set(name):
    assert assert_nuts_agrees(*load_classic_problem(name)).diagnostics.divergences == 0


@pytest.mark.slow
def test_nuts_agrees_on_columns_of_different_scales():
    x, t = make_regression_frame()
    assert_nuts_agrees(tc.analytic(tc.CurveModel(tc.Linear()), x, t).model, x, t)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("degree", "x"),
    [(30, np.geomspace(0.01, 1, 12)), (40, np.linspace(0, 1, 6)), (80, np.linspace(0, 1, 50))],
)
def test_high_degree_posterior_matches_oracle_and_nuts(degree, x):
    case = DefaultPriorCase(
        x, np.sin(3 * x) + 2 * x + np.random.default_rng(0).normal(0, 0.1, len(x)), degree
    )
    model = tc.CurveModel(tc.Polynomial(degree))
    assert max(compute_default_prior_errors(tc.analytic(model, x, case.t), case)) < 1e-6
    assert_nuts_agrees(model, x, case.t)


@pytest.mark.slow
def test_unpenalized_model_has_alpha_only_in_evidence_approximation():
    x, t = make_sine_data(20)
    model = tc.CurveModel(tc.Polynomial(1))
    nuts = assert_nuts_agrees(model, x, t)
    assert nuts.alpha is None
    assert "weight_sd" not in nuts.idata.posterior
    assert tc.find_map(model, x, t).alpha is None
    assert tc.prior_predictive(model, x, t, draws=2).alpha is None
    assert tc.evidence_approximation(model, x, t).alpha > 0
