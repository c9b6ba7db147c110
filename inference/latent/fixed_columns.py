"""The dense model in which only the noise depends on θ, so that Gram matrices can be tabulated."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.common.schema import stored
from truecurve.common.threads import map_in_threads
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.mapped import integrate_mapped
from truecurve.inference.integration.modes import find_modes
from truecurve.inference.integration.result import MAX_TRUSTED_ERROR, TARGET_ERROR, PosteriorIntegral
from truecurve.inference.latent.approximation import GaussianApproximation
from truecurve.inference.latent.dense import MAX_INTEGRATED_WEIGHTS, DenseModel
from truecurve.inference.latent.model import WhitenedModel
from truecurve.inference.latent.noise_map import apply_noise_map, build_noise_map
from truecurve.inference.latent.precision_grid import integrate_precisions
from truecurve.inference.latent.quadrature import IntegralQuadrature, SampledQuadrature
from truecurve.inference.latent.series_coordinates import (
    fit_sheared_transform,
    has_sheared_coordinates,
    shear_coordinates,
)
from truecurve.inference.linalg.dense import (
    DenseGaussians,
    compute_cholesky,
    concatenate_gaussians,
    solve_augmented,
)
from truecurve.inference.linalg.whitening import Whitening, build_whitening
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.gaussian import ConstantNoise
from truecurve.models.likelihoods.gram import Gram
from truecurve.models.numeric_model import NumericModel
from truecurve.models.priors.prior import FreeParameter, ParameterValues, get_batch_size, select_batch
from truecurve.models.pymc.triangular_map import TriangularMap
from truecurve.models.summary import DataSummary

_SEARCH_SDS = 3.0  # the search scale of α and β, in their sds under uniform noise, plus _SEARCH_MARGIN
_SEARCH_MARGIN = 1.0
_MIN_TABULATED_DOF = 3  # with fewer, the residual can vanish, and a table's error would replace it
_BATCH_CELLS = 2**18  # within the processor's cache
_MIN_BATCH_SIZE = 64  # enough to amortize a table lookup


@stored("FixedColumnsModel", "model", "rows", "whitening", "precision_moments", "is_tabulated")
@dataclass(frozen=True, eq=False)
class FixedColumnsModel(WhitenedModel, DenseModel):
    """`whitening` is that of the posterior under uniform noise, so the columns of A are nearly orthonormal.

    :param precision_moments: The means and then the sds of the coordinates of α and β, under uniform noise.
    :param is_tabulated: Whether to tabulate the Gram matrices, which is faster only for thousands of θ.
    """

    model: NumericModel
    rows: Rows
    whitening: Whitening
    precision_moments: Array
    is_tabulated: bool

    @classmethod
    def from_data(cls, data: DataSummary, tabulate: bool = True) -> Self:
        grid = integrate_precisions(replace(data.model, noise=ConstantNoise()), data.reduction)
        whitening = build_whitening(grid.whitening.model, data.reduction, *grid.central_precisions)
        moments = np.array([grid.points @ grid.weights, np.sqrt(np.diag(grid.covariance))])
        max_size = min(MAX_INTEGRATED_WEIGHTS, len(data.all_rows) - _MIN_TABULATED_DOF)
        is_tabulated = tabulate and len(whitening.centre) <= max_size
        return cls(data.model, data.all_rows, whitening, moments, is_tabulated)

    @cached_property
    def gram(self) -> Gram:
        gram = self.noise.build_gram(self._matrix)
        return gram.tabulate() if self.is_tabulated else gram

    def build_matrix(self, values: ParameterValues) -> Array:
        return self._matrix

    def compute_log_evidence(self, values: ParameterValues) -> Array:
        return np.concatenate(self._map_factors(lambda _, log_evidence: log_evidence, values))

    def compute_conditional(self, values: ParameterValues) -> DenseGaussians:
        return concatenate_gaussians(self._map_factors(lambda lower, _: solve_augmented(lower), values))

    def build_density(self) -> Density:
        parameters = self.model.free_parameters
        moments = dict(zip(self.model.precisions, self.precision_moments.T, strict=True))

        def to_coordinate(parameter: FreeParameter, scores: Array) -> Array:
            if parameter.name not in moments:
                return parameter.normal_to_coordinate(scores)
            mean, sd = moments[parameter.name]
            return np.asarray(mean + (_SEARCH_SDS * sd + _SEARCH_MARGIN) * scores)

        def from_normal(scores: Array) -> Array:
            return np.column_stack(
                [scores[:, :0], *map(to_coordinate, parameters.values(), scores.T, strict=True)]
            )

        starts = from_normal(np.zeros((1, len(parameters))))
        cost = 1 + self.gram.cost + self.component_size / 120
        return Density(tuple(parameters), self.compute_log_density, from_normal, starts, cost)

    def integrate(self) -> SampledQuadrature:
        """Through a tabulated map where the noise allows one, and otherwise by the general integrator."""
        integral = self._integrate_mapped(TARGET_ERROR)
        return super().integrate() if integral is None else IntegralQuadrature(integral)

    def build_approximation(self, data: DataSummary, at_mode: bool) -> GaussianApproximation:
        position, root, warps, transport = np.empty(0), np.empty((0, 0)), {}, {}
        if integral := self._integrate_mapped(MAX_TRUSTED_ERROR):
            position, root = integral.modes[0].position, integral.modes[0].root
            transport = {} if at_mode else self._noise_map
        elif has_sheared_coordinates(self.model) and not at_mode:
            transform = fit_sheared_transform(self.model, self.build_density())
            position, root = shear_coordinates(self.model, transform.position, 1), transform.root
            warps = dict(zip(self.model.free_parameters, transform.warps, strict=False))
        elif self.model.free_parameters:
            main_mode = find_modes(self.build_density())[0]
            position, root = main_mode.position, main_mode.root
        values = self.to_values(position)
        return GaussianApproximation(
            self.compute_whitening(values),
            values,
            root @ root.T,
            self.rows,
            warps=warps,
            triangular_map=transport,
        )

    @cached_property
    def _noise_map(self) -> TriangularMap:
        """Empty if the model has none."""
        if self.model.noise.is_independent or not self.is_tabulated:
            return {}
        return build_noise_map(self.model, self.gram, self.prior, len(self.rows), self.whitening.alpha)

    def _integrate_mapped(self, target_error: float) -> PosteriorIntegral | None:
        if not self._noise_map:
            return None
        return integrate_mapped(
            self.build_density(), partial(apply_noise_map, self.model, self._noise_map), target_error
        )

    @cached_property
    def _matrix(self) -> Array:
        columns = self.model.design.compute_columns(self.rows.x.values)
        matrix = np.column_stack(
            [columns @ self.whitening.root, self.rows.t - columns @ self.whitening.centre]
        )
        return np.asarray(matrix / self.rows.noise_scale[:, None])

    def _map_factors[T](self, function: Callable[[Array, Array], T], values: ParameterValues) -> list[T]:
        """Apply `function` to the augmented Cholesky factors and log p(t | θ) of each batch of θ."""
        compute_gram, batch_size = self.gram, max(_BATCH_CELLS // self._matrix.shape[1] ** 2, _MIN_BATCH_SIZE)

        def factorize(chunk: slice) -> T:
            batch = select_batch(values, chunk)
            gram, log_det = compute_gram(batch)
            gram += self._compute_prior_gram(batch)
            lower = compute_cholesky(gram)
            return function(lower, self._extract_log_evidence(lower, log_det, batch))

        return map_in_threads(factorize, list(iter_chunks(get_batch_size(values), batch_size)))
