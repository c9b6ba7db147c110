"""Importance sampling through a map that nearly reproduces the density, so that few points need an evaluation."""

from collections.abc import Callable

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.importance import BASE_BUDGET, has_converged
from truecurve.inference.integration.integrator import add_modes, build_integral
from truecurve.inference.integration.modes import extend_modes
from truecurve.inference.integration.proposal import Proposal
from truecurve.inference.integration.result import MAX_TRUSTED_ERROR, TARGET_ERROR, PosteriorIntegral
from truecurve.inference.integration.sample import ImportanceSample, compute_sequence_fractions
from truecurve.inference.integration.sobol import SobolSequence
from truecurve.inference.integration.transport import SphericalBase

_BASE_DOF, _BASE_WIDTH = 40, 1.1
_INITIAL_SIZE, _MAX_SIZE = 2**14, 2**18
_MAX_WEIGHT_SD = 0.5  # of the density over the map's; above it, the map may also have missed some mass
_TAIL_MASSES = 0.1, 0.002  # outside the two inner shells. The map is least accurate in the outermost
_STRIDES = 16, 8, 4, 2, 1  # the first that keeps the weights positive is used
_MIN_NODES = 900  # fewer match the moments of a curved ridge only by very uneven weights
_MODE_SCORE = 1.7  # along each axis, where further modes are sought

type Transport = Callable[[Array], tuple[Array, Array]]  # from z (point, coordinate) to θ and log |dθ/dz|


@limit_blas_threads
@np.errstate(all="ignore")
def integrate_mapped(
    density: Density, transport: Transport, target_error: float = TARGET_ERROR
) -> PosteriorIntegral | None:
    """Past the budget, any trusted error is accepted. None if the map is too inaccurate for that."""
    axes = np.eye(density.dimension)
    centres = transport(_MODE_SCORE * np.vstack([0 * axes[0], axes[:-1], -axes[:-1]]))[0]
    if not (modes := extend_modes(density, (), centres[:1])[0]):
        return None
    rng = np.random.default_rng(0)
    sequence = SobolSequence.create_scrambled(density.dimension, rng)
    proposal, parts, size = Proposal.from_modes(density, modes), [], 0
    while size < _MAX_SIZE:
        start, size = size, max(2 * size, _INITIAL_SIZE)
        if not (part := _draw_points(density, transport, sequence.generate_normal_scores(start, size), rng)):
            return None
        parts.append(part)
        counts = np.array([size])
        arrays = [*map(np.hstack, zip(*parts, strict=True)), compute_sequence_fractions(counts)]
        # `draw_samples` pairs these points by index with another Sobol sequence. Sorting decorrelates the two.
        order = np.argsort(arrays[0][0])
        sample = ImportanceSample(proposal, [sequence], counts, *(array[..., order] for array in arrays))
        may_double = size < _MAX_SIZE and size * density.cost < BASE_BUDGET
        if has_converged(sample, target_error if may_double else MAX_TRUSTED_ERROR):
            return build_integral(density, sample, add_modes(density, modes, centres[1:]), None, _MIN_NODES)
    return None


def _draw_points(
    density: Density, transport: Transport, scores: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array] | None:
    """Return the points (d, n), their log densities and their log importance ratios."""
    base = SphericalBase(density.dimension, _BASE_DOF, _BASE_WIDTH)
    z = base.transform_scores(scores)
    (points, log_jacobians), squares = transport(z.T), np.sum(z**2, axis=0)
    log_normals, log_bases = -squares / 2, base.compute_log_density(squares)
    log_maps = log_normals - log_jacobians
    shells = np.searchsorted(special.chdtri(density.dimension, _TAIL_MASSES), squares)
    corrections = np.empty((2, len(points)))
    for shell in range(len(_TAIL_MASSES) + 1):
        indices, strides = np.flatnonzero(shells == shell), _STRIDES if shell < len(_TAIL_MASSES) else (1,)
        corrections[:, indices] = _estimate_corrections(
            density, points[indices], log_maps[indices], strides, rng
        )
    inner = corrections[0, shells == 0]
    if not np.exp(inner - np.median(inner)).std() < _MAX_WEIGHT_SD:
        return None
    return points.T, log_maps + corrections[0], log_normals - log_bases + corrections[1]


def _estimate_corrections(
    density: Density, points: Array, log_maps: Array, strides: tuple[int, ...], rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return log r, for r = density / map, and the log of an unbiased estimate of r.

    With c near r, the estimate is c + stride (r - c) at a random 1 / stride of the points. At the others it is c,
    which stands for r too. Its noise is part of the variation between batches, and so of the stated error. A regular
    subset would not do: its Sobol points share digits, and so give every batch the same error.
    """
    corrections, variates = np.full(len(points), np.nan), rng.random(len(points))
    for stride in strides:
        is_selected = variates * stride < 1
        is_new = is_selected & np.isnan(corrections)
        corrections[is_new] = density.evaluate(points[is_new]) - log_maps[is_new]
        centre = np.median(corrections[is_selected])
        excesses = stride * np.expm1(corrections[is_selected] - centre)
        if stride > 1 and excesses.min() > -1:
            estimates = np.full(len(points), centre)
            estimates[is_selected] += np.log1p(excesses)
            return np.where(is_selected, corrections, centre), estimates
    return corrections, corrections
