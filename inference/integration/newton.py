"""Batched multistart Newton's method, with finite differences in locally whitened coordinates."""

from dataclasses import dataclass

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.inference.integration.density import Density

DIFFERENCE_STEP = 0.1  # in local sds: far above rounding error, and small enough for a skewed mode
STALLED_DIFFERENCE_STEP = 1.0  # for a run that stalls, as at a kink or where rounding error dominates
MIN_CURVATURE = 1 / 25  # so that a covariance root grows at most fivefold per iteration
STEP_LENGTHS = np.array([32, 8, 3, 1.6, 1, 0.5, 0.2, 0.05, 0.01, 0.001])  # of the batched line search
GAIN_TOLERANCE = 1e-4  # in log density: a step of about 0.01 sd
MAX_LOG_DENSITY_MAGNITUDE = (
    1e9  # a larger log density is rescaled to this, so differences exceed rounding error
)
MAX_CHUNK_ELEMENTS = 2**19  # coordinates held in memory at once
MAX_ITERATIONS = 200
STALL_CHECK_INTERVAL = 10  # iterations
MAX_LOG_DENSITY_DEFICIT = 30.0  # a run stops if it is extrapolated to end this far below the best
MIN_LOG_DENSITY_DROP = 0.25  # at one sd, where the drop of a Gaussian is 0.5
MAX_DOUBLINGS = 8
WHITENING_TOLERANCE = 2.0  # convergence requires every whitened curvature to be within this factor of 1


@dataclass(frozen=True, eq=False)
class NewtonState:
    """For k runs: positions (k, d), log densities (k,), local covariance roots (k, d, d) and convergence flags."""

    positions: Array
    log_densities: Array
    roots: Array
    has_converged: Array


