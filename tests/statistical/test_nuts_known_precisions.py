"""NUTS against the closed-form posterior for fixed precisions."""

import numpy as np
import pytest
from helpers.polynomial_cases import build_case_model
from helpers.prml_data import PRML_MODEL, load_prml_data
from numpy.testing import assert_allclose
from oracles.mpmath_posterior import ILL_CONDITIONED_CASES, compute_mpmath_errors, draw_fixed_precision_case
from scipy import stats
from support import assert_nuts_agrees, make_sine_data, requires_reference_data

import truecurve as tc

pytestmark = pytest.mark.statistical


@pytest.mark.slow
@pytest.mark.parametrize("name", ILL_CONDITIONED_CASES)
def test_ill_conditioned_cases_agree_across_mpmath_nuts_and_map(name):
    case = ILL_CONDITIONED_CASES[name]
    exact = tc.analytic(build_case_model(case), case.x, case.t)
    assert max(compute_mpmath_errors(exact, case).values()) < 1e-6
    assert assert_nuts_agrees(build_case_model(case), case.x, case.t).diagnostics.divergences == 0
    mode = tc.find_map(build_case_model(case), case.x, case.t)
    assert np.abs((mode.weights - exact.weights) / exact.weight_sd).max() < 1e-6


@pytest.mark.slow
def test_nuts_agrees_when_noise_is_negligible_relative_to_curve():
    case = draw_fixed_precision_case(10)
    assert_nuts_agrees(build_case_model(case), case.x, case.t)


@pytest.mark.slow
@requires_reference_data
def test_nuts_agrees_on_prml_data():
    assert_nuts_agrees(PRML_MODEL, *load_prml_data())


@pytest.mark.slow
def test_per_weight_normal_prior_matches_dense_formula_and_nuts():
    x, t = make_sine_data(12)
    mean, sd, phi = np.array([0.5, -1, 2]), np.array([0.3, 2, 5]), np.vander(x, 3, increasing=True)
    model = tc.CurveModel(tc.Polynomial(2), prior=tc.Normal(mean, sd), beta=7)
    exact = tc.analytic(model, x, t)
    covariance = np.linalg.inv(np.diag(sd**-2.0) + 7 * phi.T @ phi)
    assert_allclose(exact.covariance, covariance, rtol=1e-9)
    assert_allclose(exact.weights, covariance @ (mean / sd**2 + 7 * phi.T @ t), rtol=1e-9)
    marginal = stats.multivariate_normal(phi @ mean, phi * sd**2 @ phi.T + np.eye(12) / 7)
    assert exact.log_evidence == pytest.approx(marginal.logpdf(t), rel=1e-10)
    assert_nuts_agrees(model, x, t)
