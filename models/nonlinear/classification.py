"""Probes a user's function for its calling convention, and checks linearity in parameters without a prior."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.nonlinear.context import CANCELLATION_FACTOR, ArrayContext, is_different
from truecurve.models.nonlinear.cost import count_calls
from truecurve.models.nonlinear.term import FormulaComponent
from truecurve.models.nonlinear.user_formula import MIN_EXPENSIVE_COST, UserFormula
from truecurve.models.priors.prior import ParameterValues, Prior

_TRIAL_COUNT, _EXPENSIVE_TRIAL_COUNT = 24, 4
_MAX_POINTWISE_COST = 4096  # calls; above it, even a function that loops over x is expensive
_TYPICAL_PROBABILITY = 0.6  # not the median, which is often a degenerate 0
_PROBE_COUNT = 33
_MAX_CONTEXT_ELEMENTS = 2**18  # trials x rows
_MAX_COLUMN_VALUE = 1e6
# Factors on a trial value. Linearity must hold at any scale, since a clip or a saturation may lie at any.
_FACTORS = (2.0**-30, 2.0**-15, -1.0, 1.0, 2.0, 2.0**10, 2.0**20, -(2.0**30), 2.0**40, -(2.0**50), 2.0**60)


def probe_function(function: Callable[..., Any], values: dict[str, float], x: Array) -> UserFormula:
    """Find the function's layout of x and its cost, from a few calls at the parameter `values`."""
    formula = UserFormula(function, (), is_vectorized=False, is_transposed=False, names=tuple(values))
    point = {name: np.float64(value) for name, value in values.items()}
    with np.errstate(all="ignore"), suppress(ArithmeticError):
        formula = _set_layout(formula, x, point)  # this first call also runs any lazy imports
        cost = _measure_cost(formula, x, point)
        return replace(formula, cost=2.0 ** round(np.log2(cost))) if cost else formula
    return formula


