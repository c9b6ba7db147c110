"""The weighted sample to which an importance sampling proposal is fitted."""

from dataclasses import dataclass

import numpy as np

from truecurve.common.arrays import Array

TRUNCATED_WEIGHT_COUNT = 8  # the largest weights are truncated to one value, so no point dominates a fit
LOW_DENSITY_EMPHASIS = 0.5  # gives the tails of a Gaussian about a quarter of the weight
DOUBLE_WEIGHT_DISTANCE = 4.0  # in sds of any coordinate: a point at this distance has twice the weight
MAX_EMPHASIS_DISTANCE = 8.0  # in sds: the weight does not increase beyond this distance


@dataclass(frozen=True, eq=False)
class AdaptationSample:
    """Points (d, n), their log densities, and weights that sum to 1."""

    points: Array
    log_densities: Array
    weights: Array

    @classmethod
    def from_importance_samples(
        cls, points: list[Array], log_densities: list[Array], log_ratios: list[Array]
    ) -> AdaptationSample:
        """Pool several importance samples, weighting each by its effective sample size."""
        truncated = [_truncate_weights(ratios) for ratios in log_ratios]
        weights = np.concatenate([w / (w @ w) for w in truncated])
        nonzero = np.flatnonzero(weights > 0)
        return cls(
            np.hstack(points).take(nonzero, axis=1),
            np.concatenate(log_densities)[nonzero],
            weights[nonzero] / weights.sum(),
        )

    def emphasize_tails(self) -> AdaptationSample:
        """Upweight low-density and distant points, so that the fitted proposal extends along ridges and tails."""
        deficits = _standardize_rows(-self.log_densities[None], self.weights)[0].clip(0)
        distances = np.abs(_standardize_rows(self.points, self.weights)).max(axis=0)
        weights = self.weights * (
            1
            + LOW_DENSITY_EMPHASIS * deficits**2
            + (distances.clip(max=MAX_EMPHASIS_DISTANCE) / DOUBLE_WEIGHT_DISTANCE) ** 4
        )
        return AdaptationSample(self.points, self.log_densities, weights / weights.sum())

    def resample_systematic(self, size: int, rng: np.random.Generator) -> AdaptationSample:
        """Select at most `size` points, each with probability min(size × weight, 1), and reweight them."""
        cumulative_probabilities = np.cumsum(np.minimum(size * self.weights, 1)) + rng.random()
        indices = np.flatnonzero(np.diff(np.floor(cumulative_probabilities), prepend=0))
        weights = np.maximum(self.weights[indices], 1 / size)
        return AdaptationSample(
            self.points.take(indices, axis=1), self.log_densities[indices], weights / weights.sum()
        )


def _standardize_rows(rows: Array, weights: Array) -> Array:
    centred = rows - (rows @ weights)[:, None]
    return np.asarray(centred / np.sqrt(centred**2 @ weights + np.finfo(float).tiny)[:, None])


def _truncate_weights(log_ratios: Array) -> Array:
    largest = np.sort(log_ratios[np.isfinite(log_ratios)])[-TRUNCATED_WEIGHT_COUNT:]
    weights = np.exp(np.minimum(log_ratios - largest[0], 0))
    return np.asarray(weights / weights.sum())
