"""Multistart search for the least-squares optima within the priors' ranges, with no starting values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import expit, ndtr

from truecurve.common.arrays import Array
from truecurve.inference.integration.normal_scores import draw_even_scores
from truecurve.inference.integration.starts import RegionScan
from truecurve.inference.optimization.bounded_projection import BoundedProjection
from truecurve.inference.optimization.levenberg_marquardt import MAX_DELTA_CHI2, sum_squares
from truecurve.inference.optimization.local_search import search_from_start
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.models.nonlinear.basis import compute_search_range
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.nonlinear.term import NonlinearTerm, SortedResiduals
from truecurve.models.nonlinear.user_formula import list_started_terms
from truecurve.models.summary import DataSummary

_SCAN_SIZES = 64, 256, 2048, 4096  # points, for 1, 2, 3 and more parameters
_USER_SCAN_FACTOR = 4  # multiplies the scan size for a user's function, whose structure is unknown
_STARTS_PER_DIM = 6
_MAX_STEPS, _MAX_FINAL_STEPS = 25, 200
_TOLERANCE = 0.01  # of χ²
_MAX_OPTIMA = 32
_MAX_ROUNDS = 6
_MAX_JOINT_SCAN_COST = 4000  # rows x terms², above which terms are added one at a time
_STEPWISE_STEPS = 4
_THINNED_ROW_COUNT, _QUICK_START_COUNT = 250, 2  # of a first attempt at forward selection
_MAX_EXTRA_TERM_CHI2 = 30.0  # what one further term may gain from noise alone
_MIN_TERM_CHI2 = 200.0  # what each term must explain, for a result to be unambiguous
_MAX_COORDINATE_ERROR = 0.05  # and the largest standard error of a coordinate
_MAX_REFINED = 3  # starts that are optimized on all rows of a large data set
_MIN_DELTA_CHI2 = 1.0  # curves closer than this in χ² count as one optimum


@dataclass(frozen=True, eq=False)
class Optima:
    """Distinct local optima within `MAX_DELTA_CHI2` of the best, best first, with terms sorted."""

    points: Array
    residuals: Array

    @property
    def rss(self) -> Array:
        return np.asarray(np.vecdot(self.residuals, self.residuals))


class ScanGroup(NamedTuple):
    """Parameters of one nonlinear term that are scanned together, by their indices in a point."""

    indices: list[int]
    term: NonlinearTerm


_cached_optima: WeakKeyDictionary[DataSummary, Optima] = WeakKeyDictionary()


def find_optima(data: DataSummary) -> Optima:
    """The optima for all rows, cached for the lifetime of `data`."""
    if data not in _cached_optima:
        _cached_optima[data] = search_all_rows(
            VariableProjection(data.model, data.all_rows), data.sample.row_indices
        )
    return _cached_optima[data]


def search_all_rows(projection: VariableProjection, subset: Array) -> Optima:
    """Search the rows in `subset`, then refine on all rows for features too narrow or weak to show in it."""
    if bounded := BoundedProjection.from_projection(projection):
        optima = search_all_rows(bounded, subset)
        return replace(optima, points=bounded.to_original_points(optima.points))
    if len(subset) == len(projection.rows):
        optima = search_optima(projection)
    else:
        starts = search_optima(replace(projection, rows=projection.rows[subset])).points[:_MAX_REFINED]
        with np.errstate(all="ignore"):
            optima = _refine_optima(projection, _add_optima(projection, None, starts))
    projection.check_linearity(optima.points[:1])
    return optima


def search_optima(projection: VariableProjection) -> Optima:
    """Choose the search: within bounds on coefficients, from a user's initial values, or over the priors' ranges."""
    if bounded := BoundedProjection.from_projection(projection):
        optima = search_optima(bounded)
        return replace(optima, points=bounded.to_original_points(optima.points))
    if list_started_terms(projection.model.design):
        return Optima(*search_from_start(projection, lambda: _search_globally(projection).points))
    return _search_globally(projection)


def _search_globally(projection: VariableProjection) -> Optima:
    """Scan all parameters jointly, then each `ScanGroup` with the rest fixed, until χ² stops decreasing.

    On a large problem, forward selection comes first, and a result that is unambiguous needs no scan.
    """
    rng, groups, optima = np.random.default_rng(1), list(_list_groups(projection)), None
    with np.errstate(all="ignore"):
        if len(groups) <= 1:
            return _add_optima(projection, None, _build_initial_starts(projection), _MAX_FINAL_STEPS)
        is_large = len(projection.rows) * len(groups) ** 2 > _MAX_JOINT_SCAN_COST
        if is_large and all(len(group.indices) == len(group.term.free_keys) for group in groups):
            for stride in dict.fromkeys([max(len(projection.rows) // _THINNED_ROW_COUNT, 1), 1]):
                start = _add_terms_stepwise(projection.thin_rows(stride), groups, is_quick=stride > 1)
                if _is_unambiguous(projection, optima := _add_optima(projection, optima, start), groups):
                    return optima
        optima = _add_optima(projection, optima, _build_initial_starts(projection))
        for _ in range(_MAX_ROUNDS):
            previous_rss = optima.rss[0]
            for group in groups:
                candidates = _propose_candidates(projection, group, optima.residuals[0])
                if candidates is None:
                    candidates = _draw_candidates(projection, group.indices, rng)
                starts = _scan_subspace(projection, optima.points[0], group.indices, candidates)
                optima = _add_optima(projection, optima, starts)
            if len(projection.rows) * np.log(previous_rss / optima.rss[0]) < _MIN_DELTA_CHI2:
                break
        return _add_optima(projection, None, optima.points, _MAX_FINAL_STEPS)


def _add_terms_stepwise(projection: VariableProjection, groups: list[ScanGroup], is_quick: bool) -> Array:
    """One start, by forward selection: each term is fitted beside the earlier ones, and then all are refitted."""
    point, terms = np.zeros(len(projection.free_parameters)), [group.term for group in groups]
    fixed_terms = [term for term, _ in list_nonlinear_terms(projection.model.design) if term not in terms]
    for count, group in enumerate(groups, 1):
        single = projection.restrict([group.term], fixed_terms + terms[: count - 1], point)
        point[group.indices] = (_search_quickly if is_quick else search_optima)(single).points[0]
        if 1 < count < len(groups):
            indices = [index for earlier in groups[:count] for index in earlier.indices]
            joint = projection.restrict(terms[:count], fixed_terms, point)
            point[indices] = joint.run_levenberg_marquardt(point[None, indices], _STEPWISE_STEPS, _TOLERANCE)[
                0
            ][0]
    return point[None]


def _search_quickly(projection: VariableProjection) -> Optima:
    """For one term: the optima from the best few points of its scan."""
    starts = _build_initial_starts(projection)
    return _add_optima(
        projection, None, starts[np.argsort(projection.compute_rss(starts))[:_QUICK_START_COUNT]]
    )


def _is_unambiguous(projection: VariableProjection, optima: Optima, groups: list[ScanGroup]) -> bool:
    """Whether every term is needed and well determined, and the residuals hold no further one."""
    point, rss, variance = optima.points[0], optima.rss[0], optima.rss[0] / len(projection.rows)
    terms = [term for term, _ in list_nonlinear_terms(projection.model.design)]
    if (
        not variance
        < _MAX_COORDINATE_ERROR**2 * np.linalg.eigvalsh(projection.compute_jacobian_gram(point))[0]
    ):
        return False
    columns, target = projection.build_columns(point[None])
    for _, indices in list_nonlinear_terms(projection.model.design):
        others = np.delete(columns, indices, axis=1)
        if (
            sum_squares(target - others @ np.linalg.lstsq(others, target)[0])
            < rss + _MIN_TERM_CHI2 * variance
        ):
            return False
    distinct_terms = {(group.term.formula, group.term.settings): group.term for group in groups}.values()
    extended = (_search_quickly(projection.restrict([term], terms, point)) for term in distinct_terms)
    return all(each.rss[0] > rss - _MAX_EXTRA_TERM_CHI2 * variance for each in extended)


def _refine_optima(projection: VariableProjection, optima: Optima) -> Optima:
    """Optimize from each term's candidates whose χ² is already within `MAX_DELTA_CHI2` of the best."""
    for group in _list_groups(projection):
        if (candidates := _propose_candidates(projection, group, optima.residuals[0])) is not None:
            points = np.tile(optima.points[0], (len(candidates), 1))
            points[:, group.indices] = candidates
            rss = projection.compute_rss(points)
            best = np.argsort(rss)[:_MAX_REFINED]
            selected = best[rss[best] < optima.rss[0] * (1 + MAX_DELTA_CHI2 / len(projection.rows))]
            optima = _add_optima(projection, optima, points[selected]) if len(selected) else optima
    return optima