def _measure_cost(formula: UserFormula, x: Array, point: ParameterValues) -> int:
    """The calls in one evaluation; 0 if there are few, if broadcasting shares them, or for a short loop over x."""
    output, cost = count_calls(partial(formula.call_function, x, point))
    if cost < MIN_EXPENSIVE_COST:
        return 0
    with suppress(Exception):  # a solver fails on unsorted x
        order = np.roll(np.arange(len(x)), len(x) // 2)
        if cost < _MAX_POINTWISE_COST and _is_equal(formula.call_function(x[order], point), output[order]):
            return 0
    with suppress(Exception):  # the function may fail on arrays where it expects scalars
        pair = {name: np.full((2, 1), value) for name, value in point.items()}
        outputs, pair_cost = count_calls(partial(formula.call_function, x, pair))
        if outputs.shape == (2, len(x)) and pair_cost < 1.5 * cost:
            return 0
    return cost


def select_typical_values(names: tuple[str, ...], settings: dict[str, float | Prior]) -> dict[str, float]:
    """Each parameter's fixed value or a quantile of its prior, or 1 if it has no setting."""
    values = {name: settings.get(name, 1.0) for name in names}
    return {
        name: float(value.compute_quantile(np.array(_TYPICAL_PROBABILITY)))
        if isinstance(value, Prior)
        else value
        for name, value in values.items()
    }


def analyze_function(formula: UserFormula, settings: dict[str, float | Prior], x: Array) -> UserFormula:
    """Complete the `formula` from `probe_function`. `x` is that of the rows, in their order."""
    linear = tuple(name for name in formula.argument_names if name not in settings)
    formula, trials = replace(formula, linear_names=linear), _draw_trials(formula, settings, x)
    with np.errstate(all="ignore"):
        if formula.is_expensive:
            return _analyze_expensive(formula, settings, x, trials)
        formula = replace(formula, context=_find_context(formula, x, trials))
        x = x if formula.context else _select_probes(x)
        baseline = formula.evaluate(x, trials)
        if not np.isfinite(baseline).all(axis=-1).any() and not linear:
            raise ValueError("The function gave a missing or infinite value for all the parameters tried.")
        _check_linearity(formula, x, trials, baseline)
        formula = replace(formula, is_vectorized=_is_vectorized(formula, x, trials, baseline))
        return _add_structure(formula, settings, x, trials)


def _analyze_expensive(
    formula: UserFormula, settings: dict[str, float | Prior], x: Array, trials: ParameterValues
) -> UserFormula:
    """With no linear parameter, test only the dependence on the array x, at the initial values."""
    assert formula.start
    start = {name: np.full((1, 1, 1), value) for name, value in formula.start.values.items()}
    formula = replace(formula, context=_find_context(formula, x, start))
    if not formula.linear_names:
        return formula
    _check_linearity(formula, x, trials, formula.evaluate(x, trials))
    return _add_structure(formula, settings, x, trials)


def _add_structure(
    formula: UserFormula, settings: dict[str, float | Prior], x: Array, trials: ParameterValues
) -> UserFormula:
    groups = _find_exchangeable(formula, settings, x, trials)
    return replace(
        formula, exchangeable_groups=groups, spans_constant=_has_constant(formula, settings, x, trials)
    )


def find_linear_names(formula: UserFormula, priors: dict[str, Prior], x: Array) -> tuple[str, ...]:
    """A maximal set of unbounded parameters that the function is jointly linear in, earliest first."""
    linear: tuple[str, ...] = ()
    with np.errstate(all="ignore"):
        settings: dict[str, float | Prior] = dict(priors)
        trials = _draw_trials(formula, settings, x)
        formula = replace(formula, context=_find_context(formula, x, trials))
        probes = x if formula.context else _select_probes(x)
        formula = replace(
            formula, is_vectorized=_is_vectorized(formula, probes, trials, formula.evaluate(probes, trials))
        )
        for name in (name for name, prior in priors.items() if not prior.bounds):
            candidate = replace(formula, linear_names=(*linear, name))
            trials = _draw_trials(
                formula, {key: settings[key] for key in priors if key not in candidate.linear_names}, x
            )
            with suppress(Exception):  # the check fails, or the function does at the values that it tries
                _check_linearity(candidate, probes, trials, candidate.evaluate(probes, trials))
                linear = candidate.linear_names
    return linear


def draw_scaled_values(prior: Prior, x: Array, t: Array, count: int, generator: np.random.Generator) -> Array:
    """Values in the prior's support with unknown units: a value, length or rate of x, or a magnitude of t."""
    fractions, (low, high) = generator.random((3, count)), prior.bounds or (-np.inf, np.inf)
    span, signs = np.ptp(x) or 1.0, generator.choice([1, 1, -1], count)
    from_prior = prior.compute_quantile(0.02 + 0.96 * fractions[0])
    options = [
        from_prior,
        np.quantile(x, fractions[0]),
        span * 0.01 ** fractions[1],
        signs / span * 100 ** fractions[1],
        signs * np.abs(t).max() * 2 * fractions[2],
    ]
    values = np.choose(generator.integers(len(options), size=count), options)
    return np.where((low < values) & (values < high), values, from_prior)


def _select_probes(x: Array) -> Array:
    """Distinct points that span x. With several columns, their count differs from that of the columns."""
    distinct = np.unique(x, axis=0)
    probes = distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), _PROBE_COUNT)).astype(int)]
    return probes if x.ndim == 1 else np.resize(probes, (max(len(probes), 2 * x.shape[1] + 1), x.shape[1]))


