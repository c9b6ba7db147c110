"""The diagonal, dense and sparse factorizations of one posterior, against NumPy's inverse of its precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc
from truecurve.inference.algorithms import build_latent_model
from truecurve.inference.latent.fixed_columns import FixedColumnsModel
from truecurve.inference.linalg.sparse import EliminationPlan
from truecurve.inference.linalg.sparse_gaussians import SparseGaussians
from truecurve.inference.preparation import prepare_data
from truecurve.models.data.rows import as_rows

X, T = make_sine_data(30)
VALUES = {"alpha": np.array([0.3, 2.0, 40.0]), "beta": np.array([20.0, 5.0, 11.0])}
DATA = prepare_data(tc.CurveModel(tc.Spline(6)), as_rows(X, T))


def compute_natural_parameters(latent):
    """The precision of z and its product with the mean, from the rows themselves."""
    (centre, root), prior = latent.working_map, DATA.model.weight_prior
    matrix = np.vstack([DATA.model.design.compute_columns(X), prior.matrix])
    rows, target = matrix @ root, np.append(T, prior.target) - matrix @ centre
    weights = np.hstack(
        [np.outer(VALUES["beta"], np.ones(len(X))), VALUES["alpha"][:, None] ** prior.is_penalized]
    )
    return rows.T * weights[:, None] @ rows, weights * target @ rows


@pytest.fixture(params=["diagonal", "dense", "sparse"])
def problem(request):
    latent = build_latent_model(DATA) if request.param == "diagonal" else FixedColumnsModel.from_data(DATA)
    precision, linear_term = compute_natural_parameters(latent)
    gaussians = latent.compute_conditional(VALUES)
    if request.param == "sparse":
        plan = EliminationPlan(np.ones(precision.shape[1:], bool))
        factor = plan.factorize(precision[:, plan.rows, plan.columns].T.copy())
        gaussians = SparseGaussians(np.zeros(precision.shape[1]), factor, factor.solve(linear_term.T))
    covariance = np.linalg.inv(precision)
    return gaussians, np.matvec(covariance, linear_term), covariance


def test_projected_moments_match_inverse_precision(problem):
    gaussians, mean, covariance = problem
    rows = np.random.default_rng(0).standard_normal((4, mean.shape[1]))
    expected = rows @ mean.T, np.einsum("ri,nij,rj->rn", rows, covariance, rows)
    assert_allclose(gaussians.project_moments(rows), expected, rtol=1e-8)


def test_log_det_matches_inverse_precision(problem):
    gaussians, _, covariance = problem
    assert_allclose(gaussians.log_det, np.linalg.slogdet(covariance).logabsdet / 2, rtol=1e-8)


def test_whitened_norm_is_mahalanobis_distance(problem):
    gaussians, mean, covariance = problem
    z = np.random.default_rng(0).standard_normal(mean.shape)
    expected = np.vecdot(z - mean, np.matvec(np.linalg.inv(covariance), z - mean))
    assert_allclose(np.sum(gaussians.whiten(z) ** 2, axis=1), expected, rtol=1e-8)


def test_whiten_inverts_unwhiten(problem):
    gaussians, mean, _ = problem
    scores = np.random.default_rng(0).standard_normal((len(mean), 2, mean.shape[1]))
    assert_allclose(gaussians.whiten(gaussians.unwhiten_samples(scores)[:, 1]), scores[:, 1], rtol=1e-8)
