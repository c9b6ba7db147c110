"""Maximization over α and β by pattern search, starting from a grid's best node."""

from collections.abc import Callable

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.latent.precision_grid import (
    Axes,
    PrecisionGrid,
    build_grid_points,
    compute_log_posterior,
    to_log_ratios,
)
from truecurve.inference.linalg.diagonal import compute_evidence_and_variance


def find_evidence_maximum(grid: PrecisionGrid) -> Array:
    """The (log a, log b) that maximizes the evidence. The priors of α and β are ignored."""
    sds = np.sqrt((grid.log_ratios - grid.mean_log_ratios[:, None]) ** 2 @ grid.weights)

    def compute_log_evidence(axes: Axes) -> Array:
        return compute_evidence_and_variance(grid.whitening, *np.clip(build_grid_points(axes), -45, 45))[0]

    start = grid.log_ratios[:, np.argmax(grid.weights)]
    return np.clip(_run_pattern_search(compute_log_evidence, start, 2 * sds), -45, 45)


def find_marginal_mode(grid: PrecisionGrid) -> Array:
    """The (log a, log b) at the mode of the posterior of the grid's coordinates."""
    start, radius = grid.points[:, np.argmax(grid.weights)], 2 * np.sqrt(np.diag(grid.covariance))
    best = _run_pattern_search(
        lambda axes: compute_log_posterior(grid.whitening, axes).ravel(), start, radius
    )
    return np.concatenate(to_log_ratios(grid.whitening, (best[:1], best[1:])))


def _run_pattern_search(objective: Callable[[Axes], Array], best: Array, radius: Array) -> Array:
    """Move a 9 x 9 stencil to its best point. Expand it along an axis if that is at its edge, or else shrink it."""
    offsets = np.linspace(-1, 1, 9)
    steps = build_grid_points((offsets, offsets))
    for _ in range(200):
        values = objective((best[0] + radius[0] * offsets, best[1] + radius[1] * offsets))
        best_index = int(np.argmax(values))
        gain = values[best_index] - values[len(values) // 2]
        is_at_edge = (np.abs(steps[:, best_index]) == 1) & (gain > 1e-12)
        best, radius = best + radius * steps[:, best_index], radius * np.where(is_at_edge, 2.0, 0.4)
        if radius.max() < 1e-9:
            break
    return best
