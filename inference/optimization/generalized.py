"""Maximum likelihood for counts, proportional noise and errors in x, with standard errors."""

from dataclasses import replace
from functools import partial

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.optimization.nonlinear import LinearizedEstimate, compute_estimate_root
from truecurve.inference.optimization.scoring import CurveEstimate, ScoringProblem, ScoringState
from truecurve.inference.optimization.search import search_all_rows
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.distributions import GAUSSIAN, UnitStudentT
from truecurve.models.summary import DataSummary

_ROUGH_TOLERANCE, _TOLERANCE, _MAX_FINAL_CHANGE = 1e-3, 1e-16, 1e-6  # of χ²
_MAX_STEPS, _MAX_POLISHING_STEPS = 60, 10
_FLOORS = 10.0 ** -np.arange(1, 9)  # counts between the curve and a bound
_MIN_DIVERGING_STEP = 0.01  # on the link's scale, at convergence in χ²
_MAX_PERFECT_DEVIANCE = 1e-3
_MAX_NOISE_ERROR = 3.0  # of a noise parameter's logarithm; above it, the estimate is at 0
_BOUND_NOTE = (
    "The curve is at a bound of its range at some rows, where standard errors do not apply. Use analytic()."
)


def compute_generalized_estimate(data: DataSummary) -> LinearizedEstimate:
    """Standard errors come from the expected information, as in a generalized linear model."""
    model = data.model
    if not (model.noise.has_row_factors or model.noise.has_sigma):
        raise ValueError(
            "maximum_likelihood needs sigma beside sigma_x, to weigh one error against the other."
        )
    problem = ScoringProblem(model, data.all_rows)
    solve = partial(_solve_least_squares, problem, data.sample.row_indices)
    state, floor = problem.find_best_state(solve, _ROUGH_TOLERANCE, _MAX_STEPS), 1.0
    for floor in _FLOORS if model.noise.has_bounded_predictor else ():
        state = problem.iterate(solve, state, floor, _ROUGH_TOLERANCE * floor, _MAX_STEPS)
    state = problem.iterate(solve, state, floor, _TOLERANCE, _MAX_STEPS)
    _check_maximum(problem, state)
    assert state.estimate is not None
    curve = problem.evaluate(state.estimate, "value", problem.likelihood.x)
    is_at_bound = model.noise.has_bounded_predictor and not np.isfinite(
        problem.likelihood.compute_log_density(curve, problem.get_noise_values(state))
    )
    estimate = _build_estimate(
        data, problem, problem.relinearize(state, state.estimate, 1.0) if is_at_bound else state
    )
    return replace(estimate, other_optima_note=_BOUND_NOTE * is_at_bound)


def _solve_least_squares(
    problem: ScoringProblem, subset: Array, rows: Rows, previous: CurveEstimate | None
) -> CurveEstimate:
    projection = VariableProjection(problem.working_model, rows)
    point = search_all_rows(projection, subset).points[0] if previous is None else previous.point
    point = projection.sort_terms(projection.polish_optimum(point, _MAX_POLISHING_STEPS)[0][None])
    return CurveEstimate(projection.solve_weights(point), point[0])


def _check_maximum(problem: ScoringProblem, state: ScoringState) -> None:
    """Under separation the likelihood rises towards a limit, so the predictor keeps moving while χ² does not."""
    noise = problem.model.noise
    is_diverging = (
        state.step is not None
        and np.abs(state.step).max() > _MIN_DIVERGING_STEP
        and not noise.has_bounded_predictor
    )
    if noise.is_discrete and (
        is_diverging
        or -2 * problem.compute_log_likelihood(state)
        < _MAX_PERFECT_DEVIANCE + noise.has_bounded_predictor / 2
    ):
        raise ValueError(
            "The likelihood has no maximum, because of complete or quasi-complete separation: the curve can match "
            "every row of a region exactly, with no events or with no failures, as its parameters grow without "
            "bound. Use analytic(), whose prior keeps them finite."
        )
    if not state.change < _MAX_FINAL_CHANGE:
        raise RuntimeError(
            f"Fisher scoring did not converge: its last step changed chi^2 by {state.change:.2g}. Use analytic()."
        )


def _build_estimate(data: DataSummary, problem: ScoringProblem, state: ScoringState) -> LinearizedEstimate:
    assert state.estimate is not None
    design, (rows, _, chi_squared, _), (c, point, *_) = data.model.design, state.linearization, state.estimate
    projection, free = VariableProjection(problem.working_model, rows), problem.noise_space.free
    values = projection.to_values(point[None]) | problem.noise_space.to_values(
        np.atleast_2d(np.asarray(state.noise_point))
    )
    root, dof = compute_estimate_root(projection, point[None], c), len(rows) - len(c) - len(point)
    is_scaled = data.model.noise.has_free_scale and dof > 0
    sd = np.sqrt(chi_squared / dof) if is_scaled else 1.0
    root, noise_root = (
        np.pad(sd * root, ((0, 0), (0, len(free)))),
        np.pad(np.asarray(state.noise_root), ((0, 0), (len(root), 0))),
    )
    roots = dict(zip(projection.free_parameters, root[design.size :], strict=True)) | {
        name: parameter.get_local_scale(values[name]) * row
        for (name, parameter), row in zip(free.items(), noise_root, strict=True)
        if np.linalg.norm(row) < _MAX_NOISE_ERROR
    }
    beta = len(rows) / chi_squared if data.model.noise.has_level else 1.0
    moments = Moments(c, root[: design.size])
    return LinearizedEstimate(
        data,
        w=moments.transform(np.zeros(design.size), design.weight_transform),
        c=moments,
        mixture_weights=np.ones(1),
        values=values | {"alpha": np.zeros(1), "beta": np.array([beta])},
        distribution=UnitStudentT(dof) if is_scaled else GAUSSIAN,
        nonlinear_roots=roots,
        other_optima_note="",
    )
