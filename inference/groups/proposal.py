"""An adaptive mixture proposal for one group's own nonlinear parameters."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from truecurve.common.arrays import Array, resample_systematic
from truecurve.common.schema import stored

_TAIL_SCALE = 2.5
_COVARIANCE_PRIOR_COUNT = 3.0  # points' worth of the pooled covariance in each component's
_EM_STEPS = 6


def stretch_scores(scores: Array, scale: float = _TAIL_SCALE) -> Array:
    """Give Gaussian scores heavier tails."""
    return np.asarray(scale * np.sinh(scores / scale))


def compute_stretched_log_density(offsets: Array, scale: float = _TAIL_SCALE) -> Array:
    """Of `stretch_scores` of N(0, I), along the last axis."""
    scaled = offsets / scale
    terms = (scale * np.arcsinh(scaled)) ** 2 + np.log(2 * np.pi * (1 + scaled * scaled))
    return np.asarray(terms @ np.full(offsets.shape[-1], -0.5))


@stored("LocalMixture", "masses", "means", "roots")
@dataclass(frozen=True, eq=False)
class LocalMixture:
    """Components mean + root · `stretch_scores`(z)."""

    masses: Array
    means: Array
    roots: Array

    @classmethod
    def from_weighted_points(cls, points: Array, weights: Array, count: int, typical_root: Array) -> Self:
        """Fit `count` components by EM. Covariances shrink towards a part of `typical_root`'s where points are few."""
        size, typical = 1 / (weights @ weights), typical_root @ typical_root.T / count**2
        order = np.argsort(np.linalg.solve(typical_root, points.T)[-1])
        means = points[order[resample_systematic(weights[order], count)]]
        mixture = cls(np.full(count, 1 / count), means, np.tile(typical_root, (count, 1, 1)))
        for _ in range(_EM_STEPS if count > 1 else 1):
            shares = special.softmax(mixture.compute_log_terms(points), axis=0) * weights + 1e-300
            masses = shares.sum(axis=1)
            means = shares @ points / masses[:, None]
            offsets = points - means[:, None]
            covariances = size * (offsets.mT * shares[:, None] @ offsets) + _COVARIANCE_PRIOR_COUNT * typical
            roots = np.linalg.cholesky(covariances / (size * masses + _COVARIANCE_PRIOR_COUNT)[:, None, None])
            mixture = cls(masses / masses.sum(), means, roots)
        return mixture

    def draw_points(self, fractions: Array, scores: Array) -> Array:
        """`fractions` in [0, 1) select the components."""
        indices = self.masses.cumsum()[:-1].searchsorted(fractions)
        return np.asarray(self.means[indices] + np.matvec(self.roots[indices], stretch_scores(scores)))

    def compute_log_terms(self, points: Array) -> Array:
        """log(mass × density), as (component, point)."""
        offsets = (points - self.means[:, None]) @ np.linalg.inv(self.roots).mT
        constants = np.log(self.masses) - np.linalg.slogdet(self.roots).logabsdet
        return np.asarray(compute_stretched_log_density(offsets) + constants[:, None])
