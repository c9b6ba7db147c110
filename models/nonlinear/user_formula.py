"""A user's function as a formula: a column for each parameter that it is linear in, and an offset."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from truecurve.common.arrays import EPS, Array
from truecurve.common.schema import stored
from truecurve.models.bases.design import Design
from truecurve.models.bases.function import list_parameter_names
from truecurve.models.nonlinear.coefficients import get_offset_names, restore_columns
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.nonlinear.context import CANCELLATION_FACTOR, ArrayContext, is_different
from truecurve.models.nonlinear.cost import run_guarded
from truecurve.models.nonlinear.surrogate import interpolate_outputs
from truecurve.models.nonlinear.term import Formula, FormulaComponent, NonlinearTerm
from truecurve.models.nonlinear.tracing import trace_function
from truecurve.models.priors.prior import ParameterValues

_LINEAR_STEP = 2.0**40  # large, so that a small column exceeds the offset's rounding error
_DERIVATIVE_STEP = 2.0**-17  # of the range of x
MIN_EXPENSIVE_COST = 64.0  # calls per evaluation
_CALL_COST = 2.0  # microseconds
_MAX_CACHED_VALUES = 2**22
# Beyond this ratio to its initial value, a parameter may make an expensive function arbitrarily slow, so an
# evaluation is undefined once it has made _MAX_COST_RATIO times the usual calls.
_MAX_START_RATIO, _MAX_COST_RATIO = 4.0, 100.0


@stored("SearchStart", "values", "is_default", "max_evaluations")
@dataclass(frozen=True)
class SearchStart:
    """Each parameter's initial value. If `is_default`, the user gave none, so the search also scans."""

    values: dict[str, float]
    is_default: bool
    max_evaluations: int = 0  # of one local search; 0 for the default


