"""Default priors and ranges of nonlinear terms. benchmarks/nonlinear_accuracy.py has the full studies."""

import numpy as np
import pytest
from helpers.additive_noise import add_noise
from oracles.nonlinear_problems import CURVE_FAMILIES, draw_nonlinear_problem, evaluate_gaussian
from oracles.scipy_least_squares import compare_with_scipy
from scipy import special, stats

import truecurve as tc
from truecurve.models.nonlinear.scans import find_max_frequency

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
X = np.linspace(0, 10, 30)


def summarize_fit(basis, x, t, method=tc.analytic):
    return method(tc.CurveModel(basis), x, t).summary()


@pytest.mark.parametrize("name", CURVE_FAMILIES)
def test_default_fit_matches_scipy_started_at_truth(name):
    """The first problem of each family with 40 rows."""
    problem = next(
        candidate for index in range(100) if len((candidate := draw_nonlinear_problem(name, index)).x) == 40
    )
    outcome = compare_with_scipy(problem)
    assert outcome.reaches_minimum
    assert max(outcome.median_shifts.values(), default=0) < (0.5 if outcome.is_all_determined else 2)


def evaluate_decay(x, height, lifetime, level):
    return level + height * np.exp(-x / lifetime)


@pytest.mark.parametrize("has_sigma", [False, True])
@pytest.mark.parametrize("is_user_function", [False, True])
def test_evidence_matches_explicit_g_prior(is_user_function, has_sigma):
    """t ~ N(mean, σ²I + g P), where P projects on the columns and g = 100 Σ(t - mean)², in units of sigma."""
    sigma = np.linspace(0.05, 0.2, 30) if has_sigma else np.full(30, 0.1)
    t, lifetimes = add_noise(evaluate_decay(X, 3, 2, 40), sigma), np.geomspace(1, 4, 801)
    mean = np.average(t, weights=sigma**-2)
    scores, log_likelihoods = (t - mean) / sigma, []
    for lifetime in lifetimes:
        basis = np.linalg.qr(np.column_stack([np.ones(30), np.exp(-X / lifetime)]) / sigma[:, None]).Q
        covariance = np.eye(30) + 100 * (scores @ scores) * basis @ basis.T
        log_likelihoods.append(stats.multivariate_normal(cov=covariance).logpdf(scores) - np.log(sigma).sum())
    expected = special.logsumexp(log_likelihoods) + np.log(np.log(4) / 800 / np.log(500))
    prior = tc.LogUniform(0.1, 50)
    basis = tc.Nonlinear(evaluate_decay, lifetime=prior) if is_user_function else tc.Decay(prior)
    model = tc.CurveModel(basis, noise_sd=None if has_sigma else 0.1)
    fit = tc.analytic(model, X, t, sigma=sigma if has_sigma else None)
    assert fit.log_evidence == pytest.approx(expected, abs=2e-3)


def test_shift_of_t_changes_only_constant():
    t, basis = (
        add_noise(evaluate_decay(X, 3, 2, 0), 0.1),
        tc.Nonlinear(evaluate_decay, lifetime=tc.Uniform(0.1, 9)),
    )
    fit, shifted = (tc.analytic(tc.CurveModel(basis), X, t + shift) for shift in (0, 1e5))
    assert shifted.log_evidence == pytest.approx(fit.log_evidence, abs=1e-4)
    np.testing.assert_allclose(shifted.weights - [0, 1e5], fit.weights, atol=1e-4)


def test_collinear_linear_parameters_match_least_squares():
    x = np.linspace(293, 313, 8)
    t = add_noise(20 - 6000 / x, 0.08)
    line, row = (
        stats.linregress(1 / x, t),
        summarize_fit(tc.Nonlinear(lambda x, a, b: a + b / x), x, t).loc["b"],
    )
    assert row.estimate == pytest.approx(line.slope, abs=0.01 * line.stderr)
    assert row.sd == pytest.approx(line.stderr, rel=0.15)


def test_nearly_collinear_decays_cover_true_height():
    t = add_noise(100 * (np.exp(-0.5 * X) - np.exp(-0.6 * X)), 0.02)
    row = summarize_fit(tc.Decay(intercept=False) + tc.Decay(intercept=False), X, t).loc["height_2"]
    assert row.low < 100 < row.high


