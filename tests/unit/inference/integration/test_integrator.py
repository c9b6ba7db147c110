"""The integrator against closed forms, dense grids and mpmath. benchmarks/integration.py is the full study."""

import mpmath
import numpy as np
import pytest
from helpers.log_densities import compute_normal_log_density
from oracles.known_densities import KNOWN_DENSITIES, make_density
from oracles.nist_nonlinear import load_nist_metadata, make_nist_density
from scipy.special import ndtr
from studies.integration_accuracy import LOG_EVIDENCE_TOLERANCE, compute_error_bound
from support import requires_reference_data

from truecurve.common import progress
from truecurve.inference.integration import importance
from truecurve.inference.integration.integrator import integrate
from truecurve.inference.integration.result import MAX_TRUSTED_ERROR, TARGET_ERROR

PROBLEM_NAMES = [
    "Gaussian, 6",
    "Gaussian, 12",
    "skewed, 2",
    "skewed, 5",
    "log scale, expensive, 1",
    "eight schools, expensive, 2",
    "log scales, expensive, 4",
    "Student-t₅, 4",
    "kinked, 1",
    "kinked, 2",
    "flat top, 4",
    "thin banana, turned, 5",
    "funnel, 3",
    "two modes, 1",
    "three modes, 8",
]


@pytest.fixture(scope="module")
def gaussian():
    return integrate(make_density(3, compute_normal_log_density))


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEM_NAMES)
def test_reported_error_bounds_actual_error(name):
    problem = KNOWN_DENSITIES[name]()
    integral = integrate(problem.density)
    assert integral.error <= (MAX_TRUSTED_ERROR if "expensive" in name else TARGET_ERROR)
    assert problem.compute_errors(integral).max() <= compute_error_bound(integral.error)
    assert integral.log_evidence == pytest.approx(problem.log_evidence, abs=LOG_EVIDENCE_TOLERANCE)
    assert integral.weights.sum() == pytest.approx(1)


def test_expensive_univariate_density_matches_mpmath_with_few_evaluations():
    batch_sizes = []

    def compute_log_density(x):
        batch_sizes.append(len(x))
        return 0.7 * x[:, 0] - 1.3 * np.log1p(np.exp(2 * x[:, 0]))

    def compute_moment(power):
        return float(
            mpmath.quad(lambda x: x**power * mpmath.exp(0.7 * x) / (1 + mpmath.exp(2 * x)) ** 1.3, limits)
        )

    limits = [-100, -10, 0, 10, 100]
    integral = integrate(make_density(1, compute_log_density, cost=1000))
    points, weights = integral.compressed_rule
    assert sum(batch_sizes) < 1000
    assert len(weights) < 100
    assert integral.log_evidence == pytest.approx(np.log(compute_moment(0)), abs=1e-6)
    assert weights @ points[:, 0] ** 2 == pytest.approx(compute_moment(2) / compute_moment(0), rel=1e-3)


def test_few_nodes_integrate_smooth_function():
    integral = integrate(make_density(4, compute_normal_log_density))
    points, weights = integral.compressed_rule
    assert len(weights) < 1000
    assert weights.min() > 0
    assert weights @ ndtr(points @ [0.5, -0.3, 0.2, 0.6] - 1) == pytest.approx(
        ndtr(-1 / np.sqrt(1.74)), abs=2e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("log_density", "message"),
    [
        (lambda x: -(x[:, 0] ** 2), "error is at least.*Narrower priors"),
        (lambda x: 1e40 * compute_normal_log_density(x - 1), "rounding dominates its shape"),
        (lambda x: np.log(-1 - x[:, 0] ** 2), "zero or undefined at every point"),
        (lambda x: compute_normal_log_density(x).sum(), "a log density for each"),
    ],
)
def test_nonintegrable_density_raises(log_density, message):
    with pytest.raises(ValueError, match=message):
        integrate(make_density(2, log_density, cost=100))


@pytest.mark.slow
def test_exhausted_budget_reports_error_as_lower_bound(monkeypatch, gaussian):
    monkeypatch.setattr(importance, "MAX_SAMPLE_SIZE", 4096)
    integral = integrate(KNOWN_DENSITIES["kinked, 6"]().density)
    assert integral.error > MAX_TRUSTED_ERROR
    assert "error of at least" in integral.describe()
    assert "error of about" in gaussian.describe()


def test_seed_determines_result(gaussian):
    assert np.array_equal(integrate(make_density(3, compute_normal_log_density)).weights, gaussian.weights)
    assert (
        integrate(make_density(3, compute_normal_log_density), seed=1).log_evidence != gaussian.log_evidence
    )


@pytest.mark.slow
@requires_reference_data
@pytest.mark.parametrize("name", ["Chwirut2", "MGH17", "Rat43"])
def test_nist_posterior_reaches_target_error_and_covers_certified_values(name):
    facts, integral = load_nist_metadata()[name], integrate(make_nist_density(name))
    assert integral.error <= TARGET_ERROR
    for index, (key, (low, high)) in enumerate(facts["ranges"].items()):
        marginal = integral.compute_marginal(low * (high / low) ** ndtr(integral.points[:, index]))
        assert abs(marginal.to_normal_scores(facts["estimates"][int(key[1]) - 1])) < 2


def test_progress_bar_appears_only_for_slow_work_in_terminal(monkeypatch, capsys):
    def capture_stderr(delay, **options):
        monkeypatch.setattr(progress, "DISPLAY_DELAY", delay)
        integrate(make_density(3, compute_normal_log_density), **options)
        return capsys.readouterr().err

    assert not capture_stderr(delay=0)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "Integrating" in capture_stderr(delay=0)
    assert not capture_stderr(delay=0, progress=False)
    assert not capture_stderr(delay=1000)
