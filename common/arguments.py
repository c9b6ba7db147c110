"""Validation of scalar arguments, and the documented size limits."""

import math
from numbers import Integral, Real
from typing import Any

MAX_WEIGHTS = 2_000
MAX_DRAWS = 10_000_000  # over all chains, tuning included
MAX_ARRAY_SIZE = 200_000_000  # elements in any one array of draws x weights, draws x rows or rows x weights


def validate_positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive, finite number; got {value!r}.")
    return float(value)


def validate_integer(name: str, value: Any, minimum: int, maximum: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    if int(value) > maximum:
        raise ValueError(f"{name} is {int(value):,}, past the limit of {maximum:,}.")
    return int(value)


def validate_fraction(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as 0.95 for 95%; got {value!r}.")
    return float(value)


def check_array_size(description: str, element_count: int, suggestion: str) -> None:
    """Raise ValueError if `element_count` exceeds MAX_ARRAY_SIZE. Call it before allocating the array."""
    if element_count > MAX_ARRAY_SIZE:
        raise ValueError(
            f"{description} has {element_count:,} elements, past the limit of {MAX_ARRAY_SIZE:,}. {suggestion}"
        )
