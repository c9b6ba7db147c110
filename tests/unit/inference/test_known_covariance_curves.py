"""A covariance matrix as sigma, with nonlinear terms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

import truecurve as tc

X = np.linspace(0, 10, 30)
COVARIANCE = 0.003 * np.exp(-np.abs(X[:, None] - X) / 1.5) * np.outer(1 + X / 10, 1 + X / 10)


def evaluate_decay(x, height, rate, constant):
    return height * np.exp(-rate * x) + constant


Y = np.random.default_rng(0).multivariate_normal(evaluate_decay(X, 3, 0.5, 1), COVARIANCE)
NAMES = ["height", "rate", "constant"]


@pytest.mark.parametrize("absolute_sigma", [False, True])
def test_least_squares_matches_scipy(absolute_sigma):
    arguments = evaluate_decay, X, Y, [1, 1, 1], COVARIANCE, absolute_sigma
    estimates, covariance = curve_fit(*arguments, xtol=1e-14, ftol=1e-14)
    fit = tc.fit_curve(*arguments, method="lm")
    assert_allclose(fit.summary().estimate[NAMES], estimates, rtol=1e-6)
    assert_allclose(fit.parameter_covariance().loc[NAMES, NAMES], covariance, rtol=1e-4)


def test_posterior_matches_generalized_least_squares():
    estimates, covariance = curve_fit(evaluate_decay, X, Y, [1, 1, 1], COVARIANCE, True)
    summary, errors = (
        tc.fit_curve(evaluate_decay, X, Y, [1, 1, 1], COVARIANCE, True).summary(),
        np.diag(covariance) ** 0.5,
    )
    assert_allclose((summary.estimate[NAMES] - estimates) / errors, 0, atol=0.15)
    assert_allclose(summary.sd[NAMES], errors, rtol=0.03)


@pytest.mark.slow
def test_sampler_agrees():
    model = tc.CurveModel(tc.Decay())
    fit = tc.sample(model, X, Y, sigma=COVARIANCE, seed=1)
    assert tc.validate(fit, tc.analytic(model, X, Y, sigma=COVARIANCE)).verdict == "agrees"
