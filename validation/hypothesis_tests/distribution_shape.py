"""The shape of each quantity's normal scores: their CDF, their skewness and their quantiles."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy import special

from truecurve.common.arrays import Array, iter_chunks
from truecurve.validation.hypothesis_tests.chains import estimate_autocorrelation_times
from truecurve.validation.hypothesis_tests.statistics import (
    CACHE_CHUNK_ELEMENTS,
    ONE_SIDED_Z,
    MomentStatistics,
    QuantityArrays,
    adjust_ess,
    compute_binomial_z,
    compute_two_sided_p,
)

QUANTILE_PROBABILITIES = np.array([0.025, 0.5, 0.975])
# Probabilities at which each CDF is tested. Further into the tails, visits are too clustered to be binomial.
CDF_PROBABILITIES = np.concatenate([[0.005, 0.01], np.arange(1, 40) / 40, [0.99, 0.995]])
CDF_THRESHOLDS = special.ndtri(CDF_PROBABILITIES)


@dataclass(frozen=True, eq=False)
class ShapeStatistics(QuantityArrays):
    """For each quantity: the empirical CDF of its scores at CDF_THRESHOLDS, and the precision of its quantiles."""

    ecdf: Array
    ess: Array  # the minimum over moments and quantiles, adjusted for the reference's error
    dof: Array
    quantile_ess: Array  # for each of QUANTILE_PROBABILITIES
    quantile_bound: Array  # the largest error, in normal scores, that one-sided 5% tests do not rule out

    @classmethod
    def from_scores(cls, scores: Array, errors: MomentStatistics) -> Self:
        flat = scores.reshape(len(scores), -1)
        return cls.concatenate(
            cls._from_chunk(flat[rows], errors, rows)
            for rows in iter_chunks(len(flat), CACHE_CHUNK_ELEMENTS // flat.shape[1])
        )

    @classmethod
    def _from_chunk(cls, scores: Array, errors: MomentStatistics, rows: slice) -> Self:
        quantity_count, draw_count = scores.shape
        with np.errstate(over="ignore"):
            scores32 = scores.astype(np.float32)
        sorted_scores, reference_error_sd = np.sort(scores32, axis=1), errors.reference_error_sd[rows, None]
        indicators = (
            scores32[:, None] <= sorted_scores[:, (QUANTILE_PROBABILITIES * draw_count).astype(int), None]
        )
        # With ties, a quantile can be the largest value, which every draw is at or below.
        is_below_max = (
            sorted_scores[:, (QUANTILE_PROBABILITIES * draw_count).astype(int)] < sorted_scores[:, -1:]
        )
        series = indicators.astype(np.float32).reshape(-1, draw_count)
        series -= (series @ np.ones(draw_count, np.float32) / draw_count)[:, None]
        autocorrelation = estimate_autocorrelation_times(series)
        ess = np.where(
            is_below_max,
            draw_count / autocorrelation.time.reshape(quantity_count, -1),
            errors.ess[rows, None],
        )
        half_width = ONE_SIDED_Z * np.sqrt(
            QUANTILE_PROBABILITIES * (1 - QUANTILE_PROBABILITIES) / adjust_ess(ess, reference_error_sd)
        )
        limits = QUANTILE_PROBABILITIES + np.array([-half_width, half_width])
        ranks = np.clip(limits * draw_count, 0, draw_count - 1).astype(int)
        bounds = np.abs(
            sorted_scores[np.arange(quantity_count)[:, None], ranks] - special.ndtri(QUANTILE_PROBABILITIES)
        )
        thresholds = CDF_THRESHOLDS.astype(np.float32)
        return cls(
            ecdf=np.array([row.searchsorted(thresholds) for row in sorted_scores]) / draw_count,
            ess=adjust_ess(np.minimum(ess.min(axis=1), errors.min_ess[rows]), reference_error_sd[:, 0]),
            dof=np.minimum(errors.mean_dof[rows], errors.square_dof[rows]),
            quantile_ess=ess,
            quantile_bound=bounds.max(axis=(0, 2)),
        )

    @cached_property
    def cdf_z(self) -> Array:
        """The error of the CDF at each of CDF_PROBABILITIES, in standard errors."""
        return compute_binomial_z(self.ecdf, CDF_PROBABILITIES, self.ess[:, None])

    @property
    def cdf_p(self) -> Array:
        """The smallest p-value over CDF_PROBABILITIES, with a Bonferroni correction."""
        return np.asarray(
            len(CDF_PROBABILITIES) * compute_two_sided_p(np.abs(self.cdf_z).max(axis=1), self.dof)
        )

    @property
    def skew_z(self) -> Array:
        """The skewness estimated from the empirical CDF, in standard errors."""
        return np.asarray((CDF_PROBABILITIES - self.ecdf) @ _compute_skewness_weights() * np.sqrt(self.ess))

    @property
    def skew_p(self) -> Array:
        return compute_two_sided_p(self.skew_z, self.dof)


@cache
def _compute_skewness_weights() -> Array:
    """Return quadrature weights for ∫(z² - a)(Φ - F)dz on CDF_THRESHOLDS, scaled to unit variance.

    `a` makes the statistic 0 under a shift. Over the real line the integral is a third of the skewness; the finite
    limits bound the influence of one outlier.
    """
    steps, density = np.gradient(CDF_THRESHOLDS), np.exp(-(CDF_THRESHOLDS**2) / 2)
    weights = (CDF_THRESHOLDS**2 - np.average(CDF_THRESHOLDS**2, weights=density * steps)) * steps
    covariance = np.minimum.outer(CDF_PROBABILITIES, CDF_PROBABILITIES) - np.outer(
        CDF_PROBABILITIES, CDF_PROBABILITIES
    )
    return np.asarray(weights / np.sqrt(weights @ covariance @ weights))
