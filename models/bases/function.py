"""A basis whose columns a user-supplied function computes."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from truecurve.common.arrays import EPS, Array
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.term import Term
from truecurve.models.data.domain import Domain

_SLOPE_TOLERANCE = 1e-6  # relative; the shorter step's own error is 256 times smaller
_MAX_STEP_REDUCTIONS = 24  # down to 1e-19 of the range of x


@stored("Function", "function", "intercept")
@dataclass(frozen=True, repr=False)
class Function(Basis):
    """φ(x) = function(x), an array of shape (points, columns). Each row must depend on its own x alone.

    Dates and durations reach the function as days. No constant is added unless `intercept=True`.
    """

    function: Callable[[Array], Any]
    _: KW_ONLY
    intercept: bool = False
    allows_extrapolation = False

    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        if inspect.isfunction(self.function) and (names := list_parameter_names(self.function)):
            raise ValueError(
                f"The function has parameters besides x ({', '.join(names)}), which a basis function does not fit. "
                "To fit them, use Nonlinear(f, ...). To hold them at their defaults, pass lambda x: f(x)."
            )
        x = domain.representative_x
        columns = _call_checked(self.function, x)
        subset = x[: max(1, len(x) // 2)]
        difference = _call_checked(self.function, subset) - columns[: len(subset)]
        if (np.abs(difference) > 1e-9 * np.abs(columns).max(axis=0)).any():
            raise ValueError(
                "The basis function's value at a point depends on the other points in x, so predictions "
                "would be wrong. Replace any mean, range or knots computed from x with constants."
            )
        return (
            FunctionTerm(self.function, columns.shape[1], float(np.max(domain.high - domain.low)) or 1.0),
        )


@stored("FunctionTerm", "function", "column_count", "x_scale")
@dataclass(frozen=True, eq=False)
class FunctionTerm(Term):
    """A function's columns. Their derivatives and integrals are numerical."""

    function: Callable[[Array], Any]
    column_count: int
    x_scale: float
    is_standardized = True

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"f{j}" for j in range(self.column_count))

    @property
    def unpenalized_groups(self) -> list[range]:
        return [range(len(self.labels))]

    def compute_columns(self, x: Array) -> Array:
        return _call_checked(self.function, x)

    def compute_derivatives(self, x: Array) -> Array:
        """Use five-point central differences, reducing each point's step until two estimates agree."""
        slopes, errors = (
            np.full((len(x), self.column_count), np.nan),
            np.full((len(x), self.column_count), np.inf),
        )
        active, step = np.arange(len(x)), 2.0 ** (np.frexp(self.x_scale)[1] - 14)
        previous = self._differentiate(x, step)[0]
        for _ in range(_MAX_STEP_REDUCTIONS):
            step /= 4  # a power of two, so that x + step is exact
            estimate, rounding = self._differentiate(x[active], step)
            change = np.abs(estimate - previous)
            is_better = change + rounding < errors[active]
            slopes[active] = np.where(is_better, estimate, slopes[active])
            errors[active] = np.where(is_better, change + rounding, errors[active])
            is_converged = (change <= _SLOPE_TOLERANCE * np.abs(estimate) + rounding).all(axis=1)
            is_active = ~is_converged & (step > 16 * EPS * np.abs(x[active]))
            active, previous = active[is_active], estimate[is_active]
            if not len(active):
                break
        if (is_missing := np.isnan(slopes).any(axis=1)).any():
            raise ValueError(
                f"The basis function is not defined on both sides of x = {x[is_missing][0]}, so it has no slope there."
            )
        return slopes

    def _differentiate(self, x: Array, step: float) -> tuple[Array, Array]:
        """Return the finite differences (NaN where the function is undefined) and their rounding error bound."""
        with np.errstate(all="ignore"):
            values = np.array([_call_function(self.function, x + k * step) for k in (-2, -1, 1, 2)])
            slopes = (8 * (values[2] - values[1]) - (values[3] - values[0])) / (12 * step)
            magnitudes = np.abs(values).max(axis=0) + np.abs(slopes * x[:, None])
        return slopes, 8 * EPS * magnitudes / step

    def compute_integrals(self, low: float, high: float) -> Array:
        from scipy.integrate import quad_vec

        splits = np.linspace(low, high, 33)[1:-1]
        return np.asarray(
            quad_vec(
                lambda x: self.compute_columns(np.array([x]))[0], low, high, epsrel=1e-11, points=splits
            )[0]
        )


def list_parameter_names(function: Callable[..., Any]) -> tuple[str, ...]:
    """List the positional parameters after the first, which SciPy's curve_fit would fit."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in function may have no signature
        return ()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return tuple(names[1:])


def _call_checked(function: Callable[[Array], Any], x: Array) -> Array:
    columns = _call_function(function, x)
    if not (finite := np.isfinite(columns).all(axis=1)).all():
        raise ValueError(f"The basis function returned a missing or infinite value at x = {x[~finite][0]}.")
    return columns


def _call_function(function: Callable[[Array], Any], x: Array) -> Array:
    columns = np.asarray(function(x.copy()), dtype=np.float64)
    if columns.ndim not in (1, 2) or len(columns) != len(x):
        raise ValueError(
            f"The basis function returned shape {columns.shape} for {len(x)} point(s). "
            "Return one row per point, for example with np.column_stack."
        )
    return columns[:, None] if columns.ndim == 1 else columns
