"""Warnings about nonlinear parameters that are unidentified or truncated by their prior."""

import warnings

import numpy as np
import pytest
from helpers.shape_problems import DECAY, NOISE, X

import truecurve as tc


@pytest.mark.slow
@pytest.mark.parametrize(
    ("basis", "t", "message"),
    [
        (tc.Decay(tc.Uniform(0.1, 1.9)), DECAY, "lifetime is truncated by the upper bound"),
        (tc.Decay(), 1 + NOISE, "do not determine lifetime"),
        (tc.Logistic(), np.exp(X / 4) + NOISE, "do not determine midpoint"),
    ],
)
def test_poorly_identified_parameter_is_reported(basis, t, message):
    with pytest.warns(tc.ModelWarning, match=message):
        tc.analytic(tc.CurveModel(basis), X, t)


@pytest.fixture(scope="module")
def unconstrained_lifetime():
    return tc.maximum_likelihood(tc.CurveModel(tc.Decay()), X, DECAY).summary().loc["lifetime"]


def test_least_squares_does_not_warn_of_inactive_bound(unconstrained_lifetime):
    prior = tc.Uniform(0.1, unconstrained_lifetime.estimate + unconstrained_lifetime.sd)
    with warnings.catch_warnings(action="error"):
        fit = tc.maximum_likelihood(tc.CurveModel(tc.Decay(prior)), X, DECAY)
    assert fit.summary().estimate["lifetime"] == pytest.approx(unconstrained_lifetime.estimate, rel=1e-7)


def test_least_squares_warns_of_active_bound(unconstrained_lifetime):
    prior = tc.Uniform(0.1, unconstrained_lifetime.estimate - unconstrained_lifetime.sd)
    with pytest.warns(tc.ModelWarning, match="is truncated by the upper bound"):
        tc.maximum_likelihood(tc.CurveModel(tc.Decay(prior)), X, DECAY)
