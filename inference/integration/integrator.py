"""The integration pipeline: mode search, grid quadrature where it applies, and importance sampling."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from truecurve.common.arrays import Array, iter_chunks, make_read_only
from truecurve.common.progress import show_delayed_progress_bar
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.integration.density import (
    MAX_DIMENSION,
    MAX_GAUSSIAN_DIMENSION,
    Density,
    check_dimension_limit,
)
from truecurve.inference.integration.grid import MAX_GRID_DIMENSION, TrapezoidGrid, build_converged_grid
from truecurve.inference.integration.importance import run_importance_sampling
from truecurve.inference.integration.modes import (
    MIN_BARRIER_DEPTH,
    Mode,
    assign_masses,
    extend_modes,
    find_modes,
    is_separated,
)
from truecurve.inference.integration.nodes import MIN_NODES, compress_sample
from truecurve.inference.integration.proposal import Proposal
from truecurve.inference.integration.result import MAX_USABLE_ERROR, TARGET_ERROR, PosteriorIntegral
from truecurve.inference.integration.sample import ImportanceSample
from truecurve.inference.integration.surrogate import fit_surrogate, is_near_gaussian
from truecurve.inference.integration.transport import SphericalBase, TransportMap


@limit_blas_threads
def integrate(
    density: Density,
    *,
    seed: int = 0,
    progress: bool = True,
    target_error: float = TARGET_ERROR,
    modes: tuple[Mode, ...] = (),
) -> PosteriorIntegral:
    """Return the posterior as weighted points, with its evidence, its modes and the integration error.

    :param seed: Seeds the scrambling of the Sobol points. The same seed gives the same result.
    :param progress: Show a progress bar if integration is slow, in a terminal or a notebook.
    :param target_error: The error at which sampling stops.
    :param modes: Known modes, which replace the search.
    :raises ValueError: If the dimension exceeds its limit, or the error exceeds MAX_USABLE_ERROR.
    """
    if density.has_exhaustive_starts:
        check_dimension_limit(density.names, MAX_GAUSSIAN_DIMENSION)
    else:
        check_dimension_limit(density.names, condition=" unless the data determine a single optimum")
    rng = np.random.default_rng([seed, 1])  # a stream independent of the mode search's
    with show_delayed_progress_bar("Integrating", progress) as report_progress, np.errstate(all="ignore"):
        modes = modes or find_modes(density, seed)
        if density.dimension > MAX_DIMENSION and not (
            len(modes) == 1 and is_near_gaussian(density, modes[0])
        ):
            check_dimension_limit(density.names, condition=" where the posterior is this far from Gaussian")
        report_progress(0)
        is_grid_applicable = density.dimension <= MAX_GRID_DIMENSION and len(modes) == 1
        grid = build_converged_grid(density, modes[0]) if is_grid_applicable else None
        surrogate = fit_surrogate(density, modes[0]) if len(modes) == 1 and not grid else None
        sampled = (
            grid.build_interpolant(density)
            if grid
            else surrogate.build_interpolant()
            if surrogate
            else density
        )
        sample = run_importance_sampling(
            sampled, Proposal.from_modes(density, modes), rng, report_progress, target_error
        )
        _check_integration_error(sample)
        centres = np.array([component.centre for component in sample.proposal.components])
        integral = build_integral(
            density, sample, modes if grid else add_modes(density, modes, centres), grid
        )
    if surrogate is None:
        return integral
    error, method = (
        float(np.hypot(integral.error, surrogate.error)),
        f"{integral.method} of a polynomial surrogate",
    )
    return replace(integral, error=error, method=method)


def _check_integration_error(sample: ImportanceSample) -> None:
    if sample.rounding_error > MAX_USABLE_ERROR:
        raise ValueError(
            "The posterior could not be integrated: floating-point rounding dominates its shape "
            f"(rounding error {sample.rounding_error:.2g} sd exceeds {MAX_USABLE_ERROR}). If the model fits the data "
            "exactly, pass a known noise sd. If the data do not bound a parameter, give it a prior."
        )
    if not sample.error <= MAX_USABLE_ERROR:
        raise ValueError(
            f"The posterior could not be integrated: the error is at least {min(sample.error, 1):.2g} sd after "
            f"{sample.size:,} points. That happens when the data leave a combination of the parameters "
            "undetermined, or the posterior has very many modes. Narrower priors, fixing a parameter at a known "
            "value, or a model with fewer terms would help."
        )


def add_modes(density: Density, modes: tuple[Mode, ...], centres: Array) -> tuple[Mode, ...]:
    """Return `modes` plus any others near `centres`, which are points where a proposal has found mass."""
    log_densities = density.evaluate(centres)
    max_log_density = max(mode.log_density for mode in modes)
    is_new_mode = [
        log_density > max_log_density + MIN_BARRIER_DEPTH or is_separated(density, centre, log_density, modes)
        for centre, log_density in zip(centres, log_densities, strict=True)
    ]
    return extend_modes(density, modes, centres[is_new_mode])[0] if any(is_new_mode) else modes


def build_integral(
    density: Density,
    sample: ImportanceSample,
    modes: tuple[Mode, ...],
    grid: TrapezoidGrid | None,
    min_node_count: int = MIN_NODES,
) -> PosteriorIntegral:
    indices = sample.retained_indices
    points = make_read_only(sample.points.T[indices])
    weights = make_read_only(sample.retained_weights)
    if grid:
        method = f"a grid of {grid.log_densities.size:,} points"
    else:
        method = f"importance sampling on {sample.size:,} Sobol points"
    return PosteriorIntegral(
        names=density.names,
        points=points,
        weights=weights,
        log_evidence=(grid or sample).log_evidence,
        error=float(np.hypot(sample.error, grid.error if grid else 0)),
        modes=assign_masses(modes, _compute_mode_masses(modes, points, weights)),
        method=method,
        batch_indices=sample.batch_indices,
        node_source=grid.build_compressed_rule
        if grid
        else partial(compress_sample, points, weights, sample.sequence_fractions[indices], min_node_count),
        log_densities=make_read_only(sample.log_densities[indices]),
        grid_rule=grid.build_quadrature_rule() if grid else None,
    )


def _compute_mode_masses(modes: tuple[Mode, ...], points: Array, weights: Array) -> Array:
    """Return the mass of each mode, assigning each point by its responsibilities under the Laplace approximations."""
    if len(modes) == 1:
        return np.ones(1)
    components = [TransportMap(mode.position, mode.root) for mode in modes]
    base = SphericalBase(points.shape[1], dof=30)
    log_masses = np.log([[mode.mass] for mode in modes])
    masses = np.zeros(len(modes))
    for chunk in iter_chunks(len(weights)):
        log_densities = np.array(
            [component.compute_log_density(points[chunk].T, base) for component in components]
        )
        masses += softmax(log_densities + log_masses, axis=0) @ weights[chunk]
    return masses
