"""Least squares for many curves on one x at once: a scan by matrix products, then Gauss-Newton steps."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.linalg.dense import compute_cholesky, solve_augmented
from truecurve.inference.optimization.search import list_candidates
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.models.nonlinear.columns import evaluate_term_columns, get_nonlinear_mask, list_nonlinear_terms
from truecurve.models.nonlinear.gram_schmidt import orthonormalize

_DIFFERENCE_STEP = 1e-7
_MAX_STEPS, _MAX_STEP_LENGTH = 25, 1.0
_TOLERANCE = 1e-5  # of χ², before the last step
_MIN_PIVOT = 1e-4  # relative to a column's norm; below it, normal equations lose too many digits
_MIN_RELATIVE_NOISE = 1e-9
_MIN_SIGNAL_CHI2 = 50.0  # what the curve must explain, for no distant optimum to compete
_MAX_COORDINATE_ERROR = 0.5
_MAX_RIVAL_FRACTION = 0.2  # of the explained squares, that a candidate may explain of the residuals
_RIVAL_SIGNIFICANCE = 1e-3


class ScaledCurves(NamedTuple):
    """`t` is (curve, row), with missing readings filled in. `scales` is 1 / sigma and 0 at those, or None for all 1."""

    t: Array
    scales: Array | None

    def select(self, indices: slice | Array) -> ScaledCurves:
        return ScaledCurves(self.t[indices], None if self.scales is None else self.scales[indices])

    @property
    def row_counts(self) -> Array:
        return (
            np.full(len(self.t), self.t.shape[1])
            if self.scales is None
            else np.count_nonzero(self.scales, axis=1)
        )

    def compute_total_squares(self) -> Array:
        """About each curve's weighted mean."""
        weights = np.ones(self.t.shape[1]) if self.scales is None else self.scales**2
        deviations = self.t - (np.vecdot(self.t, weights) / weights.sum(axis=-1))[:, None]
        return np.asarray(np.vecdot(deviations * weights, deviations))


class BatchOptima(NamedTuple):
    """`parameters` has the term weights and then the coordinates, and `roots` the roots of their (JᵀJ)⁻¹.

    :param is_accepted: Whether a curve's optimum is well determined, and so the one that a single fit finds.
    """

    parameters: Array
    roots: Array
    rss: Array
    total_squares: Array
    is_accepted: Array

    def select(self, indices: Array) -> BatchOptima:
        return BatchOptima(*(array[indices] for array in self))


