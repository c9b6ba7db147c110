"""The posterior of one group of a global fit, as weighted samples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.inference.integration.marginal import Marginal
from truecurve.inference.integration.nodes import compress_sample
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.posterior.weighted_samples import WeightedSamples
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.summary import DataSummary

_MAX_COMPRESSED_DIMENSION, _RESAMPLED_COUNT = 12, 4096


@stored(
    "GroupSamples",
    "data",
    "w",
    "c",
    "mixture_weights",
    "values",
    "working_samples",
    "weight_samples",
    "batch_indices",
)
@dataclass(frozen=True, eq=False)
class GroupSamples(WeightedSamples):
    """`batch_indices` are as in `Marginal`."""

    batch_indices: Array

    @classmethod
    def from_points(
        cls, data: DataSummary, c: Array, theta: Array, weights: Array, batch_indices: Array
    ) -> Self:
        w = c @ data.model.design.weight_transform.T
        moments = (Moments.from_weighted_points(each, weights) for each in (w, c))
        return cls(
            data,
            next(moments),
            next(moments),
            weights,
            data.model.space.to_values(theta),
            c,
            w,
            batch_indices,
        )

    @cached_property
    def compressed(self) -> WeightedSamples:
        points = np.hstack([self.working_samples, self.model.space.to_coordinates(self.values)])
        if len(points) <= _RESAMPLED_COUNT:
            return self
        if points.shape[1] <= _MAX_COMPRESSED_DIMENSION and np.isfinite(points).all():
            nodes, weights = compress_sample(
                points, self.mixture_weights, np.random.default_rng(0).random(len(points))
            )
        if (
            points.shape[1] > _MAX_COMPRESSED_DIMENSION
            or not np.isfinite(points).all()
            or len(nodes) > _RESAMPLED_COUNT
        ):
            nodes, weights = (
                points[self.resample_components(_RESAMPLED_COUNT)],
                np.full(_RESAMPLED_COUNT, 1 / _RESAMPLED_COUNT),
            )
        c, theta = np.split(nodes, [self.model.design.size], axis=1)
        return self.from_points(self.data, c, theta, weights, np.zeros(len(nodes), int))

    def compute_parameter_quantiles(
        self, quantity: Callable[[ParameterValues], Array], probabilities: Array
    ) -> Array:
        return self._compute_quantiles(quantity(self.values), probabilities)

    def compute_weight_quantiles(self, probabilities: Array) -> Array:
        return self._compute_quantiles(self.weight_samples.T, probabilities)

    def compute_quantiles(
        self, functional: LinearFunctional, points: Array, probabilities: tuple[float, ...]
    ) -> Array:
        return self._compute_quantiles(
            self.compute_marginals(functional, points).means, np.array(probabilities)
        )

    def _compute_quantiles(self, rows: Array, probabilities: Array) -> Array:
        marginals = (
            Marginal.from_weighted_values(row, self.mixture_weights, self.batch_indices) for row in rows
        )
        return np.reshape(
            [marginal.quantile(probabilities) for marginal in marginals], (len(rows), len(probabilities))
        ).T
