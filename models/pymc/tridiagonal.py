"""The density of a normal vector whose covariance is tridiagonal, as a PyTensor operation that costs O(rows)."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_default_op_cache_key

from truecurve.common.arrays import Array

_CACHE_VERSION = 2  # of `_compute_logp`, for PyTensor


def declare_tridiagonal_logp(values: Any, diagonal: Any, lower: Any) -> Any:
    """Return -(vᵀT⁻¹v + log det T) / 2, where v is `values` and lower[n] is T[n, n - 1]."""
    return _TridiagonalNormal()(values, diagonal, lower)[0]


def _compute_logp(values: Array, diagonal: Array, lower: Array) -> tuple[Array, Array, Array, Array]:
    """Return logp and its gradients by T = L diag(pivots) Lᵀ. The backward pass gives T⁻¹v and T⁻¹'s bands."""
    count = len(values)
    inverse_pivots, multipliers, solution = np.empty(count + 1), np.zeros(count + 1), np.zeros(count + 1)
    total, inverse_pivot, innovation, product = 0.0, 0.0, 0.0, 1.0
    for n in range(count):
        multipliers[n] = lower[n] * inverse_pivot
        pivot, innovation = diagonal[n] - multipliers[n] * lower[n], values[n] - multipliers[n] * innovation
        inverse_pivots[n] = inverse_pivot = 1 / pivot
        solution[n] = innovation * inverse_pivot
        total, product = total + innovation * solution[n], product * pivot
        if not 1e-200 < product < 1e200 or n == count - 1:  # one logarithm serves many pivots
            total, product = total + np.log(product), 1.0
    d_diagonal, d_lower, variance = np.empty(count), np.zeros(count + 1), 0.0
    for n in range(count - 1, -1, -1):
        solution[n] -= multipliers[n + 1] * solution[n + 1]
        d_lower[n + 1] = solution[n] * solution[n + 1] + multipliers[n + 1] * variance
        variance = inverse_pivots[n] + multipliers[n + 1] ** 2 * variance
        d_diagonal[n] = (solution[n] ** 2 - variance) / 2
    return np.asarray(-total / 2), -solution[:count], d_diagonal, d_lower[:count]


class _TridiagonalNormal(Op):  # type: ignore[misc]
    __props__ = ()

    def make_node(self, *inputs: Any) -> Any:
        return Apply(
            self, [pt.as_tensor(value).astype("float64") for value in inputs], [pt.dscalar(), *pt.dvectors(3)]
        )

    def perform(self, node: Any, inputs: list[Array], outputs: list[list[Any]]) -> None:
        for storage, result in zip(outputs, _compute_logp(*inputs), strict=True):
            storage[0] = result

    def pullback(self, inputs: list[Any], outputs: list[Any], cotangents: list[Any]) -> list[Any]:
        return [cotangents[0] * gradient for gradient in outputs[1:]]


@register_funcify_default_op_cache_key(_TridiagonalNormal)  # type: ignore[untyped-decorator]
def _compile_op(op: Any, **options: Any) -> tuple[Any, int]:
    kernel = numba_njit(_compute_logp, error_model="numpy")

    def evaluate_op(values: Array, diagonal: Array, lower: Array) -> Any:
        return kernel(values, diagonal, lower)

    return numba_njit(evaluate_op), _CACHE_VERSION
