"""Ordering of exchangeable nonlinear terms."""

import numpy as np
import pytest
from helpers.shape_problems import NOISE, TWO_PEAKS, X, make_shape_data
from oracles.nonlinear_problems import evaluate_gaussian

import truecurve as tc


@pytest.fixture(scope="module")
def two_peak_fit():
    peak = tc.Peak(tc.Uniform(0.5, 10))
    return tc.analytic(tc.CurveModel(peak + peak), X, TWO_PEAKS)


@pytest.mark.slow
def test_repeated_terms_are_ordered(two_peak_fit):
    estimates = two_peak_fit.summary().estimate
    np.testing.assert_allclose(
        estimates[["centre_1", "height_1", "centre_2", "height_2"]], [3, -1, 7, 2], atol=0.1
    )


@pytest.mark.slow
def test_evidence_sums_over_both_orderings(two_peak_fit):
    # Halving both ranges multiplies the prior density by 4 and excludes one of the 2 orderings.
    disjoint_peaks = tc.Peak(tc.Uniform(0.5, 5.25)) + tc.Peak(tc.Uniform(5.25, 10))
    assert tc.analytic(tc.CurveModel(disjoint_peaks), X, TWO_PEAKS).log_evidence == pytest.approx(
        two_peak_fit.log_evidence + np.log(2), abs=0.01
    )


@pytest.mark.slow
def test_term_integral_matches_derived_peak_area(two_peak_fit):
    area = two_peak_fit.derived(lambda height_2, width_2: height_2 * width_2 * np.sqrt(2 * np.pi)).iloc[0]
    np.testing.assert_allclose(
        np.ravel(two_peak_fit.term(1).integral(-50, 50).interval()),
        [area.low, area.high],
        atol=0.03 * area.sd,
    )


@pytest.mark.slow
def test_single_term_has_no_parameter_suffix():
    assert tc.analytic(tc.CurveModel(tc.Peak()), X, make_shape_data(tc.Peak)).summary().index[1] == "height"


def evaluate_two_peaks(x, a, p, b, q, floor):
    return a * evaluate_gaussian(x, p, 0.7) + b * evaluate_gaussian(x, q, 0.7) + floor


def fit_two_peak_function(q_prior):
    model = tc.CurveModel(tc.Nonlinear(evaluate_two_peaks, p=tc.Uniform(0, 10), q=q_prior))
    return tc.analytic(model, X, evaluate_two_peaks(X, 2, 7, -1, 3, 1) + NOISE)


@pytest.mark.slow
def test_exchangeable_components_of_user_function_are_ordered():
    fit = fit_two_peak_function(tc.Uniform(0, 10))
    np.testing.assert_allclose(fit.summary().estimate[["a", "p", "b", "q"]], [-1, 3, 2, 7], atol=0.1)


@pytest.mark.slow
def test_components_with_unequal_priors_are_reported_as_two_modes():
    with pytest.warns(tc.ModelWarning, match="2 modes, holding 50% at p = "):
        fit_two_peak_function(tc.Uniform(0, 11))


FIXED_WIDTH_PEAKS = tc.CurveModel(tc.Peak(width=0.5) + tc.Peak(width=0.5), alpha=0.3, beta=200)


@pytest.mark.slow
def test_pymc_curve_of_repeated_terms_follows_set_data():
    import pymc as pm

    pymc_model = FIXED_WIDTH_PEAKS.to_pymc(X, TWO_PEAKS)
    pm.set_data({"x": [2.0, 6.5]}, model=pymc_model)
    point = {"w": np.array([1.0, 2, -1]), "centre_1": 2.5, "centre_2": 7.0}
    expected = 1 + np.exp(-0.5) * np.array([2, -1])
    np.testing.assert_allclose(pymc_model["curve"].eval(point, mode="FAST_COMPILE"), expected)


@pytest.mark.slow
def test_prior_predictive_draws_are_ordered():
    draws = tc.prior_predictive(FIXED_WIDTH_PEAKS, X, draws=20, seed=0)
    centres = np.array([draws.values["centre_1"], draws.values["centre_2"]])
    assert np.all(centres[0] < centres[1])
    peaks = draws.weights.T[1:, :, None] * evaluate_gaussian(X, centres[..., None], 0.5)
    np.testing.assert_allclose(draws.curve, draws.weights[:, :1] + peaks.sum(axis=0), atol=1e-12)


@pytest.mark.slow
def test_repeated_terms_are_ordered_whichever_brings_the_constant(two_peak_fit):
    basis = tc.Peak(tc.Uniform(0.5, 10), intercept=False) + tc.Peak(tc.Uniform(0.5, 10))
    actual, expected = tc.analytic(tc.CurveModel(basis), X, TWO_PEAKS).summary(), two_peak_fit.summary()
    assert ((actual.estimate - expected.estimate).abs() < 0.02 * expected.sd).all()
