"""Interprets PyTensor nodes with NumPy. Nothing is compiled, since Numba would take longer than the evaluation."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import All, Sum
from pytensor.tensor.subtensor import AdvancedIncSubtensor, IncSubtensor
from pytensor.tensor.utils import import_func_from_string

from truecurve.common.arrays import Array

type Variable = Any
type Node = Any
type VariableValues = dict[Variable, Any]


def _softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def _log1mexp(x: Array) -> Array:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def _clip(x: Array, lower: Array, upper: Array) -> Array:
    """If lower > upper, PyTensor returns `lower` for x < lower, whereas `np.clip` returns `upper`."""
    return np.where(x < lower, lower, np.where(x > upper, upper, x))


# PyTensor's Python implementations of these ops loop over the elements, or make redundant passes.
_ELEMENTWISE_FUNCTIONS: dict[type | None, Callable[..., Array]] = {
    ps.Softplus: _softplus,
    ps.Log1mexp: _log1mexp,
    ps.Second: lambda template, value: np.broadcast_arrays(template, value)[1],
    ps.Identity: np.asarray,
    ps.Clip: _clip,
    ps.Add: lambda *terms: reduce(np.add, sorted(terms, key=np.size)),
    ps.Mul: lambda *terms: reduce(np.multiply, sorted(terms, key=np.size)),
}
_REDUCTION_FUNCTIONS: dict[type, Callable[..., Any]] = {Sum: np.add.reduce, All: np.logical_and.reduce}


def get_scalar_op_type(node: Node) -> type | None:
    """Return the scalar op class of an elementwise node, such as `Add`, or None for any other node."""
    return type(node.op.scalar_op) if isinstance(node.op, Elemwise) else None


def build_node_function(node: Node) -> Callable[..., Sequence[Any]]:
    """Return a function from the input values of `node` to its output values.

    A failed parameter check does not raise, since graphs are analyzed at points outside the support.
    """
    if function := _find_elementwise_function(node):
        return partial(_apply_elementwise, function, _get_operand_dtypes(node), node.outputs[0].dtype)
    if reduction := _REDUCTION_FUNCTIONS.get(type(node.op)):
        options = {"axis": node.op.axis, "dtype": node.op.acc_dtype}
        return lambda values: [np.asarray(reduction(values, **options), node.outputs[0].dtype)]
    if isinstance(node.op, CheckAndRaise):
        return lambda value, *_: [value]
    if isinstance(node.op, IfElse):
        output_count = len(node.outputs)
        return lambda condition, *branches: branches[:output_count] if condition else branches[output_count:]
    if is_batched_assignment(node):
        return partial(_assign_batched, node, node.op._create_dummy_core_node(node.inputs))
    if isinstance(node.op, Blockwise):  # its default compiles the core operation with a C compiler
        node.op.prepare_node(node, None, None, "py")
    return partial(_perform_node, node)


def is_batched_assignment(node: Node) -> bool:
    """Whether `node` is x[indices].set(y) over a batch of x and y, with the same indices throughout the batch."""
    core_op = getattr(node.op, "core_op", None)
    return (
        isinstance(core_op, IncSubtensor | AdvancedIncSubtensor)
        and core_op.set_instead_of_inc
        and all(all(index.type.broadcastable[: node.op.batch_ndim(node)]) for index in node.inputs[2:])
    )


def _assign_batched(
    node: Node, core_node: Node, target: Array, source: Array, *indices: Array
) -> list[Array]:
    """Assign once to arrays of flat indices, and gather the whole batch. PyTensor would loop over it in Python."""
    batch_ndim = node.op.batch_ndim(node)
    batch_shape = np.broadcast_shapes(target.shape[:batch_ndim], source.shape[:batch_ndim])
    flattened, flat_indices, offset = [], [], 0
    for operand in (target, source):
        core_shape = operand.shape[batch_ndim:]
        size = math.prod(core_shape)
        flattened.append(np.broadcast_to(operand, batch_shape + core_shape).reshape(*batch_shape, size))
        flat_indices.append(np.arange(offset, offset + size).reshape(core_shape))
        offset += size
    core_indices = [index.reshape(index.shape[batch_ndim:]) for index in indices]
    [gather_indices] = _perform_node(core_node, *flat_indices, *core_indices)
    return [np.asarray(np.concatenate(flattened, axis=-1)[..., gather_indices], node.outputs[0].dtype)]


def _find_elementwise_function(node: Node) -> Callable[..., Array] | None:
    if (op_type := get_scalar_op_type(node)) in _ELEMENTWISE_FUNCTIONS:
        return _ELEMENTWISE_FUNCTIONS[op_type]
    spec = node.op.nfunc_spec if op_type else None
    return import_func_from_string(spec[0]) if spec and spec[1:] == (len(node.inputs), 1) else None


def _get_operand_dtypes(node: Node) -> list[str]:
    """PyTensor computes in the output dtype. NumPy would add booleans by OR, and take 1 / 2 as an integer."""
    output_dtype = node.outputs[0].dtype
    dtypes = [
        output_dtype if np.can_cast(operand.dtype, output_dtype) else operand.dtype for operand in node.inputs
    ]
    if get_scalar_op_type(node) in (ps.Switch, ps.Second):  # the first input is a condition or a shape
        dtypes[0] = node.inputs[0].dtype
    return dtypes


def _apply_elementwise(
    function: Callable[..., Array], operand_dtypes: list[str], output_dtype: str, *operands: Any
) -> list[Array]:
    return [np.asarray(function(*map(np.asarray, operands, operand_dtypes, strict=True)), output_dtype)]


def evaluate_graph(outputs: Iterable[Variable], input_values: VariableValues) -> VariableValues:
    """Return the value of every variable between `input_values` and `outputs`."""
    outputs, values = list(outputs), dict(input_values)
    with np.errstate(all="ignore"):
        for node in toposort(outputs, blockers=input_values):
            values |= _get_constant_values(node.inputs)
            results = build_node_function(node)(*(values[variable] for variable in node.inputs))
            values.update(zip(node.outputs, results, strict=True))
    return _get_constant_values(outputs) | values


def _get_constant_values(variables: Iterable[Variable]) -> VariableValues:
    return {variable: variable.data for variable in variables if isinstance(variable, Constant)}


def _perform_node(node: Node, *inputs: Any) -> list[Any]:
    output_storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, output_storage)
    return [cell[0] for cell in output_storage]
