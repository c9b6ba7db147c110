"""Residual tests seldom reject a correct model, and do not affect the verdict on a sampler."""

import numpy as np
import pytest
from support import make_sine_data

import truecurve as tc

pytestmark = pytest.mark.statistical

LINE = tc.CurveModel(tc.Polynomial(1))


@pytest.mark.slow
def test_redundant_knots_do_not_inflate_false_alarm_rate():
    x, model = np.linspace(0, 1, 30), tc.CurveModel(tc.Spline(20))
    fits = (tc.analytic(model, x, x + np.random.default_rng(seed).normal(0, 0.2, 30)) for seed in range(300))
    assert np.mean([bool(fit.residuals.findings) for fit in fits]) <= 0.05


@pytest.mark.slow
def test_verdict_reports_model_misfit_separately():
    x, t = make_sine_data(200)
    verdict = tc.testing.assert_agrees(
        lambda n, seed: tc.sample(LINE, x, t, draws=n, seed=seed), tc.analytic(LINE, x, t)
    )
    assert "Model check: Trend" in str(verdict)
    assert "about the sampler" in str(verdict)
