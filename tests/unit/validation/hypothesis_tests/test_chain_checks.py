"""Unconverged, duplicated, transposed and many short chains."""

import arviz as az
import numpy as np
import pytest
from helpers.diagnoses import join_diagnosis
from helpers.normal_chains import STANDARD_NORMAL, draw_chains
from numpy.testing import assert_allclose
from scipy import special

import truecurve as tc
from truecurve.validation.hypothesis_tests.chains import (
    compute_split_r_hat,
    estimate_autocorrelation_times,
    has_swapped_axes,
)


def test_large_mean_error_is_reported_before_convergence():
    z = draw_chains() + np.array([0, 50])
    z[0] += 0.5
    verdict = tc.validate(z, STANDARD_NORMAL)
    assert verdict.verdict == "inconclusive"
    assert str(verdict).splitlines()[1] == "The mean of tau is 50 sd too high."
    assert "have not converged" in join_diagnosis(verdict)


def test_unvisited_region_is_reported_before_convergence():
    z, lower_bound = draw_chains(rho=0.97), special.ndtri(0.11)
    z[..., 1] = lower_bound + np.abs(z[..., 1] - lower_bound)
    verdict = tc.validate(2 + 0.5 * z, tc.Exact([2, 2], 0.25 * np.eye(2), labels=["a", "tau"]))
    assert verdict.verdict == "inconclusive"
    assert "The draws never go below tau = 1.39, where the posterior has 11%." in verdict.diagnosis


@pytest.mark.parametrize(
    ("chain_indices", "expected_indices"), [([0, 0, 0, 0], "0, 1, 2, 3"), ([0, 1, 2, 1], "1, 3")]
)
def test_duplicate_chains_are_reported(chain_indices, expected_indices):
    z = draw_chains()[chain_indices]
    merging = z + np.arange(4)[:, None, None] * 0.9 ** np.arange(2000)[:, None]
    for draws in (z, merging):
        verdict = tc.validate(draws, STANDARD_NORMAL)
        assert verdict.verdict == "inconclusive"
        assert verdict.diagnosis[0].startswith(f"Chains {expected_indices} are copies")


@pytest.mark.slow
@pytest.mark.parametrize(("chain_count", "draw_count", "rho"), [(1024, 500, 0.9), (2048, 20, 0.8)])
def test_many_short_chains_reach_verdict(chain_count, draw_count, rho):
    z = draw_chains(shape=(chain_count, draw_count, 2), rho=rho)
    assert tc.validate(z, STANDARD_NORMAL, level=1e-3).verdict == "agrees"
    assert tc.validate(0.9 * z, STANDARD_NORMAL).verdict == "disagrees"
    drifting = z + 2 * np.exp(-4 * np.arange(draw_count) / draw_count)[:, None]
    assert "have not converged" in join_diagnosis(tc.validate(drifting, STANDARD_NORMAL))


def test_required_ess_increases_with_chain_count():
    z = 0.8 * draw_chains(shape=(32, 600, 2), rho=0.9)
    assert "(at least 1,600)" in join_diagnosis(tc.validate(z, STANDARD_NORMAL))
    assert tc.validate(z.reshape(4, -1, 2), STANDARD_NORMAL).verdict == "disagrees"


@pytest.mark.parametrize("shape", [(32, 2000, 2), (500, 200, 2)])
@pytest.mark.parametrize("rho", [-0.5, 0.3, 0.99])
def test_swapped_chain_and_draw_axes_raise(shape, rho):
    z = draw_chains(shape=shape, rho=rho)
    assert not has_swapped_axes(z)
    with pytest.raises(ValueError, match="swapaxes"):
        tc.validate(z.swapaxes(0, 1), STANDARD_NORMAL)


@pytest.mark.slow
def test_autocorrelation_time_and_r_hat_match_theory_and_arviz():
    rho = np.array([-0.3, 0.0, 0.5, 0.8, 0.97])
    series = np.moveaxis(draw_chains(shape=(4, 50_000, 5), rho=rho), -1, 0)
    series = series - series.mean(axis=(1, 2), keepdims=True)
    assert_allclose(
        estimate_autocorrelation_times(series.reshape(5, -1)).time, (1 + rho) / (1 - rho), rtol=0.15
    )
    truncated = series[..., :200] - series[..., :200].mean(axis=(1, 2), keepdims=True)
    assert_allclose(
        compute_split_r_hat(truncated), [az.rhat(chains, method="split") for chains in truncated], rtol=1e-9
    )
