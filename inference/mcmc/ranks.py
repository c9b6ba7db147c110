"""Rank-normalised R-hat and bulk ESS (Vehtari, Gelman, Simpson, Carpenter and Bürkner, 2021).

They are valid for any distribution, including heavy-tailed ones, and match ArviZ's defaults.
"""

from functools import lru_cache

import numpy as np
from scipy import fft
from scipy.special import ndtri

from truecurve.common.arrays import Array, iter_chunks

_INITIAL_LAG_COUNT = 24  # the autocorrelation of a well-mixed chain is negligible beyond this lag
_CHUNK_DRAWS = 2**17  # draws per chunk, to fit in the CPU cache


def compute_r_hat_and_ess(draws: Array) -> tuple[Array, Array]:
    """Return R-hat and ESS per quantity of `draws` (chain, draw, quantity). A constant quantity gets ∞ and 1."""
    chain_count, draw_count, quantity_count = draws.shape
    half_length, series = draw_count // 2, np.moveaxis(draws, -1, 0)
    r_hat, ess = np.empty(quantity_count), np.empty(quantity_count)
    for chunk in iter_chunks(quantity_count, _CHUNK_DRAWS // (chain_count * draw_count)):
        split_chains = np.concatenate(
            [series[chunk, :, :half_length], series[chunk, :, -half_length:]], axis=1
        )
        bulk, tail = np.empty((2, *split_chains.shape), np.float32)
        for values, bulk_row, tail_row in zip(split_chains, bulk, tail, strict=True):
            _fill_normal_scores(values.ravel(), bulk_row.ravel(), tail_row.ravel())
        with np.errstate(divide="ignore", invalid="ignore"):
            r_hat[chunk], ess[chunk] = (
                np.fmax(_compute_r_hat(bulk), _compute_r_hat(tail)),
                _compute_ess(bulk, _INITIAL_LAG_COUNT),
            )
    is_undefined = np.isnan(r_hat)
    return np.where(is_undefined, np.inf, r_hat), np.where(is_undefined, 1, ess)


def _fill_normal_scores(values: Array, bulk: Array, tail: Array) -> None:
    """Write the normal scores of `values` to `bulk`, and those of their distances from the median to `tail`."""
    if not np.isfinite(values).all():
        bulk[:] = tail[:] = np.nan
        return
    offsets, middle = values - values[0], len(values) // 2
    order, keys = _argsort_bits(np.abs(offsets).view(np.int64) * np.sign(offsets).astype(np.int64))
    bulk[order] = _score_sorted_keys(keys)
    median = (values[order[middle - 1]] + values[order[middle]]) / 2
    order, keys = _argsort_bits(np.abs(values - median).view(np.int64))
    tail[order] = _score_sorted_keys(keys)


def _argsort_bits(bits: Array) -> tuple[Array, Array]:
    """Return the sort order of floats given as int64 bit patterns, and sorted keys that are equal for ties.

    A positive float sorts as its bit pattern does. The lowest bits are replaced by the index, since `sort` is
    three times as fast as `argsort`. With 8,000 draws, values that agree to eleven digits therefore tie.
    """
    index_mask = 2 ** len(bits).bit_length() - 1
    packed = bits & ~index_mask | np.arange(len(bits))
    packed.sort()
    return packed & index_mask, packed & ~index_mask


def _score_sorted_keys(sorted_keys: Array) -> Array:
    """Return the normal score of each sorted key. Ties get the score of their mean rank."""
    table = _build_score_table(len(sorted_keys))
    scores, tie_indices = table[::2].copy(), np.flatnonzero(sorted_keys[1:] == sorted_keys[:-1])
    if len(tie_indices):
        run_boundaries = np.flatnonzero(
            np.concatenate([[True], tie_indices[1:] - tie_indices[:-1] > 1, [True]])
        )
        first, last = tie_indices[run_boundaries[:-1]], tie_indices[run_boundaries[1:] - 1] + 1
        scores[tie_indices] = scores[tie_indices + 1] = table[first + last].repeat(
            run_boundaries[1:] - run_boundaries[:-1]
        )
    return scores


@lru_cache(maxsize=2)
def _build_score_table(count: int) -> Array:
    """Blom's Φ⁻¹((r - 3/8) / (count + 1/4)), for the ranks r = 1, 1½, 2, ..."""
    return np.asarray(ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4)), np.float32)


def _compute_r_hat(scores: Array) -> Array:
    """√(pooled variance / variance within chains), for scores of shape (quantity, chain, draw)."""
    draw_count = scores.shape[2]
    means = scores.mean(axis=2, keepdims=True)
    centred = scores - means
    within_variance = np.vecdot(centred, centred).mean(axis=1, dtype=float) / (draw_count - 1)
    return np.asarray(
        np.sqrt((draw_count - 1) / draw_count + means[..., 0].var(axis=1, ddof=1) / within_variance)
    )


def _compute_ess(scores: Array, lag_count: int) -> Array:
    """Use Geyer's initial monotone sequence. If it does not terminate within `lag_count` lags, use all lags."""
    quantity_count, chain_count, draw_count = scores.shape
    max_lag_count = (draw_count - 1) // 2 * 2
    lag_count = min(lag_count, max_lag_count)
    means, fft_length = (
        scores.mean(axis=2, keepdims=True),
        fft.next_fast_len(draw_count + lag_count, real=True),
    )
    spectrum = fft.rfft(scores - means, fft_length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1, dtype=float)
    covariance = fft.irfft(power, fft_length)[:, :lag_count] / draw_count
    variance, between_variance = covariance[:, :1], means.var(axis=1, ddof=1)
    correlation = 1 - (variance * draw_count / (draw_count - 1) - covariance) / (variance + between_variance)
    correlation[:, 0] = 1
    pair_sums = np.minimum.accumulate(correlation[:, 0::2] + correlation[:, 1::2], axis=1)
    is_positive = pair_sums[:, :-1] > 0
    next_correlation = correlation[np.arange(quantity_count), 2 * is_positive.sum(axis=1)]
    tau = 2 * pair_sums[:, :-1].sum(axis=1, where=is_positive) - 1 + np.maximum(next_correlation, 0)
    ess = chain_count * draw_count / np.maximum(tau, 1 / np.log10(chain_count * draw_count))
    if lag_count < max_lag_count and (needs_all_lags := pair_sums[:, -1] > 0).any():
        ess[needs_all_lags] = _compute_ess(scores[needs_all_lags], max_lag_count)
    return np.asarray(ess)
