"""Knot placement between two endpoints. All x are in basis coordinates."""

import numpy as np

from truecurve.common.arrays import Array

_QUANTILE_INTERVALS = 16  # knots are uniform within each; more intervals would fit random clusters of x
_UNIFORM_FRACTION = 0.2  # of the knots are uniform, to cover gaps, sparse tails and flat regions
# Smooths the squared second differences, so that knots stay dense at an inflection point.
_SMOOTHING_KERNEL = np.array([1.0, 2, 3, 3, 2, 1])
_MIN_X_PER_INTERVAL = 1.5  # distinct x values; closer knots could fit a single row


def resample_knots(knots: Array, knot_count: int) -> Array:
    """Return `knot_count` knots with the same relative density as `knots`."""
    return _distribute_knots(knots, np.ones(len(knots) - 1), knot_count)


def adapt_knots_to_x(knots: Array, x: Array) -> Array:
    """Return as many knots as `knots`, most of them at quantiles of `x`."""
    edges = np.concatenate(
        [knots[:1], np.quantile(x, np.arange(1, _QUANTILE_INTERVALS) / _QUANTILE_INTERVALS), knots[-1:]]
    )
    return _distribute_knots(edges, _mix_with_uniform(edges, np.ones(_QUANTILE_INTERVALS)), len(knots))


def adapt_knots_to_curvature(knots: Array, second_differences: Array, x: Array, knot_count: int) -> Array:
    """Place up to `knot_count` knots to equalize the second differences, which scale as spacing²."""
    smoothed = np.convolve(
        np.pad(second_differences**2, len(_SMOOTHING_KERNEL) // 2 - 1, mode="reflect"),
        _SMOOTHING_KERNEL,
        mode="valid",
    )
    target_counts = (knot_count - 1) * _mix_with_uniform(knots, smoothed**0.25)
    max_counts = np.diff(np.interp(knots, x, np.arange(len(x)))) / _MIN_X_PER_INTERVAL
    counts = np.minimum(
        target_counts,
        np.maximum(max_counts, (knot_count - 1) * _UNIFORM_FRACTION * np.diff(knots) / np.ptp(knots)),
    )
    return _distribute_knots(knots, counts, round(counts.sum()) + 1)


def _mix_with_uniform(edges: Array, weights: Array) -> Array:
    return np.asarray(
        (1 - _UNIFORM_FRACTION) * weights / weights.sum() + _UNIFORM_FRACTION * np.diff(edges) / np.ptp(edges)
    )


def _distribute_knots(edges: Array, weights: Array, knot_count: int) -> Array:
    """Return knots from `edges[0]` to `edges[-1]`, allocated to the intervals in proportion to `weights`."""
    cumulative_weights = np.concatenate([[0.0], np.cumsum(weights)])
    return np.unique(np.interp(np.linspace(0, cumulative_weights[-1], knot_count), cumulative_weights, edges))
