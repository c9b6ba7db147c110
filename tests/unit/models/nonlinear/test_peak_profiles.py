"""The Voigt profile against SciPy's, and `Peak(count=)`."""

import numpy as np
import pandas as pd
import pytest
from helpers.additive_noise import add_noise
from helpers.shape_problems import TWO_PEAKS, X
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special

import truecurve as tc
from truecurve.models.nonlinear.profiles import VoigtProfile

VOIGT = VoigtProfile()
WIDTH_RATIOS = np.geomspace(1e-9, 1e9, 73)


def evaluate_voigt(offset, width, lorentzian_width):
    return special.voigt_profile(offset, width, lorentzian_width) / special.voigt_profile(
        0, width, lorentzian_width
    )


def evaluate_curve(x, constant, height, centre, width, lorentzian_width):
    return constant + height * evaluate_voigt(x - centre, width, lorentzian_width)


@pytest.mark.parametrize("width", [1e-100, 1.0, 1e100])
def test_voigt_error_is_below_stated_bound(width):
    gamma = width * WIDTH_RATIOS[:, None]
    offsets = (width + gamma) * np.append(np.linspace(-12, 12, 1001), np.geomspace(12, 1e9, 50))
    actual = VOIGT.evaluate(offsets, {"width": width, "lorentzian_width": gamma}, np)
    assert_allclose(actual, evaluate_voigt(offsets, width, gamma), rtol=0, atol=1e-10)


def test_voigt_is_half_height_at_fwhm():
    fwhm = VOIGT.compute_fwhm({"width": np.ones(1), "lorentzian_width": WIDTH_RATIOS})
    assert_allclose(evaluate_voigt(fwhm / 2, 1, WIDTH_RATIOS), 0.5, rtol=0, atol=1e-9)


@pytest.mark.parametrize("gamma", [1e-6, 0.5, 1e3])
def test_voigt_derivative_and_integral_match_scipy(gamma):
    p, offsets = {"width": 0.7, "lorentzian_width": gamma}, np.array([-2, 0.3, 5]) * (1 + gamma)
    step = 1e-5 * (1 + gamma)
    differences = evaluate_voigt(offsets + step, 0.7, gamma) - evaluate_voigt(offsets - step, 0.7, gamma)
    assert_allclose(VOIGT.differentiate(offsets, p), differences / (2 * step), rtol=1e-6, atol=1e-9)
    expected = integrate.quad(evaluate_voigt, offsets[0], offsets[1], args=(0.7, gamma))[0]
    assert np.diff(VOIGT.integrate(offsets, p))[0] == pytest.approx(expected, rel=1e-8)


@pytest.mark.slow
def test_voigt_graph_gradient_matches_scipy():
    import pytensor
    import pytensor.tensor as pt

    point, symbols = np.array([0.8, 0.7, 0.3]), pt.dvector()
    value = VOIGT.evaluate(symbols[0], {"width": symbols[1], "lorentzian_width": symbols[2]}, pt)
    compute_gradient = pytensor.function(
        [symbols], pt.grad(value, symbols), mode=pytensor.compile.Mode("py", None)
    )
    expected = [
        (evaluate_voigt(*point + step) - evaluate_voigt(*point - step)) / 2e-5 for step in 1e-5 * np.eye(3)
    ]
    assert_allclose(compute_gradient(point), expected, rtol=1e-7)


@pytest.mark.parametrize("scale", [1.0, 0.02], ids=["wide", "narrow"])
def test_voigt_fit_matches_scipy_started_at_truth(scale):
    x, truth = np.linspace(0, 10, 1500), [1, 2, 6.3, 0.4 * scale, 0.3 * scale]
    t = add_noise(evaluate_curve(x, *truth), 0.02)
    expected, covariance = optimize.curve_fit(evaluate_curve, x, t, truth)
    table = tc.maximum_likelihood(tc.CurveModel(tc.Peak(shape="voigt")), x, t).summary().iloc[:5]
    assert_allclose(table.estimate, expected, rtol=1e-5)
    assert_allclose(table.sd, np.sqrt(np.diag(covariance)), rtol=1e-3)


@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_standard_errors_match_scipy_at_zero_lorentzian_width():
    """Tails that are lighter than a Gaussian's put the optimum on that boundary."""
    t = add_noise(np.exp(-(np.abs(X - 5) ** 2.5)), 0.01)
    table = tc.maximum_likelihood(tc.CurveModel(tc.Peak(shape="voigt")), X, t, sigma=0.01).summary().iloc[:5]
    jacobian = optimize.approx_fprime(
        table.estimate.to_numpy(), lambda point: evaluate_curve(X, *point), 1e-7
    )
    assert table.estimate["lorentzian_width"] < 1e-6
    assert_allclose(table.sd, 0.01 * np.sqrt(np.diag(np.linalg.inv(jacobian.T @ jacobian))), rtol=1e-3)


def test_zero_gaussian_width_is_reported():
    x = np.linspace(0, 10, 500)
    with pytest.warns(tc.ModelWarning, match="do not determine width"):
        tc.maximum_likelihood(
            tc.CurveModel(tc.Peak(shape="voigt")), x, add_noise((1 + (x - 5) ** 2) ** -0.7, 0.01)
        )


def test_count_equals_sum_of_peaks():
    counted, summed = (
        tc.maximum_likelihood(tc.CurveModel(basis), X, TWO_PEAKS)
        for basis in (tc.Peak(width=0.5, count=2), tc.Peak(width=0.5) + tc.Peak(width=0.5))
    )
    pd.testing.assert_frame_equal(counted.summary(), summed.summary())
    assert_allclose(counted.term(1).predict(X).mean, summed.term(1).predict(X).mean)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 0}, "count must be an integer of at least 1"),
        ({"count": 2.5}, "count must be an integer"),
        ({"lorentzian_width": 1}, "needs shape='voigt'"),
        ({"shape": "voigt", "lorentzian_width": -1}, "lorentzian_width"),
    ],
)
def test_invalid_peak_argument_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        tc.Peak(**arguments)
