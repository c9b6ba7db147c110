"""Uses MCMC draws as a mode search, to detect posterior mass that an integral missed."""

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.modes import (
    MIN_BARRIER_DEPTH,
    SIGNIFICANT_MODE_MASS,
    compute_mode_log_densities,
    is_separated,
)
from truecurve.inference.integration.newton import maximize_newton
from truecurve.inference.integration.result import PosteriorIntegral

CANDIDATE_COUNT = 16  # draws whose log density most exceeds that of the known modes' approximations
MAX_NEWTON_STARTS = 5
MAX_LOG_DENSITY_DROP = 25  # below the maximum, plus 1 per dimension; no correct draw is that low
ELLIPSOID_PROBABILITY = 0.9  # under a candidate mode's Laplace approximation
ELLIPSOID_SAMPLE_COUNT = 256
MIN_MISSING_MASS = SIGNIFICANT_MODE_MASS / 10
MAX_COVERED_FRACTION = 0.25  # of the ellipsoid's mass; an integral that has more has found the region


def find_missed_mode(
    density: Density, integral: PosteriorIntegral, theta: Array, log_densities: Array
) -> Array | None:
    """Return the position of a significant mode that `theta` (draw, dimension) reaches and `integral` lacks."""
    excess = np.nan_to_num(
        log_densities - compute_mode_log_densities(integral.modes, theta).max(axis=0), nan=-np.inf
    )
    # The draw of highest density comes first, since the draws in a heavy tail can all have a larger excess.
    candidates = dict.fromkeys([log_densities.argmax(), *np.argsort(-excess)[:CANDIDATE_COUNT]])
    outliers = [i for i in candidates if _is_new_mode(density, integral, theta[i], log_densities[i])]
    if not outliers:
        return None
    optima = maximize_newton(density, theta[outliers[:MAX_NEWTON_STARTS]])
    for position, log_density, root in zip(optima.positions, optima.log_densities, optima.roots, strict=True):
        if _is_new_mode(density, integral, position, log_density) and _is_mass_missing(
            density, integral, position, root
        ):
            return np.asarray(position)
    return None


def _is_mass_missing(density: Density, integral: PosteriorIntegral, position: Array, root: Array) -> bool:
    """Whether the integral lacks the posterior mass of the ellipsoid E = {position + root z : ‖z‖ ≤ r}.

    That mass is ∫_E p(θ) dθ / evidence, by importance sampling with z ~ N(0, I). A barrier on the line to each
    known mode is not enough: the neck of a funnel has one too, and the integral covers it.
    """
    dimension = density.dimension
    squared_radius = special.chdtri(dimension, 1 - ELLIPSOID_PROBABILITY)
    z = np.random.default_rng(0).standard_normal((ELLIPSOID_SAMPLE_COUNT, dimension))
    z = z[np.sum(z**2, axis=1) <= squared_radius]
    log_proposals = -np.sum(z**2, axis=1) / 2 - np.linalg.slogdet(root * np.sqrt(2 * np.pi)).logabsdet
    log_ratios = density.evaluate(position + z @ root.T) - log_proposals - integral.log_evidence
    log_mass = special.logsumexp(log_ratios) - np.log(ELLIPSOID_SAMPLE_COUNT)
    if not log_mass > np.log(MIN_MISSING_MASS):
        return False
    squared_distances = np.sum(np.linalg.solve(root, (integral.points - position).T) ** 2, axis=0)
    covered_mass = integral.weights[squared_distances <= squared_radius].sum()
    return bool(covered_mass < MAX_COVERED_FRACTION * np.exp(min(log_mass, 0)))


def is_density_outlier(integral: PosteriorIntegral, log_densities: Array) -> Array:
    """Return a mask of the `log_densities` that are far below those of all the integral's points."""
    threshold = min(
        integral.log_densities.min(),
        integral.log_densities.max() - MAX_LOG_DENSITY_DROP - len(integral.names),
    )
    return np.asarray(log_densities < threshold)


def _is_new_mode(density: Density, integral: PosteriorIntegral, position: Array, log_density: float) -> bool:
    is_higher = log_density > max(mode.log_density for mode in integral.modes) + MIN_BARRIER_DEPTH
    return bool(is_higher or is_separated(density, position, log_density, integral.modes))
