"""Interpolated Gram matrices and truncated forecasts, against direct computation."""

import numpy as np
import pytest
from helpers.noise_problem import build_line_model
from numpy.testing import assert_allclose

import truecurve as tc
from truecurve.inference.algorithms import build_latent_model
from truecurve.inference.preparation import prepare_data
from truecurve.models.data.rows import as_rows


@pytest.mark.slow
@pytest.mark.parametrize(
    "x", [np.arange(200.0), np.arange(200.0) // 2, np.arange(200.0) ** 2], ids=["even", "repeated", "uneven"]
)
def test_interpolated_gram_matrix_is_accurate_for_extreme_shares(x):
    t = np.sin(9 * x / x.max()) + np.random.default_rng(2).normal(0, 0.3, 200)
    gram = build_latent_model(prepare_data(build_line_model(noise=tc.Correlated()), as_rows(x, t))).gram
    share, length = np.array([0, 1e-6, 0.5, 1 - 1e-5, 1]), np.full(5, x.max() / 7)
    actual = gram({"correlation_length": length, "correlated_share": share, "beta": np.full(5, 3.0)})[0]
    expected = gram.compute_exact(length, share, np.full(5, 3.0))[0]
    column_norms = np.sqrt(np.einsum("nkk->nk", expected))
    assert gram.table is not None
    assert np.abs((actual - expected) / column_norms[:, None] / column_norms[..., None]).max() < 5e-5


@pytest.mark.parametrize(
    ("lengths", "shares"),
    [((0.2, 0.4), (0.6, 1.0)), ((900.0, 3000.0), (0.9999, 0.99999)), ((5.0, 50.0), (1.0, 1.0))],
)
def test_forecast_from_neighbouring_rows_matches_all_rows(lengths, shares):
    generator = np.random.default_rng(3)
    x, residuals = generator.uniform(0, 100, 900), generator.normal(size=(900, 1))
    rows, points = as_rows(x, residuals[:, 0]), np.array([-40, 0.1, 37.2, 100.3])
    values = {
        "correlation_length": np.array(lengths),
        "correlated_share": np.array(shares),
        "beta": np.full(2, 3.0),
    }
    noise = tc.Correlated()
    row_indices = noise.build_covariance(rows).select_conditioning_rows(points, values)
    expected = noise.build_covariance(rows).predict_noise(residuals, values, points, np.ones(4))
    actual = noise.build_covariance(rows[row_indices]).predict_noise(
        residuals[row_indices], values, points, np.ones(4)
    )
    assert len(row_indices) < 350
    assert_allclose(actual[0], expected[0], atol=1e-8)
    assert_allclose(actual[1], expected[1], rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [tc.Varying(), tc.Correlated()], ids=str)
def test_fast_gram_matrix_matches_direct_computation(noise):
    generator = np.random.default_rng(1)
    x = generator.uniform(0, 1, 400)
    fit = tc.analytic(
        tc.CurveModel(tc.Spline(20), noise=noise), x, np.sin(6 * x) + generator.normal(0, 0.02 * 50**x)
    )
    conditional, values = (
        fit.posterior.latent,
        {name: value[:5] for name, value in fit.posterior.values.items()},
    )
    matrix = conditional.build_matrix(values)
    expected = matrix.T @ conditional.noise.apply_precision(matrix, values)[0]
    column_norms = np.sqrt(np.einsum("nkk->nk", expected))
    assert (
        np.abs(
            (conditional.gram(values)[0] - expected) / column_norms[:, None] / column_norms[..., None]
        ).max()
        < 5e-5
    )
    zeros = np.zeros((5, 400))
    assert_allclose(
        conditional.gram(values)[1],
        -2 * conditional.noise.compute_log_density(zeros, values) - 400 * np.log(2 * np.pi),
        atol=0.01,
    )
