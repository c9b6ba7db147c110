"""Tabulates a density one coordinate at a time, as the quantiles of each coordinate given the preceding ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from truecurve.common.arrays import Array

_SOFT_CLIP = 20.0  # the scale of the soft clip on log density deficits, which limits a cubic's overshoot
_LOG_DENSITY_TOLERANCE = 0.1  # between the cubic and the line through two nodes
_POSITION_TOLERANCE = 0.5  # the same for the medians of the later coordinates, in their sds
_TOLERANCE_SCALE = 3.0  # the tolerances grow by a factor e for each drop of this size in the log density
_QUARTERING_ERROR = 5.0  # in tolerances, above which an interval is split in four at once
_MIN_EDGE_DEFICIT = 12.0
_MAX_ROUNDS = 16
_MAX_INSERTIONS = 40  # in one round
_MAX_NODES, _MAX_BATCH_NODES = 300, 80  # for one density, and for each of several
_SUBINTERVALS = 6


class Conditionals(NamedTuple):
    """A batch of distributions over the remaining coordinates. Each array starts with the batch axes.

    :param log_masses: The log of each density's integral.
    :param quantiles: As (..., score of the first coordinate, score of the second, ..., coordinate).
    :param medians: Each coordinate's median, given the medians of those before it.
    :param sds: Its sd there.
    """

    log_masses: Array
    quantiles: Array
    medians: Array
    sds: Array


@dataclass(frozen=True, eq=False)
class Tabulation:
    """A batch of densities of one coordinate, as `table` at an ascending row of `nodes` for each."""

    nodes: Array
    table: Conditionals
    subinterval_count: int = _SUBINTERVALS  # of each interval, in the CDF

    def compute_quantiles(self, scores: Array) -> Array:
        """The coordinate at the normal `scores`, as (density, score)."""
        return self._interpolate_nodes(*self._locate_scores(scores))

    def _interpolate_nodes(self, intervals: tuple[Array, Array], fractions: Array) -> Array:
        return np.asarray(self.nodes[intervals] + fractions * np.diff(self.nodes)[intervals])

    def prepend_coordinate(self, scores: Array) -> Conditionals:
        """Integrate each density, and interpolate the later coordinates at its quantiles."""
        (intervals, fractions), table = self._locate_scores(scores), self.table
        cubics = _build_cubics(self.nodes, table.quantiles.reshape(*self.nodes.shape, -1))[intervals]
        later = np.vecmat(_build_hermite_basis(fractions), cubics).reshape(
            *fractions.shape, *table.quantiles.shape[2:]
        )
        quantiles = np.empty((*later.shape[:-1], 1 + later.shape[-1]))
        quantiles[..., 1:], quantiles.T[0] = later, self._interpolate_nodes(intervals, fractions).T
        sds = np.diff(self.compute_quantiles(np.array([-1.0, 1.0]))) / 2
        return Conditionals(
            np.log(self._cdfs[:, -1]) + np.fmax.reduce(table.log_masses, axis=1),
            quantiles,
            quantiles[:, *(size // 2 for size in quantiles.shape[1:-1])],
            np.hstack([sds, table.sds[intervals][:, len(scores) // 2]]),
        )

    @cached_property
    def _cdfs(self) -> Array:
        """At the ends of the subintervals, in units of the largest density."""
        clipped, count = _apply_soft_clip(_compute_deficits(self.table.log_masses)), self.subinterval_count
        midpoints = _build_hermite_basis((np.arange(count) + 0.5) / count)
        interpolated = _build_cubics(self.nodes, clipped[..., None])[..., 0] @ midpoints.T
        densities = np.exp(-(_SOFT_CLIP * np.expm1(interpolated / _SOFT_CLIP)).clip(max=100))
        masses = (densities * np.diff(self.nodes)[..., None] / count).reshape(len(self.nodes), -1)
        return np.asarray(np.cumulative_sum(masses, axis=1, include_initial=True))

    def _locate_scores(self, scores: Array) -> tuple[tuple[Array, Array], Array]:
        """The index of each quantile's interval, and its fraction of that interval."""
        cdfs, rows = self._cdfs, np.arange(len(self.nodes))[:, None]
        joined = (cdfs / cdfs[:, -1:] + rows).ravel()  # one ascending sequence
        cells = np.interp(ndtr(scores) + rows, joined, np.arange(cdfs.size)) - rows * cdfs.shape[1]
        fractions, intervals = np.modf(cells / self.subinterval_count)
        return (rows, intervals.astype(int).clip(0, self.nodes.shape[1] - 2)), fractions


