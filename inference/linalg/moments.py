"""Affine maps, and the mean and covariance square root of a random vector."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from truecurve.common.arrays import Array, compute_euclidean_norms, make_read_only
from truecurve.common.schema import stored
from truecurve.models.data.reduction import compute_r_factor


class AffineMap(NamedTuple):
    """v ↦ shift + matrix · v."""

    shift: Array
    matrix: Array

    def apply(self, vectors: Array) -> Array:
        """Apply the map along the last axis."""
        return np.asarray(self.shift + vectors @ self.matrix.T)


@stored("Moments", "mean", "root")
@dataclass(frozen=True, eq=False)
class Moments:
    """A vector's mean, and a square root of its covariance."""

    mean: Array
    root: Array

    def __post_init__(self) -> None:
        vars(self).update(mean=make_read_only(self.mean), root=make_read_only(self.root))

    @classmethod
    def from_draws(cls, draws: Array) -> Self:
        """Compute the root by QR, since forming the covariance would lose the directions of small variance."""
        if not draws.shape[-1]:
            return cls(np.empty(0), np.empty((0, 0)))
        offsets = np.subtract(draws, draws[0], order="F")
        shift = offsets.mean(axis=0)
        offsets -= shift
        return cls(draws[0] + shift, compute_r_factor(offsets).T / np.sqrt(len(draws) - 1))

    @classmethod
    def from_weighted_points(cls, points: Array, weights: Array) -> Self:
        if not points.shape[-1]:
            return cls.from_draws(points)
        mean = weights @ points
        return cls(mean, compute_r_factor(np.sqrt(weights)[:, None] * (points - mean)).T)

    @property
    def sd(self) -> Array:
        return compute_euclidean_norms(self.root)

    def transform(self, shift: Array, matrix: Array) -> Self:
        """The moments of shift + matrix · v."""
        return type(self)(shift + matrix @ self.mean, matrix @ self.root)
