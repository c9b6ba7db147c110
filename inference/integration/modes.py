"""Multistart mode search: scans the search region, maximizes from the best points, and restarts around each mode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.integration.density import MAX_DIMENSION, Density
from truecurve.inference.integration.newton import STEP_LENGTHS, NewtonState, maximize_newton, widen_root
from truecurve.inference.integration.starts import RegionScan, find_axis_starts

MIN_MODE_MASS = 1e-7  # modes of less mass are dropped; low, since Laplace masses can be very inaccurate
SIGNIFICANT_MODE_MASS = 1e-3  # the search continues while it finds new modes of at least this mass
MAX_MODES = 64
MAX_ROUNDS = 6
MIN_RUNS_PER_MODE = 4  # the search continues until this many runs have reached each significant mode
ROUND_BUDGET = 4e5  # microseconds
TYPICAL_NEWTON_ITERATIONS = 20
MIN_STARTS = 3
MAX_RESTART_MODES = 8  # number of largest modes from which new starting points are derived
MIN_BARRIER_DEPTH = 0.15  # drop in log density, on the segment between two maxima, that makes them distinct


@stored("Mode", "position", "root", "log_density", "mass")
@dataclass(frozen=True, eq=False)
class Mode:
    """A local maximum: its position, a square root of its local covariance, its log density and its posterior mass."""

    position: Array
    root: Array
    log_density: float
    mass: float


@limit_blas_threads
def find_modes(density: Density, seed: int = 0) -> tuple[Mode, ...]:
    """Return the modes in descending order of mass, with masses from the Laplace approximation.

    Above MAX_DIMENSION, only `density.starts` and a few random points are used as starting points.
    """
    rng = np.random.default_rng(seed)
    starts = np.reshape([] if density.starts is None else density.starts, (-1, density.dimension))
    with np.errstate(all="ignore"):
        if density.dimension > MAX_DIMENSION:
            start_count = 1 if len(starts) else MIN_STARTS
            modes, _ = extend_modes(
                density,
                (),
                np.vstack([starts, RegionScan.from_density(density, 0, rng).select_starts(start_count)]),
            )
        else:
            modes = extend_modes(density, (), starts)[0] if density.has_exhaustive_starts else ()
            modes = modes or _search_modes(density, starts, rng)
    if not modes:
        raise ValueError(
            "The posterior density is zero or undefined at every point tried. "
            "Check that the priors allow values at which the model can give these data."
        )
    return modes


def _search_modes(density: Density, starts: Array, rng: np.random.Generator) -> tuple[Mode, ...]:
    """Run rounds of Newton maximization until no new mode appears, or the first round indicates unimodality."""
    d = density.dimension
    max_starts = ROUND_BUDGET / (TYPICAL_NEWTON_ITERATIONS * (d * d + d + len(STEP_LENGTHS)) * density.cost)
    start_count = int(np.clip(max_starts, MIN_STARTS, 8 + 2 * d))
    modes: tuple[Mode, ...] = ()
    endpoints, stale_rounds = np.empty((0, d)), 0
    for round_index in range(MAX_ROUNDS):
        scan, known_positions = (
            RegionScan.from_density(density, round_index, rng),
            [mode.position for mode in modes],
        )
        starts = np.vstack([starts, scan.select_starts(start_count)])
        if known_positions:
            starts = np.vstack(
                [
                    starts,
                    scan.exclude_known_basins(density, known_positions[:MAX_RESTART_MODES]).select_starts(
                        start_count
                    ),
                ]
            )
        modes, new_endpoints = extend_modes(density, modes, starts)
        endpoints = np.vstack([endpoints, new_endpoints])
        significant = [mode for mode in modes if mode.mass > SIGNIFICANT_MODE_MASS]
        new_positions = [
            mode.position for mode in significant if not _is_near_mode(mode, known_positions).any()
        ]
        starts = find_axis_starts(density, new_positions[: MAX_RESTART_MODES // 2], start_count, rng)
        if not known_positions and len(modes) == 1:
            starts = np.vstack(
                [starts, scan.exclude_known_basins(density, new_positions).select_starts(start_count)]
            )
            if not len(starts) and _is_near_mode(modes[0], endpoints).all():
                break
        stale_rounds = 0 if new_positions else stale_rounds + 1
        required_stale_rounds = 2 if len(significant) > 1 else 1  # two modes make a third more likely
        is_confirmed = all(
            _is_near_mode(mode, endpoints).sum() >= min(MIN_RUNS_PER_MODE, start_count)
            for mode in significant
        )
        if modes and is_confirmed and stale_rounds >= required_stale_rounds:
            break
        if 2 * start_count < max_starts:
            start_count *= 2
    return modes


def extend_modes(density: Density, modes: tuple[Mode, ...], starts: Array) -> tuple[tuple[Mode, ...], Array]:
    """Return `modes` plus any new modes reached from `starts`, and the final position of each Newton run."""
    best_log_density = max((mode.log_density for mode in modes), default=-np.inf)
    state = maximize_newton(density, starts, best_log_density)
    candidates = [*modes, *_extract_new_modes(density, state, modes)]
    if not candidates:
        return (), state.positions
    masses = _compute_laplace_masses(candidates)
    candidates = [mode for mode, mass in zip(candidates, masses, strict=True) if mass > MIN_MODE_MASS]
    distinct: list[Mode] = []
    for mode in sorted(candidates, key=lambda mode: -mode.log_density):
        if len(distinct) < MAX_MODES and is_separated(density, mode.position, mode.log_density, distinct):
            distinct.append(mode)
    return assign_masses(distinct, _compute_laplace_masses(distinct)), state.positions


def _compute_laplace_masses(modes: Sequence[Mode]) -> Array:
    return np.asarray(softmax([mode.log_density + np.linalg.slogdet(mode.root).logabsdet for mode in modes]))


def assign_masses(modes: Sequence[Mode], masses: Array) -> tuple[Mode, ...]:
    """Return `modes` with the given `masses`, in descending order of mass."""
    return tuple(replace(modes[i], mass=float(masses[i])) for i in np.argsort(-masses))


def is_separated(density: Density, position: Array, log_density: float, modes: Sequence[Mode]) -> bool:
    """Whether the log density has a barrier on the line segment from `position` to each of `modes`."""
    if not modes:
        return True
    offsets = np.array([mode.position for mode in modes]) - position
    fractions = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9])
    minima = density.evaluate(position + fractions[:, None, None] * offsets).min(axis=0)
    return bool(
        np.all(minima < np.minimum(log_density, [mode.log_density for mode in modes]) - MIN_BARRIER_DEPTH)
    )


def compute_mode_log_densities(modes: Sequence[Mode], points: Array) -> Array:
    """Return log(mass × Gaussian density) of each mode at `points`, up to a constant, with shape (mode, point)."""
    return np.array(
        [
            np.log(mode.mass)
            - np.linalg.slogdet(mode.root).logabsdet
            - np.sum((np.linalg.inv(mode.root) @ (points - mode.position).T) ** 2, axis=0) / 2
            for mode in modes
        ]
    )


def _is_near_mode(mode: Mode, points: Array | list[Array]) -> Array:
    """Whether each of `points` is within one local sd of `mode`."""
    offsets = np.reshape(points, (-1, len(mode.position))) - mode.position
    return np.asarray(np.sum(np.linalg.solve(mode.root, offsets.T) ** 2, axis=0) < 1)


def _extract_new_modes(density: Density, state: NewtonState, known_modes: tuple[Mode, ...]) -> list[Mode]:
    """Return a mode for each new point of convergence. An unconverged run counts only if its density is the highest."""
    max_log_density = max([state.log_densities.max(), *(mode.log_density for mode in known_modes)])
    is_candidate = np.isfinite(state.log_densities) & (
        state.has_converged | (state.log_densities == max_log_density)
    )
    for mode in known_modes:
        is_candidate &= ~_is_near_mode(mode, state.positions) | (
            state.log_densities > mode.log_density + MIN_BARRIER_DEPTH
        )
    modes = []
    while is_candidate.any():
        i = np.flatnonzero(is_candidate)[state.log_densities[is_candidate].argmax()]
        root = widen_root(density, state.positions[i], state.log_densities[i], state.roots[i])
        modes.append(Mode(state.positions[i], root, float(state.log_densities[i]), mass=0.0))
        is_candidate &= ~_is_near_mode(modes[-1], state.positions)
    return modes
