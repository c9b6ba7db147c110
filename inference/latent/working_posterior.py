"""The Gaussian posterior of a model's working rows, which is one step of Fisher scoring under a prior."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.modes import Mode, extend_modes
from truecurve.inference.latent.diagonal import DiagonalModel
from truecurve.inference.latent.precision_grid import compute_log_posterior, integrate_precisions
from truecurve.inference.latent.varying_columns import VaryingColumnsModel
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.optimization.scoring import CurveEstimate
from truecurve.inference.optimization.search import Optima, search_all_rows
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.models.bound import BoundModel
from truecurve.models.data.reduction import reduce_rows
from truecurve.models.data.rows import Rows
from truecurve.models.nonlinear.weight_map import to_term_weights

_SEARCH_SDS = 3.0


class WorkingPosterior(NamedTuple):
    """`density` is that of θ, and `c` has the moments of the working weights given θ at `mode`."""

    latent: DiagonalModel | VaryingColumnsModel
    density: Density
    mode: Mode
    c: Moments


def solve_fixed_columns(
    model: BoundModel, subset: Array, rows: Rows, previous: CurveEstimate | None
) -> CurveEstimate:
    grid = integrate_precisions(model, reduce_rows(model.design, rows.x.values, rows)[0], variances=False)
    count = len(model.free_parameters)
    position, root = (grid.points @ grid.weights)[:count], np.sqrt(grid.covariance[:count, :count])
    density = Density(
        tuple(model.free_parameters),
        lambda points: compute_log_posterior(grid.whitening, (points[:, 0], np.zeros(1)))[:, 0],
        lambda scores: position + _SEARCH_SDS * scores @ root,
    )
    return _build_estimate(DiagonalModel(model, grid), density, Mode(position, root, np.nan, 1.0))


def solve_varying_columns(
    model: BoundModel, subset: Array, rows: Rows, previous: CurveEstimate | None
) -> CurveEstimate:
    """Maximize the marginal posterior of θ, from the `previous` estimate or else from the least-squares optima."""
    projection = VariableProjection(model, rows)
    if previous is None:
        latent = VaryingColumnsModel.from_optima(model, rows, search_all_rows(projection, subset))
    else:
        point = previous.point[None, len(previous.point) - len(model.curve_parameters) :]
        latent = VaryingColumnsModel.from_optima(
            model, rows, Optima(point, projection.compute_residuals(point))
        )
        latent = replace(latent, starts=previous.point[None])
    density = latent.build_density()
    modes = extend_modes(density, (), latent.starts)[0] if density.dimension else ()
    return _build_estimate(
        latent, density, modes[0] if modes else Mode(latent.starts[0], np.eye(density.dimension), np.nan, 1.0)
    )


def _build_estimate(
    latent: DiagonalModel | VaryingColumnsModel, density: Density, mode: Mode
) -> CurveEstimate:
    model = latent.model
    values = model.space.to_values(mode.position[None])
    conditional = latent.compute_conditional(values)
    c = (
        conditional.compute_mixture_moments(np.ones(1)).transform(*latent.working_map)
        if model.design.size
        else Moments(np.empty(0), np.empty((0, 0)))
    )
    prior_fractions = (
        conditional.project_moments(latent.prior.rows)[1][:, 0]
        * values["alpha"] ** model.weight_prior.is_penalized
    )
    count = model.design.size + len(model.curve_parameters) - prior_fractions.sum()
    weights = to_term_weights(model.design, c.mean[None], values)[0]
    return CurveEstimate(weights, mode.position, float(count), WorkingPosterior(latent, density, mode, c))
