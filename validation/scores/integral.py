"""The normal scores of draws, where the reference is an integral over a few parameters θ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import MAX_DIMENSION
from truecurve.inference.integration.marginal import Marginal
from truecurve.inference.integration.modes import compute_mode_log_densities
from truecurve.inference.integration.result import PosteriorIntegral
from truecurve.validation.scores.dependence import Dependence, compute_normal_scores
from truecurve.validation.scores.scores import MAX_ROUNDING_ERROR, ModeAssignments, ScoreGroup, Scores

_MIN_MODE_MASS = 0.01  # the draws need not visit a mode with less mass
_MIN_ATOM_MASS = 0.002  # the smallest point mass that the tests would detect
_MAX_VALUE = 1e100
_MAX_LISTED = 3  # parameters in the label of a mode
_GAUSSIANIZATION_STEPS = 2  # one step leaves heavy tails across a curved ridge, or between modes


@dataclass(frozen=True, eq=False)
class QuantityValues:
    """Named functions of θ, in the user's parameterization: tau, not log tau.

    :param at_points: Their values at the integral's points, as (quantity, point).
    :param at_draws: Their values at the draws, as (quantity, chain, draw).
    :param qualifiers: A suffix for each name, such as " near x = 0.9".
    :param marginals: The marginal of each row of `at_points`, if already computed.
    """

    names: tuple[str, ...]
    at_points: Array
    at_draws: Array
    qualifiers: tuple[str, ...] = ()
    marginals: Sequence[Marginal] = ()


@dataclass(frozen=True, eq=False)
class GaussianBlockScores:
    """The scores of the parameters that are Gaussian given θ.

    :param whitened: Scores (dimension, chain, draw), which are N(0, I) given each draw's θ.
    :param parameters: The block's parameters, each standardized given each draw's θ.
    :param rounding_error: The rounding error of `whitened`, in sds.
    """

    whitened: Array
    parameters: ScoreGroup
    rounding_error: float = 0.0


def score_integral(
    integral: PosteriorIntegral,
    theta: Array,
    quantities: Mapping[str, QuantityValues | ScoreGroup],
    block: GaussianBlockScores | None = None,
) -> Scores:
    """Score draws `theta`, of shape (chain, draw, dimension) in the integral's coordinates.

    `quantities` must have "parameters". It may have "curve", "predictive", "deterministics", and "density":
    the log density of θ, which detects the width of a thin, curved ridge where no marginal does. A ScoreGroup
    is already scored. A quantity that is not continuous, such as a constant or max(0, θ), is omitted.
    """
    theta = _make_finite(theta)
    scored = {key: _score_quantities(integral, entry) for key, entry in quantities.items()}
    if not scored["parameters"][0].names:
        coordinates = QuantityValues(integral.names, integral.points.T, np.moveaxis(theta, -1, 0))
        scored["parameters"] = _score_quantities(integral, coordinates)
    groups = {key: group for key, (group, _) in scored.items() if group.names}
    steps, dependence = _fit_gaussianization(integral)
    joint = _whiten_at_main_mode(integral, theta.reshape(-1, theta.shape[-1]))
    for step in steps:
        joint = step.apply(joint)
    joint, rounding_error = joint.reshape(-1, *theta.shape[:2]), 0.0
    if block is not None:
        joint, rounding_error = np.concatenate([joint, block.whitened]), block.rounding_error
        groups["parameters"] = groups["parameters"].concatenate(block.parameters)
    return Scores(
        joint if rounding_error <= MAX_ROUNDING_ERROR else None,
        rounding_error,
        groups,
        error=max(integral.error, *(error for _, error in scored.values())),
        dependence=dependence,
        modes=_assign_modes(integral, theta, quantities["parameters"]),
    )


def _score_quantities(
    integral: PosteriorIntegral, source: QuantityValues | ScoreGroup
) -> tuple[ScoreGroup, float]:
    """Return the scores of the continuous quantities of `source`, and the largest error of their marginals."""
    if isinstance(source, ScoreGroup):
        return source, 0.0
    unfiltered = source.marginals or [integral.compute_marginal(values) for values in source.at_points]
    indices = [i for i, values in enumerate(source.at_points) if not _has_atom(integral, values)]
    marginals, values = [unfiltered[i] for i in indices], _make_finite(source.at_draws[indices])
    group = ScoreGroup(
        tuple(source.names[i] for i in indices),
        tuple(source.qualifiers[i] if source.qualifiers else "" for i in indices),
        scores=_score_rows(marginals, values).reshape(values.shape),
        values=values,
        mean=np.array([marginal.mean for marginal in marginals]),
        sd=np.array([marginal.sd for marginal in marginals]),
    )
    # Above MAX_DIMENSION all marginals share one Monte Carlo error, and the largest estimate only overstates it.
    errors = [marginal.error for marginal in marginals] or [0.0]
    return group, float(np.quantile(errors, 0.5 if len(integral.names) > MAX_DIMENSION else 1))


def _has_atom(integral: PosteriorIntegral, at_points: Array) -> bool:
    """Whether the quantity has a point mass, in which case its scores cannot be Gaussian."""
    codes = np.unique(at_points, return_inverse=True)[1]
    return bool(np.bincount(codes, integral.weights)[np.bincount(codes) > 1].max(initial=0) > _MIN_ATOM_MASS)


def _make_finite(values: Array) -> Array:
    """Map NaN and ±inf to extreme values, so that a draw outside the support scores as an outlier."""
    return np.asarray(np.nan_to_num(values, nan=-_MAX_VALUE, posinf=_MAX_VALUE, neginf=-_MAX_VALUE))


@dataclass(frozen=True, eq=False)
class _GaussianizationStep:
    """Marginal Gaussianization of each coordinate, followed by centring and whitening."""

    marginals: list[Marginal]
    mean: Array
    whitening: Array

    def apply(self, values: Array) -> Array:
        return np.asarray(self.whitening @ (_score_rows(self.marginals, values) - self.mean))


def _score_rows(marginals: list[Marginal], values: Array) -> Array:
    return np.array(
        [compute_normal_scores(marginal, row) for marginal, row in zip(marginals, values, strict=True)]
    )


@lru_cache(maxsize=1)  # many runs are often validated against one reference
def _fit_gaussianization(integral: PosteriorIntegral) -> tuple[list[_GaussianizationStep], Dependence]:
    """Fit a bijection that maps θ to approximately N(0, I); return its steps and the remaining dependence."""
    points, steps = _whiten_at_main_mode(integral, integral.points), []
    for _ in range(_GAUSSIANIZATION_STEPS):
        marginals = [integral.compute_marginal(row) for row in points]
        scores = _score_rows(marginals, points)
        mean = (scores @ integral.weights)[:, None]
        scores -= mean
        variances, axes = np.linalg.eigh(scores * integral.weights @ scores.T)
        steps.append(_GaussianizationStep(marginals, mean, axes / np.sqrt(variances) @ axes.T))
        points = steps[-1].whitening @ scores
    return steps, Dependence(points, integral)


def _whiten_at_main_mode(integral: PosteriorIntegral, points: Array) -> Array:
    """Whiten `points` (point, dimension) by the main mode's Laplace approximation, as (dimension, point)."""
    main_mode = integral.modes[0]
    return np.asarray(np.linalg.inv(main_mode.root) @ (points - main_mode.position).T)


