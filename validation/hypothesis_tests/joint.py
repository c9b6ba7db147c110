"""Multivariate tests that the joint scores are N(0, I), which detect an error in any direction."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.mcmc.diagnostics import compute_integrated_time
from truecurve.validation.hypothesis_tests.chains import estimate_autocorrelation_times
from truecurve.validation.hypothesis_tests.statistics import (
    MomentStatistics,
    adjust_ess,
    compute_chi_squared_z,
    compute_two_sided_p,
)
from truecurve.validation.scores.dependence import Dependence

MAX_THIRD_MOMENT_DIMENSION = 20  # up to this, every third moment is tested; the cost is cubic in dimension
_BATCH_COUNT = 48
_SCORE_LIMIT = 1e3  # larger means and sds are clipped: the tests still reject, and powers fit in float32


@dataclass(frozen=True)
class RadialStatistics:
    """The variance over all directions and the excess kurtosis, in standard errors, with their p-values."""

    variance: float
    variance_p: float
    kurtosis_z: float
    kurtosis_p: float
    tail_fraction: float  # of the draws, beyond the radius whose tail probability should be 0.1%

    @classmethod
    def from_squared_radii(
        cls, r_squared: Array, d: int, reference_error_sd: float = 0.0, *, independent: bool = False
    ) -> Self:
        """Test r², which should be χ²(d), and r⁴ - 2(d + 2)r² + d(d + 2), which is uncorrelated with it."""
        draw_count, variance = len(r_squared), r_squared.mean() / d
        quartic = (r_squared * (r_squared - 2 * (d + 2)) + d * (d + 2)) / np.sqrt(8 * d * (d + 2))
        time, dof = np.ones(2), np.full(2, float(draw_count))
        if not independent:
            autocorrelation = estimate_autocorrelation_times(
                np.array([r_squared - r_squared.mean(), quartic - quartic.mean()])
            )
            time, dof = np.maximum(autocorrelation.time, autocorrelation.time[0]), autocorrelation.dof
        ess = adjust_ess(draw_count / time, reference_error_sd)
        kurtosis_z = quartic.mean() * np.sqrt(ess[1])
        # The mean of `quartic` is skewed like a χ², and 1.5 times as much when the draws are correlated.
        skewness = 1.5 * np.sqrt(8) * (d + 8) / np.sqrt(d * (d + 2) * ess[1])
        ratios, dofs = [variance, 1 + kurtosis_z * skewness / 2], [d * ess[0], 8 / skewness**2]
        p = compute_two_sided_p(compute_chi_squared_z(np.array(ratios), np.array(dofs)), dof)
        tail_fraction = np.count_nonzero(r_squared > variance * special.chdtri(d, 0.001)) / draw_count
        return cls(float(variance), float(p[0]), float(kurtosis_z), float(p[1]), float(tail_fraction))


@dataclass(frozen=True, eq=False)
class JointScoreTests:
    """Tests on the joint scores (dimension, draw), with the chains concatenated."""

    scores: Array
    centred: Array
    mean: Array
    autocorrelation_time: float  # the maximum over dimensions
    reference_error_sd: float
    dependence: Dependence

    @classmethod
    def from_scores(cls, joint_scores: Array, errors: MomentStatistics, dependence: Dependence) -> Self:
        flat, sd = joint_scores.reshape(len(joint_scores), -1), np.sqrt(errors.variance)[:, None]
        centred = np.empty(flat.shape, np.float32)
        if sd.min() > 1 / _SCORE_LIMIT and sd.max() < _SCORE_LIMIT:
            np.subtract(flat, errors.mean[:, None], out=centred)
        else:
            centred[:] = (flat - errors.mean[:, None]) / sd * np.clip(sd, 1 / _SCORE_LIMIT, _SCORE_LIMIT)
        mean = np.clip(errors.mean, -_SCORE_LIMIT, _SCORE_LIMIT)
        scores, time = centred + mean[:, None].astype(np.float32), flat.shape[1] / errors.min_ess.min()
        return cls(scores, centred, mean, float(time), float(errors.reference_error_sd[0]), dependence)

    def compute_means_p(self) -> float:
        """Return the p-value of n‖z̄‖², whose null mean is the sum of the coordinates' autocorrelation times."""
        d, draw_count = self.centred.shape
        pooled = estimate_autocorrelation_times(self.centred, pooled=True)
        statistic = np.mean(self.mean**2) * adjust_ess(draw_count / pooled.time[0], self.reference_error_sd)
        dof = _estimate_effective_dof(_split_batches(self.centred).mean(axis=2), d)
        return float(special.fdtrc(dof, dof * pooled.dof[0], statistic))

    def compute_covariance_p(self) -> float:
        """Return the p-value of n‖M - I‖² / 2, where M is the sample covariance."""
        thinned = np.ascontiguousarray(self.centred[:, :: max(1, int(self.autocorrelation_time / 4))])
        batches = _split_batches(thinned)
        batch_sums = batches @ batches.transpose(0, 2, 1)
        d, draw_count = len(thinned), batches[:, 0].size
        covariance, entry_count = batch_sums.sum(axis=0) / draw_count, d * (d + 1) / 2
        autocovariance = _compute_product_autocovariance(thinned, covariance)
        pooled = compute_integrated_time(autocovariance[None], draw_count)
        # The observed variance is more stable with many entries, and the null variance with few.
        variance = max(autocovariance[0], entry_count + self.dependence.excess_kurtosis / 2)
        ess = adjust_ess(draw_count / pooled.time[0], self.reference_error_sd)
        statistic = ess * np.sum((covariance - np.eye(d)) ** 2) / 2 / variance
        dof = _estimate_effective_dof(batch_sums.reshape(len(batch_sums), -1) / batches.shape[2], entry_count)
        return float(special.fdtrc(dof, dof * pooled.dof[0], statistic))

    def compute_skewness_p(self) -> float:
        """Return the p-value of the sum of squared means of the cubic Hermite polynomials.

        Their variance is estimated from batch means, since the null's sixth moments are unknown for an integral.
        """
        batches = _split_batches(self.scores)
        batch_count, d, batch_length = batches.shape
        cubics = (
            self._compute_all_cubics(batches)
            if d <= MAX_THIRD_MOMENT_DIMENSION
            else self._compute_radial_cubics(batches)
        )
        # The last factor corrects for the slight correlation between adjacent batches.
        variance = (
            cubics.var(axis=0, ddof=1).mean() / batch_count * (1 + self.autocorrelation_time / batch_length)
        )
        statistic = np.mean(cubics.mean(axis=0) ** 2) / (variance + self.reference_error_sd**2)
        dof = _estimate_effective_dof(cubics, cubics.shape[1])
        return float(special.fdtrc(dof, dof * (batch_count - 1), statistic))

    def compute_radial_statistics(self) -> RadialStatistics:
        return RadialStatistics.from_squared_radii(
            self.dependence.compute_squared_radius(self.scores), len(self.scores), self.reference_error_sd
        )

    def compute_heaviest_tail_statistics(self) -> RadialStatistics:
        """Test each half of the draws along the direction in which the other half has the heaviest tails.

        Selecting the direction from the tested draws would bias the test towards heavy tails.
        """
        halves, projections = np.array_split(self.scores, 2, axis=1), []
        for training, held_out in zip(halves[::-1], halves, strict=True):
            r_squared = np.einsum("dn,dn->n", training, training)
            direction = np.linalg.eigh(training * (r_squared - r_squared.mean() - 2) @ training.T)[1][:, -1]
            projections.append(self.dependence.project(held_out, direction))
        return RadialStatistics.from_squared_radii(
            np.concatenate(projections) ** 2, 1, self.reference_error_sd
        )

    def _compute_all_cubics(self, batches: Array) -> Array:
        """Return the batch means of z_i z_j z_k - δ_ij z_k - δ_jk z_i - δ_ik z_j, for i ≤ j ≤ k, standardised."""
        batch_count, d, batch_length = batches.shape
        sums, means = np.empty((batch_count, d, d, d), np.float32), batches.mean(axis=2)
        for first in range(d):
            trailing = batches[:, first:]
            sums[:, first, first:, first:] = trailing * trailing[:, :1] @ trailing.transpose(0, 2, 1)
        i, j, k = np.array(list(combinations_with_replacement(range(d), 3))).T
        null_moments = np.pad(self.dependence.third_moments, (0, d - len(self.dependence.points)))
        linear = (i == j) * means[:, k] + (j == k) * means[:, i] + (i == k) * means[:, j]
        variance = np.select([i == k, (i == j) | (j == k)], [6, 2], 1)
        return np.asarray(
            (sums[:, i, j, k] / batch_length - null_moments[i, j, k] - linear) / np.sqrt(variance)
        )

    def _compute_radial_cubics(self, batches: Array) -> Array:
        """Return the batch means of z(‖z‖² - d - 2), standardised."""
        _, d, batch_length = batches.shape
        radial_factor = np.einsum("bdn,bdn->bn", batches, batches) - (d + 2)
        null_moments = np.pad(self.dependence.radial_third_moments, (0, d - len(self.dependence.points)))
        return np.asarray(
            (np.vecdot(batches, radial_factor[:, None]) / batch_length - null_moments) / np.sqrt(2 * (d + 2))
        )


