"""Correlated, varying and scatter noise, and a known covariance, against dense multivariate normals."""

from itertools import product

import numpy as np
import pytest
from helpers.noise_problem import (
    ALL_X,
    ALPHA,
    NEW_X,
    OBSERVED,
    PHI,
    PREDICTED,
    SIGMA,
    T,
    X,
    build_correlated_covariance,
    build_line_model,
)
from numpy.testing import assert_allclose
from scipy import linalg, optimize, special, stats
from support import assert_same_posterior

import truecurve as tc
from truecurve.inference.selection.leave_one_out import compute_leave_one_out


def compute_dense_reference(covariances, log_priors):
    """Integrate over a grid of noise `covariances`.

    Return the log evidence, the means and sds of the weights and of t at NEW_X, and the leave-one-out log densities.
    """
    log_densities, moments, negative_loo = [], [], []
    for covariance in covariances:
        kernel = PHI @ PHI.T / ALPHA + covariance
        precision = np.linalg.inv(kernel[OBSERVED, OBSERVED])
        cross_covariance, prior_variance = (
            np.vstack([PHI[OBSERVED].T / ALPHA, kernel[PREDICTED, OBSERVED]]),
            np.append([1 / ALPHA] * 2, np.diag(kernel)[PREDICTED]),
        )
        mean = cross_covariance @ precision @ T
        log_densities.append((np.linalg.slogdet(precision / (2 * np.pi))[1] - T @ precision @ T) / 2)
        moments.append(
            [mean, prior_variance - np.sum(cross_covariance @ precision * cross_covariance, axis=1) + mean**2]
        )
        negative_loo.append(
            ((precision @ T) ** 2 / np.diag(precision) - np.log(np.diag(precision) / (2 * np.pi))) / 2
        )
    log_densities = np.array(log_densities) + log_priors
    weights = special.softmax(log_densities)
    mean, second_moment = np.tensordot(weights, moments, 1)
    return (
        special.logsumexp(log_densities),
        mean,
        np.sqrt(second_moment - mean**2),
        -special.logsumexp(negative_loo, 0, weights[:, None]),
    )


def assert_matches_reference(fit, reference, sigma=None):
    log_evidence, mean, sd, loo = reference
    prediction, tolerance = fit.predict(NEW_X, sigma=sigma), 3 * fit.error + 0.003 if fit.error else 1e-7
    assert fit.error <= 0.003
    assert fit.log_evidence == pytest.approx(log_evidence, abs=3 * tolerance)
    assert np.abs((np.append(fit.weights, prediction.mean) - mean) / sd).max() < tolerance
    assert_allclose(np.append(fit.weight_sd, prediction.sd), sd, rtol=tolerance)
    assert_allclose(compute_leave_one_out(fit.posterior), loo, atol=10 * tolerance)


def make_midpoints(count):
    return (np.arange(count) + 0.5) / count


@pytest.mark.slow
def test_fixed_correlated_noise_matches_dense_reference():
    model = build_line_model(noise=tc.Correlated(0.8, 0.7), noise_sd=0.4)
    assert_matches_reference(
        tc.analytic(model, X, T), compute_dense_reference([build_correlated_covariance(0.4, 0.8, 0.7)], 0.0)
    )


@pytest.mark.slow
def test_map_prediction_conditions_on_correlated_residuals():
    model = build_line_model(noise=tc.Correlated(0.8, 0.7), noise_sd=0.4)
    mode, covariance = tc.find_map(model, X, T), build_correlated_covariance(0.4, 0.8, 0.7)
    gain = np.linalg.solve(covariance[OBSERVED, OBSERVED], covariance[OBSERVED, PREDICTED])
    assert_allclose(mode.weights, tc.analytic(model, X, T).weights, rtol=1e-6)
    assert_allclose(
        mode.predict(NEW_X).mean,
        PHI[PREDICTED] @ mode.weights + (T - PHI[OBSERVED] @ mode.weights) @ gain,
        rtol=1e-7,
    )


@pytest.mark.slow
def test_correlated_noise_matches_dense_reference():
    model = build_line_model(
        noise=tc.Correlated(tc.LogUniform(0.1, 3), tc.Uniform(0.2, 0.95)), noise_sd=tc.LogUniform(0.2, 1.5)
    )
    grid = list(
        product(
            0.2 * 7.5 ** make_midpoints(24), 0.1 * 30 ** make_midpoints(20), 0.2 + 0.75 * make_midpoints(40)
        )
    )
    assert_matches_reference(
        tc.analytic(model, X, T),
        compute_dense_reference([build_correlated_covariance(*point) for point in grid], -np.log(len(grid))),
    )


def test_scatter_matches_dense_reference():
    scatters, all_sigma = 4 * make_midpoints(800), np.append(SIGMA, np.full(len(NEW_X), 0.2))
    reference = compute_dense_reference(
        [np.diag(all_sigma**2 + scatter**2) for scatter in scatters],
        stats.halfnorm.logpdf(scatters, 0, 0.7) + np.log(4 / 800),
    )
    fit = tc.analytic(build_line_model(noise=tc.Scatter(tc.HalfNormal(0.7))), X, T, sigma=SIGMA)
    assert_matches_reference(fit, reference, sigma=0.2)


def test_varying_noise_matches_dense_reference():
    u = np.interp(ALL_X, np.quantile(np.unique(X), np.linspace(0, 1, 9)), np.linspace(0, 1, 9))
    coefficients = np.array(list(product(np.linspace(-2, 2, 41), repeat=2)))
    covariances = [
        np.diag((0.4 * np.exp(a * np.cos(np.pi * u) + b * np.cos(2 * np.pi * u))) ** 2)
        for a, b in coefficients
    ]
    log_priors = stats.norm.logpdf(coefficients, 0, [1, 0.5**0.5]).sum(axis=1) + 2 * np.log(0.1)
    assert_matches_reference(
        tc.analytic(build_line_model(noise=tc.Varying(2), noise_sd=0.4), X, T),
        compute_dense_reference(covariances, log_priors),
    )


KNOWN_COVARIANCE = build_correlated_covariance(1, 0.8, 0.7)[OBSERVED, OBSERVED] * SIGMA * SIGMA[:, None]


@pytest.fixture(scope="module")
def covariance_fit():
    return tc.analytic(build_line_model(), X, T, sigma=KNOWN_COVARIANCE)


def test_known_covariance_matches_dense_reference(covariance_fit):
    covariance = linalg.block_diag(KNOWN_COVARIANCE, 0.2**2 * np.eye(len(NEW_X)))
    assert_matches_reference(covariance_fit, compute_dense_reference([covariance], 0.0), sigma=0.2)


@pytest.mark.parametrize("is_relative", [False, True])
def test_known_covariance_least_squares_matches_curve_fit(is_relative):
    fit = tc.maximum_likelihood(build_line_model(relative_sigma=is_relative), X, T, sigma=KNOWN_COVARIANCE)
    weights, covariance = optimize.curve_fit(
        lambda x, a, b: a + b * x, X, T, sigma=KNOWN_COVARIANCE, absolute_sigma=not is_relative
    )
    assert_allclose(fit.weights, weights, rtol=1e-6)
    assert_allclose(fit.covariance, covariance, rtol=1e-5)


def test_known_covariance_update_matches_block_diagonal_refit(covariance_fit):
    covariance = linalg.block_diag(KNOWN_COVARIANCE, [[0.01]])
    assert_same_posterior(
        covariance_fit.update(6.0, 4.0, sigma=0.1),
        tc.analytic(build_line_model(), np.append(X, 6), np.append(T, 4), sigma=covariance),
        NEW_X,
    )
