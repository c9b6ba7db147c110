"""Cubic B-splines in piecewise polynomial form: one cubic per segment between adjacent knots."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from truecurve.common.arrays import Array

SPLINE_ORDER = 4  # the number of nonzero B-splines at a point, and of coefficients of a cubic
# Relative to the knot spacing. A point this close to a knot may use either segment, since they join smoothly.
_UNIFORM_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class CubicBSplines:
    """The B-splines on [`knots[3]`, `knots[-4]`], extrapolated linearly outside it.

    The first and last segments are the linear extrapolations. The local coordinate s runs from 0 to 1 within
    a segment.
    """

    knots: Array

    @property
    def segment_count(self) -> int:
        return len(self._breakpoints) + 1

    @property
    def spline_count(self) -> int:
        return len(self.knots) - SPLINE_ORDER

    @cached_property
    def first_active_indices(self) -> Array:
        """The index of the first nonzero B-spline on each segment."""
        return np.clip(np.arange(self.segment_count) - 1, 0, self.spline_count - SPLINE_ORDER)

    @property
    def greville_abscissae(self) -> Array:
        """The B-spline coefficients of a linear function are its values at these points."""
        middle = self.knots[2:-2]
        return np.asarray(middle + np.diff(self.knots[1:-1], 2) / 3)

    @cached_property
    def polynomial_coefficients(self) -> Array:
        """Shape (segment, power of s, B-spline), computed by the Cox-de Boor recurrence."""
        start, width = self._segment_starts[1:-1, None], self._segment_widths[1:-1, None]
        knot_indices = np.arange(len(start)) + SPLINE_ORDER - 1
        cubics = np.zeros((len(start), SPLINE_ORDER, SPLINE_ORDER))
        cubics[:, 0, 0] = 1.0
        for degree in range(1, SPLINE_ORDER):
            for j in reversed(range(degree)):
                left, right = (
                    self.knots[knot_indices + j + 1 - degree, None],
                    self.knots[knot_indices + j + 1, None],
                )
                previous = cubics[:, :, j]
                increment = ((start - left) * previous + width * np.roll(previous, 1, axis=1)) / (
                    right - left
                )
                cubics[:, :, j + 1] += increment
                cubics[:, :, j] -= increment
        left_tangent, right_tangent = np.zeros((2, 1, SPLINE_ORDER, SPLINE_ORDER))
        left_tangent[0, :2] = cubics[0, :2]
        right_tangent[0, :2] = cubics[-1].sum(axis=0), np.arange(SPLINE_ORDER) @ cubics[-1]
        return np.concatenate([left_tangent, cubics, right_tangent])

    def find_segments(self, x: Array) -> Array:
        """Return the index of the segment that contains each x."""
        if not self._is_uniform:
            return np.searchsorted(self._breakpoints, x, side="right")
        position = x - self._breakpoints[0]
        position *= (self.segment_count - 2) / (self._breakpoints[-1] - self._breakpoints[0])
        position += 1
        return np.asarray(position.clip(0, self.segment_count - 1, out=position).astype(np.intp))

    def to_local_coordinate(self, x: Array, segments: Array | int) -> Array:
        """Return the local coordinate s of each x in its segment."""
        return np.asarray((x - self._segment_starts[segments]) / self._segment_widths[segments])

    def evaluate(self, x: Array, coefficients: Array) -> Array:
        """Evaluate at `x` one spline per column of B-spline `coefficients`."""
        segments = self.find_segments(x)
        return self._evaluate_combination(
            self.polynomial_coefficients, segments, self.to_local_coordinate(x, segments), coefficients
        )

    def evaluate_derivative(self, x: Array, coefficients: Array) -> Array:
        segments = self.find_segments(x)
        derivatives = (
            self.polynomial_coefficients[:, 1:]
            * np.arange(1, SPLINE_ORDER)[:, None]
            / self._segment_widths[:, None, None]
        )
        return self._evaluate_combination(
            derivatives, segments, self.to_local_coordinate(x, segments), coefficients
        )

    def integrate(self, low: float, high: float, coefficients: Array) -> Array:
        edges, powers = (
            np.concatenate([[-np.inf], self._breakpoints, [np.inf]]),
            np.arange(1, SPLINE_ORDER + 1),
        )
        start, end = (
            self.to_local_coordinate(np.clip(x, edges[:-1], edges[1:]), np.arange(self.segment_count))
            for x in (low, high)
        )
        moments = (end[:, None] ** powers - start[:, None] ** powers) / powers * self._segment_widths[:, None]
        integrals = np.einsum("np,npb->nb", moments, self.polynomial_coefficients)
        return np.asarray(np.bincount(self.active_indices.ravel(), integrals.ravel()) @ coefficients)

    def _evaluate_combination(
        self, polynomials: Array, segments: Array, s: Array, coefficients: Array
    ) -> Array:
        if coefficients.ndim == 1:
            return _evaluate_horner(
                np.einsum("npb,nb->pn", polynomials, coefficients[self.active_indices]), segments, s
            )
        from scipy.sparse import csr_array

        basis_values = _evaluate_horner(polynomials.transpose(1, 0, 2), segments, s[:, None])
        csr_arrays: Any = (
            basis_values.ravel(),
            self.active_indices[segments].ravel(),
            SPLINE_ORDER * np.arange(len(s) + 1),
        )
        return np.asarray(csr_array(csr_arrays, shape=(len(s), self.spline_count)) @ coefficients)

    @property
    def _breakpoints(self) -> Array:
        return self.knots[SPLINE_ORDER - 1 : 1 - SPLINE_ORDER]

    @cached_property
    def active_indices(self) -> Array:
        """The indices of the nonzero B-splines on each segment."""
        return np.asarray(self.first_active_indices[:, None] + np.arange(SPLINE_ORDER))

    @cached_property
    def _segment_starts(self) -> Array:
        return np.concatenate([self._breakpoints[:1], self._breakpoints])

    @cached_property
    def _segment_widths(self) -> Array:
        widths = np.diff(self._breakpoints)
        return np.concatenate([widths[:1], widths, widths[-1:]])

    @cached_property
    def _is_uniform(self) -> bool:
        return bool(np.ptp(self._segment_widths) < _UNIFORM_TOLERANCE * self._segment_widths[0])


def _evaluate_horner(coefficients: Array, segments: Array, s: Array) -> Array:
    total = coefficients[-1].take(segments, axis=0)
    for coefficient in coefficients[-2::-1]:
        total *= s
        total += coefficient.take(segments, axis=0)
    return np.asarray(total)
