"""Models with branches, parameter checks and LKJ priors, against quadrature in SciPy."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.conditional.op import ifelse
from scipy import special, stats

import truecurve as tc


def integrate_on_grid(log_density, *intervals, count=300):
    """Return the log evidence, and the mean and sd of each argument, by the midpoint rule."""
    steps = [(upper - lower) / count for lower, upper in intervals]
    axes = [
        lower + step * (np.arange(count) + 0.5) for (lower, _), step in zip(intervals, steps, strict=True)
    ]
    points = np.array([axis.ravel() for axis in np.meshgrid(*axes)])
    with np.errstate(all="ignore"):
        log_densities = np.nan_to_num(log_density(*points), nan=-np.inf)
    weights = special.softmax(log_densities)
    means = points @ weights
    sds = np.sqrt((points - means[:, None]) ** 2 @ weights)
    return special.logsumexp(log_densities) + np.log(steps).sum(), means, sds


def assert_matches_grid(model, labels, log_density, *intervals):
    """The tolerance is 0.01, the largest error at which a reference is trusted."""
    log_evidence, means, sds = integrate_on_grid(log_density, *intervals)
    reference = tc.analytic_from_pymc(model, progress=False)
    summary = reference.summary().loc[labels]
    assert reference.log_evidence == pytest.approx(log_evidence, abs=0.01)
    assert np.abs((summary["mean"] - means) / sds).max() < 0.01
    assert np.abs(summary["sd"] / sds - 1).max() < 0.01
    return reference


def test_clip_with_crossed_bounds_matches_quadrature():
    with pm.Model() as model:
        pm.Normal("y", pt.clip(np.array([-1.0, 0.0]), pm.Normal("a"), pm.Normal("b")), 0.5, observed=[1, 1])

    def compute_log_density(a, b):
        means = [np.where(x < a, a, np.minimum(x, b)) for x in (-1, 0)]
        return stats.norm.logpdf([a, b]).sum(axis=0) + stats.norm.logpdf(1, means, 0.5).sum(axis=0)

    assert_matches_grid(model, ["a", "b"], compute_log_density, (-6, 6), (-6, 6))


def test_sum_of_booleans_is_integer_count():
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Normal("y", a * np.array([1.0, 2.0]) + (a > 0) + (a > 0.3), 0.2, observed=[2.5, 3])

    def compute_log_density(a):
        count = 1.0 * (a > 0) + 1.0 * (a > 0.3)
        return stats.norm.logpdf(a) + stats.norm.logpdf([2.5 - a - count, 3 - 2 * a - count], 0, 0.2).sum(
            axis=0
        )

    assert_matches_grid(model, ["a"], compute_log_density, (-1, 2))


@pytest.mark.parametrize("kappa", [2, 3])  # the second would reuse an operation that the first has prepared
def test_integer_parameter_is_computed_as_float(kappa):
    with pm.Model() as model:
        pm.AsymmetricLaplace("y", kappa=kappa, mu=pm.Normal("a"), b=1.0, observed=[0.5])
    error = stats.laplace_asymmetric(kappa)
    assert_matches_grid(model, ["a"], lambda a: stats.norm.logpdf(a) + error.logpdf(0.5 - a), (-6, 6))


@pytest.mark.parametrize(
    "compute_scale",
    [lambda a, xp: 2 * a, lambda a, xp: xp.sqrt(a), lambda a, xp: 1 / xp.maximum(a, 0)],
    ids=["finite", "nan", "infinite"],
)
def test_ifelse_ignores_unselected_branch(compute_scale):
    with pm.Model() as model:
        a, w = pm.Normal("a"), pm.Normal("w", shape=2)
        pm.Normal("y", ifelse(a > 0, w * compute_scale(a, pt), w), observed=[0.5, 2])

    def compute_log_density(a):
        sd = np.hypot(1, np.where(a > 0, compute_scale(a, np), 1))
        return stats.norm.logpdf(a) + stats.norm.logpdf([[0.5], [2]], 0, sd).sum(axis=0)

    assert assert_matches_grid(model, ["a"], compute_log_density, (-6, 6)).gaussian == ("w",)


def test_ifelse_on_data_does_not_evaluate_invalid_branch():
    with pm.Model() as model:
        a = pm.Normal("a", shape=1)
        pm.Normal(
            "y", ifelse(pm.Data("is_pooled", 1), a[0], a[pt.cast(pm.Data("group", 5), "int64")]), observed=1.0
        )
    assert tc.analytic_from_pymc(model).weights == pytest.approx([0.5])


def test_poisson_rate_may_be_negative_outside_posterior():
    x, counts = np.arange(-3, 4)[:, None], np.array([14, 16, 19, 20, 22, 25, 26])[:, None]
    with pm.Model() as model:
        pm.Poisson("y", pm.Normal("a", 20, 5) + pm.Normal("b") * x, observed=counts)

    def compute_log_density(a, b):
        log_prior = stats.norm.logpdf(a, 20, 5) + stats.norm.logpdf(b)
        return log_prior + stats.poisson.logpmf(counts, a + b * x).sum(axis=0)

    assert_matches_grid(model, ["a", "b"], compute_log_density, (10, 32), (-3, 5))


def test_uniform_bounds_may_cross_outside_posterior():
    with pm.Model() as model:
        pm.Uniform("y", pm.Normal("a", 0, 2), pm.Normal("b", 5, 2), observed=[1, 2.5, 3, 4.2])

    def compute_log_density(a, b):
        return stats.norm.logpdf([a, b - 5], 0, 2).sum(axis=0) - 4 * np.log(b - a)

    assert_matches_grid(model, ["a", "b"], compute_log_density, (-9, 1), (4.2, 14))


def test_gaussian_block_is_found_when_analysis_point_gives_nan():
    with pm.Model() as model:
        scale = pt.sqrt(pm.Normal("a", 20, 1) - 10)
        pm.Normal("y", pt.dot(pm.Normal("w", shape=20), scale * np.ones(20)), observed=30.0)

    def compute_log_density(a):
        return stats.norm.logpdf(a, 20) + stats.norm.logpdf(30, 0, np.sqrt(1 + 20 * (a - 10)))

    assert assert_matches_grid(model, ["a"], compute_log_density, (13, 27)).gaussian == ("w",)


def test_constant_invalid_parameter_is_named_in_error():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a"), pm.Data("sd", -1.0), observed=1.0)
    with pytest.raises(ValueError, match="sigma > 0"):
        tc.analytic_from_pymc(model)


def test_shape_that_depends_on_parameter_is_rejected():
    with pm.Model() as model:
        x = pt.as_tensor(np.linspace(-9, 9, 30))
        pm.Normal("y", x[x > pm.Normal("a")].mean(), observed=4.0)
    with pytest.raises(ValueError, match="shape depends on a parameter"):
        tc.analytic_from_pymc(model)


def test_lkj_posterior_matches_quadrature():
    rows = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 12)
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(2), chol=pm.LKJCorr("factor", n=2, eta=2), observed=rows)

    def compute_log_density(r):
        x, y = rows.T[..., None]
        log_likelihoods = stats.norm.logpdf(x) + stats.norm.logpdf(y, r * x, np.sqrt(1 - r**2))
        return stats.beta(2, 2, -1, 2).logpdf(r) + log_likelihoods.sum(axis=0)

    assert_matches_grid(model, ["factor[1, 0]"], compute_log_density, (-1, 1))


def test_lkj_draws_from_scipy_agree():
    """The correlation matrix of Wishart(2η + n - 1, I) in n dimensions is LKJ(η)."""
    with pm.Model() as model:
        pm.LKJCorr("factor", n=3, eta=2)
    matrices = stats.wishart(2 * 2 + 3 - 1, np.eye(3)).rvs(8000, random_state=np.random.default_rng(0))
    factors = np.linalg.cholesky(matrices)
    factors /= np.linalg.norm(factors, axis=-1, keepdims=True)
    reference = tc.analytic_from_pymc(model)
    assert reference.log_evidence == pytest.approx(0, abs=0.01)
    assert reference.constant_columns == (0, 1, 2, 5)
    assert tc.validate(factors.reshape(4, 2000, 9), reference, level=1e-3).verdict == "agrees"
