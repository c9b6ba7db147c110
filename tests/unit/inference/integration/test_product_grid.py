"""Quantiles on the product grid, against closed forms and against brute-force quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import truecurve as tc
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.modes import Mode
from truecurve.inference.integration.product_grid import build_product_grid

LEVELS = np.array([0.025, 0.16, 0.5, 0.84, 0.975])


def build_grid(log_density, dimension):
    density = Density(tuple("abc"[:dimension]), log_density, lambda scores: scores)
    return build_product_grid(density, Mode(np.zeros(dimension), np.eye(dimension), 0.0, 1.0))


@pytest.mark.parametrize("seed", range(6))
def test_linear_combination_of_student_t_has_exact_quantiles(seed):
    generator, dimension = np.random.default_rng(seed), 1 + seed % 3
    distribution = stats.multivariate_t(generator.normal(0, 0.3, dimension), np.eye(dimension), df=14)
    grid, direction = build_grid(distribution.logpdf, dimension), generator.normal(size=dimension)
    rule = grid.get_rule()
    (quantiles,) = rule.compute_quantiles((rule.points @ direction)[None], None, LEVELS).quantiles.T
    scores = stats.norm.ppf(
        stats.t.cdf((quantiles - distribution.loc @ direction) / np.linalg.norm(direction), 14)
    )
    assert_allclose(scores, stats.norm.ppf(LEVELS), atol=1e-3)
    assert grid.log_evidence == pytest.approx(0, abs=1e-4)


def test_gaussian_components_add_their_variance():
    rule = build_grid(lambda points: -(points[:, 0] ** 2) / 2, 1).get_rule()
    quantiles = rule.compute_quantiles(
        3 * rule.points.T, np.full(rule.points.T.shape, 16.0), LEVELS
    ).quantiles
    assert_allclose(quantiles[:, 0], stats.norm.ppf(LEVELS, scale=5), atol=1e-3)


@pytest.mark.parametrize("function", [np.sign, np.square, np.abs])
def test_quantity_that_is_not_smooth_or_monotone_reports_a_large_error(function):
    rule = build_grid(lambda points: -(points[:, 0] ** 2) / 2, 1).get_rule()
    assert rule.compute_quantiles(function(rule.points.T - 0.1), None, LEVELS).errors[0] > 0.003


def test_density_with_an_edge_gets_no_grid():
    assert (
        build_grid(lambda points: np.where(points[:, 0] > -1, -np.sum(points**2, axis=1) / 2, -np.inf), 3)
        is None
    )


@pytest.mark.parametrize("seed", range(3))
def test_decay_summary_and_far_forecast_match_brute_force_quadrature(seed):
    x, sd = np.linspace(0, 3, 12), 0.05
    t = np.random.default_rng(seed).normal(2 * np.exp(x / 2), sd)
    model = tc.CurveModel(tc.Growth(tc.Uniform(0, 1), intercept=False), noise_sd=sd, prior=tc.Normal(0, 10))
    fit, rates = tc.analytic(model, x, t), np.linspace(0.4, 0.6, 20_001)
    columns = np.exp(np.outer(rates, x))
    precisions = np.sum(columns**2, axis=1) / sd**2 + 0.01
    heights = columns @ t / sd**2 / precisions
    masses = special.softmax(heights**2 * precisions / 2 - np.log(precisions) / 2)
    low, high = fit.predict([12.0]).interval()
    summary, growth = fit.summary()[["low", "high"]], np.exp(12 * rates)
    probabilities = [
        np.interp(summary.loc["rate"], rates, masses.cumsum() - masses / 2),
        [masses @ stats.norm.cdf(end, heights, precisions**-0.5) for end in summary.loc["height"]],
        [
            masses @ stats.norm.cdf(end, heights * growth, np.sqrt(growth**2 / precisions + sd**2))
            for end in (low, high)
        ],
    ]
    assert "grid" in str(fit)
    assert_allclose(stats.norm.ppf(probabilities), [[-1.96, 1.96]] * 3, atol=0.003)
