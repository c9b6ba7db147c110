"""Orthonormalizes the nonlinear columns of a design at each θ, in NumPy or PyTensor."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

# Added to the ridge, as a fraction of each column's norm, so that a dependent column is not made of rounding error.
_RELATIVE_RIDGE = 1e-11
_MIN_SQUARED_NORM = 1e-280
_MAX_UNROLLED_COLUMNS = 4  # an unrolled graph evaluates faster, but its compile time grows steeply
_RELATIVE_SHIFT = 1e-12  # above the rounding error of a Gram matrix, so that it stays positive definite


class Orthonormalization(NamedTuple):
    """One entry for each nonlinear column, and then one for the offset if there is one.

    The working column is coefficients · term columns - fixed_weights · fixed basis, and `columns` holds it
    at the x of the inner product. The offset's entry also includes the terms' offset.
    """

    columns: list[Any]
    coefficients: list[Any]
    fixed_weights: list[Any]


class _Rows(NamedTuple):
    """The scaled columns and then the offset, along the first axis, with their term and fixed weights."""

    vectors: Any
    weights: Any
    fixed_weights: Any


def orthonormalize(
    columns: list[Any], offset: Any, arrays: Mapping[str, Any], has_fixed: bool, xp: Any
) -> Orthonormalization:
    """Orthonormalize along the last axis. The offset minus the origin is made orthogonal to the columns.

    `arrays` holds the inner product's "scales", "ridge" and "origin", and the orthonormal "basis" of the fixed
    columns, times the scales.
    """
    count, scales = len(columns), arrays["scales"]
    offsets = [] if offset is None else [offset - arrays["origin"]]
    vectors = xp.stack([*columns, *offsets]) * scales
    penalty = _compute_penalty(vectors[:count], count, arrays["ridge"], xp) if count else None
    weights = np.expand_dims(np.eye(count + len(offsets), count), tuple(range(1, vectors.ndim - 1)))
    fixed_weights = vectors @ arrays["basis"].T if has_fixed else vectors[..., :0]
    if has_fixed:
        vectors = vectors - fixed_weights @ arrays["basis"]
    is_unrolled = xp is np or count <= _MAX_UNROLLED_COLUMNS
    eliminate = _eliminate_sequentially if is_unrolled else _eliminate_by_cholesky
    result, remainder = eliminate(_Rows(vectors, weights, fixed_weights), penalty, scales, xp)
    if offsets:
        result.columns.append(remainder.vectors[0] / scales + arrays["origin"])
        result.coefficients.append(remainder.weights[0])
        result.fixed_weights.append(remainder.fixed_weights[0])
    return result


def _compute_penalty(vectors: Any, count: int, ridge: Any, xp: Any) -> Any:
    """The squared ridge of each column, along the last axis."""
    squared_norms = _dot(vectors, vectors, xp)
    squared_norms = xp.concatenate([squared_norms[index] for index in range(count)], axis=-1)
    return _RELATIVE_RIDGE**2 * squared_norms + ridge**2 + _MIN_SQUARED_NORM


def _eliminate_sequentially(
    rows: _Rows, penalty: Any, scales: Any, xp: Any
) -> tuple[Orthonormalization, _Rows]:
    """Modified Gram-Schmidt. Return the columns' entries, and the offset's residual if there is an offset."""
    vectors, weights, fixed_weights = rows
    result = Orthonormalization([], [], [])
    for index in range(rows.weights.shape[-1]):
        pivot, pivot_weights, pivot_fixed = vectors[0], weights[0], fixed_weights[0]
        squared_norm = _dot(pivot, pivot, xp) + _dot(pivot_weights * penalty, pivot_weights, xp)
        norm = xp.sqrt(squared_norm)
        result.columns.append(pivot * (1 / (norm * scales)))
        result.coefficients.append(pivot_weights / norm)
        result.fixed_weights.append(pivot_fixed / norm)
        if index + 1 < len(rows.weights):
            products = _dot(vectors[1:], pivot, xp) + _dot(weights[1:], pivot_weights * penalty, xp)
            ratios = products / squared_norm
            vectors = vectors[1:] - ratios * pivot
            weights = weights[1:] - ratios * pivot_weights
            fixed_weights = fixed_weights[1:] - ratios * pivot_fixed
    return result, _Rows(vectors, weights, fixed_weights)


def _eliminate_by_cholesky(
    rows: _Rows, penalty: Any, scales: Any, pt: Any
) -> tuple[Orthonormalization, _Rows]:
    """The result of `_eliminate_sequentially`, for one θ in PyTensor."""
    count = rows.weights.shape[-1]
    basis, coefficients = _declare_cholesky_qr(rows.vectors[:count], penalty, count, pt)
    matrices = basis / scales, coefficients, coefficients @ rows.fixed_weights[:count]
    result = Orthonormalization(*([matrix[index] for index in range(count)] for matrix in matrices))
    products = rows.vectors[count:] @ basis.T
    weights = -products @ coefficients
    fixed_weights = rows.fixed_weights[count:] + weights @ rows.fixed_weights[:count]
    return result, _Rows(rows.vectors[count:] - products @ basis, weights, fixed_weights)


def _declare_cholesky_qr(columns: Any, penalty: Any, count: int, pt: Any) -> tuple[Any, Any]:
    """Gram-Schmidt's basis Q = WV and coefficients W, by shifted Cholesky QR, whose graph has a fixed size.

    W is lower triangular, and W(VVᵀ + diag(penalty))Wᵀ = I. The first factor only preconditions the second, so the
    result does not depend on it, and it needs no gradient.
    """
    from pytensor.gradient import disconnected_grad

    def invert_factor(gram: Any) -> Any:
        return pt.linalg.solve_triangular(pt.linalg.cholesky(gram), identity, lower=True)

    identity = np.eye(count)
    shifted_gram = columns @ columns.T * (1 + _RELATIVE_SHIFT * identity) + penalty * identity
    first = invert_factor(disconnected_grad(shifted_gram))
    basis = first @ columns
    second = invert_factor(basis @ basis.T + first * penalty @ first.T)
    return second @ basis, second @ first


def _dot(left: Any, right: Any, xp: Any) -> Any:
    """Along the last axis, which is kept with length 1."""
    return np.vecdot(left, right)[..., None] if xp is np else (left * right).sum(axis=-1, keepdims=True)
