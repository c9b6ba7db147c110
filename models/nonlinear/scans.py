"""Scans of the residuals for cycles and peaks at every scale, in O(N log N) time."""

from collections.abc import Iterable

import numpy as np
from scipy import fft

from truecurve.common.arrays import Array
from truecurve.models.nonlinear.term import SortedResiduals

FREQUENCY_OVERSAMPLING = 4  # frequencies per 1 / (range of x), which is the width of a mode
_BINS_PER_PERIOD = 4
_MAX_CYCLES = 2**20  # over the range of x, unless there are more than two rows for each
_CYCLES_PER_ROW = 20  # that the default prior reaches where x has no common step
_MIN_ALIAS_AMPLITUDE = 0.98  # of the spectral window, at a frequency whose aliases are indistinguishable
_MAX_ELEMENTS = 2**19  # candidates x rows that least squares then compares
_MIN_CANDIDATES = 32
_EDGE_CANDIDATES = 8  # at each end of the range, where sine and cosine are not orthogonal
_MIN_ENVELOPE = 0.02  # of its maximum: rows below this are left out of an envelope's periodogram
_FREQUENCIES_PER_ENVELOPE = 8
_WINDOWS_PER_SCALE = 4
_WINDOW_LENGTH = 2.8  # the length of the window that best matches a Gaussian, in its sds


def find_max_frequency(x: Array) -> float:
    """The highest frequency that distinct, increasing x resolve.

    That is half the first frequency f at which |mean exp(2πi f x)| returns to 1, which for an even step is the
    Nyquist frequency. Irregular x have no such f, and get a limit that grows with the density of the rows.
    """
    gaps, span = np.diff(x), x[-1] - x[0]
    if np.ptp(gaps) * len(x) <= 1e-3 * gaps.min():
        return float(len(gaps) / (2 * span))
    limit = min(
        max(0.5 / np.quantile(gaps, 0.1), _CYCLES_PER_ROW * len(x) / span), _get_cycle_limit(x) / span
    )
    # Each gap is an integer number of periods at an alias, so scan the gaps: they need a far coarser grid than x.
    short_gaps = np.quantile(gaps, np.linspace(0, 0.5, 65), method="lower")
    frequencies = np.arange(0.9 / short_gaps[-1], 2.1 * limit, max(0.02 / short_gaps[-1], limit / 2**13))
    coherence = np.cos(2 * np.pi * np.outer(frequencies, short_gaps)).mean(axis=1)
    is_peak = (coherence > 0.9) & (np.diff(coherence, prepend=-1) > 0) & (np.diff(coherence, append=-1) <= 0)
    for frequency in frequencies[is_peak][:_MIN_CANDIDATES]:
        if alias := _refine_alias(x, frequency):
            return float(min(alias / 2, limit))
    return float(limit)


def _refine_alias(x: Array, frequency: float) -> float | None:
    """The frequency near this one at which every x has the same phase, if there is one."""
    gaps = np.diff(x)
    max_gap = float(np.median(gaps))
    while max_gap < 4 * gaps.max():  # each estimate is precise enough to count the periods in longer gaps
        included = gaps[gaps <= max_gap]
        frequency, max_gap = np.rint(included * frequency).sum() / included.sum(), 4 * max_gap
    frequency = np.polyfit(x - x[0], np.append(0, np.cumsum(np.rint(gaps * frequency))), 1)[0]
    amplitude = np.abs(np.exp(2j * np.pi * frequency * (x - x[0])).mean())
    return (
        float(frequency) if amplitude >= _MIN_ALIAS_AMPLITUDE and frequency * np.median(gaps) > 0.5 else None
    )


