"""Summaries, derived quantities and covariances of heavy-tailed nonlinear posteriors."""

import math

import numpy as np
import pytest
from oracles.nonlinear_problems import evaluate_gaussian
from scipy import optimize, special

import truecurve as tc
from truecurve.inference.latent import varying_columns

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
X = np.linspace(0, 10, 30)
NOISE = np.random.default_rng(0).standard_normal(30)


def evaluate_decay(x, amplitude, rate, offset):
    return amplitude * np.exp(-rate * x) + offset


@pytest.fixture(scope="module")
def sinusoid_fit():
    return tc.analytic(tc.CurveModel(tc.Sinusoid()), X, -2 * np.sin(2 * np.pi * X / 3) + 0.3 * NOISE)


def test_decay_observed_far_from_origin_has_finite_amplitude():
    x, t = np.array([30, 36, 42, 48, 54.0]), [44.9, 32.4, 25.1, 17.8, 13.6]
    (expected, *_), covariance = optimize.curve_fit(evaluate_decay, x, t, [200, 0.05, 0])
    fit = tc.analytic(tc.CurveModel(tc.Nonlinear(evaluate_decay, rate=tc.LogUniform(1e-4, 10))), x, t)
    standard_error = covariance[0, 0] ** 0.5
    np.testing.assert_allclose(
        [fit.summary().estimate["amplitude"], fit.weights[0]], expected, atol=standard_error / 2
    )
    assert fit.weight_sd[0] == pytest.approx(fit.summary().sd["amplitude"])
    assert fit.weight_sd[0] < 3 * standard_error


def test_sd_is_half_width_of_central_interval(sinusoid_fit):
    central = sinusoid_fit.summary(special.erf(0.5**0.5))
    np.testing.assert_allclose(sinusoid_fit.summary().sd, (central.high - central.low) / 2, rtol=1e-6)


def test_derived_sd_is_not_dominated_by_far_tail():
    dose = np.repeat(np.logspace(-2, 1.5, 8), 2)
    fit = tc.analytic(
        tc.CurveModel(tc.Logistic(), log_x=True), dose, 5 + 95 * dose / (1 + dose) + 4 * NOISE[:16]
    )
    row = fit.derived(lambda midpoint, width: midpoint * 9**width).iloc[0]
    assert row.sd < (row.high - row.low) / 3


def test_curve_between_rows_is_not_dominated_by_narrow_peaks():
    def evaluate_peak(x, height, centre, width):
        return height * evaluate_gaussian(x, centre, width)

    model = tc.CurveModel(
        tc.Nonlinear(evaluate_peak, centre=tc.Uniform(0, 10), width=tc.LogUniform(0.01, 10))
    )
    fit, grid = tc.analytic(model, X, evaluate_peak(X, 0.35, 4, 0.7) + 0.1 * NOISE), np.linspace(0, 10, 101)
    np.testing.assert_allclose(fit.predict(grid).mean, evaluate_peak(grid, 0.35, 4, 0.7), atol=0.2)


@pytest.mark.parametrize(
    "function",
    [lambda sin, cos: sin / np.linalg.norm([sin, cos]), lambda sin, cos: sin / math.hypot(sin, cos)],
    ids=["norm", "math"],
)
def test_derived_evaluates_function_per_sample(sinusoid_fit, function):
    np.testing.assert_allclose(
        sinusoid_fit.derived(function), sinusoid_fit.derived(lambda sin, cos: sin / np.hypot(sin, cos))
    )


@pytest.mark.parametrize(("method", "tolerance"), [(tc.maximum_likelihood, 1e-4), (tc.analytic, 0.1)])
def test_parameter_covariance_matches_curve_fit(method, tolerance):
    t, names = evaluate_decay(X, 5, 0.4, 1) + 0.05 * NOISE, ["amplitude", "rate", "offset"]
    fit = method(tc.CurveModel(tc.Nonlinear(evaluate_decay, rate=tc.LogUniform(0.01, 10))), X, t)
    expected = optimize.curve_fit(evaluate_decay, X, t, [5, 0.4, 1])[1]
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    np.testing.assert_allclose(
        fit.parameter_covariance().loc[names, names] / scale, expected / scale, atol=tolerance
    )


def test_interpolated_conditionals_match_direct_computation(monkeypatch):
    x = np.linspace(0, 10, 400)
    t = np.random.default_rng(1).normal(evaluate_decay(x, 5, 0.4, 1), 0.05)
    monkeypatch.setattr(varying_columns, "MAX_PRODUCT_DIMENSION", 0)
    interpolated = tc.analytic(tc.CurveModel(tc.Decay()), x, t).summary()
    monkeypatch.setattr(varying_columns, "_MIN_INTERPOLATED_CELLS", np.inf)
    direct = tc.analytic(tc.CurveModel(tc.Decay()), x, t).summary()
    assert 0 < np.abs((interpolated - direct).div(direct.sd, axis=0)).max(axis=None) < 1e-3
