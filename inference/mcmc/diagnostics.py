"""Autocorrelation times and R-hat for many quantities at once, and the sampler's diagnostics.

ArviZ computes these one quantity at a time, which takes longer than the sampling does here.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from truecurve.common.arrays import Array, iter_chunks
from truecurve.common.schema import stored
from truecurve.inference.mcmc.ranks import compute_r_hat_and_ess

MAX_R_HAT = 1.01
MIN_ESS = 400


@dataclass(frozen=True, eq=False)
class AutocorrelationTime:
    """The integrated autocorrelation time τ of each quantity, and the degrees of freedom of that estimate."""

    time: Array
    dof: Array


def compute_autocovariance(series: Array) -> Array:
    """Return the autocovariance of `series` (quantity, chain, draw) about the pooled mean, to lag draws / 4."""
    _, chain_count, draw_count = series.shape
    lag_count = max(2, draw_count // 8 * 2)
    fft_length = fft.next_fast_len(draw_count + lag_count, real=True)
    sums = np.empty((len(series), lag_count))
    for chunk in iter_chunks(len(series), 2**17 // (chain_count * draw_count)):
        centred = series[chunk] - series[chunk].mean(axis=(1, 2), keepdims=True)
        scale = np.abs(centred).max(axis=(1, 2), keepdims=True) + 1e-150
        spectrum = fft.rfft((centred / scale).astype(np.float32), fft_length)
        power = (spectrum.real**2 + spectrum.imag**2).sum(axis=1)
        sums[chunk] = fft.irfft(power, fft_length)[:, :lag_count] * scale[:, 0] ** 2
    return np.asarray(sums / (chain_count * (draw_count - np.arange(lag_count))))


def compute_integrated_time(covariance: Array, draw_count: int) -> AutocorrelationTime:
    """Estimate τ by Geyer's (1992) initial monotone sequence, from autocovariances of shape (quantity, lag)."""
    variance = covariance[:, :1]
    pair_sums = (covariance[:, 0::2] + covariance[:, 1::2]) / np.where(variance > 0, variance, 1)
    pair_sums = np.maximum(np.minimum.accumulate(pair_sums, axis=1), 0)
    window = np.maximum(4 * np.count_nonzero(pair_sums, axis=1) - 1, 1)
    tau = np.maximum(2 * pair_sums.sum(axis=1) - 1, 1 / np.log10(max(draw_count, 10)))
    # Subtracting the mean biases each summed correlation by -τ / draw_count.
    tau = tau / np.maximum(1 - window / draw_count, 0.5)
    return AutocorrelationTime(
        np.where(variance[:, 0] > 0, tau, draw_count), np.maximum(draw_count / window, 1)
    )


def estimate_autocorrelation_time(series: Array) -> AutocorrelationTime:
    return compute_integrated_time(compute_autocovariance(series), series[0].size)


def transpose_to_series(draws: Array) -> Array:
    """Transpose (chain, draw, quantity) to a contiguous (quantity, chain, draw) array."""
    return np.ascontiguousarray(np.moveaxis(draws, -1, 0))


@stored("Diagnostics", "r_hat", "ess", "divergences", "deep_trees")
@dataclass(frozen=True)
class Diagnostics:
    """The worst rank R-hat and bulk ESS over the sampled variables.

    `divergences` counts divergent draws, and `deep_trees` counts draws that reached the maximum tree depth.
    """

    r_hat: float
    ess: float
    divergences: int
    deep_trees: int

    def list_problems(self, plain: bool) -> list[str]:
        """Return a message, with a remedy, for each failed diagnostic."""
        route_hint = ", or use the default route, which is preconditioned" if plain else ""
        checks = [
            (
                not self.r_hat <= MAX_R_HAT,
                f"R-hat is {self.r_hat:.3f}, above {MAX_R_HAT}: raise tune and draws{route_hint}.",
            ),
            (not self.ess >= MIN_ESS, f"ESS is {self.ess:.0f}, below {MIN_ESS}: raise draws{route_hint}."),
            (
                self.divergences,
                f"{self.divergences} draw(s) diverged: raise target_accept, say to 0.99{route_hint}.",
            ),
            (
                self.deep_trees,
                f"{self.deep_trees} draw(s) hit the maximum tree depth: raise tune{route_hint}.",
            ),
        ]
        return [message for has_failed, message in checks if has_failed]


def compute_diagnostics(draws: Array, statistics: dict[str, Array]) -> Diagnostics:
    r_hats, effective_sizes = compute_r_hat_and_ess(draws)
    counts = (int(np.sum(statistics.get(name, 0))) for name in ("diverging", "reached_max_treedepth"))
    return Diagnostics(float(r_hats.max()), float(effective_sizes.min()), *counts)
