"""Residual findings identify the type of misfit and suggest a noise model."""

import numpy as np
import pytest
from oracles.reference_data import CLASSIC_DATASETS, load_classic_problem
from studies.noise_models import SLOPE_COVERAGE_CASES
from support import make_sine_data, requires_reference_data

import truecurve as tc


@pytest.mark.parametrize("name", ["AR(1) at 0.8", "Growing tenfold"])
def test_suggested_noise_model_removes_findings(name):
    (noise, draw_noise), x = SLOPE_COVERAGE_CASES[name], np.linspace(0, 1, 200)
    t = x + draw_noise(np.random.default_rng(0), x)
    with pytest.warns(tc.ModelWarning, match=rf"noise={type(noise).__name__}\(\)"):
        tc.analytic(tc.CurveModel(tc.Polynomial(1)), x, t)
    assert not tc.analytic(tc.CurveModel(tc.Polynomial(1), noise=noise), x, t).residuals.findings


X, T = make_sine_data(300, noise=0.1)
SPLINE = tc.CurveModel(tc.Spline(10))


def test_underestimated_sigma_suggests_scatter():
    assert "noise=Scatter()" in tc.analytic(SPLINE, X, T, sigma=0.05).residuals.findings["level"]


def test_scatter_removes_findings_of_underestimated_sigma():
    model = tc.CurveModel(tc.Spline(10), noise=tc.Scatter())
    assert not tc.analytic(model, X, T, sigma=0.05).residuals.findings


def test_outlier_suggests_student_t():
    t = T + 3 * (np.arange(len(X)) == 100)
    assert "noise=StudentT()" in tc.analytic(SPLINE, X, t).residuals.findings["outliers"]


def test_unresolved_peak_is_reported_as_trend():
    findings = tc.analytic(SPLINE, X, T + 3 * np.exp(-(((X - 0.4) / 0.008) ** 2))).residuals.findings
    assert "outliers" not in findings
    assert "near x = 0.40" in findings["trend"]
    assert "more knots" in findings["trend"]


def test_negligible_noise_level_mismatch_is_not_reported():
    x, t = np.linspace(0, 1, 100_000), np.random.default_rng(0).normal(size=100_000)
    assert not tc.analytic(tc.CurveModel(tc.Polynomial(1), noise_sd=0.97), x, t).residuals.findings


def test_noise_level_mismatch_is_reported_with_ratio():
    x, t = np.linspace(0, 1, 100_000), np.random.default_rng(0).normal(size=100_000)
    model = tc.CurveModel(tc.Polynomial(1), noise_sd=t.std() / 1.11)
    fit = tc.analytic(model, x[:9999], t[:9999] * t.std() / t[:9999].std())
    assert "1.11 times" in fit.residuals.findings["level"]


@pytest.mark.slow
@requires_reference_data
@pytest.mark.parametrize("name", CLASSIC_DATASETS)
def test_classic_data_set_has_expected_findings(name):
    findings = tc.analytic(*load_classic_problem(name)).residuals.findings
    assert {"mcycle": {"spread"}, "lidar": {"spread"}, "co2": {"serial"}}.get(name, set()) <= set(findings)
    assert name != "cars" or not findings