def _assign_modes(
    integral: PosteriorIntegral, theta: Array, parameters: QuantityValues | ScoreGroup
) -> ModeAssignments | None:
    """Assign the draws to modes. The same rule assigns the points, so it need not match the true basins."""
    if len(integral.modes) == 1:
        return None
    log_densities = compute_mode_log_densities(integral.modes, integral.points)
    assignments = log_densities.argmax(axis=0)
    masses = np.bincount(assignments, integral.weights, len(integral.modes))
    significant = np.flatnonzero(masses > _MIN_MODE_MASS)
    if len(significant) < 2:
        return None
    if isinstance(parameters, ScoreGroup):
        names, at_points = integral.names, integral.points.T
    else:
        names, at_points = parameters.names, parameters.at_points
    peaks = at_points[:, log_densities[significant].argmax(axis=1)]
    in_first = assignments == significant[0]
    widths = (
        np.abs(_make_finite(at_points[:, in_first]) - peaks[:, :1])
        @ integral.weights[in_first]
        / masses[significant[0]]
    )
    spreads = np.ptp(peaks, axis=1) / np.where(widths > 0, widths, np.inf)
    listed = sorted(i for i in np.argsort(-spreads)[:_MAX_LISTED] if spreads[i] >= min(1, spreads.max()))
    labels = tuple(", ".join(f"{names[i]} = {peak[i]:.3g}" for i in listed) for peak in peaks.T)
    nearest = compute_mode_log_densities(integral.modes, theta.reshape(-1, theta.shape[-1])).argmax(axis=0)
    return ModeAssignments(
        labels, masses[significant], nearest.reshape(theta.shape[:2]) == significant[:, None, None]
    )
