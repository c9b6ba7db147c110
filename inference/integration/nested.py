"""Importance sampling of many nearly Gaussian coordinates v, together with a few others, θ."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from truecurve.common.arrays import Array, make_read_only
from truecurve.common.progress import show_delayed_progress_bar
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.importance import run_importance_sampling
from truecurve.inference.integration.marginal import BATCH_COUNT, Marginal
from truecurve.inference.integration.modes import Mode
from truecurve.inference.integration.nodes import match_subset_moments
from truecurve.inference.integration.proposal import Proposal
from truecurve.inference.integration.result import MAX_TRUSTED_ERROR, MAX_USABLE_ERROR, PosteriorIntegral
from truecurve.inference.integration.sample import ImportanceSample

TARGET_NESTED_ERROR = 0.007
_PROPOSAL_ERROR = 0.03  # of the integral to which the proposal for θ is adapted
_BATCH_SIZE = 2048
_MAX_POINTS, _MAX_ELEMENTS, _BUDGET = 2**18, 2**24, 6e7  # the budget is in microseconds
_INFLATION = 0.4  # of the variance of v, times √dimension: it costs 4% of the points, and bounds the weights
_PROBE_COUNT = 4
_MAX_PARETO_SHAPE = 0.7


class ProposalError(ValueError):
    """The posterior is too far from the Gaussian approximation for importance weights to correct it."""


def integrate_nested(
    density: Density, marginal: Density, modes: tuple[Mode, ...], block: Mode
) -> PosteriorIntegral:
    """Draw θ from a proposal adapted to `marginal`, and v from the Gaussian `block`, and weight them by `density`."""
    rng = np.random.default_rng(0)
    max_size = min(_MAX_POINTS, _MAX_ELEMENTS / density.dimension, _BUDGET / density.cost)
    with show_delayed_progress_bar("Integrating", True) as report_progress:
        proposal = None
        if marginal.dimension:
            initial = Proposal.from_modes(marginal, modes)
            proposal = run_importance_sampling(
                marginal, initial, rng, lambda _: None, _PROPOSAL_ERROR
            ).proposal
        batches: list[tuple[Array, Array, Array]] = []
        count = BATCH_COUNT
        while len(batches) < count:
            while len(batches) < count:
                batches.append(_draw_batch(density, marginal, proposal, block, rng))
                report_progress(len(batches) / (count + 1))
            integral = _build_integral(density, batches, modes, block)
            size = min(
                len(integral.weights) * min(1.1 * (integral.error / TARGET_NESTED_ERROR) ** 2, 8), max_size
            )
            if integral.error > TARGET_NESTED_ERROR and size > 1.1 * len(integral.weights):
                count = BATCH_COUNT * math.ceil(count / BATCH_COUNT * size / len(integral.weights))
    if not integral.error <= MAX_USABLE_ERROR:
        raise ProposalError(
            f"The posterior of these {density.dimension} unknowns is too far from Gaussian to be integrated: the error "
            f"is at least {min(integral.error, 1):.2g} sd after {integral.method}. Use fewer weights, or sample()."
        )
    return integral


def estimate_pareto_shape(weights: Array) -> float:
    """k of a generalized Pareto distribution for the largest 3√n weights (Zhang and Stephens 2009)."""
    largest = np.sort(weights)[-int(3 * math.sqrt(len(weights))) - 1 :]
    excesses = largest[1:] - largest[0]
    if not excesses[len(excesses) // 4] > 0:
        return np.inf if largest[-1] > 2 * largest[0] else 0.0
    count = 30 + math.isqrt(len(excesses))
    slopes = 1 / excesses[-1] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (
        3 * excesses[len(excesses) // 4]
    )
    shapes = np.log1p(-slopes[:, None] * excesses).mean(axis=1)
    posterior = softmax(len(excesses) * (np.log(-slopes / shapes) - shapes - 1))
    return float(np.log1p(-(posterior @ slopes) * excesses).mean())


def _draw_batch(
    density: Density, marginal: Density, proposal: Proposal | None, block: Mode, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The points, their log densities and their log importance ratios."""
    theta, log_ratios = np.empty((_BATCH_SIZE, 0)), np.zeros(_BATCH_SIZE)
    if proposal:
        flat = replace(marginal, log_density=lambda points: np.zeros(len(points)))
        sample = ImportanceSample.from_proposal(flat, proposal, _BATCH_SIZE, rng)
        theta, log_ratios = sample.points.T, sample.log_ratios
    size = len(block.position)
    scores, root = (
        rng.standard_normal((len(theta) // 2, size)),
        block.root * np.sqrt(1 + _INFLATION / np.sqrt(size + 1)),
    )
    scores = np.stack([scores, -scores], axis=1).reshape(len(theta), size)
    points = np.hstack([block.position + scores @ root.T, theta])
    log_densities = density.evaluate(points)
    log_proposals = -np.vecdot(scores, scores) / 2 - np.linalg.slogdet(root * np.sqrt(2 * np.pi)).logabsdet
    return points, log_densities, log_ratios + log_densities - log_proposals


def _build_integral(
    density: Density, batches: list[tuple[Array, Array, Array]], modes: tuple[Mode, ...], block: Mode
) -> PosteriorIntegral:
    points, log_densities, log_ratios = map(np.concatenate, zip(*batches, strict=True))
    weights, batch_indices = softmax(log_ratios), np.arange(len(points)) // len(batches[0][0]) % BATCH_COUNT
    log_evidence, shape = (
        float(log_ratios.max() - np.log(weights.max() * len(weights))),
        estimate_pareto_shape(weights),
    )
    has_mass, size = weights > 1e-7 / len(weights), len(block.position)
    points, weights, batch_indices = (
        points[has_mass],
        weights[has_mass] / weights[has_mass].sum(),
        batch_indices[has_mass],
    )
    error = _estimate_error(points, weights, batch_indices, size) if has_mass.sum() > _BATCH_SIZE else np.inf
    return PosteriorIntegral(
        names=density.names,
        points=make_read_only(points),
        weights=make_read_only(weights),
        log_evidence=log_evidence,
        error=error if shape < _MAX_PARETO_SHAPE else max(error, 2 * MAX_TRUSTED_ERROR),
        modes=tuple(
            replace(
                mode,
                position=np.append(block.position, mode.position),
                root=block_diag(block.root, mode.root),
            )
            for mode in modes
        ),
        method=f"importance sampling on {len(has_mass):,} points from a Gaussian approximation (Pareto k {shape:.2f})",
        batch_indices=batch_indices,
        node_source=partial(match_subset_moments, points, weights),
        log_densities=make_read_only(log_densities[has_mass]),
        grid_rule=None,
    )


def _estimate_error(points: Array, weights: Array, batch_indices: Array, size: int) -> float:
    """The largest error of θ's marginals, or the rms error of random directions in v, or that of the evidence."""
    directions = np.random.default_rng(0).standard_normal((size, _PROBE_COUNT if size else 0))
    probes = np.hstack([points[:, :size] @ directions, points[:, size:]]).T
    errors = np.array(
        [Marginal.from_weighted_values(values, weights, batch_indices).error for values in probes]
    )
    block_error = np.sqrt(np.sum(errors[: directions.shape[1]] ** 2) / _PROBE_COUNT)
    return float(max(block_error, *errors[directions.shape[1] :], np.sqrt(weights @ weights)))
