"""Finds the variables along which the score identities fail: the density jumps, ends, or has a wrong gradient."""

import numpy as np

from truecurve.common.arrays import Array
from truecurve.validation.score_identities.target import DifferentiableTarget

_SEGMENT_COUNT, _BISECTION_COUNT = 192, 18
_SHORT_FRACTION = 1e-4  # of a segment, to check the gradient
_SEGMENT_LENGTH = 0.35  # as a fraction of the difference between two draws
_MIN_JUMP = 2e-3  # in the log density
_MAX_BOUNDARY_DROP = 7.0  # of the log density, from a draw to a boundary that matters
_MAX_GRADIENT_ERROR = 0.02  # relative


def find_irregular_variables(target: DifferentiableTarget, rows: Array) -> dict[str, str]:
    """The fault of each variable that has one, by name. The variables are tested apart only if they fail together."""
    if not (fault := _find_fault(target, rows, slice(None))):
        return {}
    faults = {name: _find_fault(target, rows, columns) for name, columns in target.variable_slices.items()}
    return {name: each for name, each in faults.items() if each} or dict.fromkeys(faults, fault)


def _find_fault(target: DifferentiableTarget, rows: Array, columns: slice) -> str:
    """Bisect short segments from the draws, following the half whose change the gradient explains worse."""
    generator, size = np.random.default_rng(0), target.structure.theta_size
    starts, first, second = rows[generator.integers(len(rows), size=(3, _SEGMENT_COUNT))]
    steps = np.zeros(starts.shape)
    steps[:, size:][:, columns] = _SEGMENT_LENGTH * (first - second)[:, size:][:, columns]

    def evaluate(fractions: Array) -> Array:
        """Each segment's position, log density and slope."""
        log_densities, gradients = target.evaluate(starts + fractions[:, None] * steps)
        return np.array(
            [fractions, log_densities, np.vecdot(gradients[:, columns], steps[:, size:][:, columns])]
        )

    low, high = evaluate(np.zeros(_SEGMENT_COUNT)), evaluate(np.ones(_SEGMENT_COUNT))
    initial, near = low[1], evaluate(np.full(_SEGMENT_COUNT, _SHORT_FRACTION))
    relative_errors = _compute_mismatch(low, near) / (
        np.abs(near[1] - initial) + 1e-12 * (1 + np.abs(initial))
    )
    for _ in range(_BISECTION_COUNT):
        middle = evaluate((low[0] + high[0]) / 2)
        is_left = ~np.isfinite(middle[1]) | (_compute_mismatch(low, middle) > _compute_mismatch(middle, high))
        low, high = np.where(is_left, low, middle), np.where(is_left, middle, high)
    is_finite = np.isfinite(high[1])
    if (~is_finite & (low[1] > initial - _MAX_BOUNDARY_DROP)).any():
        return "has a bound that no transform removes"
    if (is_finite & (_compute_mismatch(low, high) > _MIN_JUMP + 1e-12 * np.abs(low[1]))).any():
        return "jumps"
    return "does not match its gradient" if np.median(relative_errors) > _MAX_GRADIENT_ERROR else ""


def _compute_mismatch(low: Array, high: Array) -> Array:
    """Between the change in the log density and the trapezoid rule's. It is infinite where the density ends."""
    return np.asarray(np.fmin(np.abs(high[1] - low[1] - (high[0] - low[0]) * (low[2] + high[2]) / 2), np.inf))
