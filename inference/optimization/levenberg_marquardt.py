"""Local least squares by finite differences, from many starts at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from truecurve.common.arrays import Array

_FORWARD_STEP = 1e-7
_CENTRAL_STEP = 1e-5  # as a relative change in the data: about the cube root of machine epsilon
_DAMPINGS = np.array([0, 0.01, 1, 30])  # multiples of the current damping, all tried at once
_MAX_STEP, _MAX_COORDINATE = 1.5, 30.0  # in unconstrained coordinates
_MAX_FAILURES = 3
MAX_DELTA_CHI2 = 50.0  # an optimum within this of the best χ² may still have posterior mass
_MIN_STEPS = 3  # before a run can be abandoned
_LOOKAHEAD_STEPS = 10
_MAX_NEWTON_STEPS = 6
_NEWTON_TOLERANCE = 1e-16  # of χ², which is a distance of 1e-8 standard errors


class LeastSquaresProblem(NamedTuple):
    """`compute_residuals` maps (point, coordinate) to (point, row). The other two are norms of a vector of rows."""

    compute_residuals: Callable[[Array], Array]
    data_norm: float
    rounding_error: float


def sum_squares(residuals: Array) -> Array:
    sums = np.vecdot(residuals, residuals)
    return np.where(np.isnan(sums), np.inf, sums)


def minimize_rss(
    problem: LeastSquaresProblem, starts: Array, max_steps: int, tolerance: float
) -> tuple[Array, Array]:
    """Batched Levenberg-Marquardt from `starts`. Return the final points and their residuals.

    A run stops when its predicted decrease in χ² is below `tolerance`, or when it is too slow to approach the best
    run. With `tolerance=0` it uses central differences and continues below the rounding error of χ².
    """
    points, residuals = starts.copy(), problem.compute_residuals(starts)
    rss, (count, row_count) = sum_squares(residuals), residuals.shape
    damping, failures, min_predicted = np.full(count, 1e-3), np.zeros(count), np.full(count, np.inf)
    active = np.flatnonzero(np.isfinite(rss))
    for step in range(max_steps if starts.size else 0):
        if not len(active):
            break
        jacobian = compute_jacobian(problem, points[active], residuals[active], is_central=not tolerance)
        trials, predicted = _propose_trials(points[active], residuals[active], jacobian, damping[active])
        trial_residuals = problem.compute_residuals(np.concatenate(trials)).reshape(*trials.shape[:2], -1)
        trial_rss = sum_squares(trial_residuals)
        slack = 0 if tolerance else np.sqrt(rss[active]) * problem.rounding_error  # favours the undamped step
        trial_rss[:, 0] -= slack
        best = trial_rss.argmin(axis=1)
        decreases = rss[active] - trial_rss.min(axis=1)
        improved = np.flatnonzero(decreases > 0)
        updated, accepted = active[improved], (improved, best[improved])
        points[updated], residuals[updated] = trials[accepted], trial_residuals[accepted]
        rss[updated] = sum_squares(residuals[updated])
        damping[active] *= np.where(
            decreases > 0, np.maximum(_DAMPINGS[best], _DAMPINGS[1]), _DAMPINGS[-1] ** 2
        )
        min_decrease = tolerance * rss[active] / row_count
        # Below the rounding error of χ², only the gradient shows progress.
        has_progress = decreases > np.where(
            predicted < min_predicted[active], min_decrease / 10, min_decrease / 10 + 2 * slack
        )
        failures[active] = np.where(has_progress, 0, failures[active] + 1)
        min_predicted[active] = np.minimum(min_predicted[active], predicted)
        is_active = (failures[active] < _MAX_FAILURES) & (
            predicted > min_decrease + (problem.rounding_error / 100) ** 2
        )
        if step >= _MIN_STEPS:
            reachable_rss = rss[active] - _LOOKAHEAD_STEPS * np.where(decreases > 0, decreases, predicted)
            is_active &= reachable_rss < rss.min() * (
                1 + MAX_DELTA_CHI2 / max(row_count / 2 - starts.shape[1], 1)
            )
        active = active[is_active]
    return points, residuals


def run_newton(problem: LeastSquaresProblem, point: Array) -> tuple[Array, Array] | None:
    """The minimum near `point` and its residuals; None unless Newton's method converges to it.

    Gauss-Newton converges only linearly where the residuals are not small, so this adds Σ r ∂²r to JᵀJ.
    """
    d, steps, max_rss = len(point), np.full(len(point), _CENTRAL_STEP), np.inf
    first, second = np.triu_indices(d)
    stencil = np.vstack([np.zeros(d), np.eye(d), -np.eye(d), np.eye(d)[first] + np.eye(d)[second]])
    for _ in range(_MAX_NEWTON_STEPS if d else 0):
        (residuals,), upper, lower, corners = np.split(
            problem.compute_residuals(point + stencil * steps), [1, 1 + d, 1 + 2 * d]
        )
        rss, jacobian, hessian = (
            residuals @ residuals,
            (upper - lower) / 2,
            np.zeros((d, d)),
        )  # in units of `steps`
        hessian[second, first] = hessian[first, second] = (
            corners - upper[first] - upper[second] + residuals
        ) @ residuals
        hessian += jacobian @ jacobian.T
        if not (rss <= max_rss and np.isfinite(hessian).all()) or np.linalg.eigvalsh(hessian)[0] <= 0:
            return None
        gradient = jacobian @ residuals
        change = np.linalg.solve(hessian, gradient)
        if gradient @ change <= _NEWTON_TOLERANCE * rss / len(residuals):
            return point, residuals
        point, max_rss = (
            point - (steps * change).clip(-_MAX_STEP, _MAX_STEP),
            rss + np.sqrt(rss) * problem.rounding_error,
        )
        steps = _choose_central_steps(problem, jacobian / steps[:, None])
    return None


def _propose_trials(points: Array, residuals: Array, jacobian: Array, damping: Array) -> tuple[Array, Array]:
    """Each run's next point at each of _DAMPINGS, and the decrease in RSS that Gauss-Newton predicts."""
    is_short = jacobian.size < 4096  # otherwise the right singular vectors are not worth computing
    u, singular_values, _ = np.linalg.svd(
        jacobian if is_short else np.linalg.qr(jacobian.mT, mode="r").mT, full_matrices=False
    )
    gradients = np.vecmat(np.matvec(jacobian, residuals), u)[:, None]
    curvatures = singular_values[:, None] ** 2 + 1e-300
    ridge = (damping[:, None] * _DAMPINGS)[..., None] * curvatures[..., :1]
    steps = -(gradients / (curvatures + ridge)) @ u.mT
    trials = (points[:, None] + steps.clip(-_MAX_STEP, _MAX_STEP)).clip(-_MAX_COORDINATE, _MAX_COORDINATE)
    return trials, np.sum(gradients**2 / curvatures, axis=(1, 2))


def compute_jacobian(
    problem: LeastSquaresProblem, points: Array, residuals: Array, is_central: bool
) -> Array:
    """As (point, coordinate, row), with 0 where it is not finite."""
    count, d = points.shape

    def evaluate_at(steps: Array) -> Array:
        perturbed = points[:, None] + steps[..., None] * np.eye(d)
        return problem.compute_residuals(perturbed.reshape(-1, d)).reshape(count, d, -1)

    jacobian = (evaluate_at(np.full(d, _FORWARD_STEP)) - residuals[:, None]) / _FORWARD_STEP
    if is_central:
        steps = _choose_central_steps(problem, jacobian)
        jacobian = (evaluate_at(steps) - evaluate_at(-steps)) / (2 * steps[..., None])
    return np.where(np.isfinite(jacobian), jacobian, 0)


def _choose_central_steps(problem: LeastSquaresProblem, jacobian: Array) -> Array:
    return np.asarray((_CENTRAL_STEP * problem.data_norm / np.sqrt(sum_squares(jacobian))).clip(1e-10, 1e-4))
