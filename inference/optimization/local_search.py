"""The least-squares search for a user's function that has initial values, or is too expensive to scan."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from truecurve.common.arrays import Array
from truecurve.common.progress import show_delayed_progress_bar
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.models.nonlinear.classification import draw_scaled_values
from truecurve.models.nonlinear.user_formula import compute_function_cost, list_started_terms
from truecurve.models.priors.cauchy import Cauchy

_SCAN_BUDGET = 5e5  # microseconds, computed from the function's cost
_MIN_SCAN_POINTS, _MAX_SCAN_POINTS = 8, 1024  # per parameter
_SCAN_POINTS_PER_START = 128
_MIN_STARTS, _MAX_STARTS = 2, 12
_MAX_STEPS = 200  # per parameter, plus one
_TYPICAL_STEPS = 10  # scales the progress bar
_MAX_GLOBAL_DIMENSION = 4  # with more nonlinear parameters, p0 is the only start
_MAX_DELTA_CHI2, _MIN_DELTA_CHI2, _EQUAL_DELTA_CHI2 = 50.0, 1.0, 0.05  # retained; the same curve; a tie
_MAX_LOG_PRIOR_DEFICIT = 1.0  # of an equivalent solution that is retained
_MIN_RELATIVE_SD = 1e-7  # of the noise, relative to t: the accuracy of the search
_BOUND_MARGIN = 1e-3  # prior mass between a bound and a start


def search_from_start(
    projection: VariableProjection, search_globally: Callable[[], Array]
) -> tuple[Array, Array]:
    """The distinct optima, best first, and their residuals.

    :param search_globally: Returns more optima. It is called only for a cheap function.
    """
    terms = list_started_terms(projection.model.design)
    parameters = projection.free_parameters
    starts = [start for _, _, start in terms]
    is_default, is_expensive = any(s.is_default for s in starts), any(f.is_expensive for _, f, _ in terms)
    values = {
        key: start.values[name]
        for term, _, start in terms
        for name, key in zip(term.formula_keys, term.keys, strict=True)
    }
    ranges = [
        p.prior.compute_quantile(np.array([0, _BOUND_MARGIN, 0.5, 1 - _BOUND_MARGIN, 1]))
        for p in parameters.values()
    ]
    low, inner_low, median, inner_high, high = np.reshape(ranges, (-1, 5)).T
    first = np.array([values.get(key, default) for key, default in zip(parameters, median, strict=True)])
    first = np.select([first <= low, first >= high], [inner_low, inner_high], first)
    search = LocalSearch(projection, low, high, max(start.max_evaluations for start in starts))
    with show_delayed_progress_bar("Searching", True) as report_progress, np.errstate(all="ignore"):
        origins = [first, *(search.scan() if is_default else [])]
        results: list[tuple[Array, bool]] = []

        def report_run(fraction: float) -> None:
            report_progress((len(results) + fraction) / len(origins))

        for origin in origins:
            results.append(search.minimize(origin, report_run))
        points = np.array([point for point, _ in results])
        if is_global := not is_expensive and (is_default or len(first) <= _MAX_GLOBAL_DIMENSION):
            with suppress(ValueError):  # the curve is undefined at every point of the scan
                points = np.vstack([points, search_globally()])
        optima = _select_optima(projection, projection.sort_terms(points), prefers_first=not is_default)
    if not is_global and not any(has_converged for _, has_converged in results):
        raise RuntimeError(
            f"The least-squares search did not converge in {search.max_steps:,} steps. Pass a closer p0, "
            "bounds, or a larger maxfev."
        )
    return optima


@dataclass(frozen=True, eq=False)
class LocalSearch:
    """Works on the parameters' values, so that a step does not depend on their priors.

    :param max_evaluations: SciPy's `max_nfev`, which excludes the Jacobian's evaluations; 0 for the default.
    """

    projection: VariableProjection
    low: Array
    high: Array
    max_evaluations: int

    @property
    def max_steps(self) -> int:
        return self.max_evaluations or _MAX_STEPS * (len(self.low) + 1)

    def to_points(self, values: Array) -> Array:
        pairs = zip(self.projection.free_parameters.values(), values.T, strict=True)
        return np.column_stack([parameter.to_coordinate(column) for parameter, column in pairs])

    def minimize(self, start: Array, report_progress: Callable[[float], None]) -> tuple[Array, bool]:
        """The trust-region optimum from the values `start`, as a point, and whether the search converged."""
        scales, evaluation_count = np.where(start, np.abs(start), 1.0), 0
        best, best_rss = self.to_points(start[None]), np.inf

        def compute_residuals(scaled: Array) -> Array:
            nonlocal evaluation_count, best, best_rss
            evaluation_count += 1
            report_progress(evaluation_count / (evaluation_count + _TYPICAL_STEPS * len(start)))
            point = self.to_points(scaled[None] * scales)
            (residuals,) = self.projection.compute_residuals(point)
            if (rss := residuals @ residuals) < best_rss:
                best, best_rss = point, rss
            return np.asarray(residuals)

        try:
            result = least_squares(
                compute_residuals,
                start / scales,
                bounds=(self.low / scales, self.high / scales),
                gtol=None,  # it depends on the units of t
                max_nfev=self.max_steps,
            )
        except ValueError:  # the residuals or their Jacobian are not finite
            return best[0], False
        return self.to_points(result.x[None] * scales)[0], bool(result.success)

    def scan(self) -> Array:
        """The best of as many random values as the budget allows. A Cauchy prior takes the scales of the data."""
        rows, rng, dimension = self.projection.rows, np.random.default_rng(0), len(self.low)
        point_cost = compute_function_cost(self.projection.model.design) + len(rows) / 10
        count = int(
            np.clip(_SCAN_BUDGET / point_cost, _MIN_SCAN_POINTS * dimension, _MAX_SCAN_POINTS * dimension)
        )
        priors = [parameter.prior for parameter in self.projection.free_parameters.values()]
        values = np.column_stack(
            [
                draw_scaled_values(prior, rows.x.values, rows.t, count, rng)
                if isinstance(prior, Cauchy)
                else prior.compute_search_quantile(rng.random(count))
                for prior in priors
            ]
        )
        order = np.argsort(self.projection.compute_rss(self.to_points(values)))
        return np.asarray(values[order[: np.clip(count // _SCAN_POINTS_PER_START, _MIN_STARTS, _MAX_STARTS)]])


def _select_optima(projection: VariableProjection, points: Array, prefers_first: bool) -> tuple[Array, Array]:
    """Of optima with the same curve, keep the first point if `prefers_first`, or else those that the prior favours."""
    residuals, rows = projection.compute_residuals(points), projection.rows
    rss = np.nan_to_num(np.vecdot(residuals, residuals), nan=np.inf, posinf=np.inf)
    if not np.isfinite(rss).any():
        raise ValueError(
            "The function is missing or infinite at some x for every start. Check p0 and bounds."
        )
    beta, dof = projection.model.level.beta, len(rows) - projection.model.design.size - points.shape[1]
    variance = max(
        rss.min() / max(dof, 1),
        _MIN_RELATIVE_SD**2 * np.mean(projection.residualized_t**2),
        1 / beta if isinstance(beta, float) and projection.model.has_priors else 0,
    )
    values = projection.to_values(points)
    scores = np.sum(
        [p.prior.compute_log_density(values[key]) for key, p in projection.free_parameters.items()], axis=0
    )
    scores[0] = np.inf if prefers_first else scores[0]
    remaining, selected = rss <= rss.min() + _MAX_DELTA_CHI2 * variance, []
    while remaining.any():
        best = np.where(remaining, rss, np.inf).argmin()
        is_same = remaining & (
            np.sum((residuals - residuals[best]) ** 2, axis=1) <= _MIN_DELTA_CHI2 * variance
        )
        best = np.where(is_same & (rss <= rss[best] + _EQUAL_DELTA_CHI2 * variance), scores, -np.inf).argmax()
        is_redundant = scores < scores[best] - _MAX_LOG_PRIOR_DEFICIT
        if len(rivals := np.flatnonzero(is_same & ~is_redundant)):
            midpoint_rss = projection.compute_rss((points[rivals] + points[best]) / 2)
            is_redundant[rivals] = midpoint_rss <= rss[best] + _MAX_DELTA_CHI2 * variance
        remaining &= ~(is_same & is_redundant)
        remaining[best] = False
        selected.append(best)
    return points[selected], residuals[selected]
