"""The mode of a global fit, with no starting values: Fisher scoring around joint least squares."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.inference.groups.conditional import condition_weights
from truecurve.inference.groups.least_squares import JointLeastSquares
from truecurve.inference.optimization.bounded_projection import BoundedProjection
from truecurve.inference.optimization.scoring import CurveEstimate, ScoringProblem, ScoringState
from truecurve.inference.optimization.search import list_candidates, search_all_rows
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.data.rows import Rows
from truecurve.models.groups.model import GroupedModel

_ROUGH_TOLERANCE, _ROUGH_STEPS = 1e-4, 12
_TOLERANCE, _MAX_STEPS = 1e-13, 300
_MAX_SCORING_STEPS, _MAX_ROUNDS = 40, 4
_INITIAL_SIGNAL_RATIO = 20.0  # of the sd of t to the noise, until that is estimated
_FLOORS = 10.0 ** -np.arange(1, 7)  # counts between the curve and a bound
_MAX_SEARCH_ROWS, _MAX_CANDIDATES, _CHUNK_CELLS = 5000, 1024, 2**16
_MAX_MEDIAN_GROUPS = 3  # up to this many, each group's own estimate is tried for the shared parameters


class GroupedMode(NamedTuple):
    """Each group's point and covariance root, as from `compute_roots`, and the working rows there."""

    points: Array
    roots: Array
    working_rows: Rows
    chi_squared: float


