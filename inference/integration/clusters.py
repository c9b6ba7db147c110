"""Clusters the modes of a posterior into regions that are separated by a gap.

A curved ridge can have several local maxima, or appear to along straight lines, but is one cluster.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from truecurve.common.arrays import Array, compute_weighted_quantiles, iter_chunks
from truecurve.inference.integration.modes import compute_mode_log_densities
from truecurve.inference.integration.result import PosteriorIntegral

_QUANTILE_PROBABILITIES = np.array([0.025, 0.5, 0.975])
_MIN_GAP = 0.25  # between two clusters' 95% intervals in some coordinate, over the narrower interval


class Cluster(NamedTuple):
    """The posterior mass of a cluster, and its quantiles (probability, coordinate)."""

    mass: float
    quantiles: Array

    @property
    def median(self) -> Array:
        return np.asarray(self.quantiles[1])


def find_clusters(integral: PosteriorIntegral, min_mass: float) -> list[Cluster]:
    """Cluster the modes whose mass exceeds `min_mass`. Return the clusters in descending order of mass."""
    modes, points = [mode for mode in integral.modes if mode.mass > 0], integral.points
    labels = np.concatenate(
        [
            compute_mode_log_densities(modes, points[chunk]).argmax(axis=0)
            for chunk in iter_chunks(len(points))
        ]
    )
    masses = np.bincount(labels, integral.weights)
    clusters = {
        label: _summarize_cluster(integral, labels == label) for label in np.flatnonzero(masses > min_mass)
    }
    while pair := next(
        ((a, b) for a, b in combinations(clusters, 2) if _are_adjacent(clusters[a], clusters[b])), None
    ):
        labels[labels == pair[1]] = pair[0]
        clusters[pair[0]] = _summarize_cluster(integral, labels == pair[0])
        del clusters[pair[1]]
    return sorted(clusters.values(), key=lambda cluster: -cluster.mass)


def _summarize_cluster(integral: PosteriorIntegral, is_member: Array) -> Cluster:
    weights = integral.weights[is_member]
    columns = [
        compute_weighted_quantiles(values, weights / weights.sum(), _QUANTILE_PROBABILITIES)
        for values in integral.points[is_member].T
    ]
    return Cluster(float(weights.sum()), np.transpose(columns))


def _are_adjacent(first: Cluster, second: Cluster) -> bool:
    (low, _, high), (other_low, _, other_high) = first.quantiles, second.quantiles
    gaps = np.maximum(low - other_high, other_low - high)
    return bool((gaps <= _MIN_GAP * np.minimum(high - low, other_high - other_low)).all())
