"""The compiled pass over a long series, against the dense covariance."""

import numpy as np
import pytest
from scipy import linalg

import truecurve as tc
from truecurve.models.data.rows import as_rows
from truecurve.models.likelihoods import series
from truecurve.models.likelihoods.series import compute_series_bands
from truecurve.models.likelihoods.series_kernel import whiten_series


@pytest.mark.parametrize(("length", "share"), [(0.001, 0.3), (0.5, 0.9), (300, 0.999999), (0.5, 0)])
def test_compiled_whitening_matches_dense_covariance(length, share):
    generator = np.random.default_rng(0)
    x, columns = np.sort(generator.uniform(0, 10, 600).round(2)), generator.normal(size=(3, 600))
    features = np.array([np.diff(x, prepend=x[0]), np.arange(len(x)) > 0])
    values = {"correlation_length": np.array([[length]]), "correlated_share": share}
    bands, batch = np.array(compute_series_bands(values, features, np)), np.empty((1, *columns.T.shape))
    (log_det,) = whiten_series(columns.T[None].copy(), bands, np.arange(len(x)), batch)
    whitened = batch[0].T
    covariance = (1 - share + 1e-10) * np.eye(len(x)) + share * np.exp(-np.abs(x - x[:, None]) / length)
    assert log_det == pytest.approx(np.linalg.slogdet(covariance)[1], abs=1e-5)
    np.testing.assert_allclose(
        whitened @ whitened.T, columns @ linalg.solve(covariance, columns.T), rtol=1e-6
    )


def test_compiled_pass_gives_the_same_posterior(monkeypatch):
    generator, x = np.random.default_rng(0), np.arange(80.0)
    t = 0.1 * x + np.convolve(generator.normal(size=84), np.ones(5), "valid") + generator.normal(size=80)
    model = tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated(tc.LogUniform(0.5, 20), 0.8))
    expected = tc.analytic(model, x, t)
    monkeypatch.setattr(series, "_MIN_COMPILED_CELLS", 0)
    np.testing.assert_allclose(tc.analytic(model, x, t).summary(), expected.summary(), rtol=1e-5)


@pytest.mark.parametrize("batch_size", [2, 200], ids=["LAPACK", "compiled"])
def test_gram_of_each_matrix_matches_dense_covariance(batch_size):
    generator = np.random.default_rng(1)
    x, matrices = generator.uniform(0, 10, 50).round(1), generator.normal(size=(batch_size, 50, 3))
    length, share, beta = generator.uniform(0.1, 0.9, (3, batch_size, 1, 1))
    values = {"correlation_length": length.ravel(), "correlated_share": share.ravel(), "beta": beta.ravel()}
    grams, log_dets = tc.Correlated().build_covariance(as_rows(x, x)).compute_grams(matrices, values)
    covariances = ((1 - share) * np.eye(50) + share * np.exp(-np.abs(x - x[:, None]) / length)) / beta
    np.testing.assert_allclose(grams, matrices.mT @ np.linalg.solve(covariances, matrices), atol=1e-6)
    np.testing.assert_allclose(log_dets, np.linalg.slogdet(covariances)[1], atol=1e-6)