@pytest.mark.parametrize("method", [tc.analytic, tc.maximum_likelihood])
@pytest.mark.parametrize(
    ("basis", "curve", "name", "truth"),
    [
        (tc.Decay(intercept=False), 100 * np.exp(-X / 1000), "lifetime", 1000),
        (tc.Peak(), 30 * evaluate_gaussian(X, 11, 1.5), "centre", 11),
        (tc.Peak(), 30 * evaluate_gaussian(X, 4, 6), "width", 6),
        (tc.Sinusoid(), 30 * np.sin(2 * np.pi * X / 25), "period", 25),
        (tc.PowerLaw(), 30 * (X / 10) ** 8, "exponent", 8),
    ],
    ids=["lifetime", "centre", "width", "period", "exponent"],
)
def test_default_range_does_not_truncate_true_value(basis, curve, name, truth, method):
    row = summarize_fit(basis, X, add_noise(curve, 0.02), method).loc[name]
    assert abs(row.estimate - truth) < 4 * row.sd < 0.2 * truth


@pytest.mark.parametrize(
    ("x", "period"),
    [
        (np.arange(10_000.0), 4.0),
        (np.arange(30_000.0), 2.01),
        (np.sort(np.random.default_rng(5).uniform(0, 200, 60)), 1.7),
        (np.add.outer(np.arange(40.0), np.random.default_rng(1).uniform(0, 0.2, 6)).ravel(), 0.071),
    ],
    ids=["10,000 rows", "near Nyquist", "uneven", "clustered"],
)
def test_sinusoid_finds_short_period(x, period):
    t = add_noise(np.sin(2 * np.pi * x / period) + 0.1 * np.sin(x / 58), 0.3)
    assert summarize_fit(tc.Sinusoid(), x, t, tc.maximum_likelihood).estimate["period"] == pytest.approx(
        period, rel=3e-3
    )


def test_peak_finds_narrow_feature_in_large_data():
    x = np.arange(30_000.0)
    table = summarize_fit(
        tc.Peak(), x, add_noise(5 * evaluate_gaussian(x, 12_345.3, 0.8), 0.2), tc.maximum_likelihood
    )
    np.testing.assert_allclose(table.estimate[["centre", "width"]], [12_345.3, 0.8], atol=0.15)


@pytest.mark.parametrize("step", [1.0, 0.013, 86_400.0])
@pytest.mark.parametrize("kept_fraction", [1.0, 0.7, 0.2])
def test_max_frequency_on_lattice_is_nyquist(step, kept_fraction):
    indices = np.flatnonzero(np.random.default_rng(0).random(500) < kept_fraction)
    assert find_max_frequency(1e3 + step * indices) == pytest.approx(0.5 / step, rel=1e-6)


@pytest.mark.parametrize("basis", [tc.Peak(), tc.Sinusoid()], ids=str)
def test_evidence_selects_shape_only_if_feature_is_present(basis):
    """The feature's χ² is 50."""
    feature = evaluate_gaussian(X, 4, 0.8) if isinstance(basis, tc.Peak) else np.sin(2 * X)
    models = tc.CurveModel(tc.Polynomial(0)), tc.CurveModel(basis)
    for chi, expected_index in ((50**0.5, 1), (0, 0)):
        t = add_noise(chi * feature / np.linalg.norm(feature - feature.mean()), 1)
        assert np.argmax([tc.analytic(model, X, t).log_evidence for model in models]) == expected_index


@pytest.mark.parametrize("method", [tc.analytic, tc.maximum_likelihood])
def test_decay_on_increasing_data_suggests_growth(method):
    x = np.linspace(0, 10, 12)
    with pytest.warns(tc.ModelWarning, match=r"use Growth\(\)"):
        method(tc.CurveModel(tc.Decay()), x, add_noise(np.exp(x / 15), 0.03))


def test_terms_with_unequal_height_priors_are_not_ordered():
    t = add_noise(5 * (evaluate_gaussian(X, 7, 0.5) - evaluate_gaussian(X, 3, 0.5)), 0.2)
    first, second = (
        tc.analytic(tc.CurveModel(tc.Peak(width=0.5) + tc.Peak(width=0.5), prior=prior, noise_sd=0.2), X, t)
        for prior in (tc.Normal([0, -5, 5], 0.2), tc.Normal([0, 5, -5], 0.2))
    )
    assert first.log_evidence == pytest.approx(second.log_evidence, abs=0.02)
