"""Point estimates of alpha and beta by `evidence_approximation` and `find_map`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support import make_sine_data

import truecurve as tc


def test_evidence_approximation_satisfies_prml_fixed_point():
    x, t = make_sine_data(30)
    vague_prior = tc.Gamma(1e-3, 1e-3)
    fit = tc.evidence_approximation(tc.CurveModel(tc.Radial(8), alpha=vague_prior, beta=vague_prior), x, t)
    phi = fit.model.design_matrix(x)
    eigenvalues = np.linalg.eigvalsh(fit.beta * phi.T @ phi)
    gamma = np.sum(eigenvalues / (eigenvalues + fit.alpha))
    assert fit.effective_parameters == pytest.approx(gamma)
    assert fit.alpha == pytest.approx(gamma / (fit.weights @ fit.weights), rel=1e-5)
    assert 1 / fit.beta == pytest.approx(np.sum((t - phi @ fit.weights) ** 2) / (30 - gamma), rel=1e-5)


X, T = make_sine_data(20)
PHI = np.vander(X, 3, increasing=True)


def assert_weights_match_ridge(mode):
    expected = np.linalg.solve(PHI.T @ PHI + mode.alpha / mode.beta * np.eye(3), PHI.T @ T)
    assert_allclose(mode.weights, expected, atol=1e-6)


@pytest.mark.slow
def test_find_map_returns_joint_mode_for_fixed_alpha():
    mode = tc.find_map(tc.CurveModel(tc.Polynomial(2), alpha=0.1, beta=tc.Gamma(3, 0.4)), X, T)
    assert "joint mode of the weights and beta" in mode.mode
    assert mode.beta == pytest.approx((10 + 2) / (0.4 + np.sum((T - PHI @ mode.weights) ** 2) / 2), rel=1e-6)
    assert_weights_match_ridge(mode)


@pytest.mark.slow
def test_find_map_returns_marginal_mode_for_unknown_alpha():
    priors = stats.gamma(2, scale=1 / 30), stats.gamma(3, scale=1 / 0.4)

    def compute_negative_log_density(log_precisions):
        alpha, beta = np.exp(log_precisions)
        marginal = stats.multivariate_normal(cov=PHI @ PHI.T / alpha + np.eye(20) / beta)
        return -marginal.logpdf(T) - sum(
            prior.logpdf(np.exp(value)) + value for prior, value in zip(priors, log_precisions, strict=True)
        )

    mode = tc.find_map(tc.CurveModel(tc.Polynomial(2), alpha=tc.Gamma(2, 30), beta=tc.Gamma(3, 0.4)), X, T)
    assert "peak of the marginal posterior" in str(mode).replace("\n ", "")
    expected = np.exp(optimize.minimize(compute_negative_log_density, [0, 0]).x)
    assert_allclose([mode.alpha, mode.beta], expected, rtol=1e-4)
    assert_weights_match_ridge(mode)
