"""What every fit must do, over predictor x likelihood x method."""

import pickle
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

import truecurve as tc

X = np.linspace(0, 10, 40)
GRID = np.array([0.5, 4.0, 9.0])
NOISE_SD = 0.1
SIGMA = np.linspace(0.05, 0.1, len(X))
# The basis, and the curve in terms of the parameters that its summary names.
PREDICTORS = {
    "linear": (tc.Polynomial(1), lambda x, p: p["constant"] + p["x"] * x),
    "nonlinear": (tc.Decay(), lambda x, p: p["constant"] + p["height"] * np.exp(-x / p["lifetime"])),
}
TRUTH = {"constant": 1.0, "x": 0.3, "height": 4.0, "lifetime": 2.5}
LIKELIHOODS = {
    "uniform": (None, None),
    "error bars": (None, np.full(len(X), NOISE_SD)),
    "student": (tc.StudentT(), None),
    "scatter": (tc.Scatter(), SIGMA),
    "correlated": (tc.Correlated(length=0.5), None),
}
METHODS = {
    "analytic": tc.analytic,
    "sample": partial(tc.sample, draws=1000, seed=0),
    "find_map": tc.find_map,
    "maximum_likelihood": tc.maximum_likelihood,
}
CASES = [
    case
    for case in product(PREDICTORS, LIKELIHOODS, METHODS)
    if case[2] != "maximum_likelihood" or LIKELIHOODS[case[1]][0] is None
]

pytestmark = pytest.mark.slow
every_case = pytest.mark.parametrize("case", CASES, ids="-".join)
posterior_cases = pytest.mark.parametrize(
    "case", [case for case in CASES if case[2] in ("analytic", "sample")], ids="-".join
)


@cache
def fit_case(predictor, likelihood, method):
    (basis, compute_curve), (noise, sigma) = PREDICTORS[predictor], LIKELIHOODS[likelihood]
    t = np.random.default_rng(0).normal(compute_curve(X, TRUTH), NOISE_SD)
    return METHODS[method](tc.CurveModel(basis, noise=noise), X, t, sigma=sigma)


@every_case
def test_estimates_match_reference(case):
    reference = fit_case(*case[:2], "analytic").summary()
    names = reference.index.intersection(TRUTH)
    errors = (fit_case(*case).summary().estimate[names] - reference.estimate[names]) / reference.sd[names]
    assert errors.abs().max() < 0.25


@posterior_cases
def test_wide_interval_contains_truth(case):
    summary = fit_case(*case).summary(0.999)
    assert all(row.low < TRUTH[name] < row.high for name, row in summary.iterrows() if name in TRUTH)


@every_case
def test_curve_matches_formula(case):
    fit = fit_case(*case)
    expected = PREDICTORS[case[0]][1](GRID, fit.summary().estimate)
    assert_allclose(fit.predict(GRID).curve_mean, expected, atol=NOISE_SD / 10)


@every_case
def test_derivative_matches_finite_difference(case):
    fit, step = fit_case(*case), 1e-4
    expected = (fit.predict(GRID + step).curve_mean - fit.predict(GRID - step).curve_mean) / (2 * step)
    assert_allclose(fit.derivative(GRID).mean, expected, rtol=1e-5)


@every_case
def test_integral_matches_gauss_legendre(case):
    fit = fit_case(*case)
    expected = integrate.fixed_quad(lambda x: fit.predict(x).curve_mean, 1, 9, n=10)[0]
    assert fit.integral(1, 9).mean[0] == pytest.approx(expected, rel=1e-7)


@posterior_cases
def test_curve_interval_matches_curve_sd(case):
    prediction = fit_case(*case).predict(GRID)
    low, high = prediction.curve_interval()
    assert_allclose((high - low) / (2 * 1.96), prediction.curve_sd, rtol=0.1)


@posterior_cases
def test_simultaneous_band_contains_pointwise_interval(case):
    prediction = fit_case(*case).predict(GRID)
    (low, high), (band_low, band_high) = prediction.curve_interval(), prediction.simultaneous()
    assert np.all((band_low < low) & (high < band_high))


@pytest.mark.parametrize("case", list(product(PREDICTORS, LIKELIHOODS)), ids="-".join)
def test_draws_are_not_rejected(case):
    verdict = tc.validate(fit_case(*case, "sample"), fit_case(*case, "analytic"), level=1e-4)
    assert verdict.verdict != "disagrees", verdict


@every_case
def test_loaded_fit_gives_same_answers(case, tmp_path):
    fit = fit_case(*case)
    fit.save(tmp_path / "fit.nc")
    loaded = tc.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), rtol=1e-10)
    pd.testing.assert_frame_equal(loaded.predict(GRID).table(), fit.predict(GRID).table(), rtol=1e-10)


@every_case
def test_fit_survives_pickling(case):
    assert str(pickle.loads(pickle.dumps(fit_case(*case)))) == str(fit_case(*case))


@pytest.mark.parametrize(
    "case", list(product(PREDICTORS, ["student", "scatter", "correlated"])), ids="-".join
)
def test_maximum_likelihood_rejects_other_noise(case):
    with pytest.raises(ValueError, match="has no least-squares solution"):
        fit_case(*case, "maximum_likelihood")
