"""Posteriors of nonlinear terms. benchmarks/nonlinear.py has the full studies."""

import numpy as np
import pytest
from helpers.shape_problems import DECAY, X, make_shape_data
from scipy import special, stats

import truecurve as tc


def test_decay_posterior_matches_grid_integral():
    """The reference evaluates the marginal covariance of t on a grid and shares no code with the library."""
    x, t, alpha = X[::3], DECAY[::3], 0.3
    model = tc.CurveModel(tc.Decay(tc.LogUniform(0.1, 50)), alpha=alpha, noise_sd=tc.HalfNormal(0.4))
    lifetimes, sds = np.geomspace(1.2, 3.6, 301), np.geomspace(0.012, 0.4, 121)
    log_densities, means, variances = np.empty((3, len(lifetimes), len(sds)))
    for index, lifetime in enumerate(lifetimes):
        column = np.exp(-(x - x[0]) / lifetime)
        covariance = (1 + np.outer(column, column)) / alpha + sds[:, None, None] ** 2 * np.eye(len(x))
        inverse = np.linalg.inv(covariance)
        log_densities[index] = -(t @ inverse @ t + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
        means[index], variances[index] = (
            column @ inverse @ t / alpha,
            (1 - column @ inverse @ column / alpha) / alpha,
        )
    log_densities += stats.halfnorm(0, 0.4).logpdf(sds) + np.log(sds / np.log(500))
    grid_weights, cell_area = (
        special.softmax(log_densities),
        np.log(lifetimes[1] / lifetimes[0]) * np.log(sds[1] / sds[0]),
    )
    fit = tc.analytic(model, x, t)
    table, lifetime_weights, levels = fit.summary(), grid_weights.sum(axis=1), [0.5, 0.025, 0.975]
    assert fit.log_evidence == pytest.approx(special.logsumexp(log_densities) + np.log(cell_area), abs=1e-3)
    lifetime_cdf = np.interp(
        table.loc["lifetime", ["estimate", "low", "high"]],
        lifetimes,
        np.cumsum(lifetime_weights) - lifetime_weights / 2,
    )
    height_cdf = [
        np.sum(grid_weights * special.ndtr((quantile - means) / np.sqrt(variances)))
        for quantile in table.loc["height", ["estimate", "low", "high"]]
    ]
    np.testing.assert_allclose(
        special.ndtri([lifetime_cdf, height_cdf]), special.ndtri([levels, levels]), atol=0.012
    )
    half_life = fit.derived(lambda lifetime: lifetime * np.log(2)).iloc[0]
    np.testing.assert_allclose(half_life, table.loc["lifetime"] * np.log(2), rtol=1e-6)


@pytest.mark.slow
def test_student_t_peak_fit_is_robust_to_spike():
    t = make_shape_data(tc.Peak)
    t[32] += 30
    fit = tc.analytic(tc.CurveModel(tc.Peak(), noise=tc.StudentT()), X, t)
    assert fit.summary().estimate["centre"] == pytest.approx(4, abs=0.05)
    assert np.argmin(fit.outlier_weights()) == 32


@pytest.mark.slow
@pytest.mark.parametrize(
    "noise", [tc.Correlated(length=1, share=1e-9), tc.Scatter(1e-9), tc.StudentT(1e7)], ids=str
)
def test_noise_model_limit_matches_gaussian_noise(noise):
    sigma = np.linspace(0.04, 0.06, 40) if isinstance(noise, tc.Scatter) else None
    # The default prior weights rows by sigma only if noise=None.
    alpha = None if sigma is None else 0.1
    fit, gaussian_fit = (
        tc.analytic(tc.CurveModel(tc.Decay(), alpha, noise=noise_model), X, DECAY, sigma=sigma)
        for noise_model in (noise, None)
    )
    assert fit.log_evidence == pytest.approx(gaussian_fit.log_evidence, abs=0.02)
    actual, expected = fit.predict(X[::9]), gaussian_fit.predict(X[::9])
    np.testing.assert_allclose(actual.interval(), expected.interval(), atol=0.02 * expected.sd.min())
