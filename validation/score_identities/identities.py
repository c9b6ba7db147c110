"""Stein's identity: under the posterior, E[f(u) g + f′(u)] = 0 for the gradient g of the log density.

Each half of the draws is standardized by the other half, so that fitting adds no bias.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.validation.hypothesis_tests.chains import estimate_autocorrelation_times
from truecurve.validation.hypothesis_tests.statistics import (
    CACHE_CHUNK_ELEMENTS,
    ONE_SIDED_Z,
    compute_two_sided_p,
)

_SOFT_LIMIT = 2.0  # in sds: f is bounded, so that heavy tails of u do not dominate
_MAX_PAIRED_DIMENSION = 500
_SKEWNESS_ALLOWANCE = 1.5  # a sample understates the skewness of a heavy tail


class MeanTest(NamedTuple):
    """The mean of each series, which should be 0; its standard error; and the two-sided p-value."""

    means: Array
    errors: Array
    p: Array

    @classmethod
    def from_series(cls, series: Array) -> Self:
        """A t-test of each row. Where a skewed series lacks its rare large values, t is corrected (Hall 1992)."""
        parts = [
            cls._test_chunk(series[chunk])
            for chunk in iter_chunks(len(series), CACHE_CHUNK_ELEMENTS // series.shape[1])
        ]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @staticmethod
    def _test_chunk(series: Array) -> tuple[Array, Array, Array]:
        means, sds = series.mean(axis=1), series.std(axis=1) + 1e-300
        centred = ((series - means[:, None]) / sds[:, None]).astype(np.float32)
        autocorrelation = estimate_autocorrelation_times(centred)
        fractions = autocorrelation.time / series.shape[1]
        errors = sds * np.sqrt(fractions)
        t = means / errors
        skewness = (
            _SKEWNESS_ALLOWANCE
            * np.mean(centred * centred * centred, axis=1)
            * np.sqrt(np.maximum(fractions, 1 / series.shape[1]))
        )
        corrected = t + skewness * (t**2 / 3 + 1 / 6) + skewness**2 * t**3 / 27
        return (
            means,
            errors,
            compute_two_sided_p(np.minimum(np.abs(t), np.abs(corrected)), autocorrelation.dof),
        )

    @property
    def bound(self) -> float:
        """The largest |mean| that a one-sided 5% test does not rule out."""
        return float(np.max(np.abs(self.means) + ONE_SIDED_Z * self.errors))


@dataclass(frozen=True, eq=False)
class StandardizedDraws:
    """z is u standardized, and g the gradient with respect to z. Both are (coordinate, draw)."""

    z: Array
    g: Array

    @classmethod
    def from_draws(cls, values: Array, gradients: Array) -> Self:
        """From (draw, coordinate), with the chains laid end to end."""
        halves, z, g = _split_halves(len(values)), np.empty(values.shape[::-1]), np.empty(values.shape[::-1])
        for half, other in zip(halves, halves[::-1], strict=True):
            low, centre, high = np.quantile(values[other], [0.1587, 0.5, 0.8413], axis=0)
            scales = np.where(high > low, (high - low) / 2, values.std(axis=0))
            z[:, half], g[:, half] = ((values[half] - centre) / scales).T, (gradients[half] * scales).T
        return cls(z, g)

    @property
    def bounded(self) -> tuple[Array, Array]:
        """s = 2 tanh(z / 2), and ds/dz."""
        ratios = np.tanh(self.z / _SOFT_LIMIT)
        return _SOFT_LIMIT * ratios, 1 - ratios**2

    def compute_mean_errors(self) -> Array:
        """-Σg, whose mean is the error of each mean, in sds, if the posterior is Gaussian."""
        if len(self.z) > _MAX_PAIRED_DIMENSION:
            return np.asarray(-self.g / np.mean(self.g**2, axis=1, keepdims=True))
        errors, halves = np.empty(self.g.shape), _split_halves(self.g.shape[1])
        for half, other in zip(halves, halves[::-1], strict=True):
            errors[:, half] = -np.atleast_2d(np.cov(self.z[:, other].clip(-5, 5))) @ self.g[:, half]
        return errors

    def compute_spread_errors(self) -> Array:
        """Its mean is the relative error of each conditional sd, to first order."""
        s, slopes = self.bounded
        return np.asarray(-(s * self.g + slopes) / (2 * slopes.mean(axis=1, keepdims=True)))

    def compute_skewness_errors(self) -> Array:
        s, slopes = self.bounded
        return np.asarray((s**2 - 0.7) * self.g + 2 * s * slopes)

    def project_worst_direction(self) -> Array:
        """The second half's gradients, along the direction in which the first half's mean is furthest from 0."""
        first, second = _split_halves(self.g.shape[1])
        scaled = self.g / self.g[:, first].std(axis=1, keepdims=True)
        return np.asarray(scaled[:, first].mean(axis=1) @ scaled[:, second])[None]

    def project_worst_pairs(self) -> tuple[Array, tuple[int, int]]:
        """The same for E[s_i g_j], which is 0 for i ≠ j; and the pair that is furthest from it."""
        (first, second), indices = (
            _split_halves(self.g.shape[1]),
            np.arange(0, len(self.z), 1 + len(self.z) // (_MAX_PAIRED_DIMENSION + 1)),
        )
        s, g = self.bounded[0][indices], self.g[indices]
        variances = (s[:, first] ** 2) @ (g[:, first] ** 2).T + 1e-300
        t = s[:, first] @ g[:, first].T / np.sqrt(variances) * (1 - np.eye(len(s)))
        weights = (
            np.sign(t)
            * np.maximum(np.abs(t) - min(np.sqrt(np.log(len(s))), np.abs(t).max() / 2), 0)
            / np.sqrt(variances)
        )
        row, column = np.unravel_index(np.abs(t).argmax(), t.shape)
        return np.sum(s[:, second] * (weights @ g[:, second]), axis=0)[None], (
            int(indices[row]),
            int(indices[column]),
        )


def _split_halves(count: int) -> tuple[slice, slice]:
    return slice(count // 2), slice(count // 2, None)
