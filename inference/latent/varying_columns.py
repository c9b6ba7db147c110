"""The dense model in which the columns depend on θ."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.common.schema import stored
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.modes import Mode, find_modes
from truecurve.inference.integration.product_grid import MAX_PRODUCT_DIMENSION, build_product_grid
from truecurve.inference.latent.approximation import GaussianApproximation, JointSearch
from truecurve.inference.latent.dense import DenseModel
from truecurve.inference.latent.grid_quadrature import GridQuadrature
from truecurve.inference.latent.interpolation import interpolate_gaussians
from truecurve.inference.latent.nonlinear_approximation import build_nonlinear_approximation
from truecurve.inference.latent.nonlinear_starts import build_starts, has_equivalent_modes
from truecurve.inference.latent.quadrature import Rule, SampledQuadrature
from truecurve.inference.linalg.batched_gaussian import IndexedGaussian
from truecurve.inference.linalg.dense import (
    DenseGaussians,
    compute_cholesky,
    concatenate_gaussians,
    solve_augmented,
)
from truecurve.inference.linalg.generalized_svd import LeastSquaresBlock
from truecurve.inference.linalg.moments import AffineMap
from truecurve.inference.optimization.search import Optima
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.models.bound import BoundModel
from truecurve.models.data.reduction import compute_r_factor
from truecurve.models.data.rows import Rows
from truecurve.models.nonlinear.columns import CHUNK_ELEMENTS, get_nonlinear_mask
from truecurve.models.nonlinear.curves import evaluate_working_columns
from truecurve.models.nonlinear.exchangeability import sort_components
from truecurve.models.nonlinear.surrogate import interpolate_row_sums
from truecurve.models.nonlinear.user_formula import compute_function_cost, list_started_terms
from truecurve.models.nonlinear.weight_map import from_user_weights, map_design_rows, to_user_weights
from truecurve.models.predictor import Evaluator
from truecurve.models.priors.prior import ParameterValues, find_runs, get_batch_size, select_batch
from truecurve.models.summary import DataSummary

_GRAM_CELLS = 2**18
_MAX_ONE_PASS_SQUARES = 1e8  # χ² without the nonlinear terms; above it, rounding error masks the residuals
_NOISE_SEARCH_SD = 1.0  # in log β, about that of the best curve
_WEIGHT_SEARCH_SD = 2.0  # in sds of the weights given θ
_CELL_COST = 0.008  # microseconds for a row of a varying column
_POINTS_PER_GRAM = 20  # values of β on a grid
_MIN_PRECISION = 1.0  # of a coordinate: about that of its prior
_MIN_INTERPOLATED_CELLS = 2**20  # θ x rows


@stored("VaryingColumnsModel", "model", "rows", "t", "centre", "root", "starts")
@dataclass(frozen=True, eq=False)
class VaryingColumnsModel(DenseModel):
    """z holds the whitened weights of the fixed columns, and then those of the others. u is the term weights.

    :param t: That of `rows`, as (1, row).
    :param starts: Coordinates of θ, with the best first.
    """

    model: BoundModel
    rows: Rows
    t: Array
    centre: Array
    root: Array
    starts: Array

    has_overlapping_components = False  # given θ, the curve may be known far better than θ is

    @classmethod
    def from_optima(cls, model: BoundModel, rows: Rows, optima: Optima) -> Self:
        """For the one curve in `rows`, with starts at its least-squares `optima`."""
        design, prior = model.design, model.weight_prior
        starts = build_starts(VariableProjection(model, rows), optima)
        values, is_fixed = model.space.to_values(starts[0]), ~get_nonlinear_mask(design)
        data_rows = (
            np.column_stack([design.compute_columns(rows.x.values)[:, is_fixed], rows.t])
            / rows.noise_scale[:, None]
        )
        prior_rows = np.column_stack([prior.matrix[:, is_fixed], prior.target])[is_fixed]
        prior_scales = np.sqrt(values["alpha"] ** prior.is_penalized)[is_fixed, None]
        r_factor = compute_r_factor(
            np.vstack([np.sqrt(values["beta"]) * data_rows, prior_scales * prior_rows])
        )
        identity = np.eye(design.size)
        fixed_root = identity[:, is_fixed] @ np.linalg.inv(r_factor[:-1, :-1])
        centre, root = fixed_root @ r_factor[:-1, -1], np.column_stack([fixed_root, identity[:, ~is_fixed]])
        return cls(model, rows, rows.t[None], centre, root, starts)

    @property
    def working_map(self) -> AffineMap:
        return AffineMap(self.centre, self.root)

    @property
    def term_weight_map(self) -> None:
        return None

    @property
    def weight_map(self) -> AffineMap:
        return AffineMap(np.zeros(len(self.centre)), self.model.design.weight_transform)

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root).logabsdet)

    @cached_property
    def prior(self) -> LeastSquaresBlock:
        return LeastSquaresBlock(
            self.model.weight_prior.matrix, self.model.weight_prior.target
        ).reparameterize(self.centre, self.root)

    @cached_property
    def targets(self) -> Array:
        """The residuals of each curve's t at `centre`, divided by the error bars."""
        return np.asarray(
            (self.t - self.model.design.compute_columns(self.rows.x.values) @ self.centre)
            / self.rows.noise_scale
        )

    def build_matrix(self, values: ParameterValues) -> Array:
        return self._stack_columns(self._build_varying_columns(values), get_batch_size(values))

    def compute_log_evidence(self, values: ParameterValues) -> Array:
        return np.concatenate([log_evidence for _, _, log_evidence in self._factorize(values)])

    def compute_conditional(self, values: ParameterValues) -> DenseGaussians:
        batches = [(origin, solve_augmented(lower)) for origin, lower, _ in self._factorize(values)]
        return concatenate_gaussians([replace(batch, mean=origin + batch.mean) for origin, batch in batches])

    def to_fixed_coordinates(self, conditional: IndexedGaussian, values: ParameterValues) -> DenseGaussians:
        assert isinstance(conditional, DenseGaussians)
        distinct, indices = find_runs(values, self.model.curve_parameters)
        identity = np.broadcast_to(np.eye(len(self.centre)), (get_batch_size(distinct), *self.root.shape))
        matrices, shift = map_design_rows(self.model.design, identity, distinct)
        return conditional.transform(
            (shift + matrices @ self.centre)[indices], (matrices @ self.root)[indices]
        )

    def refine_conditional(self, nodes: Rule, conditional: IndexedGaussian, points: Array) -> IndexedGaussian:
        assert isinstance(conditional, DenseGaussians)
        if not len(self.centre):
            return conditional.select_batch(np.zeros(len(points), int))
        cell_count = len(self.rows) + compute_function_cost(self.model.design) / _CELL_COST
        is_expensive = len(points) * cell_count > _MIN_INTERPOLATED_CELLS and points.size
        interpolated = interpolate_gaussians(*nodes, conditional, points) if is_expensive else None
        return interpolated or super().refine_conditional(nodes, conditional, points)

    def to_weights(self, z: Array, values: ParameterValues) -> Array:
        return to_user_weights(self.model.design, self.working_map.apply(z), values)

    def to_latent_samples(
        self, w: Array, c: Array | None, values: ParameterValues
    ) -> tuple[Array, Array, ParameterValues]:
        values, (w,) = sort_components(self.model.design, values, w)
        c = from_user_weights(self.model.design, w, values)
        return w, np.linalg.solve(self.root, (c - self.centre).T).T, values

    def build_row_evaluator(self, x: Array) -> tuple[float, Evaluator]:
        """Return (baseline, evaluate): the curve at x is baseline + evaluate(z, values), as (θ, row)."""
        return 0.0, partial(self._evaluate_curves, x)

    def _evaluate_curves(self, x: Array, z: Array, values: ParameterValues) -> Array:
        return self.model.predictor.evaluate("value", x, self.working_map.apply(z), values).T

    def build_density(self) -> Density:
        model, size = self.model, len(self.centre)

        def from_normal(scores: Array) -> Array:
            columns = {
                name: best + _NOISE_SEARCH_SD * column
                if name == "beta"
                else parameter.normal_to_coordinate(column)
                for (name, parameter), column, best in zip(
                    model.free_parameters.items(), scores.T, self.starts[0], strict=True
                )
            }
            return np.column_stack([scores[:, :0], *sort_components(model.design, columns)[0].values()])

        column_cost = 1 + size - self._fixed_columns.shape[1] if self._has_uniform_noise else 3 * (1 + size)
        cost = (
            0.5
            + _CELL_COST * len(self.rows) * column_cost
            + size**2 / 120
            + compute_function_cost(model.design)
        )
        # If the posterior depends on least squares alone, a unique optimum makes a further mode search redundant.
        is_uniform = model.noise.is_uniform and not model.noise.parameters
        is_least_squares = is_uniform and model.noise.is_conjugate and "alpha" not in model.free_parameters
        is_exhaustive = len(self.starts) == 1 and is_least_squares and not has_equivalent_modes(model.design)
        is_exhaustive |= is_least_squares and bool(list_started_terms(model.design))
        return Density(
            tuple(model.free_parameters),
            self.compute_log_density,
            from_normal,
            self.starts,
            cost,
            is_exhaustive,
        )

    def integrate(self) -> SampledQuadrature:
        """On a grid if θ has few dimensions and one mode, and otherwise by the general integrator."""
        density = self.build_density()
        if (
            0 < density.dimension <= MAX_PRODUCT_DIMENSION
            and len(self.starts) == 1
            and self.model.curve_parameters
        ):
            modes = [self._approximate_mode()] if density.has_exhaustive_starts else find_modes(density)
            points_per_cost = _POINTS_PER_GRAM if self.has_leading_scale else 1
            if len(modes) == 1 and (grid := build_product_grid(density, modes[0], points_per_cost)):
                return GridQuadrature(self, grid, grid.error)
        return super().integrate()

    def _approximate_mode(self) -> Mode:
        """The least-squares optimum, with the Gauss-Newton covariance of θ and the variance 2 / dof of log β."""
        (start,), count = self.starts, len(self.model.curve_parameters)
        with np.errstate(all="ignore"):
            gram = VariableProjection(self.model, self.rows).compute_jacobian_gram(start[-count:])
        dof = max(len(self.rows) - len(self.centre) - count, 1)
        precision = np.eye(len(start)) * dof / 2
        precision[-count:, -count:] = self.to_values(start)["beta"] * gram
        variances, axes = np.linalg.eigh(np.nan_to_num(precision, posinf=0, neginf=0))
        return Mode(start, axes / np.sqrt(variances.clip(_MIN_PRECISION)), log_density=np.nan, mass=1.0)

    def plan_joint_search(self, row_count: int) -> JointSearch:
        density, starts = self.build_density(), np.pad(self.starts, ((0, 0), (len(self.centre), 0)))
        return JointSearch(
            _WEIGHT_SEARCH_SD, density.from_normal, starts, 2 * density.cost + row_count / 100, False
        )

    def build_approximation(self, data: DataSummary, at_mode: bool) -> GaussianApproximation:
        return build_nonlinear_approximation(self, data, at_mode, self.build_density())

    def _factorize(self, values: ParameterValues) -> Iterator[tuple[Array, Array, Array]]:
        """For each batch of θ: an origin in z, the Cholesky factor of the problem about it, and log p(t | θ)."""
        size = len(self.centre)
        for chunk in iter_chunks(get_batch_size(values), _GRAM_CELLS // (size + 1) ** 2):
            batch = select_batch(values, chunk)
            (gram, log_det), prior_gram = self._compute_distinct_grams(batch), self._compute_prior_gram(batch)
            lower, origin = compute_cholesky(gram + prior_gram), np.zeros((len(gram), size))
            if size and self._needs_second_pass:
                origin, shift = solve_augmented(lower).mean, np.tile(np.eye(size + 1), (len(gram), 1, 1))
                shift[:, :-1, -1] = -origin
                lower = compute_cholesky(self._compute_gram(batch, origin)[0] + shift.mT @ prior_gram @ shift)
            yield origin, lower, self._extract_log_evidence(lower, log_det, batch)

    def _compute_distinct_grams(self, values: ParameterValues) -> tuple[Array, Array]:
        """`_compute_gram`, with one pass over the rows for consecutive θ that differ only in α and β."""
        if not self._has_uniform_noise:
            return self._compute_gram(values, None)
        distinct, indices = find_runs(values, values.keys() - self.model.precisions.keys())
        unit_precisions = dict.fromkeys(("alpha", "beta"), np.ones(get_batch_size(distinct)))
        gram = interpolate_row_sums(
            lambda batch: self._compute_gram(batch, None)[0], distinct | unit_precisions, len(self.rows)
        )
        return gram[indices] * values["beta"][:, None, None], -len(self.rows) * np.log(values["beta"])

    def _compute_gram(self, values: ParameterValues, origin: Array | None) -> tuple[Array, Array]:
        """MᵀΣ⁻¹M for M = [A | y - A · origin], and log det Σ."""
        row_count, fixed_count = self._fixed_columns.shape
        batch_size, width = get_batch_size(values), self.model.design.size + 1
        gram, log_det = np.empty((batch_size, width, width)), -row_count * np.log(values["beta"])
        gram[:, :fixed_count, :fixed_count] = self._fixed_gram
        for chunk in iter_chunks(batch_size, CHUNK_ELEMENTS // row_count):
            batch, block = select_batch(values, chunk), gram[chunk]
            varying = self._build_varying_columns(batch)
            if origin is not None:
                terms = zip(origin[chunk, fixed_count:].T, varying, strict=False)
                fitted = origin[chunk, :fixed_count] @ self._fixed_columns.T + sum(
                    weight[:, None] * column for weight, column in terms
                )
                varying[-1] = varying[-1] - fitted
            if not self._has_uniform_noise:
                block[:], log_det[chunk] = self.noise.compute_grams(
                    self._stack_columns(varying, len(block)), batch
                )
                continue
            for (i, left), (j, right) in combinations_with_replacement(enumerate(varying, fixed_count), 2):
                block[:, i, j] = block[:, j, i] = np.vecdot(left, right)
            for i, column in enumerate(varying, fixed_count):
                block[:, i, :fixed_count] = block[:, :fixed_count, i] = column @ self._fixed_columns
        return gram * values["beta"][:, None, None] if self._has_uniform_noise else gram, log_det

    def _build_varying_columns(self, values: ParameterValues) -> list[Array]:
        """The columns that depend on θ and then y, each divided by the error bars."""
        rows, target = self.rows, self.targets[0]
        columns, offset = evaluate_working_columns(self.model.design, rows.x.values, values)
        columns = columns if rows.sigma is None else [column / rows.sigma for column in columns]
        return [*columns, target if offset is None else target - offset / rows.noise_scale]

    def _stack_columns(self, varying_columns: list[Array], batch_size: int) -> Array:
        matrix = np.empty((batch_size, len(self.rows), len(self.centre) + 1))
        fixed_count = len(self._fixed_gram)
        matrix[..., :fixed_count] = self._fixed_columns
        for index, column in enumerate(varying_columns, fixed_count):
            matrix[..., index] = column
        return matrix

    @cached_property
    def _needs_second_pass(self) -> bool:
        squares = np.vecdot(self.targets, self.targets).max()
        return bool(self.to_values(self.starts[0])["beta"] * squares > _MAX_ONE_PASS_SQUARES)

    @cached_property
    def _fixed_columns(self) -> Array:
        """The columns of A that do not depend on θ."""
        columns = self.model.design.compute_columns(self.rows.x.values) / self.rows.noise_scale[:, None]
        return np.asarray(columns @ self.root[:, : np.count_nonzero(~get_nonlinear_mask(self.model.design))])

    @cached_property
    def _fixed_gram(self) -> Array:
        return np.asarray(self._fixed_columns.T @ self._fixed_columns)
