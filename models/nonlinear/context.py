"""Evaluates a function whose value at one x depends on the whole array, as with x[0], x.min() or cumsum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored

_TOLERANCE = 1e-9  # relative
# A column may be a difference of larger ones, as in low + (high - low) h(x). Their weight in `magnitude`:
CANCELLATION_FACTOR = 1e-4
# Relative changes at the rows that an ODE solver may show: with more output points, and over a longer span
_SOLVER_TOLERANCE, _EXTENSION_TOLERANCE = 1e-6, 3e-3


@stored("ArrayContext", "x", "accepts_new_x", "is_sorted")
@dataclass(frozen=True, eq=False)
class ArrayContext:
    """The function always receives the `x` of the fitted rows, in their order.

    If it `accepts_new_x`, other points are inserted in the middle of that array, so its ends are unchanged.
    If it `is_sorted`, they are merged with it in increasing order instead, as an ODE solver requires.
    """

    x: Array
    accepts_new_x: bool = True
    is_sorted: bool = False

    def evaluate(self, function: Callable[[Array], Array], points: Array) -> Array:
        """The function at the points, along the last axis."""
        at_rows = function(self.x)
        if np.array_equal(points, self.x):
            return at_rows
        indices = self.find_rows(points)
        if (indices < len(self.x)).all():
            return at_rows[..., indices]
        if not self.accepts_new_x or (inserted := self.insert_points(function, points, at_rows)) is None:
            raise ValueError(
                f"The function cannot be evaluated at x = {points[indices >= len(self.x)][0]}: it depends on the "
                "whole x array (as with x.min(), cumsum or an ODE's start), and adding that point changes its "
                "values at the fitted rows. Use the fitted x, or replace that dependence with constants."
            )
        return inserted

    def find_rows(self, points: Array) -> Array:
        """The index of the first row at each point, or an index past the rows if there is none."""
        combined = np.concatenate([self.x, points])
        _, first, inverse = np.unique(combined, axis=0, return_index=True, return_inverse=True)
        return np.asarray(first[inverse[len(self.x) :]])

    def insert_points(
        self, function: Callable[[Array], Array], points: Array, at_rows: Array
    ) -> Array | None:
        """The values at the inserted points, or None if inserting them changes those at the rows."""
        if self.is_sorted:
            return self._merge_points(function, points, at_rows)
        middle = len(self.x) // 2
        inserted = slice(middle, middle + len(points))
        values = function(np.insert(self.x, middle, points, axis=0))
        return None if is_different(np.delete(values, inserted, axis=-1), at_rows) else values[..., inserted]

    def _merge_points(
        self, function: Callable[[Array], Array], points: Array, at_rows: Array
    ) -> Array | None:
        merged = np.union1d(self.x, points)
        values = function(merged)
        tolerance = _EXTENSION_TOLERANCE if merged[-1] > self.x.max() else _SOLVER_TOLERANCE
        has_failed = np.isnan(values).all() and np.isfinite(at_rows).any()
        if has_failed or is_different(
            values[..., np.searchsorted(merged, self.x)], at_rows, tolerance=tolerance
        ):
            return None
        return np.asarray(values[..., np.searchsorted(merged, points)])


def is_different(
    first: Array, second: Array, magnitude: Array | float = 0.0, tolerance: float = _TOLERANCE
) -> bool:
    """Whether two curves along the last axis differ by more than rounding. NaN differs from nothing."""
    with np.errstate(invalid="ignore"):
        magnitude = np.max(np.abs(first) + np.abs(second) + magnitude, axis=-1, keepdims=True)
        return bool((np.abs(first - second) > tolerance * magnitude + 1e-290).any())
