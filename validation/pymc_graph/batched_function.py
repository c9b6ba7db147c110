"""Evaluates a normalized graph on a batch of points."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.blockwise import Blockwise

from truecurve.common.arrays import Array, iter_chunks
from truecurve.common.deadline import check_deadline
from truecurve.validation.pymc_graph.operations import (
    Node,
    Variable,
    VariableValues,
    build_node_function,
    evaluate_graph,
    is_batched_assignment,
)

MAX_CHUNK_ELEMENTS = 2**18  # per array; with fewer, interpreter overhead outweighs the gain in cache locality
ELEMENT_COST = 0.001  # µs per element of a node's output
LOOP_COST = 5.0  # µs per iteration of a Python loop


def split_last_axis(flat: Array, shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Split the last axis of `flat` into one array for each of `shapes`."""
    offsets = np.cumsum([0, *map(math.prod, shapes)])
    return [
        flat[..., start:end].reshape(flat.shape[:-1] + shape)
        for start, end, shape in zip(offsets[:-1], offsets[1:], shapes, strict=True)
    ]


class BatchedFunction:
    """A function from rows of the inputs to rows of the outputs, each flattened and concatenated.

    :param point: A value for each input, which determines its shape, and for any variable to hold constant.
    """

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], point: VariableValues
    ) -> None:
        self._input_shapes = [np.shape(point[variable]) for variable in inputs]
        self._inputs = [
            pt.tensor(dtype=variable.dtype, shape=(None, *variable.type.shape)) for variable in inputs
        ]
        point_values = evaluate_graph(outputs, point)
        self._outputs = vectorize_graph(list(outputs), dict(zip(inputs, self._inputs, strict=True)))
        self._output_sizes = [np.size(point_values[output]) for output in outputs]
        self.output_size = sum(self._output_sizes)
        single_row_batch = {
            batch: np.asarray(point[variable])[None]
            for variable, batch in zip(inputs, self._inputs, strict=True)
        }
        values = evaluate_graph(self._outputs, point | single_row_batch)
        varying, nodes = set(self._inputs), []
        for node in toposort(self._outputs, blockers=point):
            if not varying.isdisjoint(node.inputs):
                varying.update(node.outputs)
                nodes.append(node)
        last_use = {variable: node for node in nodes for variable in node.inputs}
        last_use |= dict.fromkeys(self._outputs)
        self._constants = {variable: values[variable] for variable in last_use if variable not in varying}
        self._steps = [
            (
                node,
                build_node_function(node),
                {variable for variable in node.inputs if last_use[variable] is node},
            )
            for node in nodes
        ]
        sizes = [np.size(values[variable]) for variable in varying]
        self.cost = ELEMENT_COST * sum(sizes) + LOOP_COST * sum(
            _count_loop_iterations(node, values) for node in nodes
        )
        self._chunk_size = MAX_CHUNK_ELEMENTS // max([1, *sizes])

    def __call__(self, rows: Array) -> Array:
        flat_rows = rows.reshape(math.prod(rows.shape[:-1]), rows.shape[-1])
        results = np.empty((len(flat_rows), self.output_size))
        with np.errstate(all="ignore"):
            for chunk in iter_chunks(len(flat_rows), self._chunk_size):
                check_deadline()
                output_views = split_last_axis(results[chunk], [(size,) for size in self._output_sizes])
                for view, result in zip(output_views, self._evaluate_chunk(flat_rows[chunk]), strict=True):
                    view[:] = np.reshape(result, (-1, view.shape[1]))
        return results.reshape(*rows.shape[:-1], self.output_size)

    def _evaluate_chunk(self, rows: Array) -> list[Any]:
        input_pairs = zip(self._inputs, split_last_axis(rows, self._input_shapes), strict=True)
        values = self._constants | {
            variable: np.asarray(value, variable.dtype) for variable, value in input_pairs
        }
        for node, node_function, dead_variables in self._steps:
            results = node_function(*[values[variable] for variable in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
            for variable in dead_variables:
                del values[variable]
        return [values[output] for output in self._outputs]


def _count_loop_iterations(node: Node, values: VariableValues) -> int:
    """Return the number of Python-level calls that PyTensor makes for an op that NumPy cannot broadcast."""
    if (
        not isinstance(node.op, Blockwise)
        or is_batched_assignment(node)
        or node.op.gufunc_spec
        or getattr(node.op.core_op, "gufunc_spec", None)
    ):
        return 0
    return math.prod(values[node.outputs[0]].shape[: node.op.batch_ndim(node)])
