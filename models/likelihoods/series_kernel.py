"""A compiled pass over a long correlated series. It takes a second to compile, and half that to load afterwards."""

from contextlib import suppress

import numba
import numpy as np

from truecurve.common.arrays import Array

_MIN_PRODUCT = 1e-200  # of pivots, which lie between 1e-10 and 2, before it is added to the log determinant


@numba.njit(nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def whiten_series(matrices: Array, bands: Array, band_indices: Array, out: Array) -> Array:
    """Write diag(pivots)^-½ L⁻¹ D `matrices` to `out`, where T = L diag(pivots) Lᵀ. Return log det T.

    `bands` is φ and T's diagonal and subdiagonal, as (3, values, distinct gaps). `band_indices` is each row's gap.
    """
    log_dets, innovations = np.zeros(len(out)), np.zeros(matrices.shape[2])
    for value in range(len(out)):
        matrix, inverse_pivot, product = matrices[value % len(matrices)], 0.0, 1.0
        for row in range(len(matrix)):
            gap = band_indices[row]
            phi, diagonal, subdiagonal = bands[0, value, gap], bands[1, value, gap], bands[2, value, gap]
            multiplier = subdiagonal * inverse_pivot
            pivot = diagonal - multiplier * subdiagonal
            inverse_pivot = 1 / pivot
            scale, previous = np.sqrt(inverse_pivot), max(row - 1, 0)
            for index in range(matrix.shape[1]):
                difference = matrix[row, index] - phi * matrix[previous, index]
                innovations[index] = difference - multiplier * innovations[index]
                out[value, row, index] = innovations[index] * scale
            product *= pivot
            if not _MIN_PRODUCT < product < 1 / _MIN_PRODUCT:
                log_dets[value] += np.log(product)
                product = 1.0
        log_dets[value] += np.log(product)
        innovations[:] = 0
    return log_dets


with suppress(RuntimeError):  # no directory is writable
    whiten_series.enable_caching()
