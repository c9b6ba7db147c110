"""The run lengths and seeds that `assert_agrees` requests from a sampler."""

import numpy as np
import pytest
from studies.noise_processes import draw_ar1_chains
from support import draw_independent_samples

import truecurve as tc
from truecurve.testing import assert_agrees, targets


def make_autocorrelated_sampler(calls):
    def run_sampler(draws, seed):
        calls.append((draws, seed))
        return draw_ar1_chains(np.random.default_rng(seed), (4, draws, 1), 0.9)

    return run_sampler


def test_inconclusive_run_is_extended():
    calls = []
    verdict = assert_agrees(make_autocorrelated_sampler(calls), tc.Exact(0, 1), length=500)
    lengths, seeds = zip(*calls, strict=True)
    assert lengths[0] == 500 < lengths[-1] == verdict.draws
    assert len(set(seeds)) == len(seeds)
    assert "were inconclusive" in verdict.notes[0]


def test_run_length_is_capped_at_longest():
    calls = []
    with pytest.raises(AssertionError, match="inconclusive"):
        assert_agrees(make_autocorrelated_sampler(calls), tc.Exact(0, 1), length=100, longest=300)
    assert [draws for draws, _ in calls] == [100, 300]


def test_chains_confined_to_one_mode_are_not_extended():
    calls = []

    def sample_one_mode(draws, seed):
        calls.append(draws)
        return np.random.default_rng(seed).normal([5, 0], 1, (4, draws, 2))

    with pytest.raises(AssertionError, match="never visit the mode near a = -5, where the posterior has 30%"):
        assert_agrees(sample_one_mode, targets()["modes"].exact)
    assert len(calls) == 1


def test_rejection_is_retested_on_longer_run_with_new_seed(exact):
    calls = []

    def sample_with_faulty_first_run(draws, seed):
        calls.append((draws, seed))
        return draw_independent_samples(exact, seed, (4, draws)) * (2 if len(calls) == 1 else 1)

    assert "does not confirm" in assert_agrees(sample_with_faulty_first_run, exact, length=500).notes[0]
    assert [draws for draws, _ in calls] == [500, 2000]
    assert calls[0][1] != calls[1][1]


def test_confirmed_rejection_raises(exact):
    with pytest.raises(AssertionError, match="confirms it"):
        assert_agrees(lambda draws, seed: 1.1 * draw_independent_samples(exact, seed, (4, draws)), exact)


def test_inconclusive_array_of_draws_raises(exact):
    with pytest.raises(AssertionError, match="inconclusive"):
        assert_agrees(draw_independent_samples(exact, shape=(2, 100)), exact, level=1e-4)
