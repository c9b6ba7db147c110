"""Segment-wise QR reduction of a spline design, at a cost per row independent of the knot count."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from truecurve.common.arrays import Array, iter_chunks, multiply_matrices
from truecurve.models.data.b_splines import SPLINE_ORDER, CubicBSplines
from truecurve.models.data.rows import Rows

_SORT_CHUNK_SIZE = 2**18  # rows; increased to average at least _MIN_ROWS_PER_SEGMENT per segment
_MIN_ROWS_PER_SEGMENT = 512
MIN_ROWS_PER_COLUMN = 4  # with fewer, a local fit absorbs an outlier, so its residuals miss it


@dataclass(frozen=True, eq=False)
class BandedDesign:
    """A design matrix factored as [B-splines | a few dense columns] · `design_transform`.

    `to_basis` maps x to the argument of `splines` and of `dense_evaluators`, each of which returns a group of
    dense columns.
    """

    splines: CubicBSplines
    to_basis: Callable[[Array], Array]
    dense_evaluators: tuple[Callable[[Array], Array], ...]
    design_transform: Array

    @property
    def block_width(self) -> int:
        """The number of nonzero columns in a row, including t."""
        return len(self.design_transform) - self.splines.spline_count + SPLINE_ORDER + 1

    def compute_moments(self, x: Array, mean: Array, covariance_factor: Array) -> tuple[Array, Array]:
        """Return the mean and variance of B(x)c, given the `mean` and `covariance_factor` of c.

        The factor is first compressed by QR to a small one per segment.
        """
        splines, width, x = self.splines, self.block_width - 1, self.to_basis(x)
        transformed = multiply_matrices(self.design_transform, np.column_stack([mean, covariance_factor]))
        dense = np.broadcast_to(
            transformed[splines.spline_count :],
            (splines.segment_count, width - SPLINE_ORDER, transformed.shape[1]),
        )
        per_segment = np.concatenate(
            [splines.polynomial_coefficients @ transformed[splines.active_indices], dense], axis=1
        )
        compressed = np.concatenate(
            [per_segment[:, None, :, 0], np.linalg.qr(per_segment[..., 1:].mT, mode="r")], axis=1
        )
        moments = np.empty((2, len(x)))
        for chunk in iter_chunks(len(x)):
            segments = splines.find_segments(x[chunk])
            powers = np.vander(splines.to_local_coordinate(x[chunk], segments), SPLINE_ORDER, increasing=True)
            columns = np.hstack([powers, *(evaluate(x[chunk]) for evaluate in self.dense_evaluators)])
            projections = np.einsum("nij,nj->in", compressed[segments], columns)
            moments[:, chunk] = projections[0], np.einsum("in,in->n", projections[1:], projections[1:])
        return moments[0], moments[1]


def reduce_banded_rows(banded: BandedDesign, x: Array, rows: Rows) -> tuple[Array, Array]:
    """Return a few rows with the same Gram matrix as [B | t] / σ, and the outlier candidates' indices."""
    r_factors, candidates = [], []
    for chunk in iter_chunks(
        len(rows), max(_SORT_CHUNK_SIZE, _MIN_ROWS_PER_SEGMENT * banded.splines.segment_count)
    ):
        chunk_factors, chunk_candidates = _factor_segments(banded, banded.to_basis(x[chunk]), rows[chunk])
        r_factors.append(chunk_factors)
        candidates.append(chunk.start + chunk_candidates)
        if len(r_factors) > 1:
            r_factors = [np.linalg.qr(np.concatenate(r_factors, axis=1), mode="r")]
    merged = _merge_segment_factors(banded.splines, r_factors[0])
    reduced_rows = np.column_stack(
        [multiply_matrices(merged[:, :-1], banded.design_transform), merged[:, -1]]
    )
    return reduced_rows, np.concatenate(candidates)


def _factor_segments(banded: BandedDesign, x: Array, rows: Rows) -> tuple[Array, Array]:
    """Return each segment's R factor of [1, s, s², s³, dense, t] / σ, and the outlier candidates' indices.

    A segment's candidate is the row with the largest local residual, or every row if it has too few.
    """
    splines, width = banded.splines, banded.block_width
    segments = splines.find_segments(x)
    order, counts = np.argsort(segments.astype(np.int16), kind="stable"), np.bincount(segments)
    x, rows, ends = x[order], rows[order], np.cumsum(counts).tolist()
    dense = np.hstack([np.empty((len(x), 0)), *(evaluate(x) for evaluate in banded.dense_evaluators)])
    r_factors, candidates = np.zeros((splines.segment_count, width, width)), []
    for segment in np.flatnonzero(counts).tolist():
        row_count = int(counts[segment])
        row_slice = slice(ends[segment] - row_count, ends[segment])
        # With a zero square on top, the last Householder vector is proportional to the residuals.
        block = np.zeros((width + row_count, width), order="F")
        data_rows, s = block[width:], splines.to_local_coordinate(x[row_slice], segment)
        data_rows[:, 0] = 1.0
        for power in range(1, SPLINE_ORDER):
            np.multiply(data_rows[:, power - 1], s, out=data_rows[:, power])
        data_rows[:, SPLINE_ORDER:-1], data_rows[:, -1] = dense[row_slice], rows.t[row_slice]
        if rows.sigma is not None:
            data_rows /= rows.sigma[row_slice, None]
        r_factors[segment] = lapack.dgeqrf(block, overwrite_a=True)[0][:width]
        has_enough_rows = row_count >= MIN_ROWS_PER_COLUMN * width
        candidates.append(
            order[row_slice][np.abs(data_rows[:, -1]).argmax(keepdims=True)]
            if has_enough_rows
            else order[row_slice]
        )
    return np.triu(r_factors), np.sort(np.concatenate(candidates))


def _merge_segment_factors(splines: CubicBSplines, r_factors: Array) -> Array:
    """Return the R factor of [B-splines, dense, t]. From left to right, each segment completes one row."""
    width = r_factors.shape[1]
    r_factors[:, :, :SPLINE_ORDER] = r_factors[:, :, :SPLINE_ORDER] @ splines.polynomial_coefficients
    size, upper_mask = splines.spline_count + width - SPLINE_ORDER, np.triu(np.ones((width, width)))
    merged, pending = np.zeros((size, size)), np.zeros((width, width))
    row, dense_columns = 0, np.arange(splines.spline_count, size)
    for first_spline, r_factor in zip(splines.first_active_indices.tolist(), r_factors, strict=True):
        if first_spline > row:
            merged[row, row : row + SPLINE_ORDER], merged[row, dense_columns] = (
                pending[0, :SPLINE_ORDER],
                pending[0, SPLINE_ORDER:],
            )
            pending[:, : SPLINE_ORDER - 1] = pending[:, 1:SPLINE_ORDER]
            pending[0], pending[:, SPLINE_ORDER - 1], row = 0.0, 0.0, first_spline
        pending = lapack.dgeqrf(np.concatenate([pending, r_factor]))[0][:width] * upper_mask
    merged[row:, row:] = pending
    return merged
