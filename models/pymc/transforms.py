"""A PyMC transform defined by a prior's map to its unconstrained coordinate."""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from pymc.logprob.transforms import Transform


class FunctionTransform(Transform):  # type: ignore[misc]
    """`constrain(free, xp=)` returns the value and the log Jacobian. `unconstrain(value, xp=)` is its inverse."""

    name = "unconstrained"
    ndim_supp = 0

    def __init__(self, constrain: Callable[..., tuple[Any, Any]], unconstrain: Callable[..., Any]) -> None:
        self._constrain, self._unconstrain = constrain, unconstrain

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self._unconstrain(value, xp=pt).astype(value.dtype)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self._constrain(value, xp=pt)[0].astype(value.dtype)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self._constrain(value, xp=pt)[1]
