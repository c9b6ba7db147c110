"""Validation and numerical differentiation of user-defined basis functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x - x.mean(), "other points"),
        (lambda x: [x, x**2], "one row per point"),
        (lambda x: np.where(x > 0.5, np.nan, x), "missing or infinite value at x"),
    ],
)
def test_invalid_function_is_rejected(function, message):
    with pytest.raises(ValueError, match=message):
        tc.analytic(tc.CurveModel(function), *make_sine_data(10))


@pytest.mark.parametrize(
    ("function", "derivative"),
    [
        (lambda x: x / (0.01 + x), lambda x: 0.01 / (0.01 + x) ** 2),
        (np.log, lambda x: 1 / x),
        (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
        (
            lambda x: np.exp(-((x - 500) ** 2) / 0.01),
            lambda x: -200 * (x - 500) * np.exp(-((x - 500) ** 2) / 0.01),
        ),
        (lambda x: np.sin(300 * x), lambda x: 300 * np.cos(300 * x)),
    ],
)
def test_derivative_is_accurate_at_all_scales(function, derivative):
    x, new_x = np.append(np.geomspace(1e-3, 1e3, 40), 500), np.array([1e-5, 1e-3, 0.3, 500.04, 1e3])
    fit = tc.analytic(tc.CurveModel(function, prior=tc.Flat(), beta=4), x, function(x))
    assert_allclose(fit.derivative(new_x).mean, derivative(new_x), rtol=1e-5, atol=1e-12)
