"""Noise models that downweight rows must not collapse onto the tied values of rounded t."""

import numpy as np
import pytest
from helpers.rounded_readings import MODEL, READINGS, X
from numpy.testing import assert_allclose
from scipy import special, stats

import truecurve as tc
from truecurve.models.likelihoods.resolution import estimate_resolution

NOISE = np.random.default_rng(0).normal(size=12)
ROUNDING_SD = 12**-0.5


@pytest.fixture(scope="module")
def rounded_fit():
    return tc.analytic(MODEL, X, READINGS)


@pytest.mark.parametrize(
    ("t", "expected"),
    [
        pytest.param(READINGS, 1, id="integers"),
        pytest.param(READINGS + 1e9, 1, id="large offset"),
        pytest.param((READINGS - 32) * 5 / 9, 5 / 9, id="converted units"),
        pytest.param((READINGS / 10).astype("float32").astype(float), 0.1, id="float32"),
        pytest.param(READINGS + 1e-9 * NOISE, 1, id="near-ties"),
        pytest.param(np.array([5, 5, 5, 8, 1.0]), 1, id="no adjacent levels"),
        pytest.param(np.array([5, 5, 5, 1000.0]), 1, id="one outlier"),
        pytest.param(np.array([5, 5, 5, 6]) / 3, 1 / 3, id="two converted levels"),
        pytest.param(NOISE.round(3), 0.001, id="decimals"),
        pytest.param(NOISE, 0, id="continuous"),
        pytest.param(np.append(NOISE, NOISE), 0, id="duplicated rows"),
        pytest.param(np.append(NOISE / 100, [9999, -9999]), 0, id="fill values"),
        pytest.param(1e7 + np.append(NOISE / 1000, [100, -100]), 0, id="precise with outliers"),
    ],
)
def test_resolution_is_estimated(t, expected):
    assert estimate_resolution(t) == pytest.approx(expected, rel=1e-4)


def test_student_t_interval_approximates_interval_censored_likelihood(rounded_fit):
    means, scales = np.linspace(4, 6, 401), np.geomspace(0.01, 10, 80)[:, None]
    survival = stats.t(4, scale=scales).sf
    log_likelihood = sum(
        count * np.log(survival(abs(value - means) - 0.5) - survival(abs(value - means) + 0.5))
        for value, count in zip(*np.unique(READINGS, return_counts=True), strict=True)
    )
    expected = np.interp([0.025, 0.975], special.softmax(log_likelihood).sum(axis=0).cumsum(), means)
    assert_allclose(np.ravel(rounded_fit.predict(0).curve_interval()), expected, atol=0.08)


def test_find_map_scale_is_half_step():
    assert tc.find_map(MODEL, X, READINGS).beta ** -0.5 == pytest.approx(0.5)


def test_pymc_model_excludes_scale_below_half_step():
    import pymc as pm

    scale = MODEL.to_pymc(X, READINGS)["noise_sd"]
    below, above = pm.logp(scale, np.array([0.49, 0.51])).eval(mode="FAST_COMPILE")
    assert below == -np.inf < above


def test_student_t_slope_sd_exceeds_rounding_limit():
    t = X**2 + 20 * (X == 3)
    fit = tc.analytic(tc.CurveModel(tc.Polynomial(2), noise=tc.StudentT()), X, t)
    assert fit.derivative(5.5).sd[0] > ROUNDING_SD / np.sqrt(np.sum((X - 5.5) ** 2))


def test_fine_rounding_leaves_student_t_evidence_unchanged():
    continuous, rounded = (tc.analytic(MODEL, X, t) for t in (NOISE, NOISE.round(3)))
    assert rounded.log_evidence == pytest.approx(continuous.log_evidence, abs=0.01)


def test_explicit_scale_prior_below_rounding_sd_is_reported():
    model = tc.CurveModel(tc.Polynomial(0), noise=tc.StudentT(), noise_sd=tc.LogUniform(1e-4, 1))
    with pytest.warns(tc.ModelWarning, match="rounded to steps of 1"):
        tc.analytic(model, np.arange(36), np.tile(READINGS, 3))


def test_varying_noise_keeps_rounding_sd_on_constant_run():
    x = np.arange(60.0)
    t = np.round(5 + np.random.default_rng(0).normal(size=60) * np.maximum(x - 25, 0) / 8)
    fit = tc.analytic(tc.CurveModel(tc.Polynomial(0), noise=tc.Varying(2)), x, t)
    assert fit.noise_sd(5).mean[0] == pytest.approx(ROUNDING_SD, rel=0.05)
    assert not fit.residuals.findings
