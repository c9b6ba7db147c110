"""Summaries and predictions for a curve whose posterior is a mixture of Gaussians over θ."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self, cast

import numpy as np

from truecurve.common.arrays import Array, compute_euclidean_norms, iter_chunks, resample_systematic
from truecurve.common.schema import stored
from truecurve.inference.integration.normal_scores import draw_even_scores
from truecurve.inference.integration.result import TARGET_ERROR
from truecurve.inference.latent.dense import DenseModel
from truecurve.inference.latent.loo_estimate import LooEstimate
from truecurve.inference.latent.model import CurveLatentModel, WhitenedModel
from truecurve.inference.latent.quadrature import Quadrature
from truecurve.inference.linalg.batched_gaussian import IndexedGaussian
from truecurve.inference.linalg.moments import AffineMap
from truecurve.inference.posterior.distribution import CurveSamples, PosteriorDistribution
from truecurve.inference.posterior.gaussian_mixture import GaussianMixture
from truecurve.inference.posterior.mixture import Mixture
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.priors.prior import ParameterValues, select_batch
from truecurve.models.summary import DataSummary

_MAX_FINE_POINTS, _MAX_FINE_CELLS = 2**15, 2**23  # in the mixture that resolves θ
_CHUNK_CELLS = 2**18
_MAX_VARIANCE_RATIO = 3.0  # of a mixture to its components, up to which the nodes resolve its quantiles


type Projection = tuple[Array, Array | None]  # means and variances, as (quantity, component)


class FixedMixture(NamedTuple):
    """A mixture in the coordinates u of `CurveLatentModel.to_fixed_coordinates`."""

    weights: Array
    values: ParameterValues
    components: IndexedGaussian


@stored("MixturePosterior", "data", "w", "c", "mixture_weights", "values", "gaussian_mixture")
@dataclass(frozen=True, eq=False)
class MixturePosterior(PosteriorDistribution):
    """Its components are those of `gaussian_mixture`."""

    gaussian_mixture: GaussianMixture[CurveLatentModel]

    @classmethod
    def from_mixture(cls, data: DataSummary, mixture: GaussianMixture[CurveLatentModel]) -> Self:
        mixture = mixture.with_precomputed_components()
        latent, components = mixture.latent, cast(IndexedGaussian, mixture.components)
        fixed_components = latent.to_fixed_coordinates(components, mixture.values)
        z = components.compute_mixture_moments(mixture.weights)
        u = z if fixed_components is components else fixed_components.compute_mixture_moments(mixture.weights)
        w, c = u.transform(*latent.weight_map), z.transform(*latent.working_map)
        return cls(data, w, c, mixture.weights, mixture.values, mixture)

    @property
    def latent(self) -> CurveLatentModel:
        return self.gaussian_mixture.latent

    @property
    def quadrature(self) -> Quadrature:
        return self.gaussian_mixture.quadrature

    @property
    def components(self) -> IndexedGaussian:
        return cast(IndexedGaussian, self.gaussian_mixture.components)

    @property
    def method_description(self) -> str:
        return self.quadrature.describe(", ".join(self.model.free_parameters))

    @property
    def quantile_tolerance(self) -> float:
        return self.quadrature.quantile_tolerance

    def build_design(
        self, functional: LinearFunctional, points: Array, values: ParameterValues
    ) -> tuple[Array, Array]:
        """Rows ([θ,] point, z) and a shift (point, θ) such that the curve is rows · z + shift."""
        columns, offset = self.model.predictor.build_design(functional, points, values)
        return _compose(columns, offset, self.latent.working_map)

    def compute_marginals(self, functional: LinearFunctional, points: Array) -> Mixture:
        rows, shift = self.build_design(functional, points, self.values)
        means, variances = self.components.project_moments(rows)
        means += shift
        return Mixture(self.mixture_weights, means, variances)

    def compute_quantiles(
        self, functional: LinearFunctional, points: Array, probabilities: tuple[float, ...]
    ) -> Array:
        return self._compute_curve_quantiles(functional, points, None, probabilities)

    def compute_forecast_quantiles(
        self, points: Array, sigma: Array, probabilities: tuple[float, ...]
    ) -> Array:
        """Where θ moves the curve by far more than the noise, as in extrapolation, the nodes are too coarse."""
        mixture = self.compute_forecast(points, sigma)
        quantiles = np.array([mixture.compute_quantile(probability) for probability in probabilities])
        if self.latent.has_overlapping_components or self.model.noise.uses_residuals or self._tail_priors:
            return quantiles
        is_coarse = mixture.compute_moments()[1] ** 2 > _MAX_VARIANCE_RATIO * (
            mixture.variances @ mixture.weights
        )
        if is_coarse.any():
            quantiles[:, is_coarse] = self._compute_curve_quantiles(
                "value", points[is_coarse], sigma[is_coarse], probabilities
            )
        return quantiles

    def _compute_curve_quantiles(
        self,
        functional: LinearFunctional,
        points: Array,
        sigma: Array | None,
        probabilities: tuple[float, ...],
    ) -> Array:
        """`sigma` adds the noise of a new observation."""

        def project(chunk: slice, values: ParameterValues, components: IndexedGaussian) -> Projection:
            columns, offset = self.model.predictor.build_term_design(functional, points[chunk], values)
            rows, shift = _compose(columns, offset, self.latent.term_weight_map)
            means, variances = components.project_moments(rows)
            if sigma is None:
                return means + shift, variances if self.model.design.size else None
            return means + shift, variances + self.model.noise.compute_scale_at(
                values, points[chunk], sigma[chunk]
            ) ** 2

        levels, node_count = (
            np.array(probabilities),
            len((self._grid_mixture or self._get_mixture(False)).weights),
        )
        chunks = iter_chunks(len(points), _CHUNK_CELLS // node_count)
        blocks = [self._compute_mixture_quantiles(partial(project, chunk), levels) for chunk in chunks]
        return np.hstack([np.empty((len(levels), 0)), *blocks])

    def compute_weight_quantiles(self, probabilities: Array) -> Array:
        shift, matrix = self.latent.weight_map
        norms = compute_euclidean_norms(matrix)  # the squares of the weights may overflow
        quantiles = self._compute_mixture_quantiles(
            lambda _, components: components.project_moments(matrix / norms[:, None]), probabilities
        )
        return np.asarray(shift + norms * quantiles)

    def compute_parameter_quantiles(
        self, quantity: Callable[[ParameterValues], Array], probabilities: Array
    ) -> Array:
        if rule := self.quadrature.get_grid_rule(is_for_weights=False):
            quantiles, errors = rule.compute_quantiles(quantity(self._grid_values), None, probabilities)
            if (errors < TARGET_ERROR).all():
                return quantiles
        values = self.latent.to_values(self.quadrature.fine_rule[0])
        return self.quadrature.compute_quantiles(quantity(values), probabilities)

    def compute_affine_quantiles(
        self, quantity: Callable[[Array, ParameterValues], Array], probabilities: Array
    ) -> Array:
        """Quantiles of a function from (w, θ) to (quantity, sample), which must be affine in w given θ."""

        def project(values: ParameterValues, components: IndexedGaussian) -> Projection:
            u = components.unwhiten_samples(np.eye(self.model.design.size + 1)[:, 1:])
            means, *others = (
                quantity(self.latent.weight_map.apply(each), values) for each in u.swapaxes(0, 1)
            )
            return means, np.sum((others - means) ** 2, axis=0)

        return self._compute_mixture_quantiles(project, probabilities)

    def _compute_mixture_quantiles(
        self, project: Callable[[ParameterValues, IndexedGaussian], Projection], probabilities: Array
    ) -> Array:
        """From the quadrature's grid where that is accurate, and otherwise from its fine rule."""
        if (rule := self.quadrature.get_grid_rule(is_for_weights=True)) and self._grid_mixture:
            quantiles, errors = rule.compute_quantiles(*project(*self._grid_mixture[1:]), probabilities)
            if (errors < TARGET_ERROR).all():
                return quantiles
        weights, values, components = self._get_mixture(False)
        mixture = Mixture(weights, *project(values, components))
        return np.array([mixture.compute_quantile(probability) for probability in probabilities])

    def draw_samples(self, count: int, resolve_parameters: bool = True) -> CurveSamples:
        weights, values, components = self._get_mixture(resolve_parameters)
        indices, u = resample_systematic(weights, count), draw_even_scores(count, self.model.design.size)
        for chunk in iter_chunks(count, _CHUNK_CELLS // self.latent.component_size):
            u[chunk] = components.select_batch(indices[chunk]).unwhiten(u[chunk])
        term_weights = u if self.latent.term_weight_map is None else self.latent.term_weight_map.apply(u)
        return CurveSamples(
            partial(self.latent.weight_map.apply, u),
            term_weights,
            select_batch(values, indices),
            np.full(count, 1 / count),
        )

    def compute_predictive(self, points: Array, sigma: Array) -> Mixture:
        """The residuals y - Az shift a new observation by shift_y - shift_A z, which is still linear in z."""
        if not self.model.noise.uses_residuals:
            return super().compute_predictive(points, sigma)
        latent = cast(DenseModel, self.latent)
        means, variances = np.empty((2, len(points), len(self.mixture_weights)))
        indices = latent.noise.select_conditioning_rows(points, self.values)
        covariance = self.model.noise.build_covariance(latent.rows[indices])
        row_count = len(indices) if isinstance(latent, WhitenedModel) else len(latent.rows)  # built at each θ
        cell_count = max(len(points), row_count) * (self.model.design.size + 1)
        rows = np.empty((1, 0, 0))
        for chunk in iter_chunks(len(self.mixture_weights), 2**17 // cell_count):
            values = select_batch(self.values, chunk)
            if rows.ndim == 3:  # otherwise they do not depend on θ
                rows, curve = self.build_design("value", points, values)
            matrix = latent.build_matrix(values)[..., indices, :]
            shift, scale = map(np.asarray, covariance.predict_noise(matrix, values, points, sigma))
            mean, variance = self.components.select_batch(chunk).project_moments(rows - shift[..., :-1])
            means[:, chunk], variances[:, chunk] = curve + mean + shift[..., -1].T, variance + scale**2
        return Mixture(self.mixture_weights, means, variances)

    def compute_effective_parameters(self) -> float:
        """γ (PRML 3.91): the number of weights, minus the fraction of each that the prior determines."""
        variances = self.components.project_moments(self.latent.prior.rows)[1]
        is_penalized = self.model.weight_prior.is_penalized
        prior_fractions = is_penalized @ variances * self.values["alpha"] + ~is_penalized @ variances
        return max(float(self.model.design.size - prior_fractions @ self.mixture_weights), 0.0)

    def estimate_leave_one_out(self) -> LooEstimate:
        return self.latent.estimate_leave_one_out(
            self.data, self.components, self.values, self.mixture_weights
        )

    def _get_mixture(self, resolve_parameters: bool) -> FixedMixture:
        is_fine = resolve_parameters or not self.latent.has_overlapping_components
        return self._fine_mixture if is_fine else self._node_mixture

    @cached_property
    def _grid_values(self) -> ParameterValues:
        rule = self.quadrature.get_grid_rule(is_for_weights=False)
        return {} if rule is None else self.latent.to_values(rule.points)

    @cached_property
    def _grid_mixture(self) -> FixedMixture | None:
        if (rule := self.quadrature.get_grid_rule(is_for_weights=True)) is None:
            return None
        values = self.latent.to_values(rule.points)
        with np.errstate(all="ignore"):
            components = self.latent.to_fixed_coordinates(self.latent.compute_conditional(values), values)
        return FixedMixture(rule.weights.ravel(), values, components)

    @cached_property
    def _node_mixture(self) -> FixedMixture:
        return FixedMixture(
            self.mixture_weights, self.values, self.latent.to_fixed_coordinates(self.components, self.values)
        )

    @cached_property
    def _fine_mixture(self) -> FixedMixture:
        """The mixture over the quadrature's fine rule, resampled if that is very large."""
        points, weights = self.quadrature.fine_rule
        max_count = max(
            min(_MAX_FINE_CELLS // self.latent.component_size, _MAX_FINE_POINTS), len(self.mixture_weights)
        )
        if len(weights) > max_count:
            indices, counts = np.unique(resample_systematic(weights, max_count), return_counts=True)
            points, weights = points[indices], counts / max_count
        components = self.latent.refine_conditional(
            self.quadrature.nodes, self._node_mixture.components, points
        )
        return FixedMixture(weights, self.latent.to_values(points), components)


def _compose(columns: Array, offset: Array, inner: AffineMap | None) -> tuple[Array, Array]:
    """The rows and the shift (point, θ) of columns · inner(v) + offset, as a function of v."""
    if inner is None:
        return columns, offset.T
    flat = columns.reshape(math.prod(columns.shape[:-1]), columns.shape[-1])
    shift = (flat @ inner.shift).reshape(offset.shape) + offset
    return (flat @ inner.matrix).reshape(columns.shape), np.atleast_2d(shift).T
