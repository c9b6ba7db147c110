"""Integrates over θ, with the block's quadratic form fitted near the mode and then checked against the model."""

from dataclasses import replace

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.newton import maximize_newton
from truecurve.inference.integration.result import PosteriorIntegral
from truecurve.inference.posterior.gaussian_mixture import GaussianMixture, get_integral, integrate_marginal
from truecurve.validation.pymc_graph.latent_model import SparseLatentModel
from truecurve.validation.pymc_graph.precision import PrecisionProbes
from truecurve.validation.pymc_graph.precision_expansion import PrecisionExpansion
from truecurve.validation.pymc_graph.search_region import PriorSearchRegion
from truecurve.validation.pymc_graph.structure import ModelStructure
from truecurve.validation.pymc_graph.two_stage import TwoStageEvaluator

TOLERANCE = 1e-4  # of the quadratic's log density
PRIOR_POINT_COUNT = 32  # the best of these starts the first optimization
CHECK_POINT_COUNT = 12  # drawn from the posterior
PROBE_POINT_COUNT = 3  # to detect the sparsity pattern


def integrate_structure(
    structure: ModelStructure, starts: Array, progress: bool
) -> GaussianMixture[SparseLatentModel]:
    region, generator = (
        PriorSearchRegion.from_model_graph(structure.model_graph, structure.theta_variables),
        np.random.default_rng(0),
    )
    scores = generator.standard_normal((PRIOR_POINT_COUNT, structure.theta_size))
    gradient = TwoStageEvaluator.from_outputs(structure, structure.block_gradients)
    # A vague prior's draws overflow, so probe the structure of Q at moderate values.
    moderate = generator.uniform(0.2, 1, (PROBE_POINT_COUNT, structure.theta_size))
    probes, centre = PrecisionProbes.from_gradient(gradient, moderate), np.zeros(structure.block_size)
    latent = SparseLatentModel(
        structure,
        centre,
        probes.plan,
        probes.build_direct_coefficients(gradient, centre),
        region,
        starts,
        progress,
    )
    if structure.block_variables:
        theta = _select_best(
            latent.density, np.vstack([region.map_normal_scores(scores), moderate]), structure
        )
        probes, expansion = (
            probes.extend_pattern(gradient, theta[None]),
            PrecisionExpansion.from_structure(structure, gradient, moderate),
        )
        initial = _recentre(theta, latent, probes, expansion or gradient)
        mode = maximize_newton(initial.density, theta[None])
        nearby = mode.positions[0] + mode.roots[0] @ moderate[0]  # a factor may be zero at the mode itself
        latent = _recentre(nearby, initial, probes, expansion or gradient)
    mixture = integrate_marginal(latent)
    if (
        structure.block_variables
        and latent.compute_marginal_error(points := _draw_points(get_integral(mixture))) > TOLERANCE
    ):
        # The pattern or the factors differ between the prior and the posterior.
        main_mode = get_integral(mixture).modes[0]
        mixture = integrate_marginal(
            _recentre(main_mode.position, latent, probes.extend_pattern(gradient, points), gradient)
        )
        if mixture.latent.compute_marginal_error(_draw_points(get_integral(mixture))) > TOLERANCE:
            raise structure.build_improper_error()
    return mixture


def _recentre(
    theta: Array,
    latent: SparseLatentModel,
    probes: PrecisionProbes,
    form: PrecisionExpansion | TwoStageEvaluator,
) -> SparseLatentModel:
    """Return `latent` centred on the block's mean at `theta`, so that large terms do not cancel there."""
    structure = latent.structure
    centre = latent.sample_block(theta[None], np.zeros((1, structure.block_size)))[0, 0]
    if not np.isfinite(centre).all():
        return latent
    coefficients = (
        form.fit_coefficients(theta, probes, centre)
        if isinstance(form, PrecisionExpansion)
        else probes.build_direct_coefficients(form, centre)
    )
    return replace(latent, centre=centre, plan=probes.plan, coefficients=coefficients)


def _select_best(density: Density, points: Array, structure: ModelStructure) -> Array:
    log_densities = density.evaluate(points)
    if not np.isfinite(log_densities).any():
        raise structure.build_improper_error()
    return np.asarray(points[log_densities.argmax()])


def _draw_points(integral: PosteriorIntegral) -> Array:
    """Return points drawn from the posterior, and the position of each mode of significant mass."""
    points = np.random.default_rng(0).choice(integral.points, CHECK_POINT_COUNT, p=integral.weights)
    return np.vstack([points, [mode.position for mode in integral.modes if mode.mass > TOLERANCE]])
