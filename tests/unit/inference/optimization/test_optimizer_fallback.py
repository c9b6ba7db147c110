"""The optimizer's fallback attempts."""

import pytest
from helpers.threaded_fits import make_line_problem

import truecurve as tc
from truecurve.inference.optimization import optimizer as optimiser


@pytest.mark.slow
def test_newton_fallback_reaches_mode_without_first_attempt(monkeypatch):
    _, x, t = make_line_problem()
    robust_model = tc.CurveModel(tc.Polynomial(3), noise=tc.StudentT())
    expected = tc.find_map(robust_model, x, t)
    monkeypatch.setattr(optimiser, "_ATTEMPTS", optimiser._ATTEMPTS[1:])
    assert tc.find_map(robust_model, x, t).weights == pytest.approx(expected.weights, abs=1e-4)
