"""Classification of a user function's parameters, its dependence on x, and its parameter names."""

import numpy as np
import pytest
from helpers.additive_noise import add_noise
from helpers.user_function_models import TAU_PRIOR, X, build_model
from scipy import optimize

import truecurve as tc

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")


@pytest.mark.parametrize(
    "function",
    [
        lambda x, gain, offset: np.minimum(gain * x + offset, 4095),
        lambda x, gain, offset: np.clip(gain * x, -1e9, 1e9) + offset,
        lambda x, gain, offset: 1e6 * np.tanh(gain * x / 1e6) + offset,
        lambda x, gain, offset: np.round(gain * x, 6) + offset,
    ],
    ids=["minimum", "clip", "tanh", "round"],
)
def test_nonlinearity_at_another_scale_is_rejected(function):
    with pytest.raises(ValueError, match="not linear in gain"):
        tc.maximum_likelihood(build_model(function), X, add_noise(function(X, 600, 100), 10))


def test_linearity_is_checked_at_fitted_values():
    def evaluate_line(x, gain):
        return np.where(abs(gain - 600) < 1, 2, 1) * gain * x

    with pytest.raises(ValueError, match="not linear in gain at the fitted values"):
        tc.maximum_likelihood(build_model(evaluate_line), X, add_noise(600 * X, 10))


@pytest.mark.parametrize(
    "get_origin", [lambda x: x[0], lambda x: x.min(), lambda x: x[-1] - 10], ids=["first", "min", "last"]
)
def test_function_of_x_endpoints_predicts_at_new_x(get_origin):
    model = build_model(lambda x, a, tau, c: a * np.exp(-(x - get_origin(x)) / tau) + c, tau=TAU_PRIOR)
    fit = tc.analytic(model, X + 2, add_noise(5 * np.exp(-X / 3) + 1, 0.02))
    np.testing.assert_allclose(fit.predict([7.0, 8.0]).mean, 5 * np.exp(-np.array([5, 6]) / 3) + 1, atol=0.03)


def test_function_of_min_x_rejects_prediction_below_data_range():
    model = build_model(lambda x, a, tau: a * np.exp(-(x - x.min()) / tau), tau=TAU_PRIOR)
    with pytest.raises(ValueError, match="whole x array"):
        tc.maximum_likelihood(model, X, add_noise(5 * np.exp(-X / 3), 0.02)).predict(-1.0)


def evaluate_running_sum(x, a, tau):
    return a * np.cumsum(np.exp(-x / tau))


def evaluate_centred_decay(x, a, tau):
    return a * np.exp(-(x - x.mean()) / tau)


@pytest.mark.parametrize("function", [evaluate_running_sum, evaluate_centred_decay])
def test_function_of_whole_x_array_predicts_only_at_observed_x(function, tmp_path):
    t = add_noise(function(X, 2, 3), 0.05)
    expected = function(X, *optimize.curve_fit(function, X, t, [2, 3])[0])
    tc.analytic(build_model(function, tau=TAU_PRIOR), X, t).save(tmp_path / "fit.nc")
    fit = tc.load(tmp_path / "fit.nc", function=function)
    np.testing.assert_allclose(fit.predict(X[[20, 3]]).mean, expected[[20, 3]], atol=2e-3)
    assert np.isin(fit.plot().lines[0].get_xdata(), X).all()
    with pytest.raises(ValueError, match="whole x array"):
        fit.predict(5.01)


def test_function_that_differs_between_equal_x_is_rejected():
    with pytest.raises(ValueError, match="same x different values"):
        tc.analytic(build_model(evaluate_running_sum, tau=TAU_PRIOR), np.repeat(X, 2), np.repeat(X, 2))


@pytest.mark.parametrize(
    ("function", "noise", "sigma"),
    [
        (lambda x, a, scatter: a * np.exp(-x / scatter), tc.Scatter(), 0.03),
        (lambda x, a, correlation_length: a * np.exp(-x / correlation_length), tc.Correlated(), None),
        (lambda x, a, noise_sd: a * np.exp(-x / noise_sd), None, None),
    ],
    ids=["scatter", "correlation_length", "noise_sd"],
)
def test_name_collision_with_noise_parameter_is_rejected(function, noise, sigma):
    name = function.__code__.co_varnames[2]
    with pytest.raises(ValueError, match=f"named {name}"):
        tc.analytic(
            tc.CurveModel(tc.Nonlinear(function, **{name: TAU_PRIOR}), noise=noise),
            X,
            np.exp(-X / 3),
            sigma=sigma,
        )


@pytest.mark.slow
def test_parameter_named_type_is_saved(tmp_path):
    def evaluate_decay(x, a, type):
        return a * np.exp(-x / type)

    fit = tc.find_map(
        build_model(evaluate_decay, type=TAU_PRIOR), X, add_noise(evaluate_decay(X, 3, 5), 0.05)
    )
    fit.save(tmp_path / "fit.nc")
    assert tc.load(tmp_path / "fit.nc", function=evaluate_decay).summary().equals(fit.summary())
