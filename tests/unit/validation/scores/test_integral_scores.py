"""Verdicts against an integral. The draws come from known transforms that the integrator does not use."""

from dataclasses import replace

import numpy as np
import pytest
from studies.verdict_rates import TARGET_TRANSFORMS, build_integrated_reference

import truecurve as tc
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.integrator import integrate
from truecurve.validation.hypothesis_tests.decision import decide_verdict
from truecurve.validation.scores.integral import QuantityValues, score_integral


def draw_normal(seed, size, draws=1000):
    return np.random.default_rng(seed).standard_normal((4, draws, size))


def compute_verdict(scores):
    _, chains, draws = scores.groups["parameters"].scores.shape
    return decide_verdict(tc.Verdict("inconclusive", (), chains, draws, 1, 0.01), scores, ())


@pytest.fixture(scope="module")
def log_tau():
    """tau is Exponential(1)."""
    density = Density(("log tau",), lambda u: u[:, 0] - np.exp(u[:, 0]), lambda z: 3 * z)
    return integrate(density, progress=False)


def score_tau(integral, tau):
    def compute_quantities(values):
        return np.array([values, np.ones_like(values), np.maximum(values, 0.5)])

    quantities = QuantityValues(
        ("tau", "one", "floored"), compute_quantities(np.exp(integral.points[:, 0])), compute_quantities(tau)
    )
    with np.errstate(invalid="ignore"):
        theta = np.log(tau)[..., None]
    return score_integral(integral, theta, {"parameters": quantities})


@pytest.fixture
def tau():
    return np.random.default_rng(0).exponential(size=(4, 2000))


def test_quantities_with_point_masses_are_excluded(log_tau, tau):
    assert list(compute_verdict(score_tau(log_tau, tau)).table.quantity) == ["tau"]


def test_unvisited_tail_is_reported_in_model_variable(log_tau, tau):
    truncated = compute_verdict(score_tau(log_tau, 0.117 + tau))
    assert "The draws never go below tau = 0.117, where the posterior has 11%." in truncated.diagnosis


def test_draws_outside_support_disagree(log_tau, tau):
    assert compute_verdict(score_tau(log_tau, tau - 0.02)).verdict == "disagrees"


def test_large_mean_error_is_reported_in_model_variable(log_tau, tau):
    shifted = compute_verdict(score_tau(log_tau, 50 + tau))
    assert shifted.verdict == "disagrees"
    assert shifted.diagnosis[0] == "The mean of tau is 50 sd too high."


@pytest.mark.slow
def test_reference_error_widens_tests_and_margins(log_tau):
    scores = score_tau(log_tau, 1.012 * np.random.default_rng(0).exponential(size=(4, 100_000)))
    exact, inexact = (
        compute_verdict(replace(scores, error=0.0)),
        compute_verdict(replace(scores, error=0.008)),
    )
    assert (exact.verdict, inexact.verdict) == ("disagrees", "agrees")
    assert inexact.errors["parameters"].mean_bound > exact.errors["parameters"].mean_bound + 0.008


def test_untrusted_reference_can_reject_but_not_agree(log_tau):
    tau, inexact = np.random.default_rng(0).exponential(size=(4, 5000)), replace(log_tau, error=0.011)
    verdict = compute_verdict(score_tau(inexact, tau))
    assert (verdict.verdict, verdict.draws_needed) == ("consistent", None)
    assert "the reference's own error is at least 0.011 sd" in verdict.diagnosis[0]
    assert compute_verdict(score_tau(inexact, 2 * tau)).verdict == "disagrees"


@pytest.mark.parametrize(
    ("centres", "message"),
    [([5, 5, 5, 5], "never visit the mode near theta[0] = -"), ([5, 5, 5, -5], "25.0% of the draws")],
)
def test_chains_confined_to_modes_are_inconclusive(centres, message):
    draws = draw_normal(0, 2)
    draws[..., 0] += np.array(centres)[:, None]
    verdict = tc.validate(draws, build_integrated_reference("two modes"))
    assert (verdict.verdict, verdict.draws_needed) == ("inconclusive", None)
    assert "has 2 modes, and the chains never cross" in verdict.diagnosis[0]
    assert message in " ".join(verdict.diagnosis)


def test_wrong_mode_weight_is_rejected_if_chains_mix():
    draws = TARGET_TRANSFORMS["modes"](draw_normal(0, 2) + np.array([0.25, 0]))
    verdict = tc.validate(draws, build_integrated_reference("two modes"))
    assert verdict.tests.set_index("test").result["share of each mode"] == "rejects"
