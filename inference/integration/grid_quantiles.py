"""Quantiles of a smooth quantity from its values on a trapezoid grid.

A CDF is the integral of a step function, which a grid resolves poorly. So each node's step is smoothed by a
Gaussian as wide as the quantity's change between neighbouring nodes, and a Hermite series deconvolves it again.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from truecurve.common.arrays import Array

_BANDWIDTH = 1.1  # in steps of the grid: less gives aliasing, and more a larger remainder
_MIN_WEIGHT = 1e-8
_MAX_ITERATIONS = 8
_CONVERGED_STEP = 0.03  # in normal scores; the error after Newton's step is about a tenth of its square
_MAX_SCORE = 10.0
_TAIL_SCALE, _TAIL_COEFFICIENTS = (
    0.2316419,
    (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153),
)
_ENDPOINT_DENSITY = 0.0584  # φ(1.96)
_MAX_TAIL_ALLOWANCE = 5.0  # the error of a quantile outside the 95% interval counts up to this much less


class GridQuantiles(NamedTuple):
    """`quantiles` is (probability, quantity). `errors` is each quantity's largest, in normal scores."""

    quantiles: Array
    errors: Array


def compute_grid_quantiles(
    weights: Array, means: Array, variances: Array | None, probabilities: Array
) -> GridQuantiles:
    """Quantiles of Σ weights · N(means, variances), with `means` of shape (quantity, *grid).

    `weights` has that shape or the grid's, and with `variances`, the arrays broadcast.
    With y = (q - mean) / τ, τ² = variance + s² for the bandwidth s, and
    ρ = s² / τ², a node adds Φ(y) + φ(y) (ρ He₁(y) / 2 - ρ² He₃(y) / 8 + ρ³ He₅(y) / 48) to the CDF at q.
    """
    weights = weights if weights.ndim == means.ndim else weights[None]
    if variances is not None:
        return _solve_quantiles(weights, means, variances, probabilities)
    # A quantity that is constant along an axis needs only the marginal grid of the other axes.
    is_constant = np.column_stack(
        [
            (means == means.take([0], axis)).reshape(len(means), -1).all(axis=1)
            for axis in range(1, means.ndim)
        ]
    )
    result = GridQuantiles(np.empty((len(probabilities), len(means))), np.empty(len(means)))
    for mask in set(map(tuple, is_constant.tolist())):
        rows, axes = (is_constant == mask).all(axis=1), tuple((1 + np.flatnonzero(mask)).tolist())
        values = means[rows, *(slice(1 if is_summed else None) for is_summed in mask)]
        marginal = (weights if len(weights) == 1 else weights[rows]).sum(axes, keepdims=True)
        result.quantiles[:, rows], result.errors[rows] = _solve_point_quantiles(
            marginal, values, probabilities
        )
    return result


@np.errstate(all="ignore")
def _solve_point_quantiles(weights: Array, values: Array, probabilities: Array) -> GridQuantiles:
    """A positive quantity that is skewed to the right is smoothed on a log scale, where its steps are more even."""
    rows, masses = values.reshape(len(values), -1), weights.reshape(len(weights), -1)
    deviations = rows - np.vecdot(rows, masses)[:, None]
    is_skewed = (np.vecdot(deviations * np.abs(deviations), masses) > 0) & (np.ptp(rows, axis=1) > 0)
    is_log = is_skewed & (rows > 0).all(axis=1)
    scaled = np.where(is_log[:, None], np.log(rows), rows).reshape(values.shape)
    quantiles, errors = _solve_quantiles(weights, scaled, np.zeros(values.shape), probabilities)
    return GridQuantiles(np.where(is_log, np.exp(quantiles), quantiles), errors)


