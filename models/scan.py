"""A single pass over the rows that reduces and samples them for a design."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bases.design import Design
from truecurve.models.data.reduction import Reduction, merge_reductions, reduce_rows
from truecurve.models.data.rows import Rows, RowSource
from truecurve.models.data.sample import RowSample, concatenate_samples, sample_index_pairs

type RowConverter = Callable[[Rows], Rows]  # converts the x of input rows to floats

MAX_SAMPLE_ROWS = 10_000
_CANDIDATE_COUNT = 256


@dataclass(frozen=True, eq=False)
class ScanResult:
    """The result of one pass over some rows, with x as floats.

    `sample` holds every row up to MAX_SAMPLE_ROWS, and otherwise a random sample of about that size.
    `outlier_candidates` is empty if `sample` holds every row. `x_range` is the (min, max) of x.
    """

    reduction: Reduction
    sample: RowSample
    outlier_candidates: RowSample
    x_range: Array


def scan_rows(design: Design, convert_rows: RowConverter, source: RowSource, total_count: int) -> ScanResult:
    """Scan `source`. `total_count` is the number of rows that the sample represents."""
    return merge_scans(source.map(partial(_scan_block, design, convert_rows, total_count)), design)


def merge_scans(scans: Sequence[ScanResult], design: Design) -> ScanResult:
    """Return the scan of the concatenated rows of `scans`."""
    offsets = [0, *accumulate(part.reduction.row_count for part in scans[:-1])]
    nonempty = [part for part in scans if part.reduction.row_count]
    reduction = merge_reductions(part.reduction for part in nonempty)
    bounds = np.concatenate([part.x_range for part in nonempty])
    sample = concatenate_samples(
        [part.sample.shift_indices(offset) for part, offset in zip(scans, offsets, strict=True)]
    )
    candidates = concatenate_samples(
        [part.outlier_candidates.shift_indices(offset) for part, offset in zip(scans, offsets, strict=True)]
    )
    if len(sample) == reduction.row_count:
        candidates = candidates[np.arange(0)]
    elif len(candidates) > 2 * _CANDIDATE_COUNT:
        rows = candidates.rows
        residuals = rows.t - design.compute_curve(rows.x.values, reduction.solve_least_squares())
        candidates = candidates[np.sort(np.argsort(np.abs(residuals) / rows.noise_scale)[-_CANDIDATE_COUNT:])]
    return ScanResult(reduction, sample, candidates, np.array([bounds.min(axis=0), bounds.max(axis=0)]))


def _scan_block(design: Design, convert_rows: RowConverter, total_count: int, block: Rows) -> ScanResult:
    if not len(block):  # its rows may all be omitted, and then they count in the indices of later rows
        empty = RowSample(block, np.arange(0))
        return ScanResult(Reduction(np.empty((0, 0)), 0), empty, empty, np.empty(0))
    rows = convert_rows(block)
    x, indices = (
        rows.x.values,
        sample_index_pairs(len(rows), MAX_SAMPLE_ROWS / total_count, seed=total_count + 1),
    )
    reduction, outliers = reduce_rows(design, x, rows)
    x_range = np.array([x.min(axis=0), x.max(axis=0)])
    return ScanResult(
        reduction, RowSample(rows[indices], indices), RowSample(rows[outliers], outliers), x_range
    )
