"""Products of a sinusoid and an envelope."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers.additive_noise import add_noise
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special

import truecurve as tc

X = np.linspace(1, 11, 120)
# By name: the envelope's basis, its function, and its true parameters.
ENVELOPES = {
    "decay": (tc.Decay(), lambda x, lifetime: np.exp(-(x - 1) / lifetime), {"lifetime": 1.5}),
    "growth": (tc.Growth(), lambda x, rate: np.exp(rate * (x - 1)), {"rate": 0.2}),
    "peak": (
        tc.Peak(),
        lambda x, centre, width: np.exp(-(((x - centre) / width) ** 2) / 2),
        {"centre": 7, "width": 0.6},
    ),
}
DAMPED = tc.Decay() * tc.Sinusoid()


@pytest.fixture(scope="module", params=ENVELOPES)
def problem(request):
    """The fit, and the curve with SciPy's estimates and covariance in terms of amplitude and phase."""
    envelope, evaluate_envelope, truth = ENVELOPES[request.param]

    def evaluate(x, constant, amplitude, phase, period, *parameters):
        return constant + amplitude * np.sin(2 * np.pi * (x - 1) / period + phase) * evaluate_envelope(
            x, *parameters
        )

    truth = {"constant": 3, "amplitude": 2, "phase": -1, "period": 0.7} | truth
    t = add_noise(evaluate(X, *truth.values()), 0.05)
    estimates, covariance = optimize.curve_fit(evaluate, X, t, list(truth.values()), xtol=1e-12, ftol=1e-12)
    expected = pd.DataFrame({"estimate": estimates, "sd": np.sqrt(np.diag(covariance))}, list(truth))
    fit = tc.maximum_likelihood(tc.CurveModel(envelope * tc.Sinusoid()), X, t)
    return fit, expected, lambda x: evaluate(x, *estimates)


def test_product_matches_scipy_started_at_truth(problem):
    fit, expected, _ = problem
    assert_allclose(fit.summary().loc[expected.index, ["estimate", "sd"]], expected, rtol=1e-4)


def test_product_derivative_and_integral_match_numerical_values(problem):
    fit, _, evaluate = problem
    assert_allclose(fit.derivative(X).mean, (evaluate(X + 1e-6) - evaluate(X - 1e-6)) / 2e-6, atol=1e-3)
    assert fit.integral(1.2, 7).mean == pytest.approx(
        integrate.quad(evaluate, 1.2, 7, limit=200)[0], rel=1e-6
    )


def test_product_has_no_area(problem):
    assert "area" not in problem[0].summary().index


@pytest.mark.slow
def test_product_survives_saving_and_pickling(problem, tmp_path):
    fit = problem[0]
    fit.save(tmp_path / "fit.nc")
    assert str(tc.load(tmp_path / "fit.nc")) == str(pickle.loads(pickle.dumps(fit))) == str(fit)


def test_product_is_commutative():
    assert tc.Sinusoid(2) * tc.Decay() == tc.Decay() * tc.Sinusoid(2)


def test_either_factor_removes_constant():
    assert DAMPED.has_constant
    assert not (tc.Decay(intercept=False) * tc.Sinusoid()).has_constant


def test_product_accepts_fixed_period():
    t = add_noise(np.exp(-X / 4) * np.sin(3 * X), 0.01)
    table = tc.maximum_likelihood(tc.CurveModel(tc.Decay() * tc.Sinusoid(2 * np.pi / 3)), X, t).summary()
    assert abs(table.estimate["lifetime"] - 4) < 4 * table.sd["lifetime"] < 0.4


@pytest.mark.slow
def test_repeated_products_are_sorted_by_period():
    t = add_noise(np.exp(-X / 6) * np.sin(7 * X) + np.exp(-X / 3) * np.cos(3 * X), 0.01)
    estimates = tc.maximum_likelihood(tc.CurveModel(DAMPED + DAMPED), X, t).summary().estimate
    expected = [2 * np.pi / 7, 2 * np.pi / 3, 6 * np.log(2), 3 * np.log(2)]
    assert_allclose(estimates[["period_1", "period_2", "half_life_1", "half_life_2"]], expected, rtol=0.05)


@pytest.mark.slow
def test_posterior_mode_of_voigt_envelope_matches_least_squares():
    """`find_map` optimizes the PyMC graph, so this covers the PyTensor form of both."""
    t = add_noise(special.voigt_profile(X - 6, 0.8, 0.5) * np.sin(5 * X), 0.002)
    model = tc.CurveModel(tc.Peak(shape="voigt") * tc.Sinusoid())
    expected = tc.maximum_likelihood(model, X, t).summary().dropna()
    errors = (tc.find_map(model, X, t).summary().estimate - expected.estimate) / expected.sd
    assert errors.abs().max() < 0.25


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (tc.Decay(), tc.Decay()),
        (tc.Sinusoid(), tc.Sinusoid()),
        (tc.Polynomial(1), tc.Sinusoid()),
        (tc.Decay(), tc.Sinusoid() + tc.Sinusoid()),
        (tc.Peak(count=2), tc.Sinusoid()),
        (DAMPED, tc.Sinusoid()),
        (2, tc.Decay()),
        (tc.Sinusoid(), 2),
    ],
    ids=str,
)
def test_unsupported_product_is_rejected(left, right):
    with pytest.raises(ValueError, match=r"is not supported.*Nonlinear\(f\)"):
        left * right
