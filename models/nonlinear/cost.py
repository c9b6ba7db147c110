"""Measures a function's cost by the calls that it makes, which is reproducible where a clock is not."""

import sys
import warnings
from collections.abc import Callable
from math import inf
from typing import Any

import numpy as np

from truecurve.common.arrays import Array


class CallLimitError(ArithmeticError):
    """An evaluation exceeded its limit on calls, as an explicit solver does on a stiff equation."""


def count_calls[T](function: Callable[[], T], limit: float = inf) -> tuple[T, int]:
    """Return `function()` and the number of Python and built-in calls in it.

    :raises CallLimitError: If the number exceeds `limit`.
    """
    count, previous = 0, sys.getprofile()

    def record_event(frame: Any, event: str, argument: Any) -> None:
        nonlocal count
        count += event in ("call", "c_call")
        if count > limit:
            raise CallLimitError(f"The function made more than {limit:,.0f} calls.")

    sys.setprofile(record_event)
    try:
        return function(), count
    finally:
        sys.setprofile(previous)


def run_guarded(function: Callable[[], Array], call_limit: float) -> Array:
    """Return `function()`, or no values if it exceeds `call_limit` or `odeint` fails."""
    from scipy.integrate import ODEintWarning

    try:
        with warnings.catch_warnings(action="error", category=ODEintWarning):
            return count_calls(function, call_limit)[0]
    except CallLimitError, ODEintWarning:
        return np.empty(0)
