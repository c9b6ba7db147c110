"""Tracing of user functions into PyMC graphs."""

import numpy as np
import pytest
from helpers.additive_noise import add_noise
from helpers.user_function_models import TAU_PRIOR, X, build_model

import truecurve as tc
from truecurve.models.pymc import nonlinear as shapes

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")


def evaluate_with_where(x, a, tau):
    return a * np.exp(-(x - 2) / tau, out=np.zeros_like(x), where=x > 2)


def evaluate_with_out(x, a, tau):
    y = np.exp(-x / tau)
    np.maximum(y, 0.15, out=y)
    return a * y


def evaluate_with_alias(x, a, tau):
    y, doubled = np.exp(-x / tau), tau
    alias = y
    alias *= x - x.min() + 1
    doubled += tau
    y[:3] = 1 / doubled + tau
    return a * y


@pytest.mark.slow
@pytest.mark.parametrize("function", [evaluate_with_where, evaluate_with_out, evaluate_with_alias])
def test_pymc_curve_matches_function_with_in_place_operations(function):
    model = tc.CurveModel(tc.Nonlinear(function, tau=TAU_PRIOR), alpha=1e-3)
    pymc_model = model.to_pymc(X, add_noise(function(X, 5, 3), 0.1))
    actual = pymc_model["curve"].eval({"w": np.array([5.0]), "tau": 3.0}, mode="FAST_COMPILE")
    np.testing.assert_allclose(actual, function(X, 5, 3), rtol=1e-12)


def evaluate_with_view(x, a, tau):
    y = np.exp(-x / tau)
    view = y[...]
    view += 0.1
    return a * y


@pytest.mark.slow
@pytest.mark.parametrize("method", [tc.sample, tc.find_map, tc.CurveModel.to_pymc])
def test_graph_mismatch_is_rejected(method):
    with pytest.raises(ValueError, match="traced graph gives other values"):
        method(build_model(evaluate_with_view, tau=TAU_PRIOR), X, add_noise(evaluate_with_view(X, 5, 3), 0.1))


@pytest.mark.slow
@pytest.mark.parametrize("plain", [False, True])
def test_sample_rejects_graph_mismatch_near_mode(plain):
    def evaluate_decay(x, a, tau):
        y = np.exp(-x / tau)
        view = y[...]
        view += 0.01 * np.maximum(0.2 - abs(tau - 2), 0)
        return a * y

    with pytest.raises(ValueError, match="traced graph gives other values"):
        tc.sample(
            build_model(evaluate_decay, tau=TAU_PRIOR),
            X,
            add_noise(evaluate_decay(X, 5, 2), 0.05),
            plain=plain,
        )


@pytest.mark.slow
def test_sample_raises_on_failed_density_audit(monkeypatch):
    monkeypatch.setattr(shapes, "_check_graph", lambda *_: None)
    with pytest.raises(ValueError, match="differs from that of the function"):
        tc.sample(
            build_model(evaluate_with_view, tau=TAU_PRIOR),
            X,
            add_noise(evaluate_with_view(X, 5, 3), 0.1),
            draws=20,
            seed=0,
        )
