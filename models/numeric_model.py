"""The numeric form of a model: its design, weight prior, likelihood and noise level."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bases.design import Design
from truecurve.models.bases.extrapolation import SplineExtrapolationPrior
from truecurve.models.data.axis import Axis
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.nonlinear.positive_prior import compute_log_prior_ratios, get_positive_priors
from truecurve.models.nonlinear.predictor import build_predictor
from truecurve.models.parameters import ParameterSpace
from truecurve.models.predictor import Predictor
from truecurve.models.priors.level import NoiseLevel
from truecurve.models.priors.prior import FreeParameter
from truecurve.models.priors.weights import WeightPrior


@dataclass(frozen=True, eq=False)
class NumericModel:
    design: Design
    weight_prior: WeightPrior
    noise: Likelihood
    level: NoiseLevel

    @property
    def axis(self) -> Axis:
        return self.design.domain.axis

    @property
    def precisions(self) -> dict[str, float | FreeParameter]:
        return {"alpha": self.weight_prior.alpha, "beta": self.level.beta}

    @cached_property
    def predictor(self) -> Predictor:
        return build_predictor(self.design)

    @cached_property
    def space(self) -> ParameterSpace:
        """The precisions, then the likelihood's parameters, and last the predictor's."""
        parts = self.precisions, self.noise.parameters, self.predictor.parameters
        space = ParameterSpace.from_parts(*parts, ordered_names=self.predictor.ordered_names)
        if get_positive_priors(self.design):
            return replace(space, compute_log_prior_ratios=partial(compute_log_prior_ratios, self.design))
        return space

    @property
    def free_parameters(self) -> dict[str, FreeParameter]:
        """θ, by name: the inferred parameters other than the weights."""
        return self.space.free

    @cached_property
    def curve_parameters(self) -> dict[str, FreeParameter]:
        """The free parameters that the columns depend on. They come last in θ."""
        return {
            name: value for name, value in self.free_parameters.items() if name in self.predictor.parameters
        }

    def build_extrapolation_priors(self, x_range: Array) -> list[SplineExtrapolationPrior]:
        """Return the priors of the splines' second differences outside `x_range`, the (min, max) of x."""
        design, prior = self.design, self.weight_prior
        if prior.is_flat or self.axis.column_count > 1:
            return []
        (low, high), sd = self.axis.to_basis(x_range), 1 / np.abs(np.diag(prior.matrix))
        return [
            end_prior
            for term, indices in zip(design.terms, design.slices, strict=True)
            if design.is_selected[indices].all()
            for end_prior in term.build_extrapolation_priors(sd[indices], low, high, self.axis.is_log)
        ]

    @property
    def is_proper(self) -> bool:
        """Whether every prior is proper, so that the evidence is defined."""
        priors = (parameter.prior for parameter in self.free_parameters.values())
        return not self.weight_prior.is_flat and all(prior.is_proper for prior in priors)
