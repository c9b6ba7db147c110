"""The resolution of rounded t, and whether it exceeds the noise scale.

A density treats tied values as exact. A noise model that can fit a subset of the rows alone then shrinks its scale
to zero on them, although rounding to a step δ adds an error of up to δ/2, with sd δ/√12.
"""

import numpy as np

from truecurve.common.arrays import EPS, Array
from truecurve.models.bases.design import Design
from truecurve.models.data.rows import Rows

_GRID_TOLERANCE = 1e-4  # in steps: the largest distance of a value from its grid point
_FLOAT32_TOLERANCE = 4 * float(np.finfo(np.float32).eps)
_MAX_DIVISOR = 12  # of the smallest gap between distinct values
_MAX_DIGITS = 12
_MAX_NEAR_TIE_STEPS = 1000
_MIN_EXACT_FRACTION = 1 / 3  # of the rows. A Student-t scale collapses above ν / (ν + 1)
_MAX_ROWS, _MAX_COLUMNS, _IRLS_STEPS = 1000, 64, 12
_MIN_RUN_LENGTH, _MIN_RUN_FRACTION = 4, 0.03  # a varying noise cannot resolve a shorter run


def estimate_resolution(t: Array) -> float:
    """The step of the grid on which t lies, or 0 for continuous data.

    Repeated values on three or more levels show a grid of any step. Otherwise a gap may be that of an outlier or
    of the spacing of x, so the step is that of the last decimal digit, if there is one.
    """
    gaps, magnitude = np.diff(np.sort(t)), float(np.quantile(np.abs(t), 0.5, method="lower"))
    # Near-ties count only on a coarse grid, since precise data with a few outliers have them too.
    step = _find_tied_step(gaps, _FLOAT32_TOLERANCE * magnitude)
    if step and step >= max(magnitude, np.ptp(t)) / _MAX_NEAR_TIE_STEPS:
        return step
    if step := _find_tied_step(gaps, 64 * EPS * float(np.abs(t).max())) or _find_decimal_step(t):
        return step
    levels = np.unique(np.append(t, 0.0))  # two levels in converted units are multiples of their step
    return _find_common_step(np.diff(levels)) if len(np.unique(t)) == 2 < len(t) else 0.0


def is_resolution_limited(design: Design, rows: Rows, resolution: float) -> bool:
    """Whether a third of the rows equal their neighbour in x, or lie within a quarter step of a robust fit."""
    if rows.x.values.ndim == 1 and _find_adjacent_ties(rows, resolution).mean() >= _MIN_EXACT_FRACTION:
        return True
    if design.size > _MAX_COLUMNS or len(rows) <= design.size:
        return False
    sample = rows[:: 1 + len(rows) // _MAX_ROWS]
    distances = _compute_l1_distances(design.compute_columns(sample.x.values), sample.t, resolution)
    # An L1 fit interpolates as many rows as it has columns, whatever the noise.
    return bool(np.mean(np.sort(distances)[design.size :] < resolution / 4) >= _MIN_EXACT_FRACTION)


def has_constant_run(rows: Rows, resolution: float) -> bool:
    """Whether at least 4 rows, and 3% of all rows, are adjacent in x and have the same t."""
    boundaries = np.flatnonzero(~_find_adjacent_ties(rows, resolution))
    return bool(
        np.diff([-1, *boundaries, len(rows) - 1]).max() >= max(_MIN_RUN_LENGTH, _MIN_RUN_FRACTION * len(rows))
    )


def _find_adjacent_ties(rows: Rows, resolution: float) -> Array:
    return np.asarray(np.abs(np.diff(rows.t[np.argsort(rows.x.values, kind="stable")])) <= resolution / 2)


def _find_tied_step(gaps: Array, tie_tolerance: float) -> float:
    """The common step of the gaps above `tie_tolerance`; 0 unless there are ties and at least three levels."""
    is_tie = gaps <= tie_tolerance
    if not is_tie.any() or np.count_nonzero(~is_tie) < 2:
        return 0.0
    step = _find_common_step(gaps[~is_tie])
    return step if gaps[is_tie].max() <= _GRID_TOLERANCE * step else 0.0


def _find_common_step(gaps: Array) -> float:
    """The largest step of which every gap is a multiple, or 0. The error of a step grows with the multiple."""
    for divisor in range(1, _MAX_DIVISOR + 1):
        multiples = gaps * (divisor / gaps.min())
        if (np.abs(multiples - np.rint(multiples)) <= _GRID_TOLERANCE * multiples).all():
            return float(gaps.min() / divisor)
    return 0.0


def _find_decimal_step(t: Array) -> float:
    """The largest power of ten of which every t is a multiple, or 0."""
    if not (nonzero := np.abs(t[t != 0])).size:
        return 0.0
    largest_exponent = int(np.floor(np.log10(nonzero.min()) + 1e-9))
    for step in 10.0 ** np.arange(largest_exponent, max(largest_exponent - _MAX_DIGITS, -150), -1):
        multiples = nonzero / step
        if (np.abs(multiples - np.rint(multiples)) <= 16 * EPS * multiples).all():
            return float(step)
    return 0.0


def _compute_l1_distances(columns: Array, t: Array, resolution: float) -> Array:
    """Absolute residuals of least absolute deviations, by iteratively reweighted least squares."""
    distances = np.ones(len(t))
    for _ in range(_IRLS_STEPS):
        root_weights = np.maximum(distances, resolution / 100) ** -0.5
        coefficients = np.linalg.lstsq(columns * root_weights[:, None], t * root_weights)[0]
        distances = np.abs(t - columns @ coefficients)
    return distances
