"""Tests of residuals that check the model against the data."""

import numpy as np
import pytest
from studies.noise_processes import draw_ar1_chains
from support import make_sine_data

import truecurve as tc

LINE = tc.CurveModel(tc.Polynomial(1))


@pytest.mark.parametrize("row_count", [200, 50_000])
@pytest.mark.parametrize(
    ("kind", "draw_noise"),
    [
        ("trend", lambda x, rng: rng.normal(size=len(x)) + 20 * (x - 0.5) ** 2),
        ("spread", lambda x, rng: rng.normal(0, 0.2 + x)),
        ("outliers", lambda x, rng: rng.normal(size=len(x)) + 12 * (np.arange(len(x)) % 100 == 50)),
        ("serial", lambda x, rng: draw_ar1_chains(rng, (1, len(x), 1), 0.6).ravel()),
    ],
)
def test_each_misfit_kind_warns(kind, draw_noise, row_count):
    x = np.linspace(0, 1, row_count)
    with pytest.warns(tc.ModelWarning, match="contradict the model") as records:
        fit = tc.analytic(LINE, x, x + draw_noise(x, np.random.default_rng(0)))
    assert records[0].filename == __file__
    assert kind in fit.residuals.findings
    assert "Model check" in str(fit)
    if kind == "serial":
        assert float(fit.residuals.findings[kind].split(" at ")[1][:4]) == pytest.approx(0.6, abs=0.15)


def test_single_outlier_in_ten_rows_is_detected():
    x = np.arange(10.0)
    t = x + np.random.default_rng(0).normal(0, 0.1, 10) + 5 * (x == 4)
    assert "at x = 4" in tc.analytic(LINE, x, t).residuals.findings["outliers"]


def test_wrong_fixed_noise_level_is_detected():
    for beta in (1, 100):
        fit = tc.analytic(tc.CurveModel(tc.Polynomial(5), alpha=1e-4, beta=beta), *make_sine_data(60))
        assert "level" in fit.residuals.findings


def test_order_of_tied_rows_is_not_serial_correlation():
    x = np.repeat(np.arange(20.0), 10)
    t = x + np.sort(np.random.default_rng(0).normal(size=(20, 10))).ravel()
    assert "serial" not in tc.analytic(LINE, x, t).residuals.findings