def scan_frequencies(residuals: SortedResiduals, low: float, high: float) -> Array:
    """Frequencies from `low` to `high`: the full grid if it is small, or else the periodogram's maxima."""
    x = residuals.x - residuals.x[0]
    step, max_count = (1 / (FREQUENCY_OVERSAMPLING * x[-1]), max(_MAX_ELEMENTS // len(x), _MIN_CANDIDATES))
    high = min(high, low + _get_cycle_limit(x) / x[-1])
    if (high - low) / step <= max_count:
        count = max(int((high - low) / step), 2 * _EDGE_CANDIDATES)
        return np.asarray(low + (high - low) * (np.arange(count) + 0.5) / count)
    frequencies, amplitudes = compute_periodogram(x, residuals.values * residuals.weights, low, high)
    edges = step * (np.arange(_EDGE_CANDIDATES) + 0.5)
    highest = frequencies[np.argpartition(-amplitudes, min(max_count, len(amplitudes) - 1))[:max_count]]
    return np.concatenate([highest, low + edges, high - edges])


def scan_envelopes(
    residuals: SortedResiduals, envelopes: Iterable[Array], low: float, high: float
) -> tuple[Array, Array]:
    """The envelope indices and the frequencies, from `low` to `high`, of the modulated cycles with the largest χ².

    χ² is proportional to |Σ weight value envelope exp(-2πi f x)|² / Σ weight envelope².
    """
    x, values, weights = residuals
    high = max(min(high, low + _get_cycle_limit(x) / np.ptp(x)), low * (1 + 1e-9))
    candidates = [(0.0, 0, (low + high) / 2)]
    for index, envelope in enumerate(envelopes):
        rows = np.flatnonzero(envelope > _MIN_ENVELOPE * envelope.max())
        if len(rows) > 2:
            shape = envelope[rows] / envelope.max()
            series = (values * weights)[rows] * shape / np.sqrt(weights[rows] @ shape**2)
            frequencies, amplitudes = compute_periodogram(x[rows] - x[rows[0]], series, low, high)
            best = np.argsort(-amplitudes)[:_FREQUENCIES_PER_ENVELOPE]
            candidates += [(amplitudes[each], index, frequencies[each]) for each in best]
    max_count = max(_MAX_ELEMENTS // len(x), _MIN_CANDIDATES)
    _, indices, frequencies = np.array(sorted(candidates, reverse=True)[:max_count]).T
    return indices.astype(int), frequencies


def compute_periodogram(x: Array, values: Array, low: float, high: float) -> tuple[Array, Array]:
    """Increasing frequencies f, oversampled by 4, and |Σ values exp(-2πi f x)|, for x ≥ 0.

    It is an FFT of the values, shifted to frequency 0 and spread linearly over bins.
    """
    centre, half_width = (low + high) / 2, (high - low) / 2
    bin_width = 1 / (_BINS_PER_PERIOD * half_width)
    size = fft.next_fast_len(int(FREQUENCY_OVERSAMPLING * x.max() / bin_width) + 2)
    fractions, bins = np.modf(x / bin_width)
    shifted, grid = values * np.exp(-2j * np.pi * centre * x), np.zeros(size, np.complex128)
    np.add.at(grid, bins.astype(int), shifted * (1 - fractions))
    np.add.at(grid, bins.astype(int) + 1, shifted * fractions)
    offsets = fft.fftfreq(size, bin_width)
    count = int(half_width * size * bin_width)
    indices = np.arange(-count, count + 1)
    amplitudes = np.abs(fft.fft(grid, overwrite_x=True)[indices]) / np.sinc(offsets[indices] * bin_width) ** 2
    return centre + offsets[indices], amplitudes


def _get_cycle_limit(x: Array) -> float:
    return max(_MAX_CYCLES, len(x) / 2)


def scan_windows(residuals: SortedResiduals) -> tuple[Array, Array]:
    """The centres and Gaussian widths of the windows of 1, 2, 4, ... consecutive rows with the largest χ²."""
    x, values, weights = residuals
    edges = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]])
    sums, totals = (np.append(0, np.cumsum(series)) for series in (values * weights, weights))
    lows, highs = [], []
    for size in (2**power for power in range(max(int(np.log2(len(x))) - 1, 1))):
        starts = np.arange(0, len(x) - size + 1, max(size // 2, 1))
        scores = (sums[starts + size] - sums[starts]) ** 2 / (totals[starts + size] - totals[starts] + 1e-300)
        best = starts[np.argsort(-scores)[:_WINDOWS_PER_SCALE]]
        lows.append(edges[best])
        highs.append(edges[best + size])
    low, high = np.concatenate(lows), np.concatenate(highs)
    return ((low + high) / 2)[high > low], ((high - low) / _WINDOW_LENGTH)[high > low]
