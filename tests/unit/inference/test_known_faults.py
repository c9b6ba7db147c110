"""Regression tests for faults reported in similar tools, each with a small input and its expected value."""

import numpy as np
import pytest
from helpers.case_a_predictions import CASE_A_MEANS, CASE_A_SDS
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc

LINE = tc.CurveModel(tc.Polynomial(1))


def test_posterior_matches_hand_calculation(case_a):
    exact = tc.analytic(*case_a)
    assert_allclose(exact.weights, [16 / 13, 4 / 3])
    assert_allclose(exact.covariance, np.diag([1 / 13, 1 / 9]), atol=1e-15)


def test_maximum_likelihood_matches_hand_calculation(case_a):
    assert_allclose(tc.maximum_likelihood(*case_a).weights, [4 / 3, 3 / 2])


def test_prediction_matches_hand_calculation(case_a):
    exact = tc.analytic(*case_a)
    assert_allclose(exact.predict([0, 0.5, 2]).mean, CASE_A_MEANS, rtol=1e-9)
    assert_allclose(exact.predict([0, 0.5, 2]).sd, CASE_A_SDS, rtol=1e-9)


def test_predictive_mean_and_variance_use_same_coordinates():
    exact = tc.analytic(tc.CurveModel(tc.Polynomial(1), alpha=1e-20, beta=1), [99, 100, 101], [1, 2, 3])
    assert_allclose(exact.predict([100, 0]).sd, [1.154700538, 70.72010558], rtol=1e-9)


def test_noise_estimate_and_standard_error_use_correct_degrees_of_freedom():
    fit = tc.maximum_likelihood(LINE, [0, 1, 2, 3], [0, 1, 1, 3])
    assert_allclose(fit.weights, [-0.1, 0.9])
    assert 1 / fit.beta == pytest.approx(0.175)
    assert fit.standard_errors[1] == pytest.approx(0.07**0.5)
    assert fit.predict([7]).sd[0] == pytest.approx(0.175**0.5)


def test_maximum_likelihood_warns_on_constant_target():
    with pytest.warns(tc.ModelWarning, match="noise estimate is zero"):
        fit = tc.maximum_likelihood(LINE, [0, 1, 2], [5, 5, 5])
    assert_allclose(fit.weights, [5, 0], atol=1e-14)


def test_posterior_with_known_noise_accepts_constant_target():
    exact = tc.analytic(tc.CurveModel(tc.Polynomial(1), alpha=1, beta=4), [0, 1, 2], [5, 5, 5])
    assert_allclose(exact.weights, [4.186046512, 0.4651162791], rtol=1e-9)


@pytest.mark.slow
def test_find_map_reaches_distant_mode():
    model = tc.CurveModel(tc.Polynomial(1), alpha=1e-6, beta=4)
    assert_allclose(
        tc.find_map(model, [-1, 0, 1], [1000, 1001, 1003]).weights, [1001.33325, 1.49999981], rtol=1e-8
    )


@pytest.mark.slow
def test_unconverged_find_map_raises():
    with pytest.raises(RuntimeError, match="posterior sd from the mode"):
        tc.find_map(tc.CurveModel(tc.Polynomial(3), noise=tc.StudentT()), *make_sine_data(30), max_steps=1)


@pytest.mark.slow
def test_find_map_excludes_jacobian():
    model = tc.CurveModel(tc.Polynomial(0), prior=tc.Flat(), beta=tc.Flat())
    assert tc.find_map(model, [0, 1, 2, 3], [-1, 1, -1, 1]).beta ** -0.5 == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(
    "basis", [tc.Polynomial(3), tc.Spline(8), tc.Radial(5), tc.Fourier(2, 3), tc.Linear()], ids=str
)
def test_basis_is_independent_of_prediction_x(basis):
    fit = tc.analytic(tc.CurveModel(basis), *make_sine_data(30))
    assert_allclose(
        [fit.predict(x).mean[0] for x in ([2, 2], [2, 1000])], fit.predict([2]).mean[0], rtol=1e-13
    )


@pytest.mark.slow
def test_column_vector_does_not_broadcast(case_a):
    model, x, t = case_a
    assert_allclose(tc.analytic(model, x[:, None], t[:, None]).weights, [16 / 13, 4 / 3])
    assert model.to_pymc(x, t[:, None])["t"].eval().shape == (3,)


def test_integer_x_does_not_overflow():
    years, t, model = (
        np.arange(2000, 2010, dtype=np.int32),
        make_sine_data(10)[1],
        tc.CurveModel(tc.Polynomial(3)),
    )
    assert_allclose(
        tc.analytic(model, years, t).weights, tc.analytic(model, years.astype(float), t).weights, rtol=0
    )
    assert model.design_matrix(years)[0, 3] == 8e9


def test_integer_data_do_not_truncate_prediction_x(case_a):
    assert tc.analytic(case_a[0], [-1, 0, 1], [0, 1, 3]).predict(0.5).mean[0] == pytest.approx(
        CASE_A_MEANS[1]
    )


def test_prediction_is_independent_of_date_resolution():
    days = np.array(["2020-01-01", "2020-01-02", "2020-01-03"], dtype="M8[D]")
    fit = tc.maximum_likelihood(LINE, days, [1, 2, 3])
    assert fit.predict(np.array(["2020-01-05"], dtype="M8[ns]")).mean[0] == pytest.approx(5)


def test_sigma_is_standard_deviation(case_a):
    exact = tc.analytic(tc.CurveModel(tc.Polynomial(1), alpha=1), *case_a[1:], sigma=[0.5, 0.5, 0.125**0.5])
    assert_allclose(exact.weights, [1.307317073, 1.443902439], rtol=1e-9)
