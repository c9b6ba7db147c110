"""Batched Cholesky factorization of matrices that share a sparsity pattern.

Mutually non-adjacent variables, such as the effects of separate groups, are eliminated together in one level.
The remaining variables are factorized as a dense matrix. Arrays have axes (variable, matrix).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf

from truecurve.common.arrays import Array

MIN_PIVOTS = 4  # a smaller level saves less than it costs
MIN_DEGREE_LIMIT = 3  # a variable of at most this degree is always eligible as a pivot
MAX_DEGREE_FRACTION = 1 / 6  # of the remaining variables; above it, dense factorization is cheaper


@dataclass(frozen=True, eq=False)
class EliminationLevel:
    """Pivots that are eliminated together.

    An edge joins a pivot to a neighbour that is eliminated later. A pair is two edges of the same pivot.
    The last three fields are sparse scatter-add matrices.
    """

    pivots: Array
    edge_pivots: Array  # for each edge, an index into `pivots`
    edge_neighbours: Array
    edge_pairs: Array
    updated_entries: Array  # the entries that the pairs update
    pair_to_entry: Any
    edge_to_pivot: Any
    edge_to_neighbour: Any


class EliminationPlan:
    """Symbolic factorization of a symmetric pattern. A matrix is stored as its entries at `rows` and `columns`."""

    def __init__(self, pattern: Array) -> None:
        size = len(pattern)
        fill_pattern, is_remaining, stages = pattern | np.eye(size, dtype=bool), np.ones(size, dtype=bool), []
        while len(pivots := _find_independent_pivots(fill_pattern, is_remaining)) >= MIN_PIVOTS:
            is_remaining[pivots] = False
            stages.append((pivots, fill_pattern[pivots] & is_remaining))
            for adjacency in stages[-1][1]:
                fill_pattern[np.ix_(adjacency, adjacency)] = True
        self.dense_indices = np.flatnonzero(is_remaining)
        fill_pattern[np.ix_(is_remaining, is_remaining)] = True
        elimination_rank = np.argsort(np.concatenate([*(pivots for pivots, _ in stages), self.dense_indices]))
        self.rows, self.columns = np.nonzero(fill_pattern & (elimination_rank[:, None] <= elimination_rank))
        self.entry_indices = np.zeros((size, size), dtype=np.int32)
        self.entry_indices[self.rows, self.columns] = self.entry_indices[self.columns, self.rows] = np.arange(
            len(self.rows)
        )
        self.levels = [self._build_level(pivots, adjacency) for pivots, adjacency in stages]
        self.workspace_size = len(self.rows) + sum(level.edge_pairs.shape[1] for level in self.levels)

    def factorize(self, entries: Array) -> SparseCholesky:
        """Factorize `entries` (entry, matrix), overwriting them. A matrix that is not positive definite gives NaN."""
        diagonal, edge_values = entries[self.entry_indices.diagonal()], []
        factor_diagonal = np.empty_like(diagonal)
        for level in self.levels:
            pivot_values = factor_diagonal[level.pivots] = np.sqrt(
                entries[self.entry_indices[level.pivots, level.pivots]]
            )
            edge_values.append(
                entries[self.entry_indices[level.pivots[level.edge_pivots], level.edge_neighbours]]
                / pivot_values[level.edge_pivots]
            )
            first, second = level.edge_pairs
            entries[level.updated_entries] -= level.pair_to_entry @ (
                edge_values[-1][first] * edge_values[-1][second]
            )
        dense_factor = _factorize_dense(
            entries.T[:, self.entry_indices[np.ix_(self.dense_indices, self.dense_indices)]]
        )
        factor_diagonal[self.dense_indices] = dense_factor.diagonal(axis1=1, axis2=2).T
        return SparseCholesky(self, diagonal, factor_diagonal, edge_values, dense_factor)

    def _build_level(self, pivots: Array, adjacency: Array) -> EliminationLevel:
        edge_pivots, neighbours = np.nonzero(adjacency)
        edge_to_pivot = _build_scatter_matrix(edge_pivots, len(pivots))
        pairs = np.array(sparse.triu(edge_to_pivot.T @ edge_to_pivot).nonzero())
        updated_entries, inverse = np.unique(self.entry_indices[*neighbours[pairs]], return_inverse=True)
        return EliminationLevel(
            pivots=pivots,
            edge_pivots=edge_pivots,
            edge_neighbours=neighbours,
            edge_pairs=pairs,
            updated_entries=updated_entries,
            pair_to_entry=_build_scatter_matrix(inverse, len(updated_entries)),
            edge_to_pivot=edge_to_pivot,
            edge_to_neighbour=_build_scatter_matrix(neighbours, len(self.entry_indices)),
        )


@dataclass(frozen=True, eq=False)
class SparseCholesky:
    """The lower triangular factor L of each matrix LLᵀ in a batch."""

    plan: EliminationPlan
    matrix_diagonal: Array
    factor_diagonal: Array
    edge_values: list[Array]
    dense_factor: Array

    def solve(self, vectors: Array) -> Array:
        """Return L⁻¹v for `vectors` of shape (variable, matrix)."""
        solution = vectors.copy()
        for level, edge_values in zip(self.plan.levels, self.edge_values, strict=True):
            pivot_solution = solution[level.pivots] = (
                solution[level.pivots] / self.factor_diagonal[level.pivots]
            )
            solution -= level.edge_to_neighbour @ (edge_values * pivot_solution[level.edge_pivots])
        solution[self.plan.dense_indices] = _solve_lower_triangular(
            self.dense_factor, solution[self.plan.dense_indices, :, None]
        )[..., 0]
        return solution

    def solve_transposed(self, vectors: Array) -> Array:
        """Return L⁻ᵀv for `vectors` of shape (variable, matrix, column)."""
        solution, reversed_indices = vectors.copy(), self.plan.dense_indices[::-1]
        solution[reversed_indices] = _solve_lower_triangular(
            self.dense_factor.mT[:, ::-1, ::-1].copy(), solution[reversed_indices]
        )
        for level, edge_values in zip(self.plan.levels[::-1], self.edge_values[::-1], strict=True):
            pivot_solution, edge_terms = (
                solution[level.pivots],
                edge_values[..., None] * solution[level.edge_neighbours],
            )
            pivot_solution -= (
                level.edge_to_pivot @ edge_terms.reshape(len(edge_terms), pivot_solution[0].size)
            ).reshape(pivot_solution.shape)
            solution[level.pivots] = pivot_solution / self.factor_diagonal[level.pivots, :, None]
        return solution

    def multiply_transposed(self, vectors: Array) -> Array:
        """Return Lᵀv for `vectors` of shape (variable, matrix)."""
        product = self.factor_diagonal * vectors
        for level, edge_values in zip(self.plan.levels, self.edge_values, strict=True):
            product[level.pivots] += level.edge_to_pivot @ (edge_values * vectors[level.edge_neighbours])
        product[self.plan.dense_indices] = np.einsum(
            "bij,ib->jb", self.dense_factor, vectors[self.plan.dense_indices]
        )
        return np.asarray(product)


def color_columns(required: Array, pattern: Array) -> Array:
    """Color the columns of `pattern` greedily, so that each `required` entry is recoverable from a color's sum.

    Return a 0/1 indicator matrix of shape (color, column).
    """
    conflicts = required.T.astype(np.float32) @ pattern.astype(np.float32) > 0
    conflicts |= conflicts.T
    colors = np.full(len(conflicts), -1)
    for column in np.argsort(-conflicts.sum(axis=1), kind="stable"):
        is_used = np.zeros(len(conflicts) + 1, dtype=bool)
        is_used[colors[conflicts[column]]] = True
        colors[column] = is_used.argmin()
    return np.asarray(colors == np.arange(colors.max(initial=-1) + 1)[:, None], dtype=float)


def _find_independent_pivots(fill_pattern: Array, is_remaining: Array) -> Array:
    """Return an independent set of the remaining variables, chosen greedily among those of low degree."""
    degrees = fill_pattern[:, is_remaining].sum(axis=1) - 1
    is_eligible, pivots = (
        is_remaining & (degrees <= max(MIN_DEGREE_LIMIT, MAX_DEGREE_FRACTION * is_remaining.sum())),
        [],
    )
    for index in np.argsort(degrees, kind="stable"):
        if is_eligible[index]:
            pivots.append(index)
            is_eligible &= ~fill_pattern[index]
    return np.array(pivots, dtype=int)


def _build_scatter_matrix(indices: Array, size: int) -> Any:
    """Return the sparse matrix that adds row i of an array to row `indices[i]` of the result."""
    return sparse.csr_array((np.ones(len(indices)), (indices, np.arange(len(indices)))), (size, len(indices)))


def _factorize_dense(matrices: Array) -> Array:
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:  # NumPy does not report which matrix failed
        results = [dpotrf(matrix, lower=True) for matrix in matrices]
        return np.array([factor + np.nan if info else factor for factor, info in results])


def _solve_lower_triangular(lower: Array, vectors: Array) -> Array:
    """Solve by forward substitution, for `lower` (matrix, n, n) and `vectors` (n, matrix, column)."""
    solution = np.ascontiguousarray(vectors.swapaxes(0, 1))
    for row in range(len(vectors)):
        solution[:, row] -= (lower[:, row, None, :row] @ solution[:, :row])[:, 0]
        solution[:, row] /= lower[:, row, row, None]
    return solution.swapaxes(0, 1)