def _compute_product_autocovariance(series: Array, covariance: Array) -> Array:
    """Return the autocovariance of zzᵀ - M, summed over entries, up to the first non-positive pair of lags.

    M is `covariance`. The sum uses Σ_jk z_j z_k z'_j z'_k = (z·z')².
    """
    quadratic = np.einsum("dn,dn->n", covariance @ series, series).astype(np.float64)
    draw_count, squared_norm = series.shape[1], np.sum(covariance.astype(np.float64) ** 2)
    estimates: list[float] = []
    for lag in range(max(2, draw_count // 8 * 2)):
        products = np.einsum("dn,dn->n", series[:, lag:], series[:, : draw_count - lag]).astype(np.float64)
        estimates.append(
            (np.mean(products**2 - quadratic[lag:] - quadratic[: draw_count - lag]) + squared_norm) / 2
        )
        if lag % 2 and estimates[-1] + estimates[-2] <= 0:
            break
    return np.array(estimates)


def _split_batches(series: Array) -> Array:
    """Split `series` (dimension, draw) into equal batches, with shape (batch, dimension, length)."""
    count = min(_BATCH_COUNT, series.shape[1])
    return series[:, : series.shape[1] // count * count].reshape(len(series), count, -1).transpose(1, 0, 2)


def _estimate_effective_dof(batch_means: Array, max_dof: float) -> float:
    """Return Satterthwaite's (tr Σ)² / tr Σ², which is below `max_dof` when some directions mix more slowly.

    tr Σ² is Bai and Saranadasa's (1996) unbiased estimate. Matching two moments understates the far tail when
    the directions differ, so the reduction factor is raised to a power that was calibrated by simulation.
    """
    centred = batch_means - batch_means.mean(axis=0)
    gram, n = (centred @ centred.T).astype(np.float64), len(centred) - 1
    if not gram.any():
        return 1.0
    ratio = (np.sum(gram**2) / np.trace(gram) ** 2 - 1 / n) * n**2 / ((n - 1) * (n + 2))
    return float(max(1, max_dof * max(ratio * max_dof, 1) ** -1.25))
