"""A posterior represented by weighted samples."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.posterior.distribution import CurveSamples, PosteriorDistribution
from truecurve.inference.posterior.mixture import Mixture
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.data.rows import Rows
from truecurve.models.nonlinear.weight_map import to_term_weights
from truecurve.models.priors.prior import ParameterValues, select_batch
from truecurve.models.summary import DataSummary

_MAX_ROW_CELLS, _MIN_ROW_SAMPLES = 2**22, 500  # for the curve at the retained rows


@dataclass(frozen=True, eq=False)
class WeightedSamples(PosteriorDistribution):
    """MCMC draws or importance samples. `working_samples` holds each sample's c, and `weight_samples` its w."""

    working_samples: Array
    weight_samples: Array

    @classmethod
    def from_draws(cls, data: DataSummary, w: Array, c: Array, values: ParameterValues) -> Self:
        """Equally weighted, from arrays (draw, weight). `values` need not hold the fixed parameters."""
        values, mixture_weights = data.model.space.add_fixed(values, (len(w),)), np.full(len(w), 1 / len(w))
        return cls(data, Moments.from_draws(w), Moments.from_draws(c), mixture_weights, values, c, w)

    @property
    def quantile_tolerance(self) -> float:
        return float(0.1 / np.sqrt(len(self.mixture_weights)))  # a small fraction of the Monte Carlo error

    def _thin_components(self, row_count: int) -> WeightedSamples:
        count = max(_MAX_ROW_CELLS // max(row_count, 1), _MIN_ROW_SAMPLES)
        if (
            not self.model.curve_parameters
            or len(self.mixture_weights) < 2 * count
            or self.compressed is not self
        ):
            return self
        indices = self.resample_components(count)
        w, c = self.weight_samples[indices], self.working_samples[indices]
        return WeightedSamples.from_draws(self.data, w, c, select_batch(self.values, indices))

    def compute_marginals(self, functional: LinearFunctional, points: Array) -> Mixture:
        return Mixture(
            self.mixture_weights,
            self.evaluate_curves(functional, points, self.working_samples, self.values),
        )

    def compute_pointwise_log_likelihood(self, rows: Rows) -> Array:
        """log p(tₙ | the other rows, the sample), as (sample, row)."""
        likelihood = self.model.noise.bind_rows(rows)
        curves = self.model.predictor.evaluate("value", likelihood.x, self.working_samples, self.values)
        return likelihood.compute_pointwise_log_density(curves.T, self.values)

    def draw_samples(self, count: int, resolve_parameters: bool = True) -> CurveSamples:
        term_weights = to_term_weights(self.model.design, self.working_samples, self.values)
        return CurveSamples(lambda: self.weight_samples, term_weights, self.values, self.mixture_weights)

    def compute_weight_quantiles(self, probabilities: Array) -> Array:
        return np.asarray(np.quantile(self.weight_samples, probabilities, axis=0))

    def compute_predictive(self, points: Array, sigma: Array) -> Mixture:
        if (compressed := self.compressed) is not self:
            return compressed.compute_predictive(points, sigma)
        return self.add_noise(self.compute_marginals("value", points), self.working_samples, points, sigma)
