"""Chain diagnostics: autocorrelation times, R-hat, duplicate chains and swapped axes.

The tests concatenate the chains into one series. Its autocorrelation gives the variance of a mean whether
the chains are few and long or many and short.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.mcmc.diagnostics import (
    AutocorrelationTime,
    compute_autocovariance,
    compute_integrated_time,
)

MIN_CHAINS_TO_POOL = 32
# For a well-mixing chain, Geyer's sequence usually ends by the first lag, and nearly always by the second.
_DIRECT_LAGS = (8, 20)
_BLOCK_LENGTH = 8  # draws per block mean, for a slowly mixing chain
_MIN_DIRECT_LENGTH = 256  # a shorter series gets all its lags from one FFT
_DUPLICATE_TOLERANCE = 0.01  # rms difference, in within-chain sds; independent chains differ by 1.4
_SWAP_LEVEL = 1e-7  # false positive rate of the test for swapped axes
_SWAP_DRAWS, _SWAP_COLUMNS = 256, 8  # size of the subsample of each chain for that test


def estimate_autocorrelation_times(centred: Array, *, pooled: bool = False) -> AutocorrelationTime:
    """Return the autocorrelation time of each centred series (quantity, draw).

    If `pooled`, return one time, from their summed autocovariances.
    """
    return _estimate_pooled_times(centred[None] if pooled else centred[:, None])


def _estimate_pooled_times(series: Array) -> AutocorrelationTime:
    """Return autocorrelation times of series (quantity, member, draw), summing autocovariances over members.

    Geyer's sequence stops at its first negative pair, so longer lags are computed only where it continues.
    Beyond the last of _DIRECT_LAGS, recurse on block means, which have the same mean and need fewer lags.
    """
    quantity_count, pool_size, draw_count = series.shape
    if draw_count < _MIN_DIRECT_LENGTH:
        per_series = compute_autocovariance(series.reshape(-1, 1, draw_count).astype(np.float64))
        return compute_integrated_time(
            per_series.reshape(quantity_count, pool_size, -1).sum(axis=1), draw_count
        )
    autocovariances = np.zeros((quantity_count, _DIRECT_LAGS[-1]))
    active, start_lag = np.arange(quantity_count), 0
    for stop_lag in _DIRECT_LAGS:
        shifted = sliding_window_view(series, draw_count - stop_lag, axis=2)
        products = np.vecdot(shifted[:, :, :1], shifted[:, :, start_lag:stop_lag])
        autocovariances[active, start_lag:stop_lag] = products.sum(axis=1) / (draw_count - stop_lag)
        pair_sums = autocovariances[active, 0:stop_lag:2] + autocovariances[active, 1:stop_lag:2]
        is_positive = (pair_sums > 0).all(axis=1)
        series, active, start_lag = series[is_positive], active[is_positive], stop_lag
        if not len(active):
            return compute_integrated_time(autocovariances, draw_count)
    blocks = series[..., : draw_count // _BLOCK_LENGTH * _BLOCK_LENGTH].reshape(-1, _BLOCK_LENGTH)
    block_means = blocks @ np.full(_BLOCK_LENGTH, 1 / _BLOCK_LENGTH, series.dtype)
    block_means = block_means.reshape(len(active), pool_size, -1)
    result, block_result = (
        compute_integrated_time(autocovariances, draw_count),
        _estimate_pooled_times(block_means),
    )
    result.time[active] = (
        block_result.time
        * _BLOCK_LENGTH
        * np.vecdot(block_means, block_means).sum(axis=1)
        / block_means.shape[2]
        / autocovariances[active, 0]
    )
    result.dof[active] = block_result.dof
    return result


def compute_split_r_hat(centred: Array) -> Array:
    """Return split R-hat of centred series (quantity, chain, draw), pooling many chains into four.

    Short chains differ from each other even when each has converged, which would inflate unpooled R-hat.
    """
    quantity_count, chain_count, draw_count = centred.shape
    half, flat = draw_count // 2, centred.reshape(quantity_count, -1)
    means = centred[..., : 2 * half].reshape(quantity_count, chain_count, 2, half) @ np.full(
        half, 1 / half, centred.dtype
    )
    if chain_count >= MIN_CHAINS_TO_POOL:
        half *= chain_count // 4
        means = means[:, : chain_count // 4 * 4].reshape(quantity_count, 4, -1, 2).mean(axis=2)
    means = means.reshape(quantity_count, -1).astype(np.float64)
    within = np.vecdot(flat, flat) / flat.shape[1] - means.var(axis=1)
    ratio = np.divide(
        means.var(axis=1, ddof=1), within, out=np.full(quantity_count, np.inf), where=within > 0
    )
    return np.asarray(np.sqrt((half - 1) / half * (1 + ratio)))


def find_duplicate_chains(series: Array) -> list[int]:
    """Return the largest set of chains in `series` (quantity, chain, draw) whose second halves coincide.

    Chains that share a seed can start at different points and then coalesce.
    """
    second_halves = series[:, :, series.shape[2] // 2 :]
    order = np.argsort(second_halves[0].mean(axis=1), kind="stable")
    second_halves = second_halves[:, order]
    rms_differences = np.sqrt(np.mean(np.diff(second_halves, axis=1) ** 2, axis=2))
    is_duplicate = (rms_differences < _DUPLICATE_TOLERANCE * second_halves[:, 1:].std(axis=2)).all(axis=0)
    group_ids = np.concatenate([[0], np.cumsum(~is_duplicate)])
    return sorted(order[group_ids == np.bincount(group_ids).argmax()].tolist()) if is_duplicate.any() else []


def has_swapped_axes(draws: Array) -> bool:
    """Whether each chain of `draws` (chain, draw, weight) is more correlated with the next than with a distant one.

    Chains are exchangeable, but successive iterations of a sampler are not.
    """
    chain_count = len(draws)
    if chain_count < 8:
        return False
    values = draws[:, :: 1 + draws.shape[1] // _SWAP_DRAWS, :_SWAP_COLUMNS]
    median = np.median(values, axis=(0, 1))
    distances = np.abs(values - median)
    for indicators in (values > median, distances > np.median(distances, axis=(0, 1))):
        signs = (indicators - indicators.mean(axis=0)).reshape(chain_count, -1)
        contrasts = np.vecdot(signs, np.roll(signs, 1, axis=0) - np.roll(signs, chain_count // 3, axis=0))
        critical_t = -special.stdtrit(chain_count - 1, _SWAP_LEVEL / 4)
        if abs(contrasts.mean()) * np.sqrt(chain_count) > critical_t * contrasts.std(ddof=1):
            return True
    return False
