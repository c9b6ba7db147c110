"""Fits a block of curves: together where they share their x and are well determined, and otherwise one by one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.common.schema import stored
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.algorithms import adapt_model
from truecurve.inference.analytic import ExactFit, build_exact_fit
from truecurve.inference.batch.curves import CurveSet
from truecurve.inference.batch.least_squares import BatchProjection, ScaledCurves
from truecurve.inference.batch.posterior import MAX_BATCH_DIMENSION, MAX_BATCH_ERROR, BatchIntegrator
from truecurve.inference.batch.summaries import BatchSummarizer
from truecurve.inference.batch.table import BatchTable, merge_tables
from truecurve.inference.optimization.least_squares import LikelihoodFit, fit_least_squares
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.inference.preparation import prepare_data
from truecurve.models.data.rows import Rows
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.nonlinear.positive_prior import get_positive_priors
from truecurve.models.nonlinear.user_formula import compute_function_cost
from truecurve.models.specification import Specification
from truecurve.models.summary import Model, summarize_data

_MIN_CURVE_COUNT = 2  # on one x, to be fitted together
_MAX_DIMENSION, _MAX_WEIGHTS, _MAX_ROWS = 3, 12, 5000
_CHUNK_CELLS, _MAX_CHUNK_SIZE = 2**16, 2048


@stored("BatchTask", "model", "method", "probability")
@dataclass(frozen=True, eq=False)
class BatchTask:
    """What is done to each curve."""

    model: Model
    method: str
    probability: float

    def fit_curve(self, curves: CurveSet, index: int) -> ExactFit | LikelihoodFit:
        if self.method == "analytic":
            return build_exact_fit(prepare_data(self.model, curves.get_rows(index)))
        return fit_least_squares(prepare_data(self.model, curves.get_rows(index), "likelihood"))

    @limit_blas_threads
    def fit_together(self, curves: CurveSet) -> list[BatchTable]:
        """Tables of those curves whose result is known to be that of a single fit."""
        if not (
            isinstance(self.model, Specification) and self.model.noise is None
        ) or curves.columns.keys() - {"x", "t", "sigma"}:
            return []
        return [table for indices in _group_by_x(curves) for table in self._fit_on_one_x(curves[indices])]

    @limit_blas_threads
    def fit_alone(self, curves: CurveSet, index: int) -> BatchTable:
        """A table of one curve, with the notes on its parameters or the cause of its failure."""
        indices = curves.indices[[index]]
        try:
            fit = self.fit_curve(curves, index)
            summary, message = fit.summary(self.probability), " ".join(fit.list_parameter_notes())
        except Exception as error:  # also from a user's function; no curve may stop the batch
            message = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
            unknown = np.array([np.nan])
            return BatchTable(indices, (), np.empty((1, 0, 4)), unknown, unknown, ((message, indices),))
        numbers, errors = summary.iloc[:, :4].to_numpy()[None], np.array([getattr(fit, "error", 0.0)])
        return BatchTable(
            indices,
            tuple(summary.index),
            numbers,
            np.array([fit.r_squared]),
            errors,
            ((message, indices),) * bool(message),
        )

    def fit_block(self, curves: CurveSet) -> BatchTable:
        tables = self.fit_together(curves)
        return merge_tables(
            [*tables, *(self.fit_alone(curves, index) for index in list_unfitted(curves, tables))]
        )

    def _fit_on_one_x(self, curves: CurveSet) -> Iterator[BatchTable]:
        curves = curves.select_rows(~np.isnan(curves.t).all(axis=0))
        scaled, is_valid = _scale_curves(curves)
        if is_valid.sum() < _MIN_CURVE_COUNT or not (
            summarizer := self._build_summarizer(curves, scaled, is_valid)
        ):
            return
        valid = np.flatnonzero(is_valid)
        for chunk in iter_chunks(len(valid), min(_CHUNK_CELLS // curves.t.shape[1], _MAX_CHUNK_SIZE)):
            optima = summarizer.solver.find_optima(scaled.select(valid[chunk]))
            indices, optima = valid[chunk][optima.is_accepted], optima.select(optima.is_accepted)
            if len(indices):
                table, errors = summarizer.summarize(scaled.select(indices), optima)
                r_squared, mask = 1 - optima.rss / optima.total_squares, errors < MAX_BATCH_ERROR
                yield BatchTable(
                    curves.indices[indices[mask]],
                    summarizer.names,
                    table[mask],
                    r_squared[mask],
                    errors[mask],
                )

    def _build_summarizer(
        self, curves: CurveSet, scaled: ScaledCurves, is_valid: Array
    ) -> BatchSummarizer | None:
        """Bind the model to one curve. None if that binding may not suit the others, or has too many parameters."""
        index = int(np.argmax(is_valid * scaled.row_counts))
        template = curves[index : index + 1]
        columns = template.columns | {"t": replace(template.columns["t"], values=scaled.t[[index]])}
        if (sigma := columns.get("sigma")) is not None:
            columns["sigma"] = replace(sigma, values=np.ones(sigma.values.shape))
        try:
            rows = replace(template, columns=columns).get_rows(0)
            data = summarize_data(self.model, rows, "likelihood")
            model, is_posterior = data.model, self.method == "analytic"
            if (
                model.stated.has_auto_knots
                or get_positive_priors(model.design)
                or compute_function_cost(model.design)
            ):
                return None
            if (
                len(model.curve_parameters) > _MAX_DIMENSION
                or model.design.size > _MAX_WEIGHTS
                or len(rows) > _MAX_ROWS
            ):
                return None
            has_context = any(
                getattr(term.formula, "context", None) for term, _ in list_nonlinear_terms(model.design)
            )
            if adapt_model(data) is not data or (has_context and (scaled.row_counts < len(rows)).any()):
                return None
            if is_posterior and not (
                0 < len(model.curve_parameters) <= MAX_BATCH_DIMENSION and self._has_flat_limit(rows)
            ):
                return None
            solver = BatchProjection.from_projection(VariableProjection(model, data.all_rows))
        except Exception:  # each single fit reports the cause
            return None
        return (BatchIntegrator if is_posterior else BatchSummarizer)(solver, self.probability)

    def _has_flat_limit(self, rows: Rows) -> bool:
        model = summarize_data(self.model, rows).model
        return (
            model.weight_prior.is_default
            and not model.weight_prior.is_penalized.any()
            and model.stated.user_level is None
        )


def list_unfitted(curves: CurveSet, tables: list[BatchTable]) -> Array:
    """The positions in `curves` of those that no table has."""
    fitted = np.concatenate([np.empty(0, int), *(table.indices for table in tables)])
    return np.flatnonzero(~np.isin(curves.indices, fitted))


def _group_by_x(curves: CurveSet) -> list[slice | Array]:
    """Sets of curves with the same x, and with readings at the same least and greatest x, which bind a model."""
    x, is_missing = curves.columns["x"].values, np.isnan(curves.t)
    is_shared = "x" in curves.shared_names or bool((x == x[0]).all())
    if is_shared and not is_missing.any():
        return [slice(None)]
    if x.ndim > 2 - ("x" in curves.shared_names):
        return [np.flatnonzero(~is_missing.any(axis=1))] * is_shared
    numbers = np.broadcast_to(x.astype(np.float64), curves.t.shape)
    ends = (
        np.where(is_missing, np.inf, numbers).min(axis=1),
        np.where(is_missing, -np.inf, numbers).max(axis=1),
    )
    keys = np.column_stack([*ends, numbers[:, : 0 if is_shared else None]])
    codes = np.unique(keys, axis=0, return_inverse=True)[1]
    groups = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return [indices for indices in groups if len(indices) >= _MIN_CURVE_COUNT]


@np.errstate(divide="ignore", invalid="ignore")
def _scale_curves(curves: CurveSet) -> tuple[ScaledCurves, Array]:
    """The curves with each missing reading replaced by a neighbour, and whether each is valid."""
    t, is_present = curves.t, ~np.isnan(curves.t)
    sigma = curves.columns["sigma"].values if "sigma" in curves.columns else None
    is_valid = ~np.isinf(t).any(axis=1) & is_present.any(axis=1)
    if not t.size or (sigma is None and is_present.all()):
        return ScaledCurves(t, None), is_valid
    scales = np.where(is_present, 1.0 if sigma is None else 1 / sigma, 0.0)
    sources = np.maximum.accumulate(
        np.where(is_present, np.arange(t.shape[1]), is_present.argmax(axis=1)[:, None]), axis=1
    )
    is_valid &= (((scales > 0) & (scales < np.inf)) == is_present).all(axis=1)
    return ScaledCurves(np.take_along_axis(t, sources, axis=1), scales), is_valid
