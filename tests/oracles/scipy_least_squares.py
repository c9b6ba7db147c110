"""Comparison of a fit without starting values against SciPy's least squares started at the true parameters."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

import truecurve as tc

_RSS_TOLERANCE = 1e-6  # relative
# A parameter is determined if its standard error is at most this fraction of its estimate or, for a position
# parameter, of the range of x.
MAX_RELATIVE_STANDARD_ERROR = 0.1


@dataclass(frozen=True)
class ScipyComparison:
    """`median_shifts` holds |posterior median - SciPy's estimate| / standard error for each determined parameter."""

    reaches_minimum: bool
    rss_ratio: float
    median_shifts: dict
    is_all_determined: bool


def solve_from_true_parameters(problem):
    """Return SciPy's estimates, their standard errors and the residual sum of squares."""
    true_values, x = np.array(list(problem.true_parameters.values())), problem.x
    scale = np.where(
        [key in problem.family.position_parameters for key in problem.true_parameters],
        np.ptp(x),
        np.abs(true_values),
    )

    def compute_residuals(steps):
        return problem.family.function(x, *(true_values + scale * steps)) - problem.t

    with np.errstate(all="ignore"):
        tolerances = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-15) | {"max_nfev": 20_000}
        initial_result = optimize.least_squares(
            compute_residuals, 0 * true_values, "3-point", x_scale="jac", **tolerances
        )
        result = optimize.least_squares(
            compute_residuals, initial_result.x, "3-point", method="lm", **tolerances
        )
        column_norms = np.linalg.norm(result.jac, axis=0) + 1e-300
        _, singular_values, right_vectors = np.linalg.svd(result.jac / column_norms, full_matrices=False)
        unit_errors = np.linalg.norm(right_vectors.T / singular_values, axis=1) / column_norms * scale
    return (
        true_values + scale * result.x,
        unit_errors * np.sqrt(2 * result.cost / (len(x) - len(true_values))),
        2 * result.cost,
    )


def compare_with_scipy(problem):
    estimates, standard_errors, rss = solve_from_true_parameters(problem)
    fitted = tc.maximum_likelihood(problem.model, problem.x, problem.t).predict(problem.x).mean
    rss_ratio = float(np.sum((problem.t - fitted) ** 2) / rss)
    medians = tc.analytic(problem.model, problem.x, problem.t).summary().estimate
    median_shifts = {
        key: abs(medians[key] - estimate) / standard_error
        for key, estimate, standard_error in zip(
            problem.true_parameters, estimates, standard_errors, strict=True
        )
        if standard_error
        <= MAX_RELATIVE_STANDARD_ERROR
        * (np.ptp(problem.x) if key in problem.family.position_parameters else abs(estimate))
    }
    is_all_determined = (
        problem.true_parameters.keys() - {"constant", "offset", "level"} <= median_shifts.keys()
    )
    return ScipyComparison(rss_ratio <= 1 + _RSS_TOLERANCE, rss_ratio, median_shifts, is_all_determined)