def _list_groups(projection: VariableProjection) -> Iterator[ScanGroup]:
    names = list(projection.free_parameters)
    for term, _ in list_nonlinear_terms(projection.model.design):
        indices = [names.index(key) for key in term.free_keys]
        if len(indices) > 2 and not term.formula.position_names:  # a scan in pairs would miss a narrow peak
            yield from (ScanGroup(list(pair), term) for pair in combinations(indices, 2))
        elif indices:
            yield ScanGroup(indices, term)


def _propose_candidates(projection: VariableProjection, group: ScanGroup, residuals: Array) -> Array | None:
    """Starting coordinates for the group's parameters from the term's formula, or None if it has none."""
    term, rows = group.term, projection.rows
    if rows.x.values.ndim > 1 or len(group.indices) < len(term.free_keys):
        return None
    ranges = {
        role: compute_search_range(setting)
        for role, setting in zip(term.formula_keys, term.settings, strict=True)
    }
    ranges |= {role: tuple(term.transform_x(np.array(ranges[role]))) for role in term.formula.position_names}
    order = np.argsort(rows.x.values, kind="stable")
    series = SortedResiduals(
        term.transform_x(rows.x.values)[order],
        (residuals * rows.noise_scale)[order],
        rows.noise_scale[order] ** -2.0,
    )
    if np.ptp(series.x) == 0 or not (starts := term.formula.propose_starts(ranges, series)):
        return None
    starts |= {role: np.exp(starts[role]) for role in term.formula.position_names if term.is_log}
    values = {key: starts[role] for role, key in zip(term.formula_keys, term.keys, strict=True)}
    return np.column_stack(
        [projection.free_parameters[key].to_coordinate(values[key]) for key in term.free_keys]
    )


