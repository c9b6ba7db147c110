"""Variable projection for coefficients that have a prior: the search solves for them within their bounds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from truecurve.common.arrays import Array, compute_euclidean_norms
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.models.nonlinear.coefficients import get_offset_names, restore_weights
from truecurve.models.nonlinear.columns import evaluate_term_columns, get_nonlinear_mask, list_nonlinear_terms
from truecurve.models.priors.prior import Prior

_RANK_TOLERANCE = 1e-11  # fraction of a column's norm that must remain after orthogonalization
_PIVOTS_PER_COLUMN = 8
_TAIL_PROBABILITY = 1e-5  # of a prior, at each end, that the search for a posterior's modes leaves out
_MAX_STEPS, _TOLERANCE = 50, 1e-10  # the tolerance is in χ²
# From a bound to a start, in standard errors, since the coordinate of a bound is infinite.
_POSTERIOR_MARGIN, _ESTIMATE_MARGIN = 0.5, 1e-9


@dataclass(frozen=True, eq=False)
class BoundedProjection(VariableProjection):
    """A projection of the model in which the coefficients that are in θ for `original` are weights.

    :param column_indices: The index of each such coefficient among the nonlinear columns, by key.
    :param bounds: (low, high), each with an entry for every nonlinear column.
    """

    original: VariableProjection
    column_indices: dict[str, int]
    bounds: Array

    @classmethod
    def from_projection(cls, original: VariableProjection) -> Self | None:
        """None if no coefficient has a prior."""
        model = original.model
        priors = {
            key: setting
            for term, _ in list_nonlinear_terms(model.design)
            for name, key, setting in zip(term.formula_keys, term.keys, term.settings, strict=True)
            if name in get_offset_names(term.formula) and isinstance(setting, Prior)
        }
        if not priors:
            return None
        design, indices = restore_weights(model.design, priors)
        bounds, tail = np.tile([-np.inf, np.inf], (design.size, 1)), _TAIL_PROBABILITY * model.has_priors
        for key, prior in priors.items():
            bounds[indices[key]] = prior.bounds or prior.compute_quantile(np.array([tail, 1 - tail]))
        prior_ids = np.zeros(design.size, int)
        prior_ids[np.setdiff1d(range(design.size), list(indices.values()))] = model.design.prior_ids or 0
        for key, prior in priors.items():
            prior_ids[indices[key]] = -1 - list(priors.values()).index(prior)
        design, mask = replace(design, prior_ids=tuple(prior_ids.tolist())), get_nonlinear_mask(design)
        column_indices = {key: int(mask[:index].sum()) for key, index in indices.items()}
        return cls(
            replace(model, design=design),
            original.rows,
            original,
            column_indices,
            bounds[mask].T,
            held_columns=original.held_columns,
        )

    @np.errstate(all="ignore")
    def to_original_points(self, points: Array) -> Array:
        """Add the coordinates of the coefficients, each strictly inside its bounds."""
        if not self.model.has_priors:  # Levenberg-Marquardt on `original` converges slowly at a bound
            points = self.run_levenberg_marquardt(points, _MAX_STEPS, _TOLERANCE)[0]
        weights, residuals, norms = self._solve_chunk(points)
        noise_sd = (compute_euclidean_norms(residuals) + self._problem.rounding_error) / np.sqrt(
            len(self.rows)
        )
        errors = (
            noise_sd[:, None] / norms * (_POSTERIOR_MARGIN if self.model.has_priors else _ESTIMATE_MARGIN)
        )
        margins = np.minimum(errors, np.ptp(self.bounds, axis=0) / 4)
        weights = weights.clip(self.bounds[0] + margins, self.bounds[1] - margins)
        coordinates = dict(zip(self.free_parameters, points.T, strict=True))
        columns = [
            coordinates[key]
            if key in coordinates
            else parameter.to_coordinate(weights[:, self.column_indices[key]])
            for key, parameter in self.original.free_parameters.items()
        ]
        return self.original.sort_terms(np.column_stack(columns))

    @np.errstate(all="ignore")
    def estimate_magnitudes(self, point: Array) -> dict[str, float]:
        """Each coefficient at one `point` of `original`, plus the value whose column has the variance of t."""
        is_kept = [key in self.free_parameters for key in self.original.free_parameters]
        (weights,), _, (norms,) = self._solve_chunk(point[:, is_kept])
        magnitudes = np.abs(weights) + (compute_euclidean_norms(self.residualized_t) or 1.0) / norms
        return {key: float(magnitudes[index]) for key, index in self.column_indices.items()}

    def _evaluate_chunk(self, points: Array) -> Array:
        return self._solve_chunk(points)[1]

    def _solve_chunk(self, points: Array) -> tuple[Array, Array, Array]:
        """The nonlinear columns' weights, the residuals, and the norms of the residualized columns."""
        columns, offset = evaluate_term_columns(
            self.model.design, "value", self.rows.x.values, self.to_values(points)
        )
        stacked = np.stack(columns, axis=1)
        matrix = self._residualize(stacked.reshape(-1, len(self.rows))).reshape(stacked.shape)
        target = self.residualized_t if offset is None else self.residualized_t - self._residualize(offset)
        target, norms = np.broadcast_to(target, matrix[:, 0].shape), np.linalg.norm(matrix, axis=-1)
        is_independent = norms > _RANK_TOLERANCE * np.linalg.norm(stacked / self.rows.noise_scale, axis=-1)
        norms = np.where(is_independent, norms, 1.0)
        matrix = matrix * (is_independent / norms)[..., None]
        weights = solve_bounded_least_squares(matrix.mT, target, *(bound * norms for bound in self.bounds))
        return weights / norms, target - np.vecmat(weights, matrix), norms


def solve_bounded_least_squares(matrix: Array, target: Array, low: Array, high: Array) -> Array:
    """Minimize ‖matrix · w - target‖ subject to low ≤ w ≤ high, for a batch, by least-index principal pivoting."""
    augmented = np.nan_to_num(np.concatenate([matrix, target[..., None]], axis=-1), posinf=0, neginf=0)
    r_factor = np.linalg.qr(augmented, mode="r")
    weights, is_free, pending = np.zeros(low.shape), np.ones(low.shape, bool), np.arange(len(low))
    for _ in range(_PIVOTS_PER_COLUMN * low.shape[1]):
        factor, projected, free = r_factor[pending, :, :-1], r_factor[pending, :, -1], is_free[pending]
        trial = np.where(free, 0.0, weights[pending])
        inverse = np.linalg.pinv(factor * free[:, None], _RANK_TOLERANCE)
        trial += free * np.matvec(inverse, projected - np.matvec(factor, trial))
        descent = np.vecmat(projected - np.matvec(factor, trial), factor)
        weights[pending] = trial.clip(low[pending], high[pending])
        points_inward = np.where(trial == low[pending], descent > 0, descent < 0)
        is_violated = np.where(free, trial != weights[pending], points_inward)
        pending, is_violated = pending[is_violated.any(axis=1)], is_violated[is_violated.any(axis=1)]
        if not len(pending):
            break
        is_free[pending, is_violated.argmax(axis=1)] ^= True
    return weights
