"""Starting points for the mode search."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import MAX_DIMENSION, Density
from truecurve.inference.integration.sobol import SobolSequence

SCAN_BUDGET = 1e5  # microseconds per scan
MIN_SCAN_POINTS = 32
INITIAL_SCAN_POINTS = 4096
SCAN_GROWTH_FACTOR = 4
CANDIDATE_COUNT = 256  # number of highest-density scan points that are compared with their neighbours
NEIGHBOUR_COUNT = 4
PROBE_STEP_FRACTION = 0.02  # of the distance to a mode
MAX_LINE_POINTS = 256


@dataclass(frozen=True, eq=False)
class RegionScan:
    """Points that cover the search region, with their normal scores and log densities."""

    scores: Array
    points: Array
    log_densities: Array

    @classmethod
    def from_density(cls, density: Density, round_index: int, rng: np.random.Generator) -> RegionScan:
        """Scan the search region. The number of points grows geometrically with `round_index`, up to SCAN_BUDGET."""
        d = density.dimension
        if d > MAX_DIMENSION:
            scores = rng.standard_normal((CANDIDATE_COUNT, d))
        else:
            size = np.clip(
                SCAN_BUDGET / max(density.cost, 1),
                MIN_SCAN_POINTS,
                INITIAL_SCAN_POINTS * SCAN_GROWTH_FACTOR**round_index,
            )
            scores = SobolSequence.create_scrambled(d, rng).generate_normal_scores(0, int(size)).T
        points = density.from_normal(scores)
        return cls(scores, points, density.evaluate(points))

    def select_starts(self, count: int) -> Array:
        """Select up to `count` points: the best local maxima of the scan, and a third regardless of log density.

        The latter find narrow modes, whose basins have lower density than a wide mode's nearly everywhere.
        """
        candidates = np.argsort(-self.log_densities)[:CANDIDATE_COUNT]
        scores = self.scores[candidates]
        squared_norms = np.sum(scores**2, axis=1)
        distances = squared_norms + squared_norms[:, None] - 2 * scores @ scores.T
        nearest_better = np.where(np.tri(len(candidates), k=-1, dtype=bool), distances, np.inf).min(
            axis=1, initial=np.inf
        )
        worse_neighbour_counts = np.sum(distances < nearest_better[:, None], axis=1).clip(max=NEIGHBOUR_COUNT)
        local_maxima = candidates[np.argsort(-worse_neighbour_counts, kind="stable")][: count - count // 3]
        unranked = np.flatnonzero(np.isfinite(self.log_densities))[: count // 3]
        return np.asarray(self.points[np.union1d(local_maxima, unranked)])

    def exclude_known_basins(self, density: Density, mode_positions: list[Array]) -> RegionScan:
        """Keep the points at which a short step towards each of `mode_positions` decreases the density."""
        indices = np.flatnonzero(np.isfinite(self.log_densities))
        for position in mode_positions:
            points = self.points.take(indices, axis=0)
            indices = indices[
                density.evaluate(points + PROBE_STEP_FRACTION * (position - points))
                < self.log_densities[indices]
            ]
        return RegionScan(self.scores[indices], self.points[indices], self.log_densities[indices])


def find_axis_starts(
    density: Density, mode_positions: list[Array], count: int, rng: np.random.Generator
) -> Array:
    """Return the `count` highest other local maxima on the axis-parallel lines through each of `mode_positions`."""
    d = density.dimension
    if not mode_positions:
        return np.empty((0, d))
    size = int(
        np.clip(SCAN_BUDGET / density.cost / d / len(mode_positions), MIN_SCAN_POINTS // 2, MAX_LINE_POINTS)
    )
    scores = ndtri((np.arange(size) + rng.uniform(0.1, 0.9)) / size)
    axis_values = np.sort(density.from_normal(np.tile(scores[:, None], d)), axis=0)
    positions = np.array(mode_positions)
    # Shape (mode, d, size, d).
    lines = np.where(np.eye(d, dtype=bool)[:, None], axis_values, positions[:, None, None])
    log_densities = density.evaluate(lines)
    interior = log_densities[:, :, 1:-1]
    is_maximum = (interior > log_densities[:, :, :-2]) & (interior > log_densities[:, :, 2:])
    is_known = (axis_values.T[:, :-2] < positions[:, :, None]) & (
        positions[:, :, None] < axis_values.T[:, 2:]
    )
    is_new = is_maximum & ~is_known
    return np.asarray(lines[:, :, 1:-1][is_new][np.argsort(-interior[is_new])[:count]])
