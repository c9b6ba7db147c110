"""A nonlinear model whose likelihood has a narrow, curved ridge."""

import numpy as np
import pytest
from helpers.additive_noise import add_noise
from helpers.user_function_models import build_model
from scipy import optimize

import truecurve as tc

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")


def evaluate_stretched_decay(x, log_amplitude, coefficient, exponent):
    return np.exp(log_amplitude * np.exp(coefficient * x**exponent))


RIDGE_X = np.linspace(5000, 40_000, 12)
RIDGE_MODEL = build_model(
    evaluate_stretched_decay,
    log_amplitude=tc.Uniform(0, 30),
    coefficient=tc.Uniform(-2, 2),
    exponent=tc.Uniform(0, 3),
)


@pytest.mark.parametrize("seed", range(15, 21))
def test_least_squares_follows_curved_ridge(seed):
    t = add_noise(evaluate_stretched_decay(RIDGE_X, 6, -5e-6, 1.1), 15, seed)
    expected = optimize.least_squares(
        lambda parameters: (
            evaluate_stretched_decay(RIDGE_X, parameters[0], -np.exp(parameters[1]), parameters[2]) - t
        ),
        [6, np.log(5e-6), 1.1],
    )
    assert len(t) * tc.maximum_likelihood(RIDGE_MODEL, RIDGE_X, t).noise_variance < 2 * expected.cost * (
        1 + 1e-6
    )


def test_posterior_on_curved_ridge_is_unimodal():
    fit = tc.analytic(
        RIDGE_MODEL, RIDGE_X, add_noise(evaluate_stretched_decay(RIDGE_X, 6, -5e-6, 1.1), 15, 20)
    )
    assert fit.r_squared > 0.9
    assert fit.error < 0.01
    assert "modes" not in repr(fit)
