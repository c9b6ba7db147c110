"""`fit_curve` against SciPy's `curve_fit`."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import truecurve as tc

X = np.linspace(0, 10, 40)
SIGMA = np.linspace(0.03, 0.08, 40)
PREDICTORS = np.random.default_rng(0).uniform(1, 4, (2, 40))


def decay(x, height, rate, baseline):
    return height * np.exp(-rate * x) + baseline


def peak(x, centre, height, width):
    return height * np.exp(-(((x - centre) / width) ** 2) / 2)


def peaks(x, *params):
    return sum(peak(x, *params[index : index + 3]) for index in range(0, len(params), 3))


def wave(x, amplitude, frequency, phase):
    return amplitude * np.sin(frequency * x + phase)


def rate_law(predictors, constant, order):
    first, second = predictors
    return constant * first**order * second


@np.vectorize
def diffusion(x, level, time):
    return level * math.erf(x / math.sqrt(time))


def power(x, scale, exponent, shift=1.0):
    return scale * (x + shift) ** exponent


def simulate(function, x, truth, sd=0.05):
    curve = function(x, *truth)
    return curve + np.random.default_rng(1).normal(0, sd, curve.shape)


Y = simulate(decay, X, [3, 0.5, 1])


def assert_matches_scipy(fit, popt, pcov):
    names, sd = list(fit.model.basis.parameter_names), np.sqrt(np.diag(pcov))
    assert_allclose((fit.summary().estimate[names] - popt) / sd, 0, atol=1e-3)
    assert_allclose((fit.parameter_covariance().loc[names, names] - pcov) / np.outer(sd, sd), 0, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p0": [1, 1, 0], "sigma": SIGMA},
        {"p0": [1, 1, 0], "sigma": SIGMA, "absolute_sigma": True},
        {"p0": [1, 1, 0], "absolute_sigma": True},
        {"p0": [1, 1, 0], "sigma": np.diag(SIGMA**2), "maxfev": 5000, "xtol": 1e-12},
        {"bounds": (0, np.inf)},
        {"p0": [1, 1, 0], "bounds": optimize.Bounds([0, -np.inf, 0], [5, 2, np.inf])},
        {"p0": [1, 1, 1], "bounds": (-1e12, 1e12)},
    ],
)
def test_least_squares_matches_scipy(options):
    fit = tc.fit_curve(decay, xdata=X, ydata=Y, method="trf", **options)
    assert_matches_scipy(fit, *optimize.curve_fit(decay, X, Y, **options))


@pytest.mark.parametrize(
    ("function", "x", "truth", "p0"),
    [
        (peaks, X, [2, 3, 0.5, 5, 2, 0.6, 8, 1, 0.5], [2.2, 2, 0.6, 5.1, 2, 0.5, 7.8, 2, 0.5]),
        (wave, X, [2, 2, 1], [1, 2.1, 0]),
        (diffusion, X, [2, 9], [1, 4]),
        (rate_law, tuple(PREDICTORS), [0.7, 1.5], None),
        (rate_law, PREDICTORS, [0.7, 1.5], [1, 1]),
        (power, X, [2, 0.5], [1, 1]),
    ],
    ids=["variadic", "periodic", "vectorize", "tuple", "array", "default_argument"],
)
def test_function_signatures_match_scipy(function, x, truth, p0):
    y = simulate(function, x, truth)
    fit, (popt, pcov) = tc.fit_curve(function, x, y, p0, method="lm"), optimize.curve_fit(function, x, y, p0)
    assert_matches_scipy(fit, popt, pcov)
    assert_allclose(fit.predict(x).mean, function(x, *popt), atol=1e-4)


def test_active_bound_on_linear_parameter_matches_scipy():
    options = {"p0": [1, 1, 2], "bounds": ([0, 0, 1.1], np.inf)}
    with pytest.warns(tc.ModelWarning, match="baseline is truncated by the lower bound"):
        fit = tc.fit_curve(decay, X, Y, method="trf", **options)
    assert_matches_scipy(fit, *optimize.curve_fit(decay, X, Y, **options))


@pytest.mark.parametrize(
    ("function", "x", "truth"), [(peak, 500 + 10 * X, [550, 3, 8]), (decay, 1e9 * X, [3, 5e-10, 1])]
)
@pytest.mark.slow
def test_search_without_p0_finds_parameters_far_from_one(function, x, truth):
    y = simulate(function, x, truth)
    assert_matches_scipy(
        tc.fit_curve(function, x, y, method="lm"), *optimize.curve_fit(function, x, y, truth)
    )


def test_step_function_edges_move_from_p0():
    def pulse(x, level, start, stop):
        return level * ((x >= start) & (x <= stop))

    y = simulate(pulse, X, [2, 2.9, 6.1])
    with pytest.warns(tc.ModelWarning, match="do not determine"):
        fit = tc.fit_curve(pulse, X, y, [1, 2, 7], method="lm")
    is_inside = pulse(X, 1, 2.9, 6.1)
    assert_allclose(fit.predict(X).mean, is_inside * np.average(y, weights=is_inside))


def test_nan_policy_omit_matches_scipy():
    y, options = (
        np.where(np.arange(40) % 7, Y, np.nan),
        {"p0": [1, 1, 1], "sigma": SIGMA, "nan_policy": "omit"},
    )
    assert_matches_scipy(
        tc.fit_curve(decay, X, y, method="lm", **options), *optimize.curve_fit(decay, X, y, **options)
    )


@pytest.mark.parametrize(
    ("function", "truth", "p0"), [(peak, [5, 3, 1], [4, 2, 2]), (wave, [2, 2, 1], [1, 2.1, 0])]
)
def test_posterior_excludes_equivalent_signs_and_cycles(function, truth, p0):
    y = simulate(function, X, truth, sd=0.1)
    popt, pcov = optimize.curve_fit(function, X, y, p0, sigma=0.1, absolute_sigma=True)
    fit = tc.fit_curve(function, X, y, p0, 0.1, True)
    table = fit.summary().loc[list(fit.model.basis.parameter_names)]
    assert_allclose((table.high - table.low) / np.sqrt(np.diag(pcov)), 2 * 1.96, rtol=0.05)
    assert_allclose((table.estimate - popt) / table.sd, 0, atol=0.15)


@pytest.mark.parametrize("method", ["analytic", "maximum_likelihood"])
@pytest.mark.slow
def test_fit_survives_saving_and_pickling(method, tmp_path):
    fit = tc.fit_curve(peaks, X, simulate(peak, X, [5, 3, 1]), [4, 2, 2], method=method)
    fit.save(tmp_path / "fit.nc")
    for copy in (tc.load(tmp_path / "fit.nc", function=peaks), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit)


def test_nonlinear_takes_variadic_function():
    y = simulate(peak, X, [5, 3, 1])
    model = tc.CurveModel(tc.Nonlinear(peaks, params=[tc.Uniform(0, 10), None, tc.LogUniform(0.1, 5)]))
    assert_matches_scipy(tc.maximum_likelihood(model, X, y), *optimize.curve_fit(peaks, X, y, [5, 3, 1]))


def test_nonlinear_takes_tuple_of_predictors():
    x, model = tuple(PREDICTORS), tc.CurveModel(tc.Nonlinear(rate_law, order=tc.Uniform(0, 3)))
    y = simulate(rate_law, x, [0.7, 1.5])
    assert_matches_scipy(tc.maximum_likelihood(model, x, y), *optimize.curve_fit(rate_law, x, y))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"f": peaks}, "pass p0"),
        ({"p0": [1, 1]}, "cannot take x and 2"),
        ({"p0": [1, -1, 1], "bounds": (0, 5)}, r"p0 of rate must be finite and in \[0, 5\]"),
        ({"bounds": (1, 1)}, "lower bound of height"),
        ({"bounds": [(0, 1)] * 3}, r"bounds must be \(lower, upper\)"),
        ({"sigma": np.ones((40, 40))}, "positive definite"),
        ({"method": "newton"}, "method must be one of"),
        ({"loss": "huber"}, "StudentT"),
        ({"full_output": True}, "full_output"),
        ({"nan_policy": "propagate"}, "nan_policy"),
        ({"xdata": X}, "exactly one of x and xdata"),
        ({"y": np.append(Y[1:], np.nan)}, "row 39"),
    ],
)
def test_invalid_argument_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        tc.fit_curve(**{"f": decay, "x": X, "y": Y} | options)


@pytest.mark.slow
@pytest.mark.statistical
def test_sampler_agrees_under_truncated_cauchy_priors():
    bounds = ([0, -np.inf, -np.inf], np.inf)
    fit = tc.fit_curve(decay, X, Y, [1, 1, 0], bounds=bounds, method="sample", seed=0)
    assert tc.validate(fit, tc.fit_curve(decay, X, Y, [1, 1, 0], bounds=bounds)).verdict == "agrees"
