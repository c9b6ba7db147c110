"""The Gaussian posterior of z and the evidence, vectorized over α and β."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.linalg.batched_gaussian import IndexedGaussian
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.linalg.whitening import Whitening

_MIN_CONDITIONAL_VARIANCE = 1e-8  # of the total, for the covariance of a mixture to be far from singular


@dataclass(frozen=True, eq=False)
class DiagonalGaussians(IndexedGaussian):
    """z | α, β ~ N(mean, LLᵀ), a row per (α, β), with L = diag(scale) Π_i (I - v_i v_iᵀ / (m_i + √m_i)).

    Each factor is Potter's update for one coupled row of the prior; m_i = 1 + ‖v_i‖².
    """

    mean: Array
    scale: Array
    updates: tuple[tuple[Array, Array], ...]  # (v_i, √m_i)
    gains: tuple[Array, ...]  # k_i, with LLᵀ = diag(scale²) - Σ k_i k_iᵀ
    coupled_log_evidence: Array  # what the coupled rows add to log p(t | α, β)

    @property
    def log_det(self) -> Array:
        return np.asarray(
            np.log(self.scale).sum(axis=1) - sum(np.log(root[:, 0]) for _, root in self.updates)
        )

    def unwhiten(self, scores: Array) -> Array:
        return np.asarray(self.mean + self.scale * _apply_updates(scores, self.updates[::-1]))

    def unwhiten_samples(self, scores: Array) -> Array:
        return self.unwhiten(scores.reshape(-1, *scores.shape[-2:]).swapaxes(0, 1)).swapaxes(0, 1)

    def whiten(self, z: Array) -> Array:
        scores = (z - self.mean) / self.scale
        for v, root in self.updates:
            scores = scores + v * (_dot(v, scores) / (1 + root))
        return np.asarray(scores)

    def project_moments(self, rows: Array) -> tuple[Array, Array]:
        variance = rows**2 @ (self.scale**2).T
        for gain in self.gains:
            variance -= (rows @ gain.T) ** 2
        return rows @ self.mean.T, np.maximum(variance, 0)

    def select_batch(self, indices: slice | Array) -> Self:
        updates = tuple((v[indices], root[indices]) for v, root in self.updates)
        gains = tuple(gain[indices] for gain in self.gains)
        return type(self)(
            self.mean[indices], self.scale[indices], updates, gains, self.coupled_log_evidence[indices]
        )

    def compute_mixture_moments(self, mixture_weights: Array) -> Moments:
        mean = mixture_weights @ self.mean
        if len(mixture_weights) == 1 and not self.gains:
            return Moments(mean, np.diag(self.scale[0]))
        offsets, variances = self.mean - mean, mixture_weights @ self.scale**2
        covariance = np.diag(variances) + offsets.T * mixture_weights @ offsets
        sd = np.sqrt(np.diag(covariance))
        if not self.gains and (variances > _MIN_CONDITIONAL_VARIANCE * sd**2).all():
            return Moments(mean, np.linalg.cholesky(covariance))
        for gain in self.gains:
            covariance -= gain.T * mixture_weights @ gain
        eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(sd, sd))
        return Moments(mean, sd[:, None] * eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)))


def solve_diagonal(whitening: Whitening, log_a: Array, log_b: Array) -> DiagonalGaussians:
    """The posterior at each α = α₀ exp(log_a) and β = β₀ exp(log_b)."""
    (factors, variance), log_evidence = _solve_uncoupled(whitening, log_a, log_b), np.zeros(len(log_a))
    mean, scale = (whitening.information_terms @ factors * variance).T, np.sqrt(variance).T
    updates: list[tuple[Array, Array]] = []
    gains = []
    for row, residual in zip(whitening.coupled_prior.rows, whitening.coupled_prior.residual, strict=True):
        v = _apply_updates(scale * row, updates)
        root = np.sqrt(1 + _dot(v, v))
        gains.append(scale * _apply_updates(v, updates[::-1]) / root)
        innovation = (residual - mean @ row)[:, None] / root
        mean += gains[-1] * innovation
        log_evidence -= innovation[:, 0] ** 2 / 2 + np.log(root[:, 0])
        updates.append((v, root))
    return DiagonalGaussians(mean, scale, tuple(updates), tuple(gains), log_evidence)


def compute_evidence_and_variance(whitening: Whitening, log_a: Array, log_b: Array) -> tuple[Array, Array]:
    """log p(t | α, β) (PRML 3.86), and the total variance of z ignoring the coupled prior rows."""
    (b, a, _), variance = _solve_uncoupled(whitening, log_a, log_b)
    penalized, unpenalized = whitening.residual_terms @ variance
    irreducible = whitening.irreducible_squares + whitening.spectrum.residual_squares
    squares = b * (a * penalized + unpenalized + irreducible) + whitening.spectrum.constant
    log_evidence = (
        _compute_log_normalizer(whitening, log_a, log_b) + (np.log(variance).sum(axis=0) - squares) / 2
    )
    if len(whitening.coupled_prior.rows):
        log_evidence += solve_diagonal(whitening, log_a, log_b).coupled_log_evidence
    return log_evidence, variance.sum(axis=0)


def _solve_uncoupled(whitening: Whitening, log_a: Array, log_b: Array) -> tuple[Array, Array]:
    """Return (b, a, 1), and the variances of z as (z, point), ignoring the coupled prior rows."""
    factors = np.exp([log_b, log_a, np.zeros_like(log_a)])
    return factors, 1 / (whitening.precision_terms @ factors)


def _compute_log_normalizer(whitening: Whitening, log_a: Array, log_b: Array) -> Array:
    reduction, prior = whitening.reduction, whitening.model.weight_prior
    penalized_count = np.count_nonzero(prior.is_penalized)
    constant = reduction.row_count * math.log(whitening.beta / (2 * np.pi))
    constant += penalized_count * math.log(whitening.alpha)
    constant = constant / 2 - reduction.sum_log_sigma + prior.log_det + whitening.log_det
    return np.asarray(reduction.row_count / 2 * log_b + penalized_count / 2 * log_a + constant)


def _apply_updates(
    vectors: Array, updates: tuple[tuple[Array, Array], ...] | list[tuple[Array, Array]]
) -> Array:
    for v, root in updates:
        vectors = vectors - v * (_dot(v, vectors) / (root * (root + 1)))
    return vectors


def _dot(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("...k,...k->...", left, right)[..., None])
