"""Compresses a weighted sample to a quadrature rule: a low-discrepancy subset, reweighted to match its moments."""

from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy.special import logsumexp, softmax

from truecurve.common.arrays import Array, iter_chunks, resample_systematic

MAX_MOMENTS = 130  # allows degree 4 up to five dimensions, degree 3 up to seven, and degree 2 above
NODES_PER_MOMENT = 6
MIN_NODES = 256
MATCHED_NODE_COUNT = 2048
SOFT_LIMIT = 3.0  # in sds: moments above degree 2 use tanh-bounded values, so that tails do not dominate
MAX_TILTING_ITERATIONS = 25
MOMENT_TOLERANCE = 1e-7
RIDGE = 1e-12  # on few nodes, the moments may be linearly dependent


def compress_sample(
    points: Array, weights: Array, sequence_fractions: Array, min_count: int = MIN_NODES
) -> tuple[Array, Array]:
    """Return points and weights. The subset has the lowest `sequence_fractions`, and doubles until moments match."""
    centred = points - weights @ points
    scaled = centred / np.sqrt(weights @ centred**2)
    whitened = np.linalg.solve(np.linalg.qr(scaled * np.sqrt(weights)[:, None], mode="r").T, scaled.T)
    moments = sum(
        _compute_monomials(whitened[:, chunk]) @ weights[chunk] for chunk in iter_chunks(len(weights))
    )
    order = np.argsort(sequence_fractions, kind="stable")
    efficiency = 1 / (weights @ weights * len(weights))
    node_count = int(max(min_count, NODES_PER_MOMENT * np.size(moments)) / max(efficiency, 0.25))
    while node_count < len(weights):
        indices = order[:node_count]
        tilted_weights = _tilt_weights(weights[indices], _compute_monomials(whitened[:, indices]).T - moments)
        if tilted_weights is not None:
            return points[indices], tilted_weights
        node_count *= 2
    return points, weights


def match_subset_moments(points: Array, weights: Array) -> tuple[Array, Array]:
    """In many dimensions: an equally weighted resample, moved by an affine map to the sample's mean and covariance."""
    subset, mean = points[resample_systematic(weights, MATCHED_NODE_COUNT)], weights @ points
    offsets, centred = subset - subset.mean(axis=0), points - mean
    source, target = np.linalg.cholesky([offsets.T @ offsets / len(subset), centred.T * weights @ centred])
    return mean + np.linalg.solve(source, offsets.T).T @ target.T, np.full(len(subset), 1 / len(subset))


def _compute_monomials(whitened: Array) -> Array:
    d = len(whitened)
    bounded = np.tanh(whitened / SOFT_LIMIT) * SOFT_LIMIT
    rows = []
    for degree in range(1, 5):
        if degree <= 2 or comb(d + degree, d) <= MAX_MOMENTS:
            factors = np.array(list(combinations_with_replacement(range(d), degree)))
            rows.append((whitened if degree <= 2 else bounded)[factors].prod(axis=1))
    return np.vstack(rows)


def _tilt_weights(weights: Array, residuals: Array) -> Array | None:
    """Return weights ∝ w exp(λ·residuals) under which `residuals` have mean 0, or None if there is no convergence.

    λ minimises the sum of the unnormalised weights, which is convex, by Newton's method.
    """
    log_weights = np.log(weights)
    for _ in range(MAX_TILTING_ITERATIONS):
        tilted = softmax(log_weights)
        gradient = tilted @ residuals
        if np.abs(gradient).max() < MOMENT_TOLERANCE:
            return np.asarray(tilted)
        hessian = residuals.T * tilted @ residuals
        step = residuals @ np.linalg.solve(hessian + RIDGE * np.diag(np.diag(hessian) + 1), gradient)
        candidates = log_weights - 0.5 ** np.arange(8)[:, None] * step
        log_weights = candidates[logsumexp(candidates, axis=1).argmin()]
    return None
