"""Least squares over the nonlinear parameters, with the weights projected out (Golub and Pereyra 1973)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from truecurve.common.arrays import Array, compute_euclidean_norms, iter_chunks
from truecurve.inference.optimization.levenberg_marquardt import (
    LeastSquaresProblem,
    compute_jacobian,
    minimize_rss,
    run_newton,
    sum_squares,
)
from truecurve.models.bases.term import Term
from truecurve.models.bound import BoundModel
from truecurve.models.data.rows import Rows
from truecurve.models.nonlinear.columns import (
    CHUNK_ELEMENTS,
    evaluate_term_columns,
    get_nonlinear_mask,
    list_nonlinear_terms,
)
from truecurve.models.nonlinear.curves import build_term_matrices
from truecurve.models.nonlinear.exchangeability import sort_components
from truecurve.models.nonlinear.term import NonlinearTerm
from truecurve.models.priors.prior import FreeParameter, ParameterValues

_RANK_TOLERANCE = 1e-11  # fraction of a column's norm that must remain after orthogonalization
_RELATIVE_ROUNDING = 1e-14  # rounding error of the residuals, relative to ‖t‖


@dataclass(frozen=True, eq=False)
class VariableProjection:
    """A point holds the unconstrained coordinates of the nonlinear parameters. Rows are whitened.

    :param held_columns: Further fixed columns, each with a value for every row.
    """

    model: BoundModel
    rows: Rows
    held_columns: tuple[Array, ...] = field(default=(), kw_only=True)

    @property
    def free_parameters(self) -> dict[str, FreeParameter]:
        return self.model.curve_parameters

    def restrict(
        self, terms: Sequence[Term], held_terms: Sequence[NonlinearTerm], point: Array
    ) -> VariableProjection:
        """The problem in the parameters of `terms` alone. `held_terms` keep those of `point`, and have free
        coefficients. Any other nonlinear term is left out."""
        design, values, t = self.model.design, self.to_values(point[None]), self.rows.t
        held_columns: list[Array] = []
        for term in held_terms:
            columns = [
                np.nan_to_num(column.ravel())
                for column in term.evaluate_functional("value", self.rows.x.values, values)
            ]
            held_columns, t = held_columns + columns[: len(term.labels)], t - sum(columns[len(term.labels) :])
        retained = tuple(
            term for term in design.terms if term in terms or not isinstance(term, NonlinearTerm)
        )
        design = replace(
            design, terms=retained, part_indices=(0,) * len(retained), inner_product=None, prior_ids=()
        )
        return VariableProjection(
            replace(self.model, design=design), replace(self.rows, t=t), held_columns=tuple(held_columns)
        )

    def thin_rows(self, stride: int) -> VariableProjection:
        held_columns = tuple(column[::stride] for column in self.held_columns)
        return VariableProjection(self.model, self.rows[::stride], held_columns=held_columns)

    def to_values(self, points: Array) -> ParameterValues:
        parameters = zip(self.free_parameters.items(), points.T, strict=True)
        values = {name: parameter.to_value(coordinate) for (name, parameter), coordinate in parameters}
        return self.model.space.add_fixed(values | {"beta": np.ones(len(points))}, (len(points),))

    def sort_terms(self, points: Array) -> Array:
        """The same points, with exchangeable terms sorted."""
        ordered = sort_components(self.model.design, dict(zip(self.free_parameters, points.T, strict=True)))[
            0
        ]
        return np.reshape(list(ordered.values()), (-1, len(points))).T

    def compute_residuals(self, points: Array) -> Array:
        """The residuals of the linear fit at each point, as (point, row), by Gram-Schmidt."""
        chunks = iter_chunks(len(points), CHUNK_ELEMENTS // len(self.rows))
        return np.concatenate([self._evaluate_chunk(points[chunk]) for chunk in chunks])

    def compute_rss(self, points: Array) -> Array:
        """The residual sum of squares at each point; infinite where the curve is undefined."""
        chunks = iter_chunks(len(points), CHUNK_ELEMENTS // len(self.rows))
        return np.concatenate([sum_squares(self._evaluate_chunk(points[chunk])) for chunk in chunks])

    def build_columns(self, point: Array) -> tuple[Array, Array]:
        """The terms' columns at one `point` (1, d), and t minus the offset, both whitened."""
        design, rows = self.model.design, self.rows
        (columns,), (offset,) = build_term_matrices(design, "value", rows.x.values, self.to_values(point))
        return rows.whiten(columns.T).T, rows.whiten(rows.t - offset)

    def solve_weights(self, point: Array) -> Array:
        """The least-squares term weights at one `point` (1, d)."""
        columns, target = self.build_columns(point)
        norms = compute_euclidean_norms(columns, axis=0) + 1e-300
        return np.asarray(np.linalg.lstsq(columns / norms, target)[0] / norms)

    def check_linearity(self, point: Array) -> None:
        """Raise ValueError if a user's function is not linear in its coefficients at their fitted values."""
        terms = [
            (term, indices)
            for term, indices in list_nonlinear_terms(self.model.design)
            if term.formula.has_offset
        ]
        for term, indices in terms:
            with np.errstate(all="ignore"):
                p, coefficients = (
                    term.build_arguments(self.to_values(point)),
                    self.solve_weights(point)[indices],
                )
                term.formula.check_linearity(term.transform_x(self.rows.x.values), p, coefficients)

    def run_levenberg_marquardt(self, starts: Array, max_steps: int, tolerance: float) -> tuple[Array, Array]:
        """The final points and their residuals; see `minimize_rss`."""
        return minimize_rss(self._problem, starts, max_steps, tolerance)

    def polish_optimum(self, point: Array, max_steps: int) -> tuple[Array, Array]:
        """The optimum near one `point` (d,) to full precision, and its residuals."""
        if polished := run_newton(self._problem, point):
            return polished
        (point,), (residuals,) = self.run_levenberg_marquardt(point[None], max_steps, tolerance=0.0)
        return point, residuals

    def compute_jacobian_gram(self, point: Array) -> Array:
        """JᵀJ at one `point` (d,)."""
        points = point[None]
        (jacobian,) = compute_jacobian(
            self._problem, points, self.compute_residuals(points), is_central=False
        )
        return np.asarray(jacobian @ jacobian.T)

    @cached_property
    def _problem(self) -> LeastSquaresProblem:
        rounding_error = _RELATIVE_ROUNDING * np.linalg.norm(self.rows.t / self.rows.noise_scale)
        return LeastSquaresProblem(
            self.compute_residuals, float(np.linalg.norm(self.residualized_t)), float(rounding_error)
        )

    def _evaluate_chunk(self, points: Array) -> Array:
        columns, offset = evaluate_term_columns(
            self.model.design, "value", self.rows.x.values, self.to_values(points)
        )
        residuals = self.residualized_t if offset is None else self.residualized_t - self._residualize(offset)
        basis: list[Array] = []
        shape = len(points), len(self.rows)
        for column in columns:
            norm_sq = np.vecdot(column, column)[:, None] * self._mean_row_weight
            column = self._residualize(column)
            for unit in basis:
                column = column - np.vecdot(column, unit)[:, None] * unit
            new_norm_sq = np.vecdot(column, column)[:, None]
            basis.append(column * np.where(new_norm_sq > _RANK_TOLERANCE**2 * norm_sq, new_norm_sq**-0.5, 0))
            residuals = residuals - np.vecdot(residuals, basis[-1])[:, None] * basis[-1]
        return residuals if residuals.shape == shape else np.broadcast_to(residuals, shape)

    def _residualize(self, columns: Array) -> Array:
        """Whiten `columns` and subtract their projection onto the fixed columns."""
        columns = self.rows.whiten(columns)
        return np.asarray(columns - np.dot(columns @ self._fixed_basis, self._fixed_basis.T))

    @cached_property
    def _fixed_basis(self) -> Array:
        design = self.model.design
        columns = design.compute_columns(self.rows.x.values)[:, ~get_nonlinear_mask(design)]
        columns = self.rows.whiten(np.vstack([columns.T, *self.held_columns])).T
        basis, singular_values, _ = np.linalg.svd(
            columns / (np.abs(columns).max(axis=0) + 1e-300), full_matrices=False
        )
        return np.ascontiguousarray(basis[:, singular_values > _RANK_TOLERANCE])

    @cached_property
    def residualized_t(self) -> Array:
        """The residuals of t after regression on the fixed columns."""
        return self._residualize(self.rows.t)

    @cached_property
    def _mean_row_weight(self) -> float:
        return float(np.mean(self.rows.noise_scale**-2.0))