@dataclass(frozen=True, eq=False)
class GroupedScoring(ScoringProblem):
    """The `weights` of an estimate are the groups' points."""

    grouped: GroupedModel

    def evaluate(self, estimate: CurveEstimate, functional: LinearFunctional, x: Array) -> Array:
        """The predictor at every row, which is all that a likelihood with row factors asks for."""
        curve = np.empty(len(x))
        for indices, rows in self.grouped.blocks:
            curve[rows] = self.grouped.compute_curves(x[rows[0]], estimate.weights[indices])
        return curve

    def solve(self, rows: Rows, previous: CurveEstimate | None) -> CurveEstimate:
        problem = JointLeastSquares(self.grouped, rows)
        points = self._search(problem) if previous is None else previous.weights
        if not self.model.has_priors:
            return CurveEstimate(problem.minimize(points, _TOLERANCE, _MAX_STEPS), np.empty(0))
        points = problem.minimize(points, _ROUGH_TOLERANCE / len(rows), _ROUGH_STEPS)
        return CurveEstimate(points, np.empty(0), problem.count_effective_parameters(points))

    @cached_property
    def initial_state(self) -> ScoringState:
        start = self.likelihood.start_linearization()
        rows, scale = start.rows, 1.0
        if self.model.has_priors and self.noise_space.free and not self.model.noise.is_discrete:
            scale = float(np.std(rows.whiten(rows.t - np.median(rows.t)))) / _INITIAL_SIGNAL_RATIO or 1.0
        return ScoringState(start._replace(rows=replace(rows, sigma=scale * rows.noise_scale)))

    def _search(self, problem: JointLeastSquares) -> Array:
        """From several values of the shared parameters, scan each group's own, and then fit all jointly."""
        grouped, separate = self.grouped, self._separate_points
        if not self.model.curve_parameters:
            return separate
        proposals = [np.median(separate, axis=0), self._fit_separately(problem.rows)]
        proposals += list(
            separate[
                np.argsort(self._signal_sizes)[
                    -(_MAX_MEDIAN_GROUPS if len(grouped) <= _MAX_MEDIAN_GROUPS else 1) :
                ]
            ]
        )
        starts = (
            self._scan(problem, np.where(grouped.is_shared, proposal, separate))
            for proposal in proposals[: None if grouped.shared else 1]
        )
        points = min(
            (problem.minimize(start, _ROUGH_TOLERANCE, _ROUGH_STEPS) for start in starts),
            key=lambda each: problem.compute_chi_squared(each).sum(),
        )
        for _ in range(_MAX_ROUNDS):
            previous, rescanned = problem.compute_chi_squared(points), self._scan(problem, points)
            points = problem.minimize(rescanned, _ROUGH_TOLERANCE / len(problem.rows), _ROUGH_STEPS)
            if not np.max(previous - problem.compute_chi_squared(rescanned)) > 0.1 * previous.sum() / len(
                problem.rows
            ):
                break
        if not np.isfinite(totals := problem.compute_chi_squared(points)).all():
            raise ValueError(
                f"The curve of group {grouped.labels[totals.argmax()]!r} is undefined at every point tried."
            )
        return points

    @cached_property
    def _signal_sizes(self) -> Array:
        rows = self.initial_state.linearization.rows
        return np.array([np.std(rows.t[each]) * len(each) ** 0.5 for each in self.grouped.row_indices])

    @cached_property
    def _separate_points(self) -> Array:
        rows = self.initial_state.linearization.rows
        return np.array([self._fit_separately(rows[indices]) for indices in self.grouped.row_indices])

    @cached_property
    def _central_point(self) -> Array:
        medians = [
            each.normal_to_coordinate(np.array(0.0)) if each.prior.is_proper else np.array(0.0)
            for each in self.model.free_parameters.values()
        ]
        return np.append(np.zeros(self.grouped.weight_count), medians)

    def _fit_separately(self, rows: Rows) -> Array:
        """The least-squares point of these rows alone, or the prior's centre if they have none."""
        point, (origin, matrix), size = (
            self._central_point.copy(),
            self.grouped.weight_map,
            self.grouped.weight_count,
        )
        if count := len(self.model.curve_parameters):
            projection = VariableProjection(self.working_model, rows)
            with suppress(ValueError, np.linalg.LinAlgError):  # too few rows, or constant ones
                optimum = search_all_rows(
                    projection, np.arange(0, len(rows), 1 + len(rows) // _MAX_SEARCH_ROWS)
                ).points[:1]
                point[:size], point[-count:] = (
                    np.linalg.solve(matrix, projection.solve_weights(optimum) - origin),
                    optimum[0],
                )
        return point

    @cached_property
    def _candidates(self) -> Array:
        """Values of the local parameters, as (candidate, parameter)."""
        projection = VariableProjection(
            self.working_model, self.initial_state.linearization.rows[:_MAX_SEARCH_ROWS]
        )
        bounded = BoundedProjection.from_projection(projection)
        candidates = (
            bounded.to_original_points(list_candidates(bounded)) if bounded else list_candidates(projection)
        )
        candidates = projection.sort_terms(candidates)
        candidates = candidates[
            :: 1 + len(candidates) // _MAX_CANDIDATES, self.grouped.local_parameters - len(self.grouped.names)
        ]
        return np.asarray(candidates if candidates.size else candidates[:0])

    @np.errstate(all="ignore")
    def _scan(self, problem: JointLeastSquares, points: Array) -> Array:
        """Given the shared parameters, each group's best among its point, its separate fit and the candidates."""
        grouped, best = self.grouped, points.copy()
        for index, indices in enumerate(grouped.row_indices):
            trials, rows = np.tile(points[index], (2 + len(self._candidates), 1)), problem.rows[indices]
            trials[1:, grouped.local_weights] = 0
            trials[1:, grouped.local_parameters] = [
                self._separate_points[index, grouped.local_parameters],
                *self._candidates,
            ]
            totals = np.empty(len(trials))
            for chunk in iter_chunks(len(trials), _CHUNK_CELLS // len(rows)):
                values = grouped.to_values(trials[chunk])
                conditional = condition_weights(grouped, rows, trials[chunk], values)
                trials[chunk, grouped.local_weights] += conditional.changes.mean
                totals[chunk] = np.where(grouped.is_ordered(values), conditional.chi_squared, np.inf)
            if self.model.has_priors:
                totals -= 2 * grouped.compute_parameter_log_prior(trials, grouped.local_parameters)
            best[index] = np.nan_to_num(trials[np.fmin(totals, np.inf).argmin()])
        return best


def find_grouped_mode(grouped: GroupedModel) -> GroupedMode:
    """The maximum of the likelihood; with priors, a point near the posterior's mode, at the prior median of α."""
    model, scoring = grouped.model, GroupedScoring(grouped.model, grouped.rows, grouped)
    tolerance = 0.05 if model.has_priors else 1e-10
    state = scoring.iterate(scoring.solve, scoring.initial_state, 1.0, tolerance, _MAX_SCORING_STEPS)
    if model.curve_parameters and not model.noise.is_conjugate:
        restarted = scoring.iterate(
            scoring.solve, replace(state, estimate=None), 1.0, tolerance, _MAX_SCORING_STEPS
        )
        state = max(state, restarted, key=scoring.compute_log_likelihood)
    if model.noise.has_bounded_predictor and not model.has_priors:
        for floor in _FLOORS:
            state = scoring.iterate(scoring.solve, state, floor, tolerance, _MAX_SCORING_STEPS)
        assert state.estimate is not None
        state = scoring.relinearize(state, state.estimate, 1.0) if state.linearization.is_clipped else state
    return _build_mode(scoring, state)


def _build_mode(scoring: GroupedScoring, state: ScoringState) -> GroupedMode:
    assert state.estimate is not None
    grouped, (rows, curve, chi_squared, _), points = (
        scoring.grouped,
        state.linearization,
        state.estimate.weights.copy(),
    )
    roots, keys = JointLeastSquares(grouped, rows).compute_roots(points), list(grouped.model.free_parameters)
    noise_entries = np.array(
        [grouped.weight_count + keys.index(key) for key in scoring.noise_space.free], int
    )
    points[:, noise_entries], roots[:, noise_entries[:, None], noise_entries] = (
        state.noise_point,
        state.noise_root,
    )
    if np.isnan(chi_squared):
        chi_squared = float(np.sum(scoring.likelihood.compute_residuals(curve) ** 2))
    return GroupedMode(points, roots, rows, chi_squared)
