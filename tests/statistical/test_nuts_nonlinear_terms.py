"""NUTS against the reference posterior for nonlinear terms."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.shape_problems import DECAY, X
from support import assert_nuts_agrees

import truecurve as tc
from truecurve.inference.algorithms import build_latent_model
from truecurve.inference.latent.varying_columns import VaryingColumnsModel
from truecurve.inference.preparation import prepare_data
from truecurve.models.data.rows import as_rows

pytestmark = pytest.mark.statistical


@pytest.mark.slow
def test_heavy_tailed_parameter_is_warped_and_nuts_agrees():
    x, model = np.array([1.0, 2, 3, 5, 7, 10]), tc.CurveModel(tc.Decay(intercept=False))
    t = 5 * np.exp(-x / 6) + np.array([0.9, -1.1, 0.4, -0.7, 0.8, -0.3])
    data = prepare_data(model, as_rows(x, t))
    assert list(build_latent_model(data).build_approximation(data, at_mode=False).warps) == ["lifetime"]
    assert_nuts_agrees(model, x, t)


def evaluate_even_decay(x, a, k, floor):
    return a * np.exp(-np.maximum(k**2 * x, 0)) + floor


def build_bimodal_model():
    # The range is asymmetric because a symmetric range would be folded onto k > 0.
    return tc.CurveModel(tc.Nonlinear(evaluate_even_decay, k=tc.Uniform(-2, 2.001)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_methods_agree_and_validate_detects_shifted_parameter():
    model = tc.CurveModel(tc.Nonlinear(evaluate_even_decay, k=tc.Uniform(0, 2)))
    fit, exact = assert_nuts_agrees(model, X, DECAY), tc.analytic(model, X, DECAY)
    mode, table = tc.find_map(model, X, DECAY).summary(), exact.summary()
    assert np.all(np.abs(mode.estimate - table.estimate)[:3] < 0.1 * table.sd[:3])
    tree = fit.idata.copy(deep=True)
    tree.posterior["k"] = tree.posterior["k"] + 0.3 * table.sd["k"]
    assert tc.validate(tree, exact).verdict == "disagrees"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_mode_missed_by_sampler_gives_inconclusive_verdict():
    """One plain chain ends its tuning in either mode, and stays there."""
    model = build_bimodal_model()
    with pytest.warns(tc.SamplingWarning, match="about 50%"):
        fit = tc.sample(model, X, DECAY, chains=1, draws=8000, seed=1, plain=True)
    verdict = tc.validate(fit, tc.analytic(model, X, DECAY))
    assert verdict.verdict == "inconclusive"
    missed_mode = "k = -0.7" if fit.idata.posterior["k"].mean() > 0 else "k = 0.7"
    assert missed_mode in " ".join(verdict.diagnosis)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_mode_missed_by_reference_is_diagnosed(monkeypatch):
    def build_truncated_density(self, build_density=VaryingColumnsModel.build_density):
        """Simulate a mode search that misses the mode at k < 0."""
        density = build_density(self)
        return replace(
            density,
            log_density=lambda points: np.where(points[:, -1] > 0, density.log_density(points), -np.inf),
        )

    model = build_bimodal_model()
    with monkeypatch.context() as patch:
        patch.setattr(VaryingColumnsModel, "build_density", build_truncated_density)
        fit, exact = tc.sample(model, X, DECAY, draws=4000, seed=1), tc.analytic(model, X, DECAY)
    assert "from the prior found a mode near k = -0.7" in tc.validate(fit, exact).diagnosis[0]
