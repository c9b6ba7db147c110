"""Integrates the shared parameters. Given them the groups are independent, so p(t | shared) = Π p(t_g | shared)."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.groups.inner import GroupSampler
from truecurve.inference.groups.search import GroupedMode
from truecurve.inference.integration.density import MAX_GAUSSIAN_DIMENSION, Density, check_dimension_limit
from truecurve.inference.integration.integrator import integrate
from truecurve.inference.integration.modes import Mode
from truecurve.inference.integration.newton import maximize_newton
from truecurve.inference.integration.normal_scores import draw_even_scores
from truecurve.inference.integration.result import PosteriorIntegral
from truecurve.inference.integration.surrogate import fit_surrogate
from truecurve.inference.latent.quadrature import IntegralQuadrature
from truecurve.models.groups.model import GroupedModel

_PROBE_COUNT = 32
_MIN_INNER_COUNT, _MAX_INNER_COUNT = 32, 1024
_TAIL_COUNT = 8
_TARGET_INNER_ERROR, _MAX_SURROGATE_ERROR = 0.003, 0.008
_DIRECT_TARGET_ERROR = 0.007
_INTERPOLANT_COST = 10.0  # microseconds
_EVIDENCE_COUNT = 4096
_POINT_COST, _ROW_COST = 0.5, 0.04  # microseconds per inner point, and per row of it
_MIN_NOISE = 1e-12  # relative to t
_SEARCH_SD = 3.0
_MAX_MODE_DISTANCE = 1.5  # in sds; further from the start, the groups' proposals are adapted again


def check_shared_count(grouped: GroupedModel) -> None:
    check_dimension_limit(
        np.array(grouped.names)[grouped.is_shared].tolist(), MAX_GAUSSIAN_DIMENSION, " for shared ones"
    )


def integrate_shared(
    grouped: GroupedModel, mode: GroupedMode
) -> tuple[PosteriorIntegral, tuple[GroupSampler, ...]]:
    """The integral, and the samplers of the groups' own parameters."""
    is_shared, rows = grouped.is_shared, grouped.rows
    if "beta" in grouped.model.free_parameters and mode.chi_squared < np.sum(
        (_MIN_NOISE * rows.whiten(rows.t)) ** 2
    ):
        raise ValueError(
            "The curves pass through every point, so the rows do not determine the noise. Give noise_sd or sigma."
        )
    position, root = mode.points[0, is_shared], mode.roots[0][np.ix_(is_shared, is_shared)]
    root = root + np.diag(~root.any(axis=1))  # α has no estimate yet
    samplers = tuple(GroupSampler.from_mode(grouped, index, mode) for index in range(len(grouped)))
    for _ in range(2):
        probes = position + _draw_probes(len(position)) @ root.T
        samplers = tuple(sampler.adapt(probes) for sampler in samplers)
        if not len(position):
            break
        found = _find_mode(
            _build_density(samplers, _MIN_INNER_COUNT, position, root), np.vstack([position, probes]), root
        )
        distance = np.linalg.norm(np.linalg.solve(found.root, found.position - position))
        position, root = found.position, found.root
        if distance < _MAX_MODE_DISTANCE:
            break
    if not len(position):
        log_evidence = _sum_log_evidence(samplers, _EVIDENCE_COUNT, 0)(position[None])[0]
        return IntegralQuadrature.from_closed_form(
            log_evidence - grouped.log_order_probability
        ).integral, samplers
    count, inner_error = _choose_inner_counts(samplers, position + _draw_probes(len(position)) @ root.T)
    density = _build_density(samplers, count, position, root)
    integral = _integrate(
        grouped,
        density,
        _build_density(samplers, _TAIL_COUNT, position, root),
        replace(found, log_density=float(density.evaluate(position))),
    )
    fine, coarse = (
        _sum_log_evidence(samplers, each, 0)(position[None])[0] for each in (_EVIDENCE_COUNT, count)
    )
    log_evidence = integral.log_evidence + float(np.nan_to_num(fine - coarse)) - grouped.log_order_probability
    return replace(
        integral, log_evidence=log_evidence, error=float(np.hypot(integral.error, inner_error))
    ), samplers


