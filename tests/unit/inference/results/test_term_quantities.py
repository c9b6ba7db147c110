"""The rows that nonlinear terms add to a summary: area, fwhm, amplitude, phase and half_life."""

import numpy as np
import pytest
from helpers.additive_noise import add_noise
from helpers.shape_problems import DECAY, TWO_PEAKS, X
from numpy.testing import assert_allclose
from scipy import special, stats

import truecurve as tc

VOIGT = add_noise(special.voigt_profile(X - 5, 0.7, 0.5), 0.003)
WAVE = add_noise(2 * np.sin(2 * np.pi * (X - X[0]) / 1.7 + 1), 0.1)


def fit_least_squares(basis, t):
    return tc.maximum_likelihood(tc.CurveModel(basis), X, t)


@pytest.fixture(scope="module")
def peak_fit():
    return tc.analytic(tc.CurveModel(tc.Peak()), X, add_noise(VOIGT, 0.02))


@pytest.mark.parametrize("shape", ["gaussian", "lorentzian", "voigt"])
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_area_and_fwhm_match_fitted_curve(shape):
    fit = fit_least_squares(tc.Peak(shape=shape, intercept=False), VOIGT)
    row = fit.summary().estimate
    angles = np.linspace(-np.pi / 2, np.pi / 2, 4001)[1:] - np.pi / 8000
    integrand = fit.predict(row.centre + np.tan(angles)).mean / np.cos(angles) ** 2
    assert row.area == pytest.approx(np.pi * integrand.mean(), rel=1e-6)
    assert_allclose(fit.predict(row.centre + row.fwhm * np.array([-0.5, 0.5])).mean, row.height / 2)


def test_quantities_follow_parameters_in_summary_and_report(peak_fit):
    expected = ["constant", "height", "centre", "width", "noise_sd", "area", "fwhm"]
    assert list(peak_fit.summary().index) == list(peak_fit.build_report().table.parameter) == expected


def test_parameter_covariance_omits_quantities(peak_fit):
    assert list(peak_fit.parameter_covariance().index) == list(peak_fit.summary().index[:-2])


def test_posterior_area_matches_derived(peak_fit):
    expected = peak_fit.derived(lambda height, width: np.sqrt(2 * np.pi) * height * width).iloc[0]
    assert_allclose(peak_fit.derived(lambda area: area).iloc[0], expected)
    assert_allclose(peak_fit.summary().loc["area"], expected, atol=0.06 * expected.sd)


@pytest.mark.parametrize("method", [tc.analytic, tc.maximum_likelihood])
def test_half_life_is_scaled_lifetime(method):
    table = method(tc.CurveModel(tc.Decay()), X, DECAY).summary()
    assert_allclose(table.loc["half_life"], np.log(2) * table.loc["lifetime"], rtol=1e-6)


@pytest.mark.parametrize("method", [tc.analytic, tc.maximum_likelihood])
def test_phase_interval_is_continuous_across_pi(method):
    """Over whole cycles, sin and cos are independent with sd σ √(2/N); the phase's sd is that over the amplitude."""
    x = np.arange(40.0)
    fit = method(tc.CurveModel(tc.Sinusoid(10)), x, -2 * np.sin(2 * np.pi * x / 10), sigma=0.1)
    sd = 0.1 * np.sqrt(2 / 40) / 2
    for row in (fit.summary().loc["phase"], fit.derived(lambda phase: phase).iloc[0]):
        assert abs(row.estimate) == pytest.approx(np.pi, abs=0.01 * sd)
        assert_allclose([row.low, row.high], stats.norm(row.estimate, sd).interval(0.95), atol=0.02 * sd)


def test_posterior_amplitude_is_rice_distributed():
    x = np.arange(40.0)
    model = tc.CurveModel(tc.Sinusoid(10), noise_sd=1, prior=tc.Normal(0, 1e3))
    row = tc.analytic(model, x, 0.3 * np.cos(2 * np.pi * x / 10)).summary().loc["amplitude"]
    expected = stats.rice(0.3 / 0.05**0.5, scale=0.05**0.5).ppf([0.5, 0.025, 0.975])
    assert_allclose([row.estimate, row.low, row.high], expected, atol=0.02 * row.sd)


def test_area_of_importance_samples_is_scaled_height():
    fit = tc.analytic(tc.CurveModel(tc.Peak(5, 1), noise=tc.StudentT(4)), X, add_noise(VOIGT, 0.05))
    table = fit.summary()
    assert_allclose(table.loc["area"], np.sqrt(2 * np.pi) * table.loc["height"], rtol=1e-6)


def test_repeated_terms_have_numbered_quantities_and_no_constant_rows():
    fit = fit_least_squares(tc.Peak(3, 0.7) + tc.Peak(7), TWO_PEAKS)
    assert list(fit.summary().index[-4:]) == ["noise_sd", "area_1", "area_2", "fwhm_2"]
    ratio = fit.derived(lambda area_1, area_2: area_1 / area_2).iloc[0]
    assert abs(ratio.estimate + 0.7 / 0.8) < 4 * ratio.sd < 0.3


def test_user_parameter_keeps_its_name():
    fit = fit_least_squares(tc.Sinusoid() + tc.Nonlinear(lambda x, amplitude: amplitude * x), WAVE + 5 * X)
    assert_allclose(fit.summary().estimate[["amplitude", "sinusoid_amplitude", "phase"]], [5, 2, 1], atol=0.1)


def test_argument_with_default_does_not_match_quantity():
    assert fit_least_squares(tc.Sinusoid(), WAVE).derived(
        lambda period, phase=0: period + phase
    ).estimate.item() == pytest.approx(1.7, abs=0.02)
