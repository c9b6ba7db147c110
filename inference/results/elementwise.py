"""Applies a user's function of one parameter set to many samples."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.priors.prior import ParameterValues

_CHECKED_COUNT = 8


def apply_elementwise(function: Callable[..., Any], arguments: ParameterValues) -> Array:
    """One value per sample: from one vectorized call if `function` is elementwise, else from scalar calls."""
    count = len(next(iter(arguments.values())))

    def call(batch: slice) -> Array:
        values = function(**{name: value[batch].copy() for name, value in arguments.items()})
        return np.asarray(values, dtype=np.float64)

    with np.errstate(all="ignore"):
        with suppress(TypeError, ValueError):  # as from the math module, or from `if` on an array
            batched = call(slice(None))
            indices = np.unique(np.linspace(0, count - 1, _CHECKED_COUNT).astype(int))
            singles = np.array([call(slice(index, index + 1)).item() for index in indices])
            if batched.shape == (count,) and np.allclose(batched[indices], singles, 1e-9, 0, equal_nan=True):
                return batched
        return _call_with_scalars(function, arguments)


def _call_with_scalars(function: Callable[..., Any], arguments: ParameterValues) -> Array:
    results, last_error = [], None
    for scalars in zip(*(value.tolist() for value in arguments.values()), strict=True):
        try:
            result = function(**dict(zip(arguments, scalars, strict=True)))
        except (ArithmeticError, ValueError) as error:  # math raises where NumPy gives NaN
            result, last_error = np.nan, error
        except (AttributeError, TypeError) as error:
            raise ValueError(
                f"The function must take numbers, or arrays and return one for each element: {error}."
            ) from error
        results.append(np.nan if isinstance(result, complex) else result)
    values = np.asarray(results, dtype=np.float64)
    if values.ndim != 1:
        raise ValueError(
            f"The function must return a number, one for each sample; got shape {values.shape[1:]}."
        )
    if last_error is not None and np.isnan(values).all():
        raise last_error
    return values