@np.errstate(all="ignore")
def _integrate(grouped: GroupedModel, density: Density, rough: Density, mode: Mode) -> PosteriorIntegral:
    """Through a polynomial if one is accurate, with the cheaper `rough` density for the far tails.

    The spread of the curve's parameters is proportional to the noise sd, so the polynomial is in their ratio.
    """
    is_scaled, is_level = grouped.is_curve_entry[grouped.is_shared], np.array(density.names) == "noise_sd"

    def rescale(points: Array, power: float) -> Array:
        offsets = points - mode.position
        return np.asarray(mode.position + offsets * np.exp(power * np.outer(offsets @ is_level, is_scaled)))

    scaled = replace(density, log_density=lambda points: density.log_density(rescale(points, -0.5)))
    if (surrogate := fit_surrogate(scaled, mode, _MAX_SURROGATE_ERROR)) is None:
        return integrate(density, modes=(mode,), target_error=_DIRECT_TARGET_ERROR)
    shift = mode.log_density - float(rough.evaluate(mode.position))
    tails = replace(rough, log_density=lambda points: rough.log_density(rescale(points, -0.5)) + shift)
    interpolant = replace(surrogate, density=tails).build_interpolant()
    cheap = replace(
        density,
        log_density=lambda points: interpolant.log_density(rescale(points, 0.5)),
        cost=_INTERPOLANT_COST,
    )
    integral = integrate(cheap, modes=(mode,))
    return replace(integral, error=float(np.hypot(integral.error, surrogate.error)))


def _draw_probes(dimension: int) -> Array:
    return draw_even_scores(_PROBE_COUNT, dimension) if dimension else np.empty((_PROBE_COUNT, 0))


def _sum_log_evidence(
    samplers: Sequence[GroupSampler], count: Array | int, seed: int
) -> Callable[[Array], Array]:
    """log p(t | shared). All shared points have the same scores, so it is smooth and its error nearly constant."""
    counts = np.broadcast_to(count, len(samplers)).tolist()
    scores = [sampler.draw_scores((1, each), seed) for sampler, each in zip(samplers, counts, strict=True)]
    return lambda shared: sum(
        (
            sampler.draw_sample(shared, each).log_evidence
            for sampler, each in zip(samplers, scores, strict=True)
        ),
        np.zeros(1),
    )


def _build_density(
    samplers: Sequence[GroupSampler], count: Array | int, position: Array, root: Array
) -> Density:
    grouped, compute_log_likelihood = samplers[0].grouped, _sum_log_evidence(samplers, count, 0)
    entries = np.flatnonzero(grouped.is_shared)
    weights, parameters = entries[entries < grouped.weight_count], entries[entries >= grouped.weight_count]

    def compute_log_density(shared: Array) -> Array:
        points = np.zeros((len(shared), len(grouped.names)))
        points[:, entries] = shared
        log_prior = grouped.compute_weight_log_prior(points[:, weights], grouped.to_values(points), weights)
        return np.asarray(
            compute_log_likelihood(shared)
            + log_prior
            + grouped.compute_parameter_log_prior(points, parameters)
        )

    return Density(
        tuple(grouped.names[entry] for entry in entries),
        compute_log_density,
        lambda scores: position + _SEARCH_SD * scores @ root.T,
        position[None],
        float(np.sum(count * (_POINT_COST + _ROW_COST * np.bincount(grouped.codes)))),
        has_exhaustive_starts=True,
    )


@np.errstate(all="ignore")
def _find_mode(density: Density, starts: Array, root: Array) -> Mode:
    """Newton's method, in the coordinates that `root` whitens. At a bound, `root` stays the covariance's."""
    if not np.isfinite(log_densities := density.evaluate(starts)).any():
        raise ValueError(
            "The posterior density is zero or undefined at every point tried. Check the model and its priors."
        )
    start = starts[log_densities.argmax()]
    whitened = replace(
        density,
        log_density=lambda scores: density.log_density(start + scores @ root.T),
        from_normal=lambda scores: 100 * scores,
    )
    state = maximize_newton(whitened, np.zeros((1, len(start))))
    sds = np.linalg.svdvals(np.nan_to_num(state.roots[0]))
    is_regular = state.has_converged[0] and sds.min() > 0.05
    return Mode(
        start + root @ state.positions[0],
        root @ state.roots[0] if is_regular else root,
        float(state.log_densities[0]),
        1.0,
    )


@np.errstate(all="ignore")
def _choose_inner_counts(samplers: Sequence[GroupSampler], probes: Array) -> tuple[Array, float]:
    """The draws for each group, and the error that they cause, in sds: from its effect on log p(t | shared)."""
    counts, errors = np.full(len(samplers), _MIN_INNER_COUNT), np.zeros(len(samplers))
    pending = np.arange(len(samplers))
    while len(pending):
        for index in pending.tolist():
            first, second = (
                _sum_log_evidence([samplers[index]], counts[index], seed)(probes) for seed in (0, 1)
            )
            differences = (first - second)[np.isfinite(first - second)]
            errors[index] = np.std(differences) / np.sqrt(2 * probes.shape[1]) if len(differences) else 0.0
        # A group at the limit sets the error, so the others need be no more accurate.
        is_open = counts < _MAX_INNER_COUNT
        target = max(_TARGET_INNER_ERROR, float(np.linalg.norm(errors[~is_open])))
        pending = np.flatnonzero(
            is_open & (errors**2 > target**2 / len(samplers)) & (np.linalg.norm(errors[is_open]) > target)
        )
        counts[pending] *= 2
    return counts, float(np.linalg.norm(errors))
