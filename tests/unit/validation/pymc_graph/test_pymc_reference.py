"""The posterior and evidence from `analytic_from_pymc`, against closed forms and quadrature."""

import pickle

import numpy as np
import pymc as pm
import pytest
from helpers.pymc_regressions import GROUPS, ConjugateRegression, X
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from studies.pymc_models import build_zero_sum_model

import truecurve as tc

pytestmark = pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")


INDICATORS = np.eye(24)[GROUPS]


def assert_summary_row_matches(row, distribution, tolerance):
    expected = [distribution.median(), distribution.std(), *distribution.interval(0.9), distribution.mean()]
    assert_allclose(row, expected, rtol=0, atol=tolerance * distribution.std())


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_unknown_noise_regression_matches_conjugate_posterior(unit):
    problem = ConjugateRegression(unit)
    reference = tc.analytic_from_pymc(problem.model)
    pm.set_data({"held": 5 * problem.t}, model=problem.model)  # must not affect the existing reference
    table = reference.summary(0.9)
    assert (reference.gaussian, reference.integrated) == (("w",), ("variance",))
    assert list(table.columns) == ["estimate", "sd", "low", "high", "mean"]
    assert reference.log_evidence == pytest.approx(problem.log_evidence, abs=1e-6)
    assert 0 < reference.error < 0.01
    assert_summary_row_matches(table.loc["variance"], problem.variance, 0.02)
    assert_summary_row_matches(table.loc["w[square]"], problem.compute_marginal(np.eye(3)[2]), 1e-4)
    assert_summary_row_matches(table.loc["at_one"], problem.compute_marginal(np.ones(3)), 1e-4)
    assert table.estimate["sigma"] == pytest.approx(np.sqrt(problem.variance.median()), rel=1e-3)
    ratios = np.divide(*problem.draw_posterior(20_000).T[2:])
    probabilities = [np.mean(ratios < limit) for limit in table.loc["ratio", ["low", "estimate", "high"]]]
    assert_allclose(probabilities, [0.05, 0.5, 0.95], atol=0.01)
    assert tc.validate(problem.draw_posterior(), reference)


def declare_random_walk(scale):
    walk = pm.GaussianRandomWalk("walk", sigma=scale, init_dist=pm.Normal.dist(0, 2), shape=24)
    return walk[GROUPS], lambda s: INDICATORS @ (4 + s**2 * np.minimum(*np.indices((24, 24)))) @ INDICATORS.T


def declare_crossed_effects(scale):
    second_indicators = np.eye(5)[np.arange(72) % 5]
    curve = pm.Normal("u", 0, scale, shape=24)[GROUPS] + second_indicators @ pm.Normal("v", 0, 2, shape=5)
    return curve, lambda s: s**2 * INDICATORS @ INDICATORS.T + 4 * second_indicators @ second_indicators.T


def declare_correlated_slopes(scale):
    effect_covariance, design = np.array([[1, 0.6], [0.6, 2]]), np.column_stack([np.ones(72), X])
    effects = pm.MvNormal("u", np.zeros(2), scale**2 * effect_covariance, shape=(24, 2))
    return (effects[GROUPS] * design).sum(
        axis=1
    ), lambda s: s**2 * (design @ effect_covariance @ design.T) * (INDICATORS @ INDICATORS.T)


def declare_zero_sum(scale):
    return pm.ZeroSumNormal("u", scale, shape=24)[
        GROUPS
    ], lambda s: s**2 * INDICATORS @ (np.eye(24) - 1 / 24) @ INDICATORS.T


def declare_decay(scale):
    curve = pm.Normal("height", 0, 2) * pm.math.exp(-np.abs(X) / scale) + pm.Normal("u", shape=24)[GROUPS]
    return curve, lambda s: 4 * np.exp(-np.add.outer(np.abs(X), np.abs(X)) / s) + INDICATORS @ INDICATORS.T


@pytest.mark.slow
@pytest.mark.parametrize(
    "declare",
    [
        declare_random_walk,
        declare_crossed_effects,
        declare_correlated_slopes,
        declare_zero_sum,
        declare_decay,
    ],
)
def test_evidence_matches_dense_marginal_likelihood(declare):
    t = np.sin(GROUPS / 3) + 0.4 * X + np.random.default_rng(2).normal(0, 0.6, 72)
    with pm.Model() as model:
        curve, covariance = declare(pm.Gamma("scale", 3, 4))
        pm.Normal("t", curve, 0.6, observed=t)
    scales = np.exp(np.linspace(-7, 2.5, 120))
    log_likelihoods = [
        stats.multivariate_normal(cov=covariance(s) + 0.36 * np.eye(72)).logpdf(t) for s in scales
    ]
    log_masses = (
        log_likelihoods
        + stats.gamma(3, scale=1 / 4).logpdf(scales)
        + np.log(scales * np.log(scales[1] / scales[0]))
    )
    reference = tc.analytic_from_pymc(model)
    assert reference.integrated == ("scale",)
    assert reference.log_evidence == pytest.approx(special.logsumexp(log_masses), abs=1e-5)


