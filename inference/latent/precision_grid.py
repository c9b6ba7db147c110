"""Integrates over α and β on a grid, by the trapezoid rule, which converges exponentially here.

This is the fast path, for when the reduction is a sufficient statistic. An axis is its parameter's coordinate:
the log of the precision, or a logit if the prior has bounds. The axis of a fixed precision has one point.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from truecurve.common.arrays import EPS, Array, compute_weighted_quantiles, iter_chunks
from truecurve.common.schema import stored
from truecurve.inference.integration.result import MAX_TRUSTED_ERROR
from truecurve.inference.latent.initial_whitening import build_initial_whitening
from truecurve.inference.latent.quadrature import CLOSED_FORM, Quadrature, Rule
from truecurve.inference.linalg.diagonal import compute_evidence_and_variance
from truecurve.inference.linalg.whitening import Whitening, build_whitening
from truecurve.models.data.reduction import Reduction
from truecurve.models.numeric_model import NumericModel
from truecurve.models.priors.prior import FreeParameter

_LOG_DENSITY_RANGE = 21.0  # the grid covers all densities above e^-21 of the maximum
_TOLERANCE = 5e-8
_AXIS_SIZE = 33
_UNIT_AXIS = np.linspace(0, 1, _AXIS_SIZE)
_FINE_AXIS_SIZES = 129, 513  # points in α and in β; the quantiles of β matter more to users
_INITIAL_RADIUS = 32.0
_MAX_RADIUS = 150.0  # from the initial estimate
_MAX_LOG_RATIO = 12.0  # of a precision to its reference value; beyond it a whitening loses accuracy
_MAX_POINTS = 500_000  # above this, refinement stops and `error` reports the remaining error

type Axes = tuple[Array, Array]


@stored("PrecisionGrid", "whitening", "axes", "points", "log_ratios", "weights", "log_evidence", "error")
@dataclass(frozen=True, eq=False)
class PrecisionGrid(Quadrature):
    """The posterior over α and β as weighted points. `points` and `log_ratios` have shape (2, nodes).

    The points of its rules are (log a, log b).
    """

    whitening: Whitening
    axes: Axes
    points: Array
    log_ratios: Array  # log a and log b
    weights: Array
    log_evidence: float
    error: float

    @classmethod
    def from_point(cls, whitening: Whitening, log_ratios: Array) -> Self:
        point = log_ratios.reshape(2, 1)
        log_evidence = float(compute_evidence_and_variance(whitening, *point)[0][0])
        return cls(whitening, (point[0], point[1]), point, point, np.ones(1), log_evidence, error=0.0)

    @property
    def mean_log_ratios(self) -> Array:
        return np.asarray(self.log_ratios @ self.weights)

    @property
    def central_precisions(self) -> Array:
        """The posterior geometric means of α and β."""
        return self.to_precisions(self.mean_log_ratios)

    @property
    def covariance(self) -> Array:
        """The posterior covariance of `points`."""
        offsets = self.points - (self.points @ self.weights)[:, None]
        return np.asarray(offsets * self.weights @ offsets.T)

    @property
    def nodes(self) -> Rule:
        return self.log_ratios.T, self.weights

    @cached_property
    def fine_rule(self) -> Rule:
        """A finer grid, since `nodes` is too coarse for a CDF."""
        if len(self.weights) == 1:
            return self.nodes
        alpha_axis, beta_axis = (
            np.linspace(axis[0], axis[-1], count) if len(axis) > 1 else axis
            for axis, count in zip(self.axes, _FINE_AXIS_SIZES, strict=True)
        )
        log_densities = compute_log_posterior(self.whitening, (alpha_axis, beta_axis)).ravel()
        has_mass = log_densities > log_densities.max() - _LOG_DENSITY_RANGE
        points = build_grid_points(to_log_ratios(self.whitening, (alpha_axis, beta_axis)))
        return points[:, has_mass].T, special.softmax(log_densities[has_mass])

    @property
    def quantile_tolerance(self) -> float:
        return 1e-7

    @property
    def is_exact(self) -> bool:
        return True

    def compute_quantiles(self, quantities: Array, probabilities: Array) -> Array:
        return np.transpose(
            [compute_weighted_quantiles(row, self.fine_rule[1], probabilities) for row in quantities]
        )

    def describe(self, subject: str) -> str:
        if not self.error:
            return CLOSED_FORM
        bound = "at least" if self.error > MAX_TRUSTED_ERROR else "under"
        names = " and ".join(self.whitening.model.free_parameters)
        return f"an integral over {names}, on a grid, with an error of {bound} {2 * self.error:.0e} sd"

    def to_precisions(self, log_ratios: Array) -> Array:
        """α and β, from (log a, log b) along the first axis."""
        return np.array(
            [self.whitening.alpha * np.exp(log_ratios[0]), self.whitening.beta * np.exp(log_ratios[1])]
        )


def integrate_precisions(model: NumericModel, reduction: Reduction, variances: bool = True) -> PrecisionGrid:
    """The posterior over whichever of α and β are free, and the evidence with them integrated out.

    A mode exists even where the posterior variances are infinite; `variances=False` ignores them.
    """
    whitening = build_initial_whitening(model, reduction)
    if not model.free_parameters:
        return PrecisionGrid.from_point(whitening, np.zeros(2))
    axes, values, mode = _bracket_posterior(whitening, variances)
    for _ in range(3):
        if np.abs(mode).max() < _MAX_LOG_RATIO:
            break
        alpha, beta = whitening.alpha * np.exp(mode[0]), whitening.beta * np.exp(mode[1])
        whitening = build_whitening(model, reduction, alpha, beta)
        axes, values, mode = _bracket_posterior(whitening, variances)
    return _refine_grid(whitening, axes, values, variances)


def compute_log_posterior(whitening: Whitening, axes: Axes) -> Array:
    """log p(t, coordinates) on a grid."""
    return np.asarray(_evaluate_grid(whitening, axes, variances=False)[0])


def _list_precisions(whitening: Whitening) -> list[tuple[float | FreeParameter, float]]:
    return list(zip(whitening.model.precisions.values(), (whitening.alpha, whitening.beta), strict=True))


def _transform_axes(whitening: Whitening, axes: Axes) -> tuple[Axes, Array]:
    """The log ratios along each axis, and the log prior on the grid."""
    (log_alpha, alpha_prior), (log_beta, beta_prior) = (
        parameter.compute_log_value_and_density(axis)
        if isinstance(parameter, FreeParameter)
        else (axis + math.log(reference), axis)
        for (parameter, reference), axis in zip(_list_precisions(whitening), axes, strict=True)
    )
    ratio_axes = log_alpha - math.log(whitening.alpha), log_beta - math.log(whitening.beta)
    return ratio_axes, alpha_prior[:, None] + beta_prior


def build_grid_points(axes: Axes) -> Array:
    points = np.empty((2, len(axes[0]), len(axes[1])))
    points[0], points[1] = axes[0][:, None], axes[1]
    return points.reshape(2, -1)


def _evaluate_grid(whitening: Whitening, axes: Axes, variances: bool) -> Array:
    """On a grid: the log posterior, and the total variance of z and the noise variance (or ones)."""
    ratio_axes, log_prior = _transform_axes(whitening, axes)
    log_ratios, values = build_grid_points(ratio_axes), np.empty((3, *log_prior.shape))
    for chunk in iter_chunks(log_ratios.shape[1], 32_768 // len(whitening.centre)):
        values.reshape(3, -1)[:2, chunk] = compute_evidence_and_variance(whitening, *log_ratios[:, chunk])
    values[0] += log_prior
    values[2] = np.exp(-ratio_axes[1])
    if not variances:
        values[1:] = 1.0
    return values


def _bracket_posterior(whitening: Whitening, variances: bool) -> tuple[Axes, Array, Array]:
    """Return axes that bracket the posterior and the variance integrands, their values, and the mode's log ratios."""
    offsets = _INITIAL_RADIUS * (2 * _UNIT_AXIS - 1)
    axes = [
        parameter.to_coordinate(reference) + offsets if isinstance(parameter, FreeParameter) else np.zeros(1)
        for parameter, reference in _list_precisions(whitening)
    ]
    origins = [float(axis[len(axis) // 2]) for axis in axes]
    for _ in range(60):
        values = _evaluate_grid(whitening, (axes[0], axes[1]), variances)
        i, j = np.unravel_index(np.argmax(values[0]), values[0].shape)
        variance_ratios = (values[1:] / values[1:, i, j, None, None]).max(axis=0)
        log_integrand = values[0] + np.log(np.maximum(1, variance_ratios))
        has_mass = log_integrand > values[0, i, j] - _LOG_DENSITY_RANGE
        fitted = [
            _fit_axis(name, axes[k], has_mass.any(axis=1 - k), origins[k])
            for k, name in enumerate(whitening.model.precisions)
        ]
        if fitted[0] is axes[0] and fitted[1] is axes[1]:
            mode = np.concatenate(to_log_ratios(whitening, (axes[0][[i]], axes[1][[j]])))
            return (axes[0], axes[1]), values, mode
        axes = fitted
    raise ValueError(
        "Bracketing the posterior of alpha and beta did not converge. Pass a fixed alpha or beta."
    )


def _fit_axis(name: str, axis: Array, has_mass: Array, origin: float) -> Array:
    """Extend `axis` where the mass reaches an end, shrink it if it is mostly empty, or else return it unchanged."""
    first, last = np.flatnonzero(has_mass)[[0, -1]]
    if len(axis) == 1 or (first > 0 and last < _AXIS_SIZE - 1 and last - first > 0.6 * _AXIS_SIZE):
        return axis
    margin = (axis[-1] - axis[0]) / 3
    low = axis[first - 1] if first > 0 else axis[0] - margin
    high = axis[last + 1] if last < _AXIS_SIZE - 1 else axis[-1] + margin
    if max(origin - low, high - origin) > _MAX_RADIUS:
        raise ValueError(
            f"The posterior variance is infinite: there are too few rows to determine {name} under its "
            f"prior. Pass a fixed {name} or a more informative prior, or omit {name} for the default."
        )
    padding = (high - low) / 16
    return np.asarray(low - padding + (high - low + 2 * padding) * _UNIT_AXIS)


def _refine_grid(whitening: Whitening, axes: Axes, values: Array, variances: bool) -> PrecisionGrid:
    """Halve the spacing until every second point gives the same integrals, and keep those points."""
    tolerance = _TOLERANCE + 8 * EPS * abs(values[0].max())
    while True:
        errors = _estimate_errors(values)
        is_coarse = errors > tolerance
        if not is_coarse.any() or values[0].size > _MAX_POINTS:
            break
        alpha_axis, beta_axis = (
            np.linspace(axis[0], axis[-1], 2 * len(axis) - 1) if is_axis_coarse else axis
            for axis, is_axis_coarse in zip(axes, is_coarse, strict=True)
        )
        axes = alpha_axis, beta_axis
        values = _evaluate_grid(whitening, axes, variances)
    if not is_coarse.any():
        axes, values = (axes[0][::2], axes[1][::2]), values[:, ::2, ::2]
    log_max, flat = values[0].max(), values.reshape(3, -1)
    weights = np.exp(flat[0] - log_max)
    integrands = weights * np.vstack([np.ones_like(weights), flat[1:]])
    has_mass = (integrands > 1e-12 * integrands.sum(axis=1, keepdims=True)).any(axis=0)
    return PrecisionGrid(
        whitening,
        axes,
        points=build_grid_points(axes)[:, has_mass],
        log_ratios=build_grid_points(to_log_ratios(whitening, axes))[:, has_mass],
        weights=weights[has_mass] / weights[has_mass].sum(),
        log_evidence=float(log_max + np.log(weights.sum() * _compute_cell_area(axes))),
        error=float(max(errors.sum(), _TOLERANCE)),
    )


def _estimate_errors(values: Array) -> Array:
    """For each axis, the largest change from dropping every second point, in the log integrals of the density
    and of its products with the squared position and with the variances."""
    weights = np.exp(values[0] - values[0].max())
    alpha_squares, beta_squares = ((1 + np.arange(count) / count) ** 2 for count in weights.shape)
    terms = np.array([weights, alpha_squares[:, None] * weights * beta_squares, *(weights * values[1:])])
    marginals = terms.sum(axis=2), terms.sum(axis=1)
    with np.errstate(divide="ignore"):
        changes = [
            np.log(2 * sums[:, ::2].sum(axis=1) / sums.sum(axis=1)) * (sums.shape[1] > 1)
            for sums in marginals
        ]
    return np.asarray(np.abs(changes).max(axis=1))


def _compute_cell_area(axes: Axes) -> float:
    return float(math.prod(axis[1] - axis[0] for axis in axes if len(axis) > 1))


def to_log_ratios(whitening: Whitening, axes: Axes) -> Axes:
    return _transform_axes(whitening, axes)[0]
