"""With thousands of rows, the sampler reduces them or interpolates over θ. The raw rows are the oracle."""

import numpy as np
import pytest
from support import assert_nuts_agrees

import truecurve as tc
from truecurve.models.nonlinear import surrogate
from truecurve.models.nonlinear.surrogate import interpolate_row_sums

pytestmark = pytest.mark.statistical
X = np.linspace(0, 10, 3000)


@pytest.mark.slow
@pytest.mark.parametrize("sd_ratio", [10, 1e5])
def test_varying_noise_passes_audit_of_raw_rows(sd_ratio):
    t = np.random.default_rng(0).normal(1 + X, sd_ratio ** (np.cos(np.pi * X / 10) / 2))
    fit = assert_nuts_agrees(tc.CurveModel(tc.Polynomial(1), noise=tc.Varying()), X, t)
    assert fit.run.audit.passed


@pytest.mark.slow
def test_interpolated_weights_match_direct_evaluation(monkeypatch):
    model, t = tc.CurveModel(tc.Peak()), np.random.default_rng(0).normal(np.exp(-((X - 4) ** 2)), 0.1)
    assert_nuts_agrees(model, X, t)
    fit = tc.sample(model, X, t, draws=500, seed=0)
    monkeypatch.setattr(surrogate, "_MIN_INTERPOLATED_ROWS", np.inf)
    expected = tc.sample(model, X, t, draws=500, seed=0)
    assert (np.abs(fit.draws.weights - expected.draws.weights) < 1e-4 * expected.weight_sd).all()


@pytest.mark.parametrize(("function", "max_evaluation_count"), [(np.exp, 100), (np.abs, 4100)])
def test_row_sums_are_interpolated_only_where_smooth(function, max_evaluation_count):
    points, counts = np.random.default_rng(0).normal(0, 0.01, 4000), []

    def compute(values):
        counts.append(len(values["a"]))
        return function(values["a"])[:, None]

    actual = interpolate_row_sums(compute, {"a": points}, row_count=5000)
    np.testing.assert_allclose(actual[:, 0], function(points), atol=1e-10)
    assert sum(counts) < max_evaluation_count
