"""Traces a function written for NumPy into a PyTensor graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

# NumPy and SciPy function names that differ in PyTensor
_PYTENSOR_NAMES = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "true_div",
    "negative": "neg",
    "absolute": "abs",
    "fabs": "abs",
    "float_power": "power",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "neq",
    "remainder": "mod",
    "asarray": "as_tensor",
    "positive": "as_tensor",
    "amin": "min",
    "amax": "max",
}
_ARRAY_METHODS = ("min", "max", "sum", "mean", "std", "cumsum", "cumprod", "clip")


class _Tracer(np.lib.mixins.NDArrayOperatorsMixin):
    """A PyTensor variable that dispatches NumPy's operators and functions to PyTensor by name."""

    def __init__(self, variable: Any) -> None:
        self.variable = variable

    def __array_ufunc__(
        self, function: Any, method: str, *inputs: Any, out: Any = (None,), where: Any = True, **options: Any
    ) -> _Tracer:
        if method != "__call__" or options:
            raise TypeError(f"PyTensor has no {function.__name__}.{method}({', '.join(options)})")
        result, (target,) = _call_pytensor(function.__name__, inputs, {}), out
        if where is not True:
            if target is None:
                raise TypeError(f"{function.__name__} with where= and no out= leaves values undefined")
            result = _call_pytensor("where", (where, result, target), {})
        # A parameter is an immutable scalar, so a += 1 rebinds a.
        if not isinstance(target, _Tracer) or not target.ndim:
            return result
        target.variable = result.variable
        return target

    def __getattr__(self, name: str) -> Any:
        """An array's attributes, and those of its methods that PyTensor has as functions."""
        if name in _ARRAY_METHODS:
            return lambda *inputs, **options: _call_pytensor(name, (self, *inputs), options)
        if name in ("T", "shape", "size"):
            return _Tracer(getattr(self.variable, name))
        if name == "ndim":
            return self.variable.ndim
        raise AttributeError(f"PyTensor has no array attribute {name}")

    def copy(self) -> _Tracer:
        return _Tracer(self.variable)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> _Tracer:
        return _call_pytensor(function.__name__, inputs, options)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("it turns x or a parameter into a NumPy array")

    def __bool__(self) -> bool:
        raise TypeError("it branches on x or a parameter with `if`; use np.where")

    def __float__(self) -> float:
        raise TypeError("it converts x or a parameter to float, as math.* does; use NumPy's functions")

    def __getitem__(self, index: Any) -> _Tracer:
        return _Tracer(self.variable[_unwrap_value(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.variable = self.variable[_unwrap_value(index)].set(_unwrap_value(value))

    def __iter__(self) -> Any:
        return map(_Tracer, self.variable)


def trace_function(function: Callable[..., Any], x: Any, parameters: list[Any]) -> Any:
    import pytensor.tensor as pt

    arguments = [_Tracer(pt.as_tensor(parameter)) for parameter in parameters]
    try:
        return pt.as_tensor(_unwrap_value(function(_Tracer(x), *arguments)))
    except Exception as error:  # the user's code, given objects that it was not written for
        raise ValueError(
            f"PyMC cannot declare the function {getattr(function, '__name__', '')}: {error}. So it cannot be "
            "sampled, but analytic() and maximum_likelihood() still fit it."
        ) from error


def _call_pytensor(name: str, inputs: Any, options: dict[str, Any]) -> _Tracer:
    import pytensor.tensor as pt

    if (function := getattr(pt, _PYTENSOR_NAMES.get(name, name), None)) is None:
        raise TypeError(f"PyTensor has no {name}")
    return _Tracer(function(*map(_unwrap_value, inputs), **options))


def _unwrap_value(value: Any) -> Any:
    """Unwrap a tracer. A Python float becomes float64, or PyTensor may downcast it to float32."""
    if isinstance(value, float):
        return np.float64(value)
    return value.variable if isinstance(value, _Tracer) else value
