"""A Knothe-Rosenblatt map from N(0, I) to a density, as splines through its tabulated conditional quantiles.

θ = matrix · x, where x_k = S_k(z_1, ..., z_k), and the last is location(z_1, ..., z_{d-1}) + S_d(z_d). The quantiles
are the coefficients of quadratic B-splines, so each S_k increases in z_k, and the map is a bijection.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from truecurve.common.arrays import Array

_MAX_SCORE = 4.5
FIRST_SCORES, SCORES = (
    np.linspace(-_MAX_SCORE, _MAX_SCORE, count) for count in (1153, 37)
)  # of the quantiles
_SLICE_COUNT = 145  # of the later tables, along the first coordinate
_MIN_STEP = 0.05  # between consecutive quantiles, over their median step

type TriangularMap = dict[str, Array]  # by the names of PyMC's inputs


def select_first_scores(first_quantiles: Array) -> Array:
    """The z_1 at which to tabulate the later coordinates. They are even in z_1 + x_1, and so resolve both a narrow
    peak and a gap, across which x_1 jumps."""
    sums = FIRST_SCORES + first_quantiles
    return np.asarray(np.interp(np.linspace(sums[0], sums[-1], _SLICE_COUNT), sums, FIRST_SCORES))


def build_triangular_map(
    first_quantiles: Array, quantiles: Array, last_quantiles: Array, matrix: Array
) -> TriangularMap:
    """`quantiles` is (z_1, ..., z_{d-1}, coordinate), with the location as its last coordinate."""
    count = quantiles.ndim - 1
    inner = [
        quantiles[..., index].reshape(*quantiles.shape[: index + 1], -1)[..., 0] for index in range(1, count)
    ]
    tables = map(_make_increasing, [first_quantiles, *inner, last_quantiles])
    return {f"map_table_{index}": table.ravel() for index, table in enumerate(tables)} | {
        "map_range": (FIRST_SCORES + first_quantiles)[[0, -1]],
        "map_location": quantiles[..., -1].ravel(),
        "map_matrix": matrix,
    }


def apply_triangular_map(scores: Sequence[Any], arrays: Mapping[str, Any], xp: Any) -> tuple[list[Any], Any]:
    """Return each coordinate of θ, and log |dθ/dz| for a matrix of determinant ±1. `xp` is NumPy or PyTensor."""
    shape, fractions = (
        (1,) * (1 + scores[0].ndim),
        [(score + _MAX_SCORE) / (2 * _MAX_SCORE) for score in scores],
    )
    origin = _Stencil(xp.zeros(shape, dtype="int64"), xp.ones(shape))
    tables = [arrays[f"map_table_{index}"] for index in range(len(scores))]
    pairs = [_Interval.locate(fractions[0], len(FIRST_SCORES), xp).evaluate(tables[0], origin)]
    low, high = arrays["map_range"][0], arrays["map_range"][1]
    stencil = _Interval.locate((scores[0] + pairs[0][0] - low) / (high - low), _SLICE_COUNT, xp).extend(
        origin, xp
    )
    for fraction, table in zip(fractions[1:-1], tables[1:-1], strict=True):
        interval = _Interval.locate(fraction, len(SCORES), xp)
        pairs.append(interval.evaluate(table, stencil))
        stencil = interval.extend(stencil, xp)
    value, slope = _Interval.locate(fractions[-1], len(SCORES), xp).evaluate(tables[-1], origin)
    x, slopes = zip(*pairs, (value + stencil.interpolate(arrays["map_location"]), slope), strict=True)
    matrix = arrays["map_matrix"]
    points = [sum(matrix[row, column] * value for column, value in enumerate(x)) for row in range(len(x))]
    return points, sum(xp.log(slope / (2 * _MAX_SCORE)) for slope in slopes)


class _Stencil(NamedTuple):
    """The entries of a flattened table that a point depends on, and their weights, along the first axis."""

    indices: Any
    weights: Any

    def interpolate(self, table: Any) -> Any:
        return (table.ravel()[self.indices] * self.weights).sum(axis=0)


class _Interval(NamedTuple):
    """A position on an axis of `size` coefficients: centre + offset + excess, with an excess only beyond the ends."""

    size: int
    centre: Any
    offset: Any
    excess: Any

    @classmethod
    def locate(cls, fraction: Any, count: int, xp: Any) -> Self:
        position = fraction * (count - 1)
        clipped = xp.clip(position, 0.5, count - 1.5)
        centre = xp.clip((clipped + 0.5).astype("int64"), 1, count - 2)
        return cls(count, centre, clipped - centre, position - clipped)

    def evaluate(self, table: Any, stencil: _Stencil) -> tuple[Any, Any]:
        """The spline, which is linear beyond the ends, and its derivative by the fraction of the axis."""
        low, middle, high = (
            _Stencil(each, stencil.weights).interpolate(table) for each in self._list_indices(stencil)
        )
        slope, basis = (
            (0.5 - self.offset) * (middle - low) + (0.5 + self.offset) * (high - middle),
            self._list_basis(),
        )
        return basis[0] * low + basis[1] * middle + basis[2] * high + slope * self.excess, slope * (
            self.size - 1
        )

    def extend(self, stencil: _Stencil, xp: Any) -> _Stencil:
        weights = [stencil.weights * factor for factor in self._list_basis()]
        return _Stencil(xp.concatenate(self._list_indices(stencil)), xp.concatenate(weights))

    def _list_indices(self, stencil: _Stencil) -> list[Any]:
        return [stencil.indices * self.size + self.centre + shift for shift in (-1, 0, 1)]

    def _list_basis(self) -> list[Any]:
        return [(0.5 - self.offset) ** 2 / 2, 0.75 - self.offset**2, (0.5 + self.offset) ** 2 / 2]


def _make_increasing(table: Array) -> Array:
    """Interpolation across the earlier coordinates can reorder the quantiles in a tail."""
    steps, middle = np.diff(table), table.shape[-1] // 2
    steps = np.maximum(steps, _MIN_STEP * np.median(np.abs(steps), axis=-1, keepdims=True))
    sums = np.cumulative_sum(steps, axis=-1, include_initial=True)
    return np.asarray(sums + (table - sums)[..., middle, None])
