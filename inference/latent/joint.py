"""The joint density of the weights and θ, under a likelihood that is not conjugate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.common.schema import stored
from truecurve.inference.integration.density import MAX_GAUSSIAN_DIMENSION, Density, check_dimension_limit
from truecurve.inference.integration.integrator import integrate
from truecurve.inference.integration.result import PosteriorIntegral
from truecurve.inference.latent.diagonal import DiagonalModel
from truecurve.inference.linalg.batched_gaussian import IndexedGaussian
from truecurve.models.bound import BoundModel
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.likelihood import RowLikelihood
from truecurve.models.predictor import Evaluator
from truecurve.models.priors.prior import ParameterValues, select_batch

if TYPE_CHECKING:
    from truecurve.inference.latent.varying_columns import VaryingColumnsModel

MAX_JOINT_WEIGHTS = 200


@stored("JointModel", "proposal", "rows")
@dataclass(frozen=True, eq=False)
class JointModel:
    """A point is (v, θ), with z = mean + L · v as in the `proposal`'s conditional at θ. That removes any funnel."""

    proposal: "DiagonalModel | VaryingColumnsModel"
    rows: Rows

    def build_density(self) -> Density:
        model, search = self.proposal.model, self.proposal.plan_joint_search(len(self.rows))

        def from_normal(scores: Array) -> Array:
            v, parameter_scores = np.split(scores, [model.design.size], axis=1)
            return np.column_stack([search.weight_sd * v, search.to_parameters(parameter_scores)])

        names = *model.design.labels, *model.free_parameters
        return Density(
            names,
            self.compute_log_density,
            from_normal,
            search.starts,
            search.cost,
            search.has_exhaustive_starts,
        )

    def integrate(self, marginal: Density | None) -> PosteriorIntegral:
        return integrate(self.build_density())

    def compute_log_density(self, points: Array) -> Array:
        """log p(t, v, θ)."""
        z, values, log_jacobian = self.unpack(points)
        log_prior = self.proposal.model.space.compute_log_prior(points[:, z.shape[1] :])
        return np.asarray(self.compute_log_joint(z, values) + log_jacobian + log_prior)

    def compute_log_joint(self, z: Array, values: ParameterValues) -> Array:
        """log p(t, c | θ)."""
        model, (likelihood, evaluate) = self.proposal.model, self._row_model
        log_density = -values["beta"] * len(self.rows) * model.level.variance_floor / 2
        for chunk in iter_chunks(len(z), 2**15 // len(likelihood.x)):
            batch = select_batch(values, chunk)
            log_density[chunk] += likelihood.compute_log_density(evaluate(z[chunk], batch), batch)
        prior, is_penalized = self.proposal.prior, model.weight_prior.is_penalized
        squares = (prior.residual[:, None] - prior.rows @ z.T) ** 2
        penalized_sum, unpenalized_sum = np.array([is_penalized, ~is_penalized], float) @ squares
        log_density += (
            is_penalized.sum() * np.log(values["alpha"]) - values["alpha"] * penalized_sum - unpenalized_sum
        ) / 2
        return np.asarray(
            log_density + model.weight_prior.log_det - len(is_penalized) * np.log(2 * np.pi) / 2
        )

    def compute_conditional(self, values: ParameterValues) -> IndexedGaussian:
        return self.proposal.compute_conditional(values)

    def unpack(self, points: Array) -> tuple[Array, ParameterValues, Array]:
        """z, θ, and log |dc/dv|."""
        v, coordinates = np.split(points, [self.proposal.model.design.size], axis=1)
        values = self.proposal.model.space.to_values(coordinates)
        conditional = self.compute_conditional(values)
        return conditional.unwhiten(v), values, conditional.log_det + self.proposal.log_volume

    def pack(self, z: Array, values: ParameterValues) -> Array:
        """The inverse of `unpack`."""
        v = self.compute_conditional(values).whiten(z)
        return np.column_stack([v, self.proposal.model.space.to_coordinates(values)])

    @cached_property
    def _row_model(self) -> tuple[RowLikelihood, Evaluator]:
        likelihood = self.proposal.model.noise.bind_rows(self.rows)
        baseline, evaluate = self.proposal.build_row_evaluator(likelihood.x)
        return replace(likelihood, baseline=baseline), evaluate


class DimensionLimitError(ValueError):
    """There are more than `MAX_JOINT_WEIGHTS` weights, and they are not Gaussian."""


def check_joint_dimension(model: BoundModel) -> None:
    check_dimension_limit(list(model.free_parameters), MAX_GAUSSIAN_DIMENSION)
    if model.design.size > MAX_JOINT_WEIGHTS:
        raise DimensionLimitError(
            "Under this likelihood the weights are not Gaussian, so all must be integrated: "
            f"{model.design.size} weights is past the limit of {MAX_JOINT_WEIGHTS}. Use fewer weights, or use "
            "sample() and check its diagnostics and calibrate()."
        )
