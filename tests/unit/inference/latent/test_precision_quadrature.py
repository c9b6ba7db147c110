"""Quadrature over alpha and beta, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numpy.polynomial import legendre
from scipy import special
from support import make_sine_data

import truecurve as tc


def integrate_with_mpmath(
    evaluate_unpenalized, evaluate_penalized, t, new_x, compute_log_prior, breakpoints, threshold
):
    """Return the log evidence, m(new_x), s(new_x) and P(t_new < threshold), by quadrature in function space.

    `evaluate_unpenalized` and `evaluate_penalized` map points to columns with N(0, 1) and N(0, 1/α) weights.
    """
    points = [*np.linspace(0, 1, len(t)), new_x]
    unpenalized_kernel, penalized_kernel = (
        evaluate_columns(np.array(points)) @ evaluate_columns(np.array(points)).T
        for evaluate_columns in (evaluate_unpenalized, evaluate_penalized)
    )
    cache = {}

    def compute_integrands(log_alpha, log_beta):
        if (log_alpha, log_beta) not in cache:
            kernel = (
                unpenalized_kernel
                + penalized_kernel / np.exp(log_alpha)
                + np.eye(len(points)) / np.exp(log_beta)
            )
            solved = np.linalg.solve(kernel[:-1, :-1], np.column_stack([t, kernel[:-1, -1]]))
            mean, variance = kernel[-1, :-1] @ solved[:, 0], kernel[-1, -1] - kernel[-1, :-1] @ solved[:, 1]
            log_density = -(
                t @ solved[:, 0] + np.linalg.slogdet(2 * np.pi * kernel[:-1, :-1])[1]
            ) / 2 + compute_log_prior(log_alpha, log_beta)
            cache[log_alpha, log_beta] = np.exp(log_density + 10) * np.array(
                [1, mean, variance + mean**2, mp.fp.ncdf((threshold - mean) / variance**0.5)]
            )
        return cache[log_alpha, log_beta]

    total, mean, second_moment, probability = (
        float(
            mp.quad(
                lambda log_alpha, log_beta, index=index: float(
                    compute_integrands(float(log_alpha), float(log_beta))[index]
                ),
                *breakpoints,
                method="gauss-legendre",
                maxdegree=3,
            )
        )
        for index in range(4)
    )
    return (
        np.log(total) - 10,
        mean / total,
        np.sqrt(second_moment / total - (mean / total) ** 2),
        probability / total,
    )


def assert_matches_integrals(exact, compute_integrals, shift=0.0):
    prediction = exact.predict([1.1])
    log_evidence, mean, sd, probability = compute_integrals(prediction.interval(0.9)[0][0] - shift)
    assert exact.log_evidence == pytest.approx(log_evidence, abs=1e-6)
    assert abs(prediction.mean[0] - shift - mean) < 1e-6 * prediction.curve_sd[0]
    assert prediction.sd[0] == pytest.approx(sd, rel=1e-6)
    assert probability == pytest.approx(0.05, abs=1e-6)


@pytest.mark.slow
def test_gamma_prior_posterior_matches_mpmath_quadrature():
    x, t = make_sine_data(8)
    exact = tc.analytic(tc.CurveModel(tc.Polynomial(3), alpha=tc.Gamma(2, 30), beta=tc.Gamma(3, 0.4)), x, t)

    def compute_log_prior(log_alpha, log_beta):
        return (
            2 * (log_alpha + np.log(30))
            - 30 * np.exp(log_alpha)
            + 3 * (log_beta + np.log(0.4))
            - 0.4 * np.exp(log_beta)
            - np.log(2)
        )

    columns = (lambda x: 0 * x[:, None]), (lambda x: np.vander(x, 4))
    breakpoints = [-14, -8, -5, -3, -1, 1], [-5, -1, 1, 3, 5]
    assert_matches_integrals(
        exact,
        lambda threshold: integrate_with_mpmath(*columns, t, 1.1, compute_log_prior, breakpoints, threshold),
    )


@pytest.mark.slow
def test_documented_default_prior_matches_mpmath_quadrature():
    x, t = make_sine_data(8)
    to_orthonormal = np.linalg.inv(np.linalg.qr(np.vander(x, 3, increasing=True), mode="r"))

    def evaluate_orthonormal_columns(points):
        return np.vander(points, 3, increasing=True) @ to_orthonormal

    def evaluate_unpenalized(points):
        return (
            evaluate_orthonormal_columns(points)
            * t.std()
            * np.sqrt(8 * np.array([100, 1 + 25 / 8, 1 + 25 / 8]))
        )

    def evaluate_penalized(points):
        cubic, cubic_at_data = (legendre.legvander(2 * values - 1, 3)[:, 3:] for values in (points, x))
        return (
            t.std()
            * (
                cubic
                - evaluate_orthonormal_columns(points) @ evaluate_orthonormal_columns(x).T @ cubic_at_data
            )
            / cubic_at_data.std()
        )

    def compute_log_prior(log_alpha, log_beta):
        weight_sd, noise_sd = np.exp([-log_alpha / 2, -log_beta / 2]) / [1, 10 * t.std()]
        return np.log(weight_sd / 2) - weight_sd + np.log(noise_sd**0.25 / 2 / special.gamma(0.25)) - noise_sd

    columns = evaluate_unpenalized, evaluate_penalized
    breakpoints = [-8, -4, -1, 2, 6, 14, 26, 44], [-8, -4, -1, 1, 3, 5, 8, 15]
    exact = tc.analytic(tc.CurveModel(tc.Polynomial(3)), x, t)
    assert_matches_integrals(
        exact,
        lambda threshold: integrate_with_mpmath(
            *columns, t - t.mean(), 1.1, compute_log_prior, breakpoints, threshold
        ),
        t.mean(),
    )
    assert "the default, on standardised data" in str(exact)