def _find_context(formula: UserFormula, x: Array, trials: ParameterValues) -> ArrayContext | None:
    """None if the function is cheap and pointwise: its values on a reordered subset of the rows are unchanged."""
    count = max(_MAX_CONTEXT_ELEMENTS // len(x) // 2, 2)
    trials = {name: value[:, :count] for name, value in trials.items()}
    row_values, evaluate = formula.evaluate(x, trials), partial(formula.evaluate, parameters=trials)
    subset = np.arange(len(x))[1 : len(x) // 2 + 1][:: -1 - len(x) // _PROBE_COUNT]
    with suppress(Exception):  # the function may fail on an array of another length or order
        if not len(subset) or (
            not formula.is_expensive and _is_equal(evaluate(x[subset]), row_values[..., subset])
        ):
            return None
    context = ArrayContext(x)
    if is_different(row_values, row_values[..., context.find_rows(x)]):
        raise ValueError(
            "The function gives rows with the same x different values, so it is not a curve in x. "
            "Pass the variable that distinguishes those rows as another column of x."
        )
    is_mergeable = x.ndim == 1 and _accepts_merged_points(context, evaluate, row_values)
    if not (is_mergeable and formula.is_expensive):  # a solver's dense output would extrapolate past x[-1]
        with suppress(Exception):
            inserted = context.insert_points(evaluate, x[subset], row_values)
            if inserted is not None and _is_equal(inserted, row_values[..., subset]):
                return context
    return replace(context, accepts_new_x=is_mergeable, is_sorted=is_mergeable)


def _is_equal(actual: Array, expected: Array) -> bool:
    """Whether `actual` matches `expected`, and is defined wherever that is."""
    return not (is_different(actual, expected) or (np.isnan(actual) > np.isnan(expected)).any())


def _accepts_merged_points(
    context: ArrayContext, evaluate: Callable[[Array], Array], row_values: Array
) -> bool:
    x = np.unique(context.x)
    with suppress(Exception):  # the function may fail on an array of another length
        points = (x[:-1] + np.diff(x) / 3)[: len(x) // 2 + 1]
        return replace(context, is_sorted=True).insert_points(evaluate, points, row_values) is not None
    return False


def _has_constant(
    formula: UserFormula, settings: dict[str, float | Prior], x: Array, trials: ParameterValues
) -> bool:
    """Whether one choice of the linear parameters gives a constant at every trial of the others."""
    columns = np.array(
        formula.compute_columns(x, {name: trials[name].reshape(-1, 1) for name in settings}, np)
    )[:-1]
    if not len(columns):
        return False
    matrix = columns.reshape(len(columns), -1).T
    matrix = matrix[(np.abs(matrix) < _MAX_COLUMN_VALUE).all(axis=1)]
    if len(matrix) <= len(columns):
        return False
    matrix = matrix / (np.abs(matrix).max(axis=0) + 1e-300)
    return not is_different(matrix @ np.linalg.lstsq(matrix, np.ones(len(matrix)))[0], np.ones(len(matrix)))


def _draw_trials(formula: UserFormula, settings: dict[str, float | Prior], x: Array) -> ParameterValues:
    """Parameter values of shape (2, trials / 2, 1). Linear ones have magnitude 1, max|x| or 1 / max|x|."""
    count = _EXPENSIVE_TRIAL_COUNT if formula.is_expensive else _TRIAL_COUNT
    generator, shape, x_scale = np.random.default_rng(0), (2, count // 2, 1), np.abs(x).max() or 1.0
    linear = [name for name in formula.argument_names if name not in settings]
    trials = {
        name: setting.compute_quantile(generator.uniform(0.02, 0.98, shape))
        if isinstance(setting, Prior)
        else np.full(shape, setting)
        for name, setting in settings.items()
    }
    for name, setting in settings.items():
        if formula.start and isinstance(setting, Prior):  # most of a wide prior may give a constant curve
            if formula.start.is_default and not formula.is_expensive:
                trials[name][0, :, 0] = draw_scaled_values(setting, x, np.ones(1), count // 2, generator)
            trials[name][1, 0] = formula.start.values[name]
    scales = [1.0, x_scale, 1 / x_scale]
    return trials | {
        name: generator.choice(scales, shape) * generator.uniform(0.5, 1, shape) for name in linear
    }


def _set_layout(formula: UserFormula, x: Array, first_trial: ParameterValues) -> UserFormula:
    """With several columns, f may index x by row, as curve_fit's own examples do, or by column."""
    if x.ndim == 2:
        x = _select_probes(x) if len(x) == x.shape[1] else x
        try:
            if (transposed := replace(formula, is_transposed=True)).call_function(x, first_trial).shape == (
                len(x),
            ):
                return transposed
        except ValueError, IndexError:
            pass
    try:
        shape = formula.call_function(x, first_trial).shape
    except ArithmeticError:
        return formula
    if shape != (len(x),):
        raise ValueError(
            f"The function returned shape {shape} for {len(x)} points; it must give one value for each."
        )
    return formula


def _check_linearity(formula: UserFormula, x: Array, trials: ParameterValues, baseline: Array) -> None:
    def rescale(**factors: float) -> Array:
        return formula.evaluate(x, trials | {name: factor * trials[name] for name, factor in factors.items()})

    def is_nonlinear_in(name: str) -> bool:
        """f(k v) - f(0) = k (f(v) - f(0)), on both sides of zero and at every scale."""
        at_zero, is_finite = rescale(**{name: 0}), np.isfinite(baseline).all(axis=-1)
        if (
            not np.isfinite(at_zero[is_finite]).all()
            or not np.isfinite(rescale(**{name: -1})[is_finite]).all()
        ):
            return True
        evaluate = cache(lambda factor: rescale(**{name: factor}))
        rounding = CANCELLATION_FACTOR * magnitude * sum(np.abs(trials[key]) for key in formula.linear_names)
        return any(
            is_different(
                evaluate(small) - at_zero,
                (evaluate(large) - at_zero) * (small / large),
                np.abs(at_zero) + max(abs(small), 1) * rounding,
            )
            for small, large in [
                (1.0, 2.0),
                *pairwise(_FACTORS),
            ]  # a large factor may be slow, so test it last
        )

    def has_interaction(a: str, b: str) -> bool:
        return is_different(rescale(**{a: 2, b: 2}) + baseline, rescale(**{a: 2}) + rescale(**{b: 2}))

    if not np.isfinite(baseline).all(axis=-1).any():
        raise ValueError(
            "The function gave a missing or infinite value for all the parameters tried. Give a prior or a "
            f"number to each of {', '.join(formula.linear_names)} that it is not linear in, and check it at every x."
        )
    magnitude = sum(np.abs((rescale(**{name: 2}) - baseline) / trials[name]) for name in formula.linear_names)
    if nonlinear := [name for name in formula.linear_names if is_nonlinear_in(name)]:
        raise ValueError(
            f"The function is not linear in {' or '.join(nonlinear)}, so each needs a prior or a number: for "
            f"example Nonlinear(f, {nonlinear[0]}=LogUniform(0.01, 100)), or Uniform(low, high)."
        )
    for a, b in combinations(formula.linear_names, 2):
        if has_interaction(a, b):
            raise ValueError(f"The function multiplies {a} by {b}, so one of them needs a prior or a number.")
    for name in formula.linear_names:
        if np.array_equal(rescale(**{name: 2.0**100}), baseline, equal_nan=True):
            raise ValueError(f"The function does not change with {name}. Give it a prior or a number.")


def _is_vectorized(formula: UserFormula, x: Array, trials: ParameterValues, baseline: Array) -> bool:
    try:
        batch = replace(formula, is_vectorized=True).evaluate(x, trials)
    except Exception:  # the function may fail on arrays where it expects scalars
        return False
    return bool((np.isfinite(batch) == np.isfinite(baseline)).all()) and not is_different(batch, baseline)


def _find_exchangeable(
    formula: UserFormula, settings: dict[str, float | Prior], x: Array, trials: ParameterValues
) -> tuple[tuple[FormulaComponent, ...], ...]:
    """Groups of permutable components with equal priors, such as the two decays of a exp(-x/s) + b exp(-x/t)."""
    p = {name: trials[name].reshape(-1, 1) for name in settings}
    free = [name for name, setting in settings.items() if isinstance(setting, Prior)]
    if len(free) < 2:
        return ()
    columns = np.array(formula.compute_columns(x, p, np))

    def is_exchangeable(first: FormulaComponent, second: FormulaComponent) -> bool:
        priors = [[settings[name] for name in names] for names, _ in (first, second)]
        if priors[0] != priors[1] or len(first[1]) != len(second[1]):
            return False
        swapped = {a: p[b] for a, b in zip(first[0] + second[0], second[0] + first[0], strict=True)}
        order = np.arange(len(columns))
        order[[*first[1], *second[1]]] = second[1] + first[1]
        return not is_different(np.array(formula.compute_columns(x, p | swapped, np)), columns[order])

    perturbed = {name: np.array(formula.compute_columns(x, p | {name: p[name][::-1]}, np)) for name in free}
    dependencies = [
        tuple(name for name in free if is_different(perturbed[name][j], columns[j]))
        for j in range(len(formula.linear_names))
    ]
    signatures = list(dict.fromkeys(dependencies))
    groups: list[list[FormulaComponent]] = []
    for signature in signatures:
        if exclusive := tuple(name for name in signature if sum(name in other for other in signatures) == 1):
            component = exclusive, tuple(j for j, names in enumerate(dependencies) if names == signature)
            if group := next((group for group in groups if is_exchangeable(group[0], component)), None):
                group.append(component)
            else:
                groups.append([component])
    return tuple(tuple(group) for group in groups if len(group) > 1)