def tabulate_coordinate(compute_conditionals: Callable[[Array], Conditionals], nodes: Array) -> Tabulation:
    """Extend and bisect `nodes` (density, node) until cubics interpolate `compute_conditionals`."""
    table, max_nodes = compute_conditionals(nodes), _MAX_NODES if len(nodes) == 1 else _MAX_BATCH_NODES
    for _ in range(_MAX_ROUNDS):
        candidates, priorities = _rank_insertions(nodes, table)
        count = min((priorities > 1).sum(axis=1).max(), max_nodes - nodes.shape[1], _MAX_INSERTIONS)
        if count <= 0:
            break
        added = np.take_along_axis(candidates, np.argsort(-priorities)[:, :count], axis=1)
        nodes = np.hstack([nodes, added])
        order = np.arange(len(nodes))[:, None], nodes.argsort()
        pairs = zip(table, compute_conditionals(added), strict=True)
        nodes, table = nodes[order], Conditionals(*(np.hstack(pair)[order] for pair in pairs))
    return Tabulation(nodes, table)


def _rank_insertions(nodes: Array, table: Conditionals) -> tuple[Array, Array]:
    """Return new nodes in each interval and beyond each end, and their error estimates over the tolerance."""
    deficits, gaps = _compute_deficits(table.log_masses), np.diff(nodes)
    values = np.dstack([_apply_soft_clip(deficits), table.medians])
    start, end, *tangents = np.moveaxis(_build_cubics(nodes, values), 2, 0)
    deviations = np.abs(tangents - (end - start)).max(axis=0) / 4
    sds = np.minimum(table.sds[:, 1:], table.sds[:, :-1])
    errors = np.fmax(
        deviations[..., 0] / _LOG_DENSITY_TOLERANCE,
        (deviations[..., 1:] / sds).max(axis=2) / _POSITION_TOLERANCE,
    )
    drops = np.diff(deficits)
    is_peak = (drops[:, :-1] < 0) & (drops[:, 1:] > 0)
    deficits[:, 1:-1] -= is_peak * np.diff(drops) / 2  # a narrow maximum may lie beside such a node
    errors *= np.exp(-np.minimum(deficits[:, 1:], deficits[:, :-1]).clip(0) / _TOLERANCE_SCALE)
    edge_errors = np.exp((_MIN_EDGE_DEFICIT - deficits[:, [0, -1]]) / _TOLERANCE_SCALE)
    edges = nodes[:, [0, -1]] + gaps[:, [0, -1]] * [-2, 2]
    interior = [nodes[:, :-1] + gaps * fraction for fraction in (0.5, 0.25, 0.75)]
    quartered = errors / _QUARTERING_ERROR
    return np.hstack([*interior, edges]), np.hstack([errors, quartered, quartered, edge_errors])


def _compute_deficits(log_masses: Array) -> Array:
    return np.asarray(np.fmin(np.fmax.reduce(log_masses, axis=1, keepdims=True) - log_masses, 1e9))


def _apply_soft_clip(deficits: Array) -> Array:
    return np.asarray(_SOFT_CLIP * np.log1p(deficits / _SOFT_CLIP))


def _compute_slopes(nodes: Array, values: Array) -> Array:
    """The slope of the parabola through each node and its neighbours. `values` is (density, node, quantity)."""
    gaps = np.diff(nodes)[..., None]
    secants = np.diff(values, axis=1) / gaps
    inner = secants[:, :-1] + np.diff(secants, axis=1) * (gaps[:, :-1] / (gaps[:, :-1] + gaps[:, 1:]))
    return np.hstack([2 * secants[:, :1] - inner[:, :1], inner, 2 * secants[:, -1:] - inner[:, -1:]])


def _build_cubics(nodes: Array, values: Array) -> Array:
    """The coefficients of the Hermite basis, as (density, interval, coefficient, quantity)."""
    slopes, gaps = _compute_slopes(nodes, values), np.diff(nodes)[..., None]
    return np.stack([values[:, :-1], values[:, 1:], slopes[:, :-1] * gaps, slopes[:, 1:] * gaps], axis=2)


def _build_hermite_basis(fractions: Array) -> Array:
    rest = 1 - fractions
    step = fractions**2 * (1 + 2 * rest)
    return np.stack([1 - step, step, fractions * rest**2, -rest * fractions**2], axis=-1)
