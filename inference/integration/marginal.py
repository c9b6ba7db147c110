"""The marginal distribution of a scalar quantity, estimated from its values at weighted points."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from truecurve.common.arrays import EPS, Array

BATCH_COUNT = 8  # low-discrepancy subsets of the points; their variation gives the error estimate
MAX_EMPIRICAL_SCORE = 4  # quantiles are empirical up to this normal score, and extrapolated beyond
FINE_SCORES = np.linspace(-MAX_EMPIRICAL_SCORE, MAX_EMPIRICAL_SCORE, 4001)  # resolves a gap between two modes
COARSE_STRIDE = 25
COARSE_SCORES = FINE_SCORES[::COARSE_STRIDE]
TAIL_OFFSETS = np.arange(1, 69) / 2  # added to MAX_EMPIRICAL_SCORE, up to where Φ underflows
KNOT_SCORES = np.concatenate(
    [-MAX_EMPIRICAL_SCORE - TAIL_OFFSETS[::-1], FINE_SCORES, MAX_EMPIRICAL_SCORE + TAIL_OFFSETS]
)
CENTRAL_MASK = np.abs(COARSE_SCORES) <= 2  # the quantiles within a 95% interval, including its endpoints
ENDPOINT_MASKS = [np.abs(COARSE_SCORES - score) < 0.3 for score in (-2, 2)]
# An endpoint's error, times this, is below the other errors unless that tail is undersampled.
ENDPOINT_ERROR_FACTOR = 0.6
BANDWIDTHS = (0.25, 0.5, 1.0, 2.0)  # of the smoothers, in normal scores
BOUNDED_TAIL_GROWTH = 0.6  # a step ratio between this and 1 may be that of a Gaussian tail, with noise
MAX_TAIL_GROWTH = 100.0  # the step ratio of a Cauchy tail is 40
MAX_CHANGE_RATIO = 5.0  # smoothing is damped where its squared change exceeds this many noise variances


class SmoothingPass(NamedTuple):
    """At each of COARSE_SCORES: the smoothed quantile minus the median, and its blend weight in [0, 1]."""

    quantiles: Array
    blend_weights: Array


@dataclass(frozen=True, eq=False)
class Marginal:
    """A scalar distribution, from its `empirical_quantiles` at FINE_SCORES and their `smoothing_passes`.

    `error` is a standard error in normal scores, which are sds if the quantity is Gaussian. It is the maximum of
    the error of their mean, the error of their sd, the rms error of the quantiles, and 0.6 times the error of
    either endpoint of a 95% interval.
    """

    empirical_quantiles: Array
    smoothing_passes: list[SmoothingPass]
    bounds: tuple[float, float]
    mean: float
    sd: float
    error: float

    @classmethod
    def from_weighted_values(cls, values: Array, weights: Array, batch_indices: Array) -> Marginal:
        """Build from `values`, `weights` that sum to 1, and the batch index of each point."""
        with np.errstate(over="ignore"):  # a far tail may have no moments in float64
            mean = float(weights @ values)
            sd = float(np.sqrt(weights @ (values - mean) ** 2))
        order = np.argsort(values)
        values, weights = values[order], weights[order]
        cdf = np.cumsum(weights) - weights / 2
        quantiles = np.interp(_get_fine_probabilities(), cdf, values)
        if quantiles[0] == quantiles[-1]:
            return cls(quantiles, [], (quantiles[0], quantiles[0]), mean, sd, 0.0)
        passes, error = _smooth_quantiles(
            quantiles[::COARSE_STRIDE], _compute_batch_deviations(cdf, weights, batch_indices[order])
        )
        return cls(quantiles, passes, (values[0], values[-1]), mean, sd, error)

    @cached_property
    def knots(self) -> Array:
        """The quantiles at the normal scores KNOT_SCORES."""
        median = self.empirical_quantiles[len(self.empirical_quantiles) // 2]
        knots = self.empirical_quantiles - median
        for smoothed, blend in self.smoothing_passes:
            knots += np.interp(FINE_SCORES, COARSE_SCORES, blend) * (
                np.interp(FINE_SCORES, COARSE_SCORES, smoothed) - knots
            )
        knots = np.sort(knots + median).clip(*self.bounds)
        return np.concatenate([_extrapolate_tail(knots[::-1])[::-1], knots, _extrapolate_tail(knots)])

    def to_normal_scores(self, values: ArrayLike) -> Array:
        """Return Φ⁻¹(cdf(values)), which is N(0, 1) for draws from this distribution, and always finite."""
        return np.asarray(np.interp(np.asarray(values, dtype=float), self.knots, KNOT_SCORES))

    def quantile(self, probabilities: ArrayLike) -> Array:
        return np.asarray(np.interp(ndtri(probabilities), KNOT_SCORES, self.knots))


def _compute_batch_deviations(cdf: Array, weights: Array, batch_indices: Array) -> Array:
    """Return the deviation of each batch's CDF from the pooled CDF, in normal scores, with shape (score, batch).

    The sum of squares over batches estimates the variance of the pooled CDF.
    """
    edges = np.searchsorted(cdf, _get_fine_probabilities()[::COARSE_STRIDE])
    bins = np.repeat(
        np.arange(len(COARSE_SCORES) + 1) * BATCH_COUNT, np.diff(edges, prepend=0, append=len(cdf))
    )
    binned = np.bincount(bins + batch_indices, weights, (len(COARSE_SCORES) + 1) * BATCH_COUNT)
    masses = binned.reshape(-1, BATCH_COUNT).cumsum(axis=0)
    deviations = masses[:-1] - masses[:-1].sum(axis=1, keepdims=True) * masses[-1]
    return np.asarray(
        deviations / _compute_normal_pdf(COARSE_SCORES)[:, None] * np.sqrt(BATCH_COUNT / (BATCH_COUNT - 1))
    )


def _smooth_quantiles(quantiles: Array, deviations: Array) -> tuple[list[SmoothingPass], float]:
    """Smooth `quantiles` against COARSE_SCORES at increasing bandwidths. Return the passes and the final error.

    Low-discrepancy points integrate smooth functions far better than step functions, so this halves the error.
    At a kink or a gap, smoothing adds bias, which is detected as a change larger than the noise, and is damped.
    """
    knots, squared_biases, passes = (
        quantiles - quantiles[len(quantiles) // 2],
        np.zeros(len(COARSE_SCORES)),
        [],
    )
    for smoother, averager in _build_smoothers():
        smoothed, deviation_changes = smoother @ knots, smoother @ deviations - deviations
        slopes = np.maximum(np.gradient(knots, COARSE_SCORES[1] - COARSE_SCORES[0]), EPS * np.ptp(knots))
        variances = np.vecdot(deviation_changes, deviation_changes) + EPS
        change_ratios = np.maximum(
            averager @ (((smoothed - knots) / slopes) ** 2 / variances), MAX_CHANGE_RATIO
        )
        blend = (MAX_CHANGE_RATIO / change_ratios) ** 2
        knots = knots + blend * (smoothed - knots)
        deviations = deviations + blend[:, None] * deviation_changes
        squared_biases += blend**2 * (change_ratios - MAX_CHANGE_RATIO) * variances
        passes.append(SmoothingPass(smoothed, blend))
    return passes, _compute_error(deviations, squared_biases)


def _compute_error(deviations: Array, squared_biases: Array) -> float:
    masses = _compute_normal_pdf(COARSE_SCORES) / _compute_normal_pdf(COARSE_SCORES).sum()
    moment_variances = np.sum((np.array([masses, masses * COARSE_SCORES]) @ deviations) ** 2, axis=1)
    quantile_mse = np.sum(deviations**2, axis=1) + squared_biases
    endpoint_mse = [ENDPOINT_ERROR_FACTOR**2 * quantile_mse[mask].mean() for mask in ENDPOINT_MASKS]
    return float(np.sqrt(max(*moment_variances, quantile_mse[CENTRAL_MASK].mean(), *endpoint_mse)))


def _extrapolate_tail(knots: Array) -> Array:
    """Return quantiles at TAIL_OFFSETS beyond the last knot, continuing the ratio of the last two steps."""
    stride = (len(FINE_SCORES) - 1) // (2 * MAX_EMPIRICAL_SCORE)  # knots per unit of normal score
    last_step, previous_step = knots[-1] - knots[-1 - stride], knots[-1 - stride] - knots[-1 - 2 * stride]
    growth = min(last_step / previous_step, MAX_TAIL_GROWTH) if previous_step else 1.0
    if BOUNDED_TAIL_GROWTH < growth < 1:
        growth = 1.0
    return np.asarray(
        knots[-1] + last_step * np.cumsum(growth ** (TAIL_OFFSETS + TAIL_OFFSETS[0] / 2)) * TAIL_OFFSETS[0]
    )


def _compute_normal_pdf(scores: Array) -> Array:
    return np.asarray(np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi))


@cache
def _get_fine_probabilities() -> Array:
    return np.asarray(ndtr(FINE_SCORES))


@cache
def _build_smoothers() -> list[tuple[Array, Array]]:
    """Return, for each bandwidth, the matrices of local cubic regression and local averaging on COARSE_SCORES."""
    matrices = []
    for bandwidth in BANDWIDTHS:
        offsets = (COARSE_SCORES - COARSE_SCORES[:, None]) / bandwidth
        # A triweight kernel of sd 1, downweighted in the tails, where the quantiles are noisiest.
        kernel = np.clip(1 - (offsets / 3) ** 2, 0, None) ** 3 * _compute_normal_pdf(COARSE_SCORES)
        powers = np.stack([np.ones_like(offsets), offsets, offsets**2, offsets**2 * offsets], axis=1)
        weighted = powers * kernel[:, None]
        window = np.clip(1 - (offsets * bandwidth / min(3 * bandwidth, 1.5)) ** 2, 0, None)
        matrices.append(
            (np.linalg.solve(weighted @ powers.mT, weighted)[:, 0], window / window.sum(axis=1)[:, None])
        )
    return matrices
