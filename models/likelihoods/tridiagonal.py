"""Batched LDLᵀ factorization of symmetric tridiagonal matrices, concatenated into one LAPACK call."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack

from truecurve.common.arrays import Array


@dataclass(frozen=True, eq=False)
class TridiagonalLDL:
    """T = L diag(pivots) Lᵀ. Arrays are (matrices, rows); `subdiagonal[:, n]` is T[n, n - 1], or 0 at n = 0."""

    diagonal: Array
    subdiagonal: Array
    pivots: Array
    multipliers: Array  # L[n, n - 1]

    @classmethod
    def from_bands(cls, diagonal: Array, subdiagonal: Array) -> Self:
        """Factorize. A non-finite matrix gets NaN pivots, which do not propagate to the next matrix."""
        is_finite = np.isfinite(diagonal.sum(axis=1) + subdiagonal.sum(axis=1))[:, None]
        if is_finite.all():
            return cls(diagonal, subdiagonal, *_factorize(diagonal, subdiagonal))
        pivots, multipliers = _factorize(
            np.where(is_finite, diagonal, 1.0), np.where(is_finite, subdiagonal, 0.0)
        )
        return cls(diagonal, subdiagonal, np.where(is_finite, pivots, np.nan), multipliers)

    @property
    def log_det(self) -> Array:
        return np.asarray(np.log(self.pivots).sum(axis=1))

    def solve(self, columns: Array) -> Array:
        """Apply T⁻¹ to each of `columns`, of shape (columns, matrices, rows)."""
        right_sides = columns.reshape(len(columns), -1).T
        solved = lapack.dpttrs(
            np.where(np.isnan(self.pivots), 1.0, self.pivots).ravel(),
            self.multipliers.ravel()[1:],
            right_sides,
        )[0]
        return np.asarray(solved.T.reshape(columns.shape))

    def whiten(self, columns: Array) -> Array:
        """Apply diag(pivots)^-½ L⁻¹, which equals diag(pivots)^½ Lᵀ T⁻¹."""
        solved = self.solve(columns)
        solved[..., :-1] += self.multipliers[:, 1:] * solved[..., 1:]
        return np.asarray(solved * np.sqrt(self.pivots))

    @cached_property
    def inverse_bands(self) -> tuple[Array, Array, Array]:
        """T⁻¹[n, n], T⁻¹[n, n + 1] and T⁻¹[n, n + 2], from the forward and backward pivots."""
        backward = _factorize(self.diagonal[:, ::-1], shift_left(self.subdiagonal)[:, ::-1])[0][:, ::-1]
        band0, ratio = 1 / (self.pivots + backward - self.diagonal), -shift_left(self.multipliers)
        return band0, ratio * shift_left(band0), ratio * shift_left(ratio * shift_left(band0))


def shift_left(values: Array) -> Array:
    """Shift `values` left by one along the last axis, and pad with zero."""
    shifted = np.zeros_like(values)
    shifted[..., :-1] = values[..., 1:]
    return shifted


def _factorize(diagonal: Array, subdiagonal: Array) -> tuple[Array, Array]:
    pivots, multipliers, _ = lapack.dpttrf(diagonal.ravel(), subdiagonal.ravel()[1:])
    return pivots.reshape(diagonal.shape), np.append(0.0, multipliers).reshape(diagonal.shape)
