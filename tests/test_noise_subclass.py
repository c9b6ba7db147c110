"""A `Likelihood` subclass that has a scale and no parameters, against weighted least squares."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import assert_nuts_agrees

import truecurve as tc
from truecurve.models.likelihoods.likelihood import Likelihood

X = np.linspace(1, 100, 40)
T = 2 + 3 * X + X * np.random.default_rng(0).normal(size=40)


@dataclass(frozen=True)
class ProportionalNoise(Likelihood):
    def describe(self):
        return "Gaussian, with sd proportional to x"

    def compute_features(self, x, sigma):
        return x[None]

    @staticmethod
    def compute_scale(values, features, xp):
        return features[0] / xp.sqrt(values["beta"])


@dataclass(frozen=True)
class QuadratureNoise(ProportionalNoise):
    @staticmethod
    def compute_scale(values, features, xp):
        return xp.sqrt(features[0] ** 2 / values["beta"] + 25)


@pytest.mark.parametrize("x_unit", [1e-6, 1, 1e6])
def test_scale_without_parameters_matches_weighted_least_squares(x_unit):
    weights, (squares,), *_ = np.polyfit(X, T, 1, w=1 / X, full=True)
    fit = tc.analytic(tc.CurveModel(tc.Polynomial(1), noise=ProportionalNoise()), x_unit * X, T)
    assert fit.weights[1] * x_unit == pytest.approx(weights[0], rel=0.01)
    assert fit.noise_sd(5 * x_unit).mean[0] == pytest.approx(5 * np.sqrt(squares / 38), rel=0.04)


def test_sample_agrees_when_scale_is_not_proportional_to_noise_sd():
    assert_nuts_agrees(tc.CurveModel(tc.Polynomial(1), noise=QuadratureNoise()), X, T)


def test_zero_scale_is_rejected():
    with pytest.raises(ValueError, match="must be positive and finite at every row; got 0 at x = 0"):
        tc.analytic(tc.CurveModel(tc.Polynomial(1), noise=ProportionalNoise()), X - 1, T)
