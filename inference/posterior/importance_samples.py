"""Joint integration: the weights and θ are integrated together, by importance sampling."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.inference.integration.density import Density
from truecurve.inference.latent.joint import JointModel
from truecurve.inference.latent.loo_estimate import LooEstimate
from truecurve.inference.latent.model import CurveLatentModel
from truecurve.inference.latent.quadrature import IntegralQuadrature
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.posterior.weighted_samples import WeightedSamples
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.priors.prior import ParameterValues, select_batch
from truecurve.models.summary import DataSummary

_RESAMPLED_COUNT = 2**16


@stored(
    "ImportanceSamples",
    "data",
    "w",
    "c",
    "mixture_weights",
    "values",
    "working_samples",
    "weight_samples",
    "joint_model",
    "quadrature",
)
@dataclass(frozen=True, eq=False)
class ImportanceSamples(WeightedSamples):
    """Its components are the points of the quadrature's fine rule."""

    joint_model: JointModel
    quadrature: IntegralQuadrature

    @property
    def latent(self) -> CurveLatentModel:
        return self.joint_model.proposal

    @cached_property
    def compressed(self) -> WeightedSamples:
        return _build_samples(self.data, self.joint_model, *self.quadrature.nodes)

    @property
    def method_description(self) -> str:
        return self.quadrature.describe("the weights and all other unknowns")

    @property
    def quantile_tolerance(self) -> float:
        return self.quadrature.error / 3

    def compute_quantiles(
        self, functional: LinearFunctional, points: Array, probabilities: tuple[float, ...]
    ) -> Array:
        if len(self.mixture_weights) > 2 * _RESAMPLED_COUNT:
            return np.asarray(
                np.quantile(
                    self._resampled.compute_marginals(functional, points).means, probabilities, axis=1
                )
            )
        return self.quadrature.compute_quantiles(
            self.compute_marginals(functional, points).means, np.array(probabilities)
        )

    @cached_property
    def _resampled(self) -> WeightedSamples:
        """An integral needs this many points only if their weights are uneven, and then a resample is about as good."""
        indices = self.resample_components(_RESAMPLED_COUNT)
        w, c, values = (
            self.weight_samples[indices],
            self.working_samples[indices],
            select_batch(self.values, indices),
        )
        return WeightedSamples.from_draws(self.data, w, c, values)

    def compute_parameter_quantiles(
        self, quantity: Callable[[ParameterValues], Array], probabilities: Array
    ) -> Array:
        return self.quadrature.compute_quantiles(quantity(self.values), probabilities)

    def compute_weight_quantiles(self, probabilities: Array) -> Array:
        return self.quadrature.compute_quantiles(self.weight_samples.T, probabilities)

    def compute_effective_parameters(self) -> float:
        """The sum of the rows' leverages, computed with the likelihood's Fisher information."""
        if self.model.noise.needs_linearization:  # the number of weights, minus the prior's share of each
            prior, offsets = self.model.weight_prior, self.compressed.working_samples - self.compressed.c.mean
            precisions = self.compressed.values["alpha"][:, None] ** prior.is_penalized
            fractions = self.compressed.mixture_weights @ ((offsets @ prior.matrix.T) ** 2 * precisions)
            return float(self.model.design.size - np.minimum(fractions, 1).sum())
        rows, total = self.data.sample_rows, 0.0
        for chunk in self.compressed.list_chunks(len(rows)):
            mixture = self.compressed.compute_predictive(rows.x.values[chunk], rows.noise_scale[chunk])
            deviations = mixture.means - (mixture.means @ mixture.weights)[:, None]
            total += np.sum(deviations**2 / mixture.variances @ mixture.weights)
        return float(
            total
            * self.model.noise.distribution.fisher_information
            * self.data.reduction.row_count
            / len(rows)
        )

    def estimate_leave_one_out(self) -> LooEstimate:
        """1/p(t_n | others) is the posterior mean of 1/p(t_n | weights, θ)."""
        rows = self.data.sample_rows
        log_densities, is_reliable = np.empty(len(rows)), np.empty(len(rows), bool)
        for chunk in self.list_chunks(len(rows)):
            log_ratios = -self.compute_pointwise_log_likelihood(rows[chunk]).T
            estimate = LooEstimate.from_log_ratios(log_ratios, self.mixture_weights)
            log_densities[chunk], is_reliable[chunk] = estimate.log_densities, estimate.is_reliable
        return LooEstimate(log_densities, is_reliable)


def integrate_joint(
    data: DataSummary, joint_model: JointModel, marginal: Density | None = None
) -> ImportanceSamples:
    """:param marginal: An approximation to the posterior of θ, for a joint model that needs one."""
    quadrature = IntegralQuadrature(joint_model.integrate(marginal))
    samples = _build_samples(data, joint_model, *quadrature.fine_rule)
    return ImportanceSamples(**vars(samples), joint_model=joint_model, quadrature=quadrature)


def _build_samples(
    data: DataSummary, joint_model: JointModel, points: Array, weights: Array
) -> WeightedSamples:
    z, values, _ = joint_model.unpack(points)
    w, c = joint_model.proposal.to_weights(z, values), joint_model.proposal.working_map.apply(z)
    return WeightedSamples(
        data,
        Moments.from_weighted_points(w, weights),
        Moments.from_weighted_points(c, weights),
        weights,
        values,
        c,
        w,
    )