@dataclass(frozen=True, eq=False)
class BatchProjection:
    """A model bound to the x of the curves. `projection` has the rows of one of them."""

    projection: VariableProjection
    candidates: Array

    @classmethod
    def from_projection(cls, projection: VariableProjection) -> Self:
        return cls(projection, projection.sort_terms(list_candidates(projection)))

    @np.errstate(all="ignore")
    def find_optima(self, curves: ScaledCurves) -> BatchOptima:
        size, count = self.projection.model.design.size, len(curves.t)
        parameters = np.hstack(
            [np.zeros((count, size)), self.candidates[self._scan(curves.t).argmax(axis=1)]]
        )
        parameters[:, :size] = self.solve_weights(curves, parameters[:, None])[0][:, 0]
        roots, rss = np.full((count, *2 * parameters.shape[1:]), np.nan), np.full(count, np.inf)
        residuals, steps, active = np.zeros(curves.t.shape), np.zeros(parameters.shape), np.arange(count)
        is_converged, dof = np.zeros(count, bool), curves.row_counts - parameters.shape[1]
        for _ in range(_MAX_STEPS):
            lower, trial_residuals = self._linearize(
                curves if len(active) == count else curves.select(active), parameters[active]
            )
            gaussians, gains = solve_augmented(lower), np.vecdot(lower[:, -1, size:-1], lower[:, -1, size:-1])
            trial_rss = lower[:, -1, -1] ** 2 + gains
            is_better = trial_rss <= rss[active] * (1 + 1e-9)
            lengths = np.maximum(
                np.abs(gaussians.mean[:, size:]).max(axis=1, initial=0) / _MAX_STEP_LENGTH, 1
            )
            parameters[active] -= np.where(is_better[:, None], 0, steps[active])
            steps[active] = np.where(is_better[:, None], gaussians.mean / lengths[:, None], steps[active] / 3)
            parameters[active] += steps[active]
            rss[active] = np.where(is_better, trial_rss, rss[active])
            is_done = is_better & (gains * dof[active] < _TOLERANCE * trial_rss)
            done = active[is_done]
            roots[done], rss[done], residuals[done] = (
                gaussians.root[is_done],
                lower[is_done, -1, -1] ** 2,
                trial_residuals[is_done],
            )
            pivots = np.einsum("nkk->nk", lower[is_done]) / np.linalg.norm(lower[is_done], axis=2)
            is_converged[done] = pivots.min(axis=1) > _MIN_PIVOT
            if not len(active := active[~is_done & np.isfinite(steps[active]).all(axis=1)]):
                break
        optima = BatchOptima(parameters, roots, rss, curves.compute_total_squares(), is_converged & (dof > 1))
        return optima._replace(is_accepted=optima.is_accepted & self._is_unambiguous(optima, residuals, dof))

    def solve_weights(self, curves: ScaledCurves, parameters: Array) -> tuple[Array, Array, Array]:
        """At `parameters` (curve, point, parameter): the best term weights, roots of their (XᵀX)⁻¹, and the RSS."""
        size, shape = self.projection.model.design.size, parameters.shape[:2]
        columns, residuals = self._evaluate(curves.t[:, None], parameters)
        scales = None if curves.scales is None else curves.scales[:, None]
        gaussians = solve_augmented(lower := _factorize([*columns, residuals], scales))
        weights = parameters[..., :size] + gaussians.mean.reshape(*shape, size)
        return weights, gaussians.root.reshape(*shape, size, size), lower[:, -1, -1].reshape(shape) ** 2

    def _linearize(self, curves: ScaledCurves, parameters: Array) -> tuple[Array, Array]:
        """The Cholesky factor of the Gram matrix of [columns | derivatives | residuals], and the residuals."""
        size = self.projection.model.design.size
        columns, residuals = self._evaluate(curves.t, parameters)
        for step in _DIFFERENCE_STEP * np.eye(parameters.shape[1])[size:]:
            columns.append(residuals - self._evaluate(curves.t, parameters + step)[1])
        lower = _factorize([*columns, residuals], curves.scales)
        lower[:, size:-1] /= _DIFFERENCE_STEP
        return lower, residuals if curves.scales is None else residuals * (curves.scales > 0)

    def _evaluate(self, t: Array, parameters: Array) -> tuple[list[Array], Array]:
        """The columns in order, and the residuals at `parameters`."""
        design, x, shape = (
            self.projection.model.design,
            self.projection.rows.x.values,
            (*parameters.shape[:-1], -1),
        )
        flat, is_varying = parameters.reshape(-1, parameters.shape[-1]), self._nonlinear_mask
        varying, offset = evaluate_term_columns(
            design, "value", x, self.projection.to_values(flat[:, design.size :])
        )
        curve = np.dot(flat[:, : design.size][:, ~is_varying], self._fixed_columns)
        for weights, column in zip(flat[:, : design.size].T[is_varying], varying, strict=True):
            curve += weights[:, None] * column
        curve = (curve if offset is None else curve + offset).reshape(shape)
        sources = iter(self._fixed_columns), (column.reshape(shape) for column in varying)
        return [next(sources[flag]) for flag in is_varying.tolist()], np.subtract(t, curve, out=curve)

    def _scan(self, t: Array) -> Array:
        """How much each candidate reduces the squares of each row of `t`, as (curve, candidate)."""
        columns, offset = self._candidate_bases
        gains = np.zeros((1, 1)) if offset is None else 2 * t @ offset.T - np.vecdot(offset, offset)
        for column in columns:
            products = t @ column.T
            gains = np.square(products, out=products) if gains.size == 1 else gains + products**2
        return np.broadcast_to(gains, (len(t), len(self.candidates)))

    def _is_unambiguous(self, optima: BatchOptima, residuals: Array, dof: Array) -> Array:
        """Whether the signal is strong, the parameters are determined and ordered, and no rival optimum is left."""
        design, variances = self.projection.model.design, optima.rss / dof
        is_noisy = optima.rss > _MIN_RELATIVE_NOISE**2 * optima.total_squares
        if not (points := optima.parameters[:, design.size :]).size:
            return np.asarray(is_noisy & (optima.total_squares > 0))
        errors = np.sqrt(np.sum(optima.roots[:, design.size :] ** 2, axis=2).max(axis=1) * variances)
        explained, rival = optima.total_squares - optima.rss, np.zeros(len(dof))
        max_rival = _MAX_RIVAL_FRACTION * explained / optima.rss
        if len(terms := list_nonlinear_terms(design)) > 1 or terms[0][0].has_offset:  # the scan is coarse
            max_rival = np.minimum(
                max_rival,
                special.betainccinv(
                    design.size / 2 + 0.5, dof / 2, _RIVAL_SIGNIFICANCE / len(self.candidates)
                ),
            )
        if (is_doubtful := max_rival < 1).any() and (columns := self._candidate_bases[0]):
            doubtful = residuals[is_doubtful]
            gains = sum(((doubtful @ column.T) ** 2 for column in columns), np.zeros(1))
            rival[is_doubtful] = gains.max(axis=1) / np.vecdot(doubtful, doubtful)
        is_ordered = (self.projection.sort_terms(points) == points).all(axis=1)
        is_strong = explained > _MIN_SIGNAL_CHI2 * variances
        return np.asarray(
            is_noisy & is_strong & is_ordered & (errors < _MAX_COORDINATE_ERROR) & (rival < max_rival)
        )

    @cached_property
    def _nonlinear_mask(self) -> Array:
        return get_nonlinear_mask(self.projection.model.design)

    @cached_property
    def _fixed_columns(self) -> Array:
        """As (column, row)."""
        columns = self.projection.model.design.compute_columns(self.projection.rows.x.values)
        return np.ascontiguousarray(columns.T[~self._nonlinear_mask])

    @cached_property
    def _candidate_bases(self) -> tuple[list[Array], Array | None]:
        """Orthonormal columns and the offset, orthogonal to the fixed columns, as (candidate, row)."""
        design, x = self.projection.model.design, self.projection.rows.x.values
        columns, offset = evaluate_term_columns(
            design, "value", x, self.projection.to_values(self.candidates)
        )
        if not columns and offset is None:
            return [], None
        arrays = {
            "scales": 1.0,
            "ridge": 0.0,
            "origin": 0.0,
            "basis": np.linalg.qr(self._fixed_columns.T).Q.T,
        }
        bases = np.nan_to_num(
            orthonormalize(columns, offset, arrays, bool(self._fixed_columns.size), np).columns,
            posinf=0,
            neginf=0,
        )
        return list(bases[: len(columns)]), None if offset is None else bases[-1]


def _factorize(columns: list[Array], scales: Array | None) -> Array:
    """Cholesky factors of the Gram matrices along the last axis, with the other axes of the last column flattened."""
    weighted = columns if scales is None else [column * scales for column in columns]
    gram = np.empty((len(columns), len(columns), *columns[-1].shape[:-1]))
    for (i, left), (j, right) in combinations_with_replacement(enumerate(weighted), 2):
        gram[i, j] = gram[j, i] = right @ left if left.ndim == 1 else np.vecdot(left, right)
    gram[-1, -1] = np.maximum(gram[-1, -1], 1e-290)
    return compute_cholesky(
        gram.reshape(len(columns), len(columns), -1).transpose(2, 0, 1), has_residual_jitter=False
    )