@pytest.mark.slow
def test_dirichlet_multinomial_matches_conjugate_posterior():
    prior, counts = np.array([1.5, 2, 4]), np.array([7, 0, 3])
    with pm.Model() as model:
        pm.Multinomial("counts", 10, pm.Dirichlet("shares", prior), observed=counts)
    reference = tc.analytic_from_pymc(model)
    assert reference.log_evidence == pytest.approx(
        stats.dirichlet_multinomial(prior, 10).logpmf(counts), abs=1e-5
    )
    assert_summary_row_matches(reference.summary(0.9).loc["shares[1]"], stats.beta(2, 15.5), 0.03)
    draws = np.random.default_rng(0).dirichlet(prior + counts, (4, 2000))
    assert tc.validate(draws, reference)
    assert "constraint on shares" in tc.validate(1.05 * draws, reference).diagnosis[0]


@pytest.mark.parametrize(
    ("declare", "log_likelihood"),
    [
        (lambda w: pm.StudentT("t", nu=300, mu=w, observed=2.0), lambda w: stats.t(300).logpdf(2 - w)),
        (lambda w: pm.Laplace("t", w, 0.7, observed=2.0), lambda w: stats.laplace(w, 0.7).logpdf(2)),
        (
            lambda w: pm.Normal("t", w + 0.001 * w**2, observed=2.0),
            lambda w: stats.norm.logpdf(2 - w - 0.001 * w**2),
        ),
        (
            lambda w: pm.Normal("t", w * pm.Normal("v"), observed=2.0),
            lambda w: stats.norm(0, np.hypot(1, w)).logpdf(2),
        ),
        (lambda w: pm.Bernoulli("t", logit_p=w - 60, observed=1), lambda w: special.log_expit(w - 60)),
    ],
)
def test_nearly_gaussian_variable_is_integrated_numerically(declare, log_likelihood):
    with pm.Model() as model:
        declare(pm.Normal("w"))
    reference = tc.analytic_from_pymc(model)
    evidence = integrate.quad(
        lambda w: np.exp(log_likelihood(w) + stats.norm.logpdf(w)), -9, 9, points=[2], epsabs=0
    )[0]
    assert len(reference.integrated) == 1
    assert reference.log_evidence == pytest.approx(np.log(evidence), abs=2e-3)
    assert "as an integral" in str(reference)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: pm.Flat("w"), "flat prior"),
        (lambda: pm.Normal("w") + 0 * pm.Potential("pull", -(pm.modelcontext(None)["w"] ** 2)), "Potential"),
        (lambda: pm.Normal("w", shape=2, transform=pm.distributions.transforms.ordered).sum(), "ordered"),
    ],
)
def test_unnormalised_prior_has_no_evidence(declare, message):
    with pm.Model() as model:
        pm.Normal("t", declare(), observed=[1.0, 2.0])
    reference = tc.analytic_from_pymc(model)
    assert reference.log_evidence is None
    assert message in str(reference)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (
            lambda w: [pm.StudentT(name, nu=4, mu=w, shape=15) for name in "uv"],
            r"31 unknowns .* limit is 12: w, u \(15\), v \(15\).*validate\(draws, model\)",
        ),
        (lambda w: pm.Normal("u", w, shape=10**5), "100,001 Gaussian unknowns"),
        (
            lambda w: pm.Normal("t", w + pm.Bernoulli("b", 0.5, shape=2), observed=[1.0, 2.0]),
            "2 discrete unknowns",
        ),
        (lambda w: pm.Flat("unused"), "improper"),
        (lambda w: pm.Flat("unused") + pm.HalfNormal("scale"), "improper"),
    ],
)
def test_unsupported_model_raises(declare, message):
    with pm.Model() as model:
        declare(pm.Normal("w"))
    with pytest.raises(ValueError, match=message):
        tc.analytic_from_pymc(model)


def test_zero_sum_normal_has_closed_form_posterior():
    model = build_zero_sum_model()
    t, design = (
        model.rvs_to_values[model["t"]].data,
        np.column_stack([np.ones(30), np.eye(5)[np.arange(30) % 5]]),
    )
    prior = np.pad(4 * (np.eye(5) - 1 / 5), (1, 0)) + np.diag([100, 0, 0, 0, 0, 0])
    marginal = design @ prior @ design.T + 0.49 * np.eye(30)
    gain = np.linalg.solve(marginal, design @ prior).T
    reference = tc.analytic_from_pymc(model)
    assert_allclose(reference.weights, gain @ t, atol=1e-9)
    assert_allclose(reference.covariance, prior - gain @ design @ prior, atol=1e-9)
    assert reference.log_evidence == pytest.approx(stats.multivariate_normal(cov=marginal).logpdf(t))
    assert_summary_row_matches(
        reference.summary(0.9).loc["effects[4]"],
        stats.norm(reference.weights[5], reference.weight_sd[5]),
        1e-9,
    )
    assert reference.error == 0
    assert "closed form" in str(reference)
    draws = reference.weights + np.random.default_rng(0).normal(size=(4, 1000, 5)) @ reference.weight_root.T
    assert tc.validate(draws, reference)
    assert "constraint on effects" in tc.validate(draws + 0.01, reference).diagnosis[0]


@pytest.mark.parametrize("is_sd_known", [True, False])
def test_reference_round_trips_through_pickle(is_sd_known):
    with pm.Model() as model:
        sd = 0.7 if is_sd_known else pm.HalfNormal("sd", 2)
        pm.Normal("t", pm.Normal("level", 0, 3), sd, observed=[0.3, 1.9, 1.2, 0.8])
    reference = tc.analytic_from_pymc(model)
    assert str(pickle.loads(pickle.dumps(reference))) == str(reference)