def list_candidates(projection: VariableProjection) -> Array:
    """The points of the initial scan, over all the nonlinear parameters."""
    groups, d = list(_list_groups(projection)), len(projection.free_parameters)
    if not d:
        return np.empty((1, 0))
    candidates = (
        _propose_candidates(projection, groups[0], projection.residualized_t) if len(groups) == 1 else None
    )
    return (
        _draw_candidates(projection, list(range(d)), np.random.default_rng(0))
        if candidates is None
        else candidates
    )


def _build_initial_starts(projection: VariableProjection) -> Array:
    candidates = list_candidates(projection)
    d = candidates.shape[1]
    return _scan_subspace(projection, np.zeros(d), list(range(d)), candidates) if d else candidates


def _draw_candidates(projection: VariableProjection, indices: list[int], rng: np.random.Generator) -> Array:
    """Evenly spread coordinates for the parameters at `indices`."""
    priors, d = [parameter.prior for parameter in projection.free_parameters.values()], len(indices)
    has_user_function = any(
        term.formula.has_offset for term, _ in list_nonlinear_terms(projection.model.design)
    )
    count = _SCAN_SIZES[min(d, len(_SCAN_SIZES)) - 1] * (_USER_SCAN_FACTOR if has_user_function else 1)
    pairs = zip(indices, ndtr(draw_even_scores(count, d, rng).T), strict=True)
    return np.column_stack(
        [priors[index].unconstrain(priors[index].compute_search_quantile(column)) for index, column in pairs]
    )


def _scan_subspace(
    projection: VariableProjection, point: Array, indices: list[int], candidates: Array
) -> Array:
    """Select starts from `candidates` for the coordinates at `indices`, with the others fixed at `point`."""
    points = np.tile(point, (len(candidates), 1))
    points[:, indices] = candidates
    return RegionScan(expit(candidates), points, -projection.compute_rss(points)).select_starts(
        _STARTS_PER_DIM * len(indices)
    )


def _add_optima(
    projection: VariableProjection, optima: Optima | None, starts: Array, max_steps: int = _MAX_STEPS
) -> Optima:
    points, residuals = projection.run_levenberg_marquardt(starts, max_steps, _TOLERANCE)
    if optima is not None:
        points, residuals = np.vstack([optima.points, points]), np.vstack([optima.residuals, residuals])
    return _select_distinct(projection, points, residuals)


def _select_distinct(projection: VariableProjection, points: Array, residuals: Array) -> Optima:
    rss = np.vecdot(residuals, residuals)
    selected: list[int] = []
    remaining = np.argsort(rss)[: np.isfinite(rss).sum()]
    if not len(remaining):
        raise ValueError(
            "The curve is missing or infinite at some x for every parameter value tried. Check the priors' ranges."
        )
    beta = projection.model.level.beta
    variance = rss[remaining[0]] / max(
        len(projection.rows) - projection.model.design.size - points.shape[1], 1
    )
    variance = max(variance, 1 / beta if isinstance(beta, float) and projection.model.has_priors else 0)
    remaining = remaining[rss[remaining] <= rss[remaining[0]] + MAX_DELTA_CHI2 * variance]
    points = projection.sort_terms(points)
    while len(remaining) and len(selected) < _MAX_OPTIMA:
        selected.append(best := remaining[0])
        differences = residuals[remaining] - residuals[best]
        is_duplicate = np.vecdot(differences, differences) <= _MIN_DELTA_CHI2 * variance
        # Distant parameters may give the same curve, as when two peaks with different priors are swapped.
        midpoint_rss = projection.compute_rss((points[remaining[is_duplicate]] + points[best]) / 2)
        is_duplicate[is_duplicate] = midpoint_rss <= rss[best] + MAX_DELTA_CHI2 * variance
        remaining = remaining[1:][~is_duplicate[1:]]
    return Optima(points[selected], residuals[selected])
