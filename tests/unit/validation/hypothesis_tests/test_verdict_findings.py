"""The errors in a verdict's diagnosis describe the quantity that they name."""

import re

import numpy as np
import pymc as pm
import pytest
from helpers.diagnoses import join_diagnosis
from scipy import special, stats

import truecurve as tc


def parse_sd_ratio(verdict, name):
    pattern = rf"[Tt]he sd of {name} (?:itself )?is ([\d.]+)% too (large|small)"
    percentage, direction = re.search(pattern, join_diagnosis(verdict)).groups()
    return 1 + float(percentage) / (100 if direction == "large" else -100)


def parse_mean_error(verdict, name):
    pattern = rf"[Tt]he mean of {name} (?:itself )?is ([\d.e-]+) sd too (high|low)"
    size, direction = re.search(pattern, join_diagnosis(verdict)).groups()
    return float(size) if direction == "high" else -float(size)


@pytest.fixture(scope="module")
def gamma_reference():
    with pm.Model() as model:
        pm.Gamma("tau", 2, 1)
    return tc.analytic_from_pymc(model)


def test_laplace_approximation_reports_sd_error_in_parameter_scale():
    dose, deaths = np.array([-0.86, -0.3, -0.05, 0.73]), np.array([0, 1, 3, 5])
    with pm.Model() as model:
        pm.Binomial("y", 5, logit_p=pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * dose, observed=deaths)
    design, mode = np.column_stack([np.ones(4), dose]), np.array([0.65, 6.49])
    probabilities = special.expit(design @ mode)
    precision = design.T * 5 * probabilities * (1 - probabilities) @ design + np.eye(2) / 100
    draws = np.random.default_rng(0).multivariate_normal(mode, np.linalg.inv(precision), (4, 1000))
    grid = np.stack(np.meshgrid(np.linspace(-5, 8, 100), np.linspace(-5, 40, 100)), axis=-1).reshape(-1, 2)
    log_likelihoods = stats.binom.logpmf(deaths, 5, special.expit(grid @ design.T)).sum(axis=1)
    weights = special.softmax(log_likelihoods + stats.norm.logpdf(grid, 0, 10).sum(axis=1))
    posterior_sd = np.sqrt(np.cov(grid[:, 1], aweights=weights, ddof=0))
    verdict = tc.validate(draws, tc.analytic_from_pymc(model))
    assert parse_sd_ratio(verdict, "b") == pytest.approx(draws[..., 1].std() / posterior_sd, abs=0.005)
    assert "The normal scores of b have an sd of" in join_diagnosis(verdict)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0.5), (0.7, 0), (1.3, 0.4)])
def test_mean_error_of_skewed_parameter_is_in_parameter_scale(gamma_reference, scale, shift):
    draws = shift + scale * np.random.default_rng(0).gamma(2, size=(4, 2000))
    expected = (draws.mean() - 2) / np.sqrt(2)
    assert parse_mean_error(tc.validate(draws, gamma_reference), "tau") == pytest.approx(expected, abs=0.01)


def test_shifted_parameter_reports_unchanged_sd(gamma_reference):
    """A shift narrows the normal scores of a skewed parameter by about 30%, and leaves its own sd unchanged."""
    draws = 0.7 + np.random.default_rng(0).gamma(2, size=(4, 2000))
    expected = draws.std() / np.sqrt(2)
    assert parse_sd_ratio(tc.validate(draws, gamma_reference), "tau") == pytest.approx(expected, abs=0.005)


def test_conditional_error_is_not_reported_as_marginal_error():
    """Both marginals are right, and only the dependence of w on the variance is lost."""
    with pm.Model() as model:
        pm.Normal("w", 0, pm.InverseGamma("variance", 4, 3) ** 0.5)
    generator = np.random.default_rng(0)
    variance, other_variance = stats.invgamma(4, scale=3).rvs((2, 4, 2000), random_state=generator)
    w = generator.normal(0, np.sqrt(other_variance))
    verdict = tc.validate(np.stack([variance, w], axis=-1), tc.analytic_from_pymc(model))
    assert parse_sd_ratio(verdict, "w") == pytest.approx(w.std(), abs=0.005)  # the posterior sd is 1
