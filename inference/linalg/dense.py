"""Batched Cholesky factorization of small dense matrices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.inference.linalg.batched_gaussian import IndexedGaussian
from truecurve.inference.linalg.moments import Moments

_JITTER = 1e-13  # relative, on the diagonal: keeps a matrix positive definite despite rounding
_MAX_ELEMENTWISE_SIZE, _MIN_ELEMENTWISE_COUNT = 5, 256


@stored("DenseGaussians", "mean", "root")
@dataclass(frozen=True, eq=False)
class DenseGaussians(IndexedGaussian):
    """L is `root`, of shape (θ, dimension, dimension). Rows to project may have a leading axis for θ."""

    mean: Array
    root: Array

    @property
    def log_det(self) -> Array:
        """For a triangular root, as from `solve_augmented`."""
        return np.asarray(np.log(np.einsum("nkk->nk", self.root)).sum(axis=1))

    def whiten(self, z: Array) -> Array:
        return np.asarray(np.linalg.solve(self.root, (z - self.mean)[..., None])[..., 0])

    def unwhiten_samples(self, scores: Array) -> Array:
        return np.asarray(self.mean[:, None] + scores @ self.root.mT)

    def project_moments(self, rows: Array) -> tuple[Array, Array]:
        projected_root = rows @ self.root
        variances = np.einsum("nrk,nrk->rn", projected_root, projected_root)
        return (rows @ self.mean[..., None])[..., 0].T, variances

    def select_batch(self, indices: slice | Array) -> Self:
        return type(self)(self.mean[indices], self.root[indices])

    def transform(self, shift: Array, matrix: Array) -> Self:
        """The Gaussians of shift + matrix · z. Either may have a leading axis for θ."""
        return type(self)(shift + (matrix @ self.mean[..., None])[..., 0], matrix @ self.root)

    def compute_mixture_moments(self, mixture_weights: Array) -> Moments:
        mean, size = mixture_weights @ self.mean, self.mean.shape[1]
        roots = np.concatenate([self.root, (self.mean - mean)[..., None]], axis=2)
        roots *= np.sqrt(mixture_weights)[:, None, None]
        columns = roots.transpose(1, 0, 2).reshape(size, len(mixture_weights) * (size + 1))
        scales = np.abs(columns).max(axis=1)[:, None]
        columns /= scales
        variances, axes = np.linalg.eigh(columns @ columns.T)
        return Moments(mean, scales * axes * np.sqrt(variances.clip(0)))


def compute_cholesky(matrices: Array, has_residual_jitter: bool = True) -> Array:
    """Add jitter in place and factorize. A matrix that is not finite and positive definite (extreme θ) gives NaN."""
    if not (finite := np.isfinite(np.einsum("nkk->n", matrices))).all():
        lower = np.full_like(matrices, np.nan)
        lower[finite] = compute_cholesky(matrices[finite], has_residual_jitter)
        return lower
    np.einsum("nkk->nk", matrices)[...] *= 1 + _JITTER
    matrices[:, -1, -1] += (
        _JITTER * has_residual_jitter
    )  # the residual is zero if the curve interpolates the rows
    if _is_elementwise_faster(matrices):
        return _compute_elementwise_cholesky(matrices)
    try:
        return np.asarray(np.linalg.cholesky(matrices))
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full_like(matrices, np.nan)
        return np.concatenate(
            [compute_cholesky(half, has_residual_jitter) for half in np.array_split(matrices, 2)]
        )


def solve_augmented(lower: Array) -> DenseGaussians:
    """The Gaussians, from Cholesky factors of [[precision, precision · mean], [·, sum of squares]]."""
    root = (_invert_elementwise if _is_elementwise_faster(lower) else np.linalg.inv)(lower[:, :-1, :-1]).mT
    return DenseGaussians(np.einsum("nij,nj->ni", root, lower[:, -1, :-1]), root)


def _is_elementwise_faster(matrices: Array) -> bool:
    """LAPACK's overhead for each matrix exceeds the arithmetic on a small one."""
    return matrices.shape[-1] <= _MAX_ELEMENTWISE_SIZE and len(matrices) >= _MIN_ELEMENTWISE_COUNT


@np.errstate(all="ignore")
def _compute_elementwise_cholesky(matrices: Array) -> Array:
    entries = matrices.transpose(1, 2, 0)
    lower = np.zeros(entries.shape)
    for j in range(len(lower)):
        column = entries[j:, j] - np.einsum("ikn,kn->in", lower[j:, :j], lower[j, :j])
        lower[j:, j] = column / np.sqrt(column[0])
    return lower.transpose(2, 0, 1)


def _invert_elementwise(matrices: Array) -> Array:
    """The inverses of lower triangular matrices, by forward substitution."""
    lower = matrices.transpose(1, 2, 0)
    inverse = np.zeros(lower.shape)
    for i in range(len(lower)):
        inverse[i, i] = 1 / lower[i, i]
        inverse[i, :i] = -inverse[i, i] * np.einsum("kn,kjn->jn", lower[i, :i], inverse[:i, :i])
    return inverse.transpose(2, 0, 1)


def concatenate_gaussians(batches: Sequence[DenseGaussians]) -> DenseGaussians:
    means, roots = [batch.mean for batch in batches], [batch.root for batch in batches]
    return DenseGaussians(np.concatenate(means), np.concatenate(roots))
