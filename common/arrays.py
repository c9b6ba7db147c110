"""Small array helpers shared by every layer."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

EPS = float(np.finfo(np.float64).eps)
CHUNK_SIZE = 4096  # rows; small enough to stay in the CPU cache
# A sparse product is faster above this matrix dimension and below this fraction of non-zeros.
_MIN_SPARSE_DIMENSION, _MAX_SPARSE_DENSITY = 400, 0.02


def make_read_only(values: Any) -> Array:
    """Return a read-only view, so that a result cannot be mutated through an attribute."""
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view


def iter_chunks(count: int, size: int = CHUNK_SIZE) -> Iterator[slice]:
    """Return consecutive slices of length `size` that cover range(count)."""
    step = max(size, 1)
    return (slice(start, start + step) for start in range(0, count, step))


def compute_euclidean_norms(matrix: Array, axis: int = -1) -> Array:
    """Compute Euclidean norms along `axis`, without overflow or underflow of the squares."""
    return np.asarray(np.hypot.reduce(matrix, axis=axis, initial=0.0))


def multiply_matrices(left: Array, right: Array) -> Array:
    """Compute left @ right, as a sparse product if one is large and mostly zero, like a spline's prior."""
    if min(*left.shape, *right.shape) >= _MIN_SPARSE_DIMENSION:
        from scipy.sparse import csr_array

        if np.count_nonzero(left) < _MAX_SPARSE_DENSITY * left.size:
            return np.asarray(csr_array(left) @ right)
        if np.count_nonzero(right) < _MAX_SPARSE_DENSITY * right.size:
            return np.asarray(left @ csr_array(right))
    return np.asarray(left @ right)


def create_jitter_generator() -> np.random.Generator:
    """A fixed stream to randomize discrete values. A small seed would repeat the stream that simulated them."""
    return np.random.default_rng([0x7C5E_91D3, 0x2B67])


def make_jittered_grid(low: float, high: float, count: int) -> Array:
    """Return a uniform grid with each interior point jittered within its cell, to avoid aliasing."""
    interior_indices = np.arange(1, count - 1)
    jitter = np.mod(interior_indices**2 * (np.sqrt(5) - 1) / 2, 1) - 0.5
    return np.concatenate([[low], low + (high - low) * (interior_indices + jitter) / (count - 1), [high]])


def resample_systematic(weights: Array, count: int) -> Array:
    """Return `count` sorted indices by systematic resampling of normalized `weights`, with offset 1/2."""
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count)


def compute_weighted_quantiles(values: Array, weights: Array, probabilities: Array) -> Array:
    """Interpolate quantiles, with each distinct value at the midpoint of its step in the weighted CDF."""
    unique_values, inverse_indices = np.unique(values, return_inverse=True)
    masses = np.bincount(inverse_indices, weights)
    return np.asarray(np.interp(probabilities, np.cumsum(masses) - masses / 2, unique_values))


def compute_monomials(coordinates: Array, degree: int) -> Array:
    """All monomials up to `degree` in increasing degree, as (point, monomial), from coordinates (dimension, point)."""
    monomials: dict[tuple[int, ...], Array] = {(): np.ones(coordinates.shape[1])}
    for order in range(1, degree + 1):
        for factors in combinations_with_replacement(range(len(coordinates)), order):
            monomials[factors] = monomials[factors[:-1]] * coordinates[factors[-1]]
    return np.array(list(monomials.values())).T
