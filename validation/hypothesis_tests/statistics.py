"""Test statistics for the deviation of each quantity's normal scores from N(0, 1), allowing for autocorrelation.

Each test takes its variance from the null and only the autocorrelation from the draws. A variance estimated
from the draws would be too small exactly when they are underdispersed by chance, and cause false positives.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy import special

from truecurve.common.arrays import Array, iter_chunks
from truecurve.validation.hypothesis_tests.chains import compute_split_r_hat, estimate_autocorrelation_times

CACHE_CHUNK_ELEMENTS = 2**17  # array elements per chunk, few enough to fit in the CPU cache
ONE_SIDED_Z = float(special.ndtri(0.95))
_MIN_SQUARE_VARIANCE = 0.01  # squared scores of lower variance count as constant; the null variance is 2


def adjust_ess(ess: Any, reference_error_sd: Any) -> Array:
    """Return the ESS whose variance is the sum of the Monte Carlo variance and `reference_error_sd`²."""
    return np.asarray(1 / (1 / ess + reference_error_sd**2))


def compute_chi_squared_z(ratio: Array, dof: Array) -> Array:
    """Return the normal score of `ratio` = χ²/dof (Wilson and Hilferty 1931)."""
    variance = 2 / (9 * dof)
    return np.asarray((np.cbrt(ratio) - 1 + variance) / np.sqrt(variance))


def compute_binomial_z(observed: Array, expected: Array, ess: Array) -> Array:
    """Return the signed root of the binomial deviance, which stays near N(0, 1) for small proportions."""
    deviance = special.rel_entr(observed, expected) + special.rel_entr(1 - observed, 1 - expected)
    return np.asarray(np.sign(observed - expected) * np.sqrt(2 * ess * np.maximum(deviance, 0)))


def compute_two_sided_p(z: Array, dof: Array) -> Array:
    return np.asarray(2 * special.stdtr(dof, -np.abs(z)))


@dataclass(frozen=True, eq=False)
class QuantityArrays:
    """Arrays with a row for each quantity."""

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        parts = list(parts)
        return cls(**{f.name: np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)})


@dataclass(frozen=True, eq=False)
class MomentStatistics(QuantityArrays):
    """For each quantity: the mean and variance of its scores, which should be 0 and 1, and their precision."""

    mean: Array
    variance: Array
    ess: Array
    square_ess: Array
    mean_dof: Array
    square_dof: Array
    r_hat: Array
    reference_error_sd: Array

    @classmethod
    def from_scores(cls, scores: Array, reference_error_sd: float = 0.0) -> Self:
        return cls.concatenate(
            cls._from_chunk(scores[rows], reference_error_sd)
            for rows in iter_chunks(len(scores), CACHE_CHUNK_ELEMENTS // scores[0].size)
        )

    @classmethod
    def _from_chunk(cls, scores: Array, reference_error_sd: float) -> Self:
        flat = scores.reshape(len(scores), -1)
        quantity_count, draw_count = flat.shape
        mean = flat.mean(axis=1)
        centred = flat - mean[:, None]
        variance = np.vecdot(centred, centred) / draw_count
        # Single precision is twice as fast, and is enough once the scores are standardised.
        series = np.empty((2, quantity_count, draw_count), np.float32)
        np.multiply(centred, 1 / np.sqrt(np.where(variance > 0, variance, 1))[:, None], out=series[0])
        np.square(series[0], out=series[1])
        series[1] -= 1
        # If all values are equidistant from their mean, their squares vary only by rounding error.
        is_constant = np.vecdot(series[1], series[1]) < _MIN_SQUARE_VARIANCE * draw_count
        series[1, is_constant] = series[0, is_constant]
        autocorrelation = estimate_autocorrelation_times(series.reshape(-1, draw_count))
        time = autocorrelation.time.reshape(2, quantity_count)
        dof = autocorrelation.dof.reshape(2, quantity_count)
        return cls(
            mean,
            variance / np.maximum(1 - time[0] / draw_count, 0.5),
            ess=draw_count / time[0],
            square_ess=draw_count / time[1],
            mean_dof=dof[0],
            square_dof=dof[1],
            r_hat=compute_split_r_hat(series.reshape(-1, *scores.shape[1:]))
            .reshape(2, quantity_count)
            .max(axis=0),
            reference_error_sd=np.full(quantity_count, reference_error_sd),
        )

    @property
    def min_ess(self) -> Array:
        return np.asarray(np.minimum(self.ess, self.square_ess))

    @property
    def mean_z(self) -> Array:
        """The error of the mean, in standard errors."""
        return np.asarray(self.mean * np.sqrt(adjust_ess(self.ess, self.reference_error_sd)))

    @property
    def sd_z(self) -> Array:
        """The error of the sd, in standard errors."""
        return compute_chi_squared_z(self.variance, adjust_ess(self.square_ess, self.reference_error_sd))

    @property
    def mean_p(self) -> Array:
        return compute_two_sided_p(self.mean_z, self.mean_dof)

    @property
    def sd_p(self) -> Array:
        return compute_two_sided_p(self.sd_z, self.square_dof)

    @property
    def mean_bound(self) -> Array:
        """The largest error of the mean that a one-sided 5% test does not rule out."""
        return np.asarray(
            np.abs(self.mean) + ONE_SIDED_Z / np.sqrt(adjust_ess(self.ess, self.reference_error_sd))
        )

    @property
    def sd_bound(self) -> Array:
        """The largest error of the sd that a one-sided 5% test does not rule out."""
        half_width = ONE_SIDED_Z / np.sqrt(2 * adjust_ess(self.square_ess, self.reference_error_sd))
        return np.asarray(np.abs(np.sqrt(self.variance) - 1) + half_width)
