"""Batched sparse Cholesky factorization."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from truecurve.inference.linalg.sparse import EliminationPlan


@pytest.mark.parametrize("seed", range(6))
def test_sparse_factor_matches_dense_algebra(seed):
    generator, size = np.random.default_rng(seed), 40
    pattern = generator.random((size, size)) < 0.01 * seed**2
    pattern[:2] = seed % 2
    matrices = generator.normal(size=(3, size, size)) * pattern
    matrices = matrices + matrices.mT + size * np.eye(size)
    plan, vectors = EliminationPlan(pattern | pattern.T), generator.normal(size=(size, 3))
    factor = plan.factorize(matrices[:, plan.rows, plan.columns].T.copy())
    solved = factor.solve_transposed(factor.solve(vectors)[..., None])[..., 0]
    assert_allclose(np.einsum("bij,jb->ib", matrices, solved), vectors, atol=1e-12)
    assert_allclose(factor.multiply_transposed(solved), factor.solve(vectors), atol=1e-12)
    assert_allclose(2 * np.log(factor.factor_diagonal).sum(axis=0), np.linalg.slogdet(matrices).logabsdet)
