"""The check that compares the graph interpreter with PyTensor on every model."""

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
from pytensor.conditional.op import ifelse
from scipy import stats

import truecurve as tc
from truecurve.validation.pymc_graph import operations, structure, verification


@pytest.fixture
def python_modes_only(monkeypatch):
    """A mismatch is confirmed by compiling with Numba, which takes seconds. One test covers that."""
    monkeypatch.setattr(verification, "MODES", verification.MODES[:-1])


def test_wrong_rule_in_log_density_raises(monkeypatch):
    monkeypatch.setitem(operations._ELEMENTWISE_FUNCTIONS, ps.Clip, np.clip)
    with pm.Model() as model:
        pm.Normal("y", pt.clip(np.array([-1.0, 0.0]), pm.Normal("a"), pm.Normal("b")), 0.5, observed=[1, 1])
    with pytest.raises(ValueError, match=r"evaluates the log density as .* and PyTensor as .* at a = "):
        tc.analytic_from_pymc(model)


@pytest.mark.usefixtures("python_modes_only")
def test_wrong_rule_in_closed_form_raises(monkeypatch):
    monkeypatch.setitem(operations._ELEMENTWISE_FUNCTIONS, ps.Tanh, np.sin)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") * pt.tanh(pm.Data("x", [0.5, 1.0])), observed=[1, 2])
    with pytest.raises(ValueError, match="evaluates the log density as"):
        tc.analytic_from_pymc(model)


@pytest.mark.usefixtures("python_modes_only")
def test_wrong_rule_in_deterministic_raises(monkeypatch):
    monkeypatch.setitem(operations._ELEMENTWISE_FUNCTIONS, ps.Tanh, np.sin)
    with pm.Model() as model:
        pm.Deterministic("bounded", pt.tanh(pm.HalfNormal("a")))
    with pytest.raises(ValueError, match="evaluates bounded as"):
        tc.analytic_from_pymc(model)


@pytest.mark.usefixtures("python_modes_only")
def test_wrong_rule_that_removes_posterior_mass_raises(monkeypatch):
    """The rule is right wherever the wrong posterior has mass, so only the prior's points can show the error."""
    monkeypatch.setitem(
        operations._ELEMENTWISE_FUNCTIONS, ps.Tanh, lambda x: np.where(x > 0, np.tanh(x), np.nan)
    )
    with pm.Model() as model:
        pm.Normal("y", pt.tanh(pm.Normal("a")), 0.1, observed=0.5)
        pm.Normal("z", pt.tanh(pm.Normal("b")), observed=0.0)
    with pytest.raises(ValueError, match="evaluates the log density as nan"):
        tc.analytic_from_pymc(model)


@pytest.mark.usefixtures("python_modes_only")
def test_undefined_gradient_that_removes_posterior_mass_raises(monkeypatch):
    monkeypatch.setattr(structure, "mask_undefined_inputs", lambda output, _: output)
    with pm.Model() as model:
        a, w = pm.Normal("a"), pm.Normal("w", shape=2)
        pm.Normal("y", ifelse(a > 0, w * pt.sqrt(a), w), observed=[0.5, 2])
    with pytest.raises(ValueError, match="evaluates the log density as -inf"):
        tc.analytic_from_pymc(model)


@pytest.mark.usefixtures("python_modes_only")
def test_underflow_in_unrewritten_graph_is_not_a_mismatch():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.math.sigmoid(pm.Normal("a") + 60), observed=0)
    assert tc.analytic_from_pymc(model).log_evidence == pytest.approx(-59.5)  # log E[exp(-60 - a)]


@pytest.mark.usefixtures("python_modes_only")
def test_rounding_error_of_large_values_is_not_a_mismatch():
    with pm.Model() as model:
        mean = 0.1 * (10 * pm.Normal("a", 1e12, 10) + 3) - 0.3
        pm.Laplace("y", mean, 1, observed=1e12 + stats.laplace.ppf((np.arange(40) + 0.5) / 40))
    assert tc.analytic_from_pymc(model).summary().loc["a", "mean"] - 1e12 == pytest.approx(0, abs=0.01)