@stored(
    "UserFormula",
    "function",
    "linear_names",
    "is_vectorized",
    "is_transposed",
    "exchangeable_groups",
    "spans_constant",
    "context",
    "names",
    "cost",
    "start",
)
@dataclass(frozen=True)
class UserFormula(Formula):
    """The function takes arrays of parameters if `is_vectorized`, and x.T if `is_transposed`.

    It has a `context` if its value at one x depends on the others. Its `cost` is the number of calls that
    one evaluation makes if it is expensive, and otherwise 0.
    """

    function: Callable[..., Any]
    linear_names: tuple[str, ...]
    is_vectorized: bool
    is_transposed: bool
    exchangeable_groups: tuple[tuple[FormulaComponent, ...], ...] = ()
    spans_constant: bool = False
    context: ArrayContext | None = field(default=None, compare=False)
    names: tuple[str, ...] = ()  # of the arguments after x; if empty, those of the signature
    cost: float = field(default=0.0, compare=False)
    start: SearchStart | None = field(default=None, compare=False)
    has_offset = True

    @property
    def is_expensive(self) -> bool:
        return self.cost >= MIN_EXPENSIVE_COST

    @property
    def accepts_new_x(self) -> bool:
        return self.context is None or self.context.accepts_new_x

    @property
    def kind(self) -> str:
        name = getattr(self.function, "__name__", "")
        return name if name.isidentifier() else "f"

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        return self.linear_names

    @property
    def equation(self) -> str:
        names = [f"{{{name}}}" for name in self.argument_names]
        return f"{self.kind}({', '.join(['{x}', *names])})"

    def build_arguments(
        self, parameters: ParameterValues, x_range: Any, is_log: bool, xp: Any
    ) -> ParameterValues:
        """Store `x_range` under the empty key, which cannot collide with a parameter name."""
        return parameters | {"": x_range}

    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        """At the fitted rows, which the likelihood uses, they are always exact."""
        if xp is np and self.is_expensive and self.context and not np.array_equal(x, self.context.x):
            return _interpolate_columns(partial(self._compute_exact_columns, x), p)
        return self._compute_exact_columns(x, p, xp)

    def _compute_exact_columns(self, x: Any, p: ParameterValues, xp: Any = np) -> list[Any]:
        steps, theta = (
            _LINEAR_STEP * np.eye(len(self.linear_names) + 1),
            {name: p[name] for name in p if name},
        )
        if xp is not np:
            x = x.T if self.is_transposed else x
            points = (theta | dict(zip(self.linear_names, row, strict=False)) for row in steps)
            outputs = [
                trace_function(self.function, x, [point[name] for name in self.argument_names])
                for point in points
            ]
        else:
            outputs = list(
                self.evaluate(x, theta | dict(zip(self.linear_names, steps[:, :, None, None], strict=False)))
            )
        return [*((output - outputs[-1]) / _LINEAR_STEP for output in outputs[:-1]), outputs[-1]]

    def evaluate(self, x: Array, parameters: ParameterValues) -> Array:
        """f for parameters that broadcast to (any, any, 1), with the points along the last axis."""
        if self.context is None:
            return self._evaluate_directly(x, parameters)
        return self.context.evaluate(lambda points: self._evaluate_directly(points, parameters), x)

    def _evaluate_directly(self, x: Array, parameters: ParameterValues) -> Array:
        shape = np.broadcast_shapes((1, 1, 1), *map(np.shape, parameters.values()))
        # math.exp raises where np.exp gives infinity. A search from a start also leaves the function's domain.
        errors = (ArithmeticError, ValueError, IndexError) if self.start else (ArithmeticError,)
        if self.is_vectorized:
            with suppress(*errors):
                return np.broadcast_to(self.call_function(x, parameters), (*shape[:2], len(x)))
        broadcast = {name: np.broadcast_to(value, shape)[..., 0] for name, value in parameters.items()}
        outputs = np.full((*shape[:2], len(x)), np.nan)
        call = (
            partial(self._call_cached, x, x.tobytes())
            if self.is_expensive
            else partial(self.call_function, x)
        )
        for index in np.ndindex(shape[:2]):
            with suppress(*errors):
                output = call({name: value[index] for name, value in broadcast.items()})
                if output.shape == (len(x),):  # a solver that fails returns fewer values
                    outputs[index] = output
        return outputs

    def _call_cached(self, x: Array, x_key: bytes, parameters: ParameterValues) -> Array:
        values = np.array([parameters[name] for name in self.argument_names])
        if (output := self._cache.get(key := (x_key, values.tobytes()))) is not None:
            return output
        if len(self._cache) * len(x) > _MAX_CACHED_VALUES:
            self._cache.clear()
        call = partial(self.call_function, x, parameters)
        limit = _MAX_COST_RATIO * (self.cost + len(x))
        self._cache[key] = output = np.copy(
            call() if self._is_near_start(values) else run_guarded(call, limit)
        )
        return output

    def _is_near_start(self, values: Array) -> bool:
        start = np.array(list(self.start.values.values())) if self.start else values
        is_near = np.abs(values - start) <= (1 - 1 / _MAX_START_RATIO) * np.maximum(
            np.abs(values), np.abs(start)
        )
        return bool((is_near | np.isin(self.argument_names, self.linear_names)).all())

    @cached_property
    def _cache(self) -> dict[tuple[bytes, bytes], Array]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cache"}

    def check_linearity(self, x: Array, p: ParameterValues, coefficients: Array) -> None:
        *columns, offset = self.compute_columns(x, p, np)
        terms = np.array(
            [*(value * column for value, column in zip(coefficients, columns, strict=True)), offset]
        )
        arguments = {name: p[name] for name in p if name} | dict(
            zip(self.linear_names, coefficients, strict=True)
        )
        actual = self.evaluate(x, arguments)[0]
        cancellation = CANCELLATION_FACTOR * np.abs(coefficients).sum() * np.abs(columns).sum(axis=0)
        if not np.isfinite(actual).all() or is_different(
            actual, terms.sum(axis=0), np.abs(terms).sum(axis=0) + cancellation
        ):
            fitted = ", ".join(
                f"{name} = {value:.4g}" for name, value in zip(self.linear_names, coefficients, strict=True)
            )
            raise ValueError(
                f"The function is not linear in {' or '.join(self.linear_names)} at the fitted values "
                f"({fitted}), so each "
                "that it is not linear in needs a prior or a number, such as Uniform(low, high)."
            )

    @cached_property
    def argument_names(self) -> tuple[str, ...]:
        """In the order of the function's signature."""
        return self.names or list_parameter_names(self.function)

    def call_function(self, x: Array, parameters: ParameterValues) -> Array:
        arguments = [np.copy(parameters[name])[()] for name in self.argument_names]
        return np.asarray(
            self.function((x.T if self.is_transposed else x).copy(), *arguments), dtype=np.float64
        )

    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        differentiate = partial(self._differentiate_columns, x)
        return _interpolate_columns(differentiate, p) if self.is_expensive else differentiate(p)

    def _differentiate_columns(self, x: Array, p: ParameterValues) -> list[Array]:
        """Five-point central differences, with a step that does not cross x = 0."""
        step = _DERIVATIVE_STEP * np.minimum(np.ptp(p[""]) or 1.0, np.where(x, 128 * np.abs(x), np.inf))
        step = 2.0 ** np.ceil(np.log2(np.maximum(step, 16 * EPS * np.abs(x))))  # so that x + step is exact
        far_left, left, right, far_right = (
            np.array(self._compute_exact_columns(x + k * step, p)) for k in (-2, -1, 1, 2)
        )
        return list((8 * (right - left) - (far_right - far_left)) / (12 * step))


def _interpolate_columns(
    compute: Callable[[ParameterValues], list[Array]], p: ParameterValues
) -> list[Array]:
    """`compute(p)`, by `interpolate_outputs`."""
    names, column_count = [name for name in p if name], 0

    def evaluate(points: Array) -> Array:
        nonlocal column_count
        column_count = len(columns := compute(p | dict(zip(names, points.T[..., None], strict=True))))
        return np.hstack(columns)

    if not names:
        return compute(p)
    outputs = interpolate_outputs(
        evaluate, np.column_stack(np.broadcast_arrays(*(p[name] for name in names)))
    )
    return np.split(outputs, column_count, axis=1)


def list_started_terms(design: Design) -> list[tuple[NonlinearTerm, UserFormula, SearchStart]]:
    """The terms that have initial values and free parameters. They include every expensive one."""
    terms = [term for term, _ in list_nonlinear_terms(design) if term.free_keys]
    formulas = (restore_columns(term.formula, get_offset_names(term.formula)) for term in terms)
    return [
        (term, formula, formula.start)
        for term, formula in zip(terms, formulas, strict=True)
        if isinstance(formula, UserFormula) and formula.start
    ]


def compute_function_cost(design: Design) -> float:
    """The microseconds per θ of the expensive functions; 0 if there are none."""
    formulas = (formula for _, formula, _ in list_started_terms(design) if formula.is_expensive)
    return sum(
        _CALL_COST * (formula.cost + MIN_EXPENSIVE_COST) * (len(formula.linear_names) + 1)
        for formula in formulas
    )
