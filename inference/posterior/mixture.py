"""Mixtures of Gaussians (or of Student-t densities), one mixture per point."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from truecurve.common.arrays import Array, compute_weighted_quantiles, resample_systematic
from truecurve.models.likelihoods.distributions import GAUSSIAN, ResidualDistribution

SD_LEVELS = (0.15865525393145707, 0.8413447460685429)  # Φ(∓1)
MAX_SD_RATIO = 3.0  # of an sd to half the central 68.3% interval, past which the tails dominate the moments
_CONVOLUTION_COMPONENTS = 8192
_SUBSAMPLE_SIZE = 15
_MAX_OFFSET = 10.0  # clips a component's offset in a quantile's initial guess, in median widths


def generate_golden_scores(count: int) -> Array:
    """Low-discrepancy standard normal scores, from the golden-ratio sequence."""
    return np.asarray(ndtri((0.5 + np.arange(count) * (np.sqrt(5) - 1) / 2) % 1))


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components are values of θ, or posterior draws. `means` has shape (points, components).

    `variances` holds their squared scales, and is None where they are point masses.
    """

    weights: Array
    means: Array
    variances: Array | None = None
    distribution: ResidualDistribution = GAUSSIAN

    def with_noise(self, scale: Array, distribution: ResidualDistribution) -> Self:
        """Add noise, whose scale broadcasts against the means."""
        variances = (
            np.broadcast_to(scale**2, self.means.shape)
            if self.variances is None
            else self.variances + scale**2
        )
        return replace(self, variances=variances, distribution=distribution)

    def compute_moments(self) -> Array:
        """The means and the sds, as two rows."""
        mean = self.means @ self.weights
        within = 0.0 if self.variances is None else self.distribution.variance * self.variances
        return np.array([mean, np.sqrt(((self.means - mean[:, None]) ** 2 + within) @ self.weights)])

    def compute_robust_moments(self, min_sd: float) -> Array:
        """Mean and sd; where tails dominate an sd above `min_sd`, the median and half the 68.3% interval."""
        moments = self.compute_moments()
        if (is_wide := moments[1] > min_sd).any():
            variances = None if self.variances is None else self.variances[is_wide]
            wide = replace(self, means=self.means[is_wide], variances=variances)
            median, low, high = (wide.compute_quantile(level) for level in (0.5, *SD_LEVELS))
            is_dominated = moments[1, is_wide] > MAX_SD_RATIO * (high - low) / 2
            moments[:, is_wide] = np.where(is_dominated, [median, (high - low) / 2], moments[:, is_wide])
        return moments

    def convolve_gaussian(self, variances: Array | None) -> Self:
        """Convolve with N(0, `variances`), if given. Non-Gaussian components are replicated and shifted."""
        if variances is None:
            return self
        if self.variances is None or self.distribution == GAUSSIAN:
            return self.with_noise(np.sqrt(variances), GAUSSIAN)
        copies = -(-_CONVOLUTION_COMPONENTS // len(self.weights))
        means, base, added = (np.repeat(a, copies, axis=1) for a in (self.means, self.variances, variances))
        means = means + np.sqrt(added) * generate_golden_scores(means.shape[1])
        return replace(self, weights=np.repeat(self.weights, copies) / copies, means=means, variances=base)

    def compute_cdf(self, value: Array) -> Array:
        """The CDF at one `value` per point. Requires `variances`."""
        assert self.variances is not None
        return np.asarray(
            self.distribution.compute_cdf((value[:, None] - self.means) / np.sqrt(self.variances))
            @ self.weights
        )

    def compute_mass(self, low: Array, high: Array, probability: float) -> Array | float:
        """Of the interval between two quantiles that are `probability` apart. It is more for a discrete variable."""
        return probability

    def compute_normal_scores(self, observations: Array) -> Array:
        """Of one observation under each component."""
        return self.distribution.to_normal_scores(
            (observations - self.means) / np.sqrt(np.asarray(self.variances))
        )

    def declare(self, pm: Any, share: Any) -> Any:
        """Declare "t", with a draw from each component. `share` converts an array to a PyTensor variable."""
        means, scales = share(self.means), share(np.sqrt(np.asarray(self.variances)))
        return self.distribution.declare(pm, "t", means, scales, self.distribution.parameters)

    def compute_quantile(self, probability: float) -> Array:
        """Newton's method, bracketed by the minimum and the maximum of the components' quantiles.

        It centres on the median component and bisects in asinh: a low-weight one may lie 10¹⁰⁰ sds away.
        """
        if self.variances is None:
            if not np.ptp(self.weights):
                return np.asarray(np.quantile(self.means, probability, axis=1))
            return np.array(
                [compute_weighted_quantiles(row, self.weights, np.array(probability)) for row in self.means]
            )
        z = self.distribution.compute_quantile(probability)
        if len(self.weights) == 1:
            return np.asarray(self.means + z * np.sqrt(self.variances))[:, 0]
        indices = resample_systematic(self.weights, _SUBSAMPLE_SIZE)
        centre = np.median(self.means[:, indices], axis=1)
        offsets, scales = self.means - centre[:, None], np.sqrt(np.maximum(self.variances, 1e-300))
        width = np.median(np.abs(offsets[:, indices]) + scales[:, indices], axis=1)
        quantiles = offsets + z * scales
        low, high = quantiles.min(axis=1), quantiles.max(axis=1)
        clipped = offsets.clip(-_MAX_OFFSET * width[:, None], _MAX_OFFSET * width[:, None])
        mean = clipped @ self.weights
        variances = np.minimum(self.variances, (_MAX_OFFSET * width[:, None]) ** 2)
        value = np.clip(mean + z * np.sqrt((clipped**2 + variances) @ self.weights - mean**2), low, high)
        for _ in range(100):
            scores = (value[:, None] - offsets) / scales
            error = self.distribution.compute_cdf(scores) @ self.weights - probability
            low, high = np.where(error < 0, value, low), np.where(error > 0, value, high)
            with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
                trial = value - error / (
                    np.exp(self.distribution.compute_log_density(scores)) / scales @ self.weights
                )
            in_bracket = (trial >= low) & (trial <= high)
            value = np.where(in_bracket, trial, _bisect(low, high, width))
            # Convergence is quadratic, so the next error would be about the square of this one.
            if (
                (in_bracket & (np.abs(error) < 1e-4 * min(probability, 1 - probability)))
                | (high - low <= 1e-12 * width)
            ).all():
                break
        return np.asarray(centre + value)


def _bisect(low: Array, high: Array, width: Array) -> Array:
    """The midpoint in asinh(value / width)."""
    return np.asarray(
        (width * np.sinh((np.arcsinh(low / width) + np.arcsinh(high / width)) / 2)).clip(low, high)
    )
