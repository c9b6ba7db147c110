"""Fixed columns under uniform Gaussian noise: an R factor of the rows, diagonalized over a grid of α and β."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from truecurve.common.arrays import Array, iter_chunks
from truecurve.common.schema import stored
from truecurve.inference.integration.result import MAX_USABLE_ERROR
from truecurve.inference.latent.approximation import GaussianApproximation, JointSearch, LocalMode
from truecurve.inference.latent.grid_maximization import find_evidence_maximum, find_marginal_mode
from truecurve.inference.latent.loo_estimate import LooEstimate
from truecurve.inference.latent.model import WhitenedModel
from truecurve.inference.latent.precision_grid import PrecisionGrid
from truecurve.inference.linalg.batched_gaussian import IndexedGaussian
from truecurve.inference.linalg.diagonal import DiagonalGaussians, solve_diagonal
from truecurve.inference.linalg.whitening import build_whitening
from truecurve.models.numeric_model import NumericModel
from truecurve.models.predictor import Evaluator
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.summary import DataSummary

_MAX_LOG_RATIO = 200.0  # of a precision to its reference value in the whitening
_EDGE_WEIGHT = 1e-8  # nodes with less posterior mass than this count as at the edge of the grid
_SEARCH_SD = 3.0  # in sds of the approximation; more distant modes come from the search in `irls`
_MIN_ROWS_PER_WEIGHT = 10  # from this ratio, if that search finds one mode, it is taken to be unique


@stored("DiagonalModel", "model", "grid", "weight_modes")
@dataclass(frozen=True, eq=False)
class DiagonalModel(WhitenedModel):
    """`grid` is the posterior of α and β. Under reweighted rows, `weight_modes` is not empty."""

    model: NumericModel
    grid: PrecisionGrid
    weight_modes: tuple[LocalMode, ...] = ()

    def __post_init__(self) -> None:
        whitening = self.grid.whitening
        if self.weight_modes:  # a proposal omits the coupled prior rows, which cost more than they gain
            whitening = replace(whitening, coupled_prior=whitening.coupled_prior[:0])
        vars(self).update(whitening=whitening)

    @property
    def component_size(self) -> int:
        return self.model.design.size

    def to_values(self, points: Array) -> ParameterValues:
        return dict(zip(self.model.precisions, self.grid.to_precisions(points.T), strict=True))

    def compute_conditional(self, values: ParameterValues) -> DiagonalGaussians:
        log_ratios = np.log([values["alpha"] / self.whitening.alpha, values["beta"] / self.whitening.beta])
        return solve_diagonal(self.whitening, *log_ratios.clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO))

    def integrate(self) -> PrecisionGrid:
        if self.grid.error > MAX_USABLE_ERROR:
            raise ValueError(
                f"Quadrature over alpha and beta did not converge: error={self.grid.error:.2g} exceeds "
                f"{MAX_USABLE_ERROR}. Pass a fixed alpha or beta."
            )
        return self.grid

    def maximize_evidence(self) -> Self:
        """The model with α and β fixed at the maximum of the evidence."""
        return replace(self, grid=PrecisionGrid.from_point(self.whitening, find_evidence_maximum(self.grid)))

    def estimate_leave_one_out(
        self, data: DataSummary, conditional: IndexedGaussian, values: ParameterValues, mixture_weights: Array
    ) -> LooEstimate:
        """With residual r and leverage h, a left-out row has residual r/(1 - h) and variance 1/(β(1 - h)).

        A row is unreliable if its mean has weight at the edge of the grid, as for a far outlier, or if h is near 1.
        """
        log_densities, is_reliable = np.empty(len(data.sample_rows)), np.empty(len(data.sample_rows), bool)
        (columns, t, scale), log_weights = _decorrelate_rows(data), np.log(mixture_weights)
        for chunk in iter_chunks(len(t), 2**15 // len(mixture_weights)):
            means, variances = conditional.project_moments(columns[chunk] @ self.whitening.root)
            precision = values["beta"] / scale[chunk, None] ** 2
            residuals = (t[chunk] - columns[chunk] @ self.whitening.centre)[:, None] - means
            complement = np.maximum(1 - precision * variances, 1e-300)
            squares = precision * (residuals**2 / complement + self.model.level.variance_floor)
            log_terms = log_weights + (squares - np.log(precision * complement / (2 * np.pi))) / 2
            log_max = log_terms.max(axis=1)
            terms = np.exp(log_terms - log_max[:, None])
            total = terms.sum(axis=1)
            log_densities[chunk] = -log_max - np.log(total)
            unresolved = terms @ (mixture_weights < _EDGE_WEIGHT) + (terms * (complement < 1e-8)).sum(axis=1)
            is_reliable[chunk] = ~(unresolved > 1e-5 * total)
        return LooEstimate(log_densities, is_reliable)

    def build_approximation(self, data: DataSummary, at_mode: bool) -> GaussianApproximation:
        grid, whitening = self.grid, self.grid.whitening
        log_ratios = find_marginal_mode(grid) if at_mode else grid.mean_log_ratios
        values, covariance = self._compute_parameter_moments(log_ratios)
        if whitening.model.free_parameters:
            whitening = build_whitening(whitening.model, whitening.reduction, values["alpha"], values["beta"])
        if not self.weight_modes:
            return GaussianApproximation(whitening, values, covariance, rows=None)
        start = self.weight_modes[0].c, {"beta": self.weight_modes[0].beta}
        return GaussianApproximation(whitening, values, covariance, data.all_rows, start, self.weight_modes)

    def plan_joint_search(self, row_count: int) -> JointSearch:
        space, whitening, modes = self.model.space, self.whitening, self.weight_modes
        centre, covariance = self._compute_parameter_moments(self.grid.mean_log_ratios)
        origin, sds = space.to_coordinates(centre), _SEARCH_SD * np.sqrt(np.diag(covariance))
        values = {name: np.full(len(modes), value) for name, value in centre.items()}
        values["beta"] = np.array([mode.beta for mode in modes])
        z = np.linalg.solve(whitening.root, np.transpose([mode.c - whitening.centre for mode in modes])).T
        starts = np.column_stack([self.compute_conditional(values).whiten(z), space.to_coordinates(values)])
        is_unimodal = len(modes) == 1 and row_count >= _MIN_ROWS_PER_WEIGHT * len(whitening.centre)
        is_exhaustive = is_unimodal and "alpha" not in space.free
        return JointSearch(
            _SEARCH_SD, lambda scores: origin + sds * scores, starts, 0.5 + row_count / 100, is_exhaustive
        )

    def build_row_evaluator(self, x: Array) -> tuple[Array, Evaluator]:
        """Return (baseline, evaluate): the curve at x is baseline + evaluate(z, values), as (θ, row)."""
        columns = self.model.design.compute_columns(x)
        transposed = (columns @ self.whitening.root).T
        return columns @ self.whitening.centre, partial(_multiply_columns, transposed)

    def to_weights(self, z: Array, values: ParameterValues) -> Array:
        return self.weight_map.apply(z)

    def _compute_parameter_moments(self, log_ratios: Array) -> tuple[ParameterValues, Array]:
        """θ at these (log a, log b), and its covariance. The likelihood's other free parameters follow their priors."""
        model = self.model
        indices = [index for index, name in enumerate(model.precisions) if name in model.free_parameters]
        values, covariance = self.to_values(log_ratios), self.grid.covariance[np.ix_(indices, indices)]
        for name, parameter in list(model.free_parameters.items())[len(indices) :]:
            low, median, high = parameter.normal_to_coordinate(np.array([-1.0, 0.0, 1.0]))
            values[name] = parameter.to_value(median)
            covariance = block_diag(covariance, ((high - low) / 2) ** 2)
        return model.space.add_fixed(values, ()), covariance


def _multiply_columns(transposed: Array, z: Array, _: ParameterValues) -> Array:
    return np.asarray(z @ transposed)


def _decorrelate_rows(data: DataSummary) -> tuple[Array, Array, Array]:
    """Each retained row's columns, t and error bar, conditional on the other rows' noise."""
    rows, model = data.sample_rows, data.model
    matrix = (
        np.column_stack([model.design.compute_columns(rows.x.values), rows.t]) / rows.noise_scale[:, None]
    )
    (solved,), (diagonal,) = model.noise.build_covariance(rows).apply_precision(matrix, {"beta": np.ones(1)})
    solved *= (rows.noise_scale / diagonal)[:, None]
    return solved[:, :-1], solved[:, -1], rows.noise_scale / np.sqrt(diagonal)