@np.errstate(all="ignore")
def _solve_quantiles(weights: Array, means: Array, variances: Array, probabilities: Array) -> GridQuantiles:
    if means.size <= len(means):
        quantiles = means.ravel() + ndtri(probabilities)[:, None] * np.sqrt(variances.ravel())
        return GridQuantiles(quantiles, np.zeros(len(means)))
    squares = sum(
        ((_BANDWIDTH * _compute_steps(means, axis)) ** 2 for axis in range(1, means.ndim)), np.zeros(1)
    )
    has_mass = (weights > _MIN_WEIGHT).any(axis=0)
    weights, means, squares, variances = (
        np.broadcast_to(array, (len(array), *has_mass.shape))[:, has_mass]
        for array in (weights, means, squares, variances)
    )
    scores, weights = ndtri(probabilities)[:, None], np.broadcast_to(weights, means.shape)
    quantiles = _estimate_quantiles(weights, means, variances, probabilities)
    inverse_sds, ratios = (variances + squares + 1e-300) ** -0.5, squares / (variances + squares + 1e-300)
    weights, ratios = weights.astype(np.float32), ratios.astype(np.float32)  # precise enough, and 3x as fast
    for _ in range(_MAX_ITERATIONS):
        y = ((quantiles[..., None] - means) * inverse_sds).astype(np.float32).clip(-_MAX_SCORE, _MAX_SCORE)
        cdf, pdf = _sum_series(y, ratios, weights, inverse_sds)
        current = ndtri(cdf.clip(1e-9, 1 - 1e-9))
        steps = (scores - current).clip(-1, 1)
        quantiles = quantiles + steps * _compute_normal_pdf(current) / pdf
        if not (np.abs(steps) > _CONVERGED_STEP).any():
            break
    densities = _compute_normal_pdf(scores)
    densities = np.maximum(densities, np.minimum(_MAX_TAIL_ALLOWANCE * densities, _ENDPOINT_DENSITY))
    errors = _estimate_remainder(y, ratios, weights) / densities + steps**2
    return GridQuantiles(quantiles, np.where((pdf > 0) & np.isfinite(quantiles), errors, np.inf).max(axis=0))


def _sum_series(y: Array, ratios: Array, weights: Array, inverse_sds: Array) -> tuple[Array, Array]:
    """The CDF, and the density to second order in ρ."""
    squares = y * y
    gaussians = _compute_normal_pdf(y)
    odd, first, second = gaussians * y, weights * ratios / 2, weights * ratios**2 / 8
    third = np.vecdot(odd * ((squares - 10) * squares + 15), second * ratios / 6)
    cdf = (
        np.vecdot(_compute_normal_cdf(y, gaussians), weights)
        + np.vecdot(odd, first + 3 * second)
        - np.vecdot(odd * squares, second)
    )
    shape = weights + first + 3 * second + (second * squares - first - 6 * second) * squares
    return cdf.astype(np.float64) + third, np.vecdot(gaussians * shape, inverse_sds)


def _estimate_remainder(y: Array, ratios: Array, weights: Array) -> Array:
    """The sizes of the series' next two terms."""
    squares, factors = y * y, _compute_normal_pdf(y) * y
    seventh = ((squares - 21) * squares + 105) * squares - 105
    ninth = (((squares - 36) * squares + 378) * squares - 1260) * squares + 945
    fourth_powers = weights * (ratios * ratios) ** 2
    terms = (
        np.vecdot(factors * seventh, fourth_powers) / 384,
        np.vecdot(factors * ninth, fourth_powers * ratios) / 3840,
    )
    return np.asarray(np.abs(terms).sum(axis=0))


def _compute_steps(values: Array, axis: int) -> Array:
    """The harmonic mean of the changes to both neighbours, which one extreme neighbour cannot inflate."""
    if values.shape[axis] == 1:
        return np.zeros(1)
    inverses = 1 / np.abs(np.diff(np.moveaxis(values, axis, 0), axis=0))
    padded = np.concatenate([inverses[:1], inverses, inverses[-1:]])
    return np.moveaxis(np.nan_to_num(2 / (padded[1:] + padded[:-1]), posinf=0), 0, axis)


def _estimate_quantiles(weights: Array, means: Array, variances: Array, probabilities: Array) -> Array:
    """The quantiles of the means, widened by a typical variance."""
    empirical = _compute_empirical_quantiles(weights, means, np.append(0.5, probabilities))
    scores, sds = ndtri(probabilities)[:, None], np.exp(np.vecdot(np.log(variances + 1e-300), weights) / 2)
    return np.asarray(empirical[0] + np.sign(scores) * np.hypot(empirical[1:] - empirical[0], scores * sds))


def _compute_empirical_quantiles(weights: Array, values: Array, probabilities: Array) -> Array:
    """As (probability, quantity), with each node at the midpoint of its step in the CDF."""
    quantiles = np.empty((len(probabilities), len(values)))
    for index, (masses, row, order) in enumerate(zip(weights, values, values.argsort(), strict=True)):
        quantiles[:, index] = np.interp(probabilities, masses[order].cumsum() - masses[order] / 2, row[order])
    return quantiles


def _compute_normal_pdf(scores: Array) -> Array:
    return np.asarray(np.exp(-0.5 * scores * scores - 0.5 * math.log(2 * math.pi)))


def _compute_normal_cdf(scores: Array, densities: Array) -> Array:
    """Abramowitz and Stegun's 26.2.17, good to 1e-7. Given the densities, it is much faster than `ndtr`."""
    t = 1 / (1 + _TAIL_SCALE * np.abs(scores))
    tails = densities * reduce(
        lambda total, value: (total + value) * t, _TAIL_COEFFICIENTS, np.zeros((), t.dtype)
    )
    return np.asarray(~np.signbit(scores) - np.copysign(tails, scores))
