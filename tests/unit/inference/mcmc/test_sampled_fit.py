"""The ArviZ tree of a sampled fit, and the sampler's warnings."""

import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc


@pytest.mark.slow
def test_arviz_summary_matches_fit(nuts):
    assert nuts.idata.posterior["w"].dims == ("chain", "draw", "weight")
    summary = az.summary(nuts.idata, round_to="none")
    assert_allclose(summary["mean"], nuts.weights)
    assert_allclose(summary["sd"], nuts.weight_sd, rtol=1e-3)


@pytest.mark.slow
def test_arviz_plots_idata(nuts):
    weight_subset = {"coords": {"weight": ["constant", "x"]}}
    for plot, options in (
        (az.plot_trace, weight_subset),
        (az.plot_rank, weight_subset),
        (az.plot_pair, weight_subset),
        (az.plot_energy, {}),
    ):
        assert plot(nuts.idata, **options).viz["figure"].item().axes


@pytest.mark.slow
def test_low_ess_warning_suggests_more_draws(textbook):
    with pytest.warns(tc.SamplingWarning, match=r"ESS is .* raise draws"):
        tc.sample(*textbook, draws=20, seed=0)


@pytest.mark.slow
def test_divergence_warning_suggests_higher_target_accept():
    with pytest.warns(tc.SamplingWarning, match="diverged: raise target_accept"):
        tc.sample(tc.CurveModel(tc.Polynomial(9)), *make_sine_data(4), target_accept=0.05, seed=0)


@pytest.mark.slow
def test_maximum_tree_depth_warns(textbook):
    problem = tc.CurveModel(tc.Polynomial(2), alpha=1e-12, beta=11.1), np.arange(2000, 2010), textbook[2]
    with pytest.warns(tc.SamplingWarning, match="maximum tree depth"):
        tc.sample(*problem, plain=True, draws=100, seed=0)