def compute_derivatives(
    density: Density, positions: Array, log_densities: Array, roots: Array, step_sizes: Array
) -> tuple[Array, Array]:
    """Return the gradient and negative Hessian of u -> log p(position + root u), by central differences."""
    d = density.dimension
    first, second = np.triu_indices(d, 1)
    axes = step_sizes[:, None, None] * roots.mT

    def compute_differences(offsets: Array) -> Array:
        return density.evaluate(positions[:, None] + np.stack([offsets, -offsets])) - log_densities[:, None]

    pair_chunks = iter_chunks(len(first), MAX_CHUNK_ELEMENTS // axes[:, 0].size)
    differences = [
        compute_differences(axes),
        *(compute_differences(axes[:, first[pairs]] + axes[:, second[pairs]]) for pairs in pair_chunks),
    ]
    forward, backward = (
        np.concatenate(differences, axis=2)
        / np.maximum(1, np.abs(log_densities) / MAX_LOG_DENSITY_MAGNITUDE)[:, None]
    )
    directional = -(forward + backward) / step_sizes[:, None] ** 2
    curvature = directional[:, :d, None] * np.eye(d)
    mixed = (directional[:, d:] - directional[:, first] - directional[:, second]) / 2
    curvature[:, first, second] = curvature[:, second, first] = mixed
    return (forward - backward)[:, :d] / (2 * step_sizes[:, None]), curvature


def maximize_newton(density: Density, starts: Array, best_log_density: float = -np.inf) -> NewtonState:
    """Maximize `density` by Newton's method from each row of `starts`.

    Stop a run whose extrapolated log density is more than MAX_LOG_DENSITY_DEFICIT below that of the best run, or
    below `best_log_density` by as much.
    """
    positions, log_densities = starts.astype(float), density.evaluate(starts)
    roots = np.tile(np.diag(density.search_region[1]) / 100, (len(starts), 1, 1))
    has_converged = np.zeros(len(starts), dtype=bool)
    active = np.flatnonzero(np.isfinite(log_densities))
    previous, step_sizes = log_densities.copy(), np.full(len(starts), DIFFERENCE_STEP)
    for iteration in range(1, MAX_ITERATIONS + 1):
        if not len(active):
            break
        state = _take_newton_step(
            density,
            NewtonState(positions[active], log_densities[active], roots[active], has_converged[active]),
            step_sizes[active],
        )
        positions[active], log_densities[active], roots[active] = (
            state.positions,
            state.log_densities,
            state.roots,
        )
        has_converged[active] = state.has_converged
        active = active[~state.has_converged]
        if iteration % STALL_CHECK_INTERVAL == 0:
            gains = log_densities[active] - previous[active]
            extrapolated = log_densities[active] + gains * (MAX_ITERATIONS - iteration) / STALL_CHECK_INTERVAL
            stalled = active[gains < GAIN_TOLERANCE]
            has_converged[stalled] = step_sizes[stalled] == STALLED_DIFFERENCE_STEP
            step_sizes[stalled] = STALLED_DIFFERENCE_STEP
            active = active[
                ~has_converged[active]
                & (extrapolated > max(best_log_density, log_densities.max()) - MAX_LOG_DENSITY_DEFICIT)
            ]
            previous = log_densities.copy()
    return NewtonState(positions, log_densities, roots, has_converged)


def widen_root(density: Density, position: Array, log_density: float, root: Array) -> Array:
    """Double each column of `root` until the log density drops along it. Curvature understates a cusp's width."""
    for _ in range(MAX_DOUBLINGS):
        drops = log_density - density.evaluate(position + np.array([root.T, -root.T])).mean(axis=0)
        is_too_short = (drops < MIN_LOG_DENSITY_DROP) & (
            np.abs(root) < density.search_region[1][:, None]
        ).all(axis=0)
        if not is_too_short.any():
            break
        root = root * np.where(is_too_short, 2, 1)
    return root


def narrow_root(density: Density, position: Array, log_density: float, root: Array) -> Array:
    """Shrink `root` in each direction in which the curvature at `position` implies a smaller sd."""
    for _ in range(2):  # the first finite-difference step may be too large
        _, (curvature,) = compute_derivatives(
            density, position[None], np.array([log_density]), root[None], np.array([DIFFERENCE_STEP])
        )
        if np.isfinite(curvature).all():
            eigenvalues, eigenvectors = np.linalg.eigh(curvature)
            root = root @ eigenvectors / np.sqrt(np.abs(eigenvalues).clip(1))
    return root


def _take_newton_step(density: Density, state: NewtonState, step_sizes: Array) -> NewtonState:
    gradient, curvature = compute_derivatives(
        density, state.positions, state.log_densities, state.roots, step_sizes
    )
    is_undefined = ~np.isfinite(curvature).all(axis=(1, 2))
    # Where a finite difference reached zero density, keep the position and shrink the root.
    gradient[is_undefined], curvature[is_undefined] = 0, np.eye(density.dimension) / MIN_CURVATURE
    eigenvalues, eigenvectors = np.linalg.eigh(curvature)
    axes = state.roots @ eigenvectors
    # Saddle-free Newton step, with the root limited to ten times the sds of the search region.
    region_curvatures = np.sum((axes / density.search_region[1][:, None]) ** 2, axis=1) / 100
    eigenvalues = np.maximum(np.abs(eigenvalues), np.maximum(MIN_CURVATURE, region_curvatures))
    direction = axes @ (eigenvectors.mT @ gradient[:, :, None] / eigenvalues[:, :, None])
    candidates = state.positions[:, None] + np.append(0, STEP_LENGTHS)[:, None] * direction.mT
    log_densities = np.column_stack([state.log_densities, density.evaluate(candidates[:, 1:])])
    best = np.arange(len(log_densities)), log_densities.argmax(axis=1)
    is_whitened = (np.abs(np.log(eigenvalues)) < np.log(WHITENING_TOLERANCE)).all(axis=1)
    has_converged = is_whitened & (log_densities[best] - state.log_densities < GAIN_TOLERANCE)
    return NewtonState(
        candidates[best], log_densities[best], axes / np.sqrt(eigenvalues)[:, None], has_converged
    )
