"""Rewrites a PyMC model's graphs to a normal form: no inner graphs, no shared variables, and fixed shapes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import Constant
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import ARange, Nonzero
from pytensor.tensor.extra_ops import Unique
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor

from truecurve.validation.pymc_graph.operations import (
    Node,
    Variable,
    VariableValues,
    build_node_function,
    evaluate_graph,
    get_scalar_op_type,
)

MAX_INVERTED_SIZE = 5  # rows of a triangular matrix that is inverted explicitly

type RewriteRule = Callable[[Node, list[Variable]], Sequence[Variable] | None]


def rebuild_graph(
    outputs: Sequence[Variable], replacements: VariableValues, rule: RewriteRule = lambda *_: None
) -> list[Variable]:
    """Apply `replacements`, and replace each node by `rule(node, new_inputs)` unless that is None."""
    mapping = dict(replacements)
    for node in toposort(outputs, blockers=replacements):
        inputs = [mapping.get(variable, variable) for variable in node.inputs]
        results = rule(node, inputs)
        if results is None:
            is_unchanged = all(new is old for new, old in zip(inputs, node.inputs, strict=True))
            results = (node if is_unchanged else node.clone_with_new_inputs(inputs, strict=False)).outputs
        mapping.update(zip(node.outputs, results, strict=True))
    return [mapping.get(variable, variable) for variable in outputs]


def find_dependents(outputs: Sequence[Variable], inputs: Iterable[Variable]) -> set[Variable]:
    """Return `inputs` and every variable of the graph whose value depends on them."""
    varying = set(inputs)
    for node in toposort(outputs, blockers=varying.copy()):
        if not isinstance(node.op, Shape | Shape_i) and not varying.isdisjoint(_get_value_inputs(node)):
            varying.update(node.outputs)
    return varying


def is_random(output: Variable) -> bool:
    return any(isinstance(variable.type, RandomType) for variable in ancestors([output]))


def has_dynamic_shape(output: Variable, inputs: Iterable[Variable]) -> bool:
    """Whether the shape of an intermediate array depends on the values of `inputs`, as that of x[x > θ] does."""
    varying = find_dependents([output], inputs)
    return any(not varying.isdisjoint(_get_shape_operands(node)) for node in toposort([output]))


def _get_shape_operands(node: Node) -> list[Variable]:
    if isinstance(node.op, AdvancedSubtensor):
        return [index for index in node.inputs[1:] if getattr(index, "dtype", "") == "bool"]
    return list(node.inputs) if isinstance(node.op, ARange | Nonzero | Unique) else []


def normalize_graph(outputs: Sequence[Variable], point: VariableValues) -> list[Variable]:
    """Inline inner graphs, and constant-fold everything that does not depend on the variables of `point`.

    Shared variables become constants, so a later `set_data` does not affect the result.
    """
    shared_variables = [variable for variable in ancestors(outputs) if isinstance(variable, SharedVariable)]
    outputs = rebuild_graph(
        outputs, {data: _make_constant(data, data.get_value()) for data in shared_variables}, _inline_node
    )
    values, varying = evaluate_graph(outputs, point), find_dependents(outputs, point)

    def fold_node(node: Node, inputs: list[Variable]) -> list[Variable] | None:
        if isinstance(node.op, CheckAndRaise) and varying.isdisjoint(node.inputs[1:]):
            # A constant condition that is false is an error in the model, so PyTensor raises it.
            node.op.perform(node, [values[variable] for variable in node.inputs], [[None]])
        if node.outputs[0] not in varying:
            return [_make_constant(output, values[output]) for output in node.outputs]
        if isinstance(node.op, IfElse):
            return _convert_ifelse(node, inputs, values)
        if get_scalar_op_type(node) is ps.Second:
            return [
                pt.second(_make_constant(node.inputs[0], np.zeros_like(values[node.inputs[0]])), inputs[1])
            ]
        if (
            get_scalar_op_type(node) is ps.Pow
            and node.inputs[1] not in varying
            and node.inputs[0].dtype == node.outputs[0].dtype
            and np.all(values[node.inputs[1]] == 2)
        ):
            is_same_shape = np.shape(values[node.inputs[0]]) == np.shape(values[node.outputs[0]])
            return [pt.sqr(inputs[0])] if is_same_shape else None
        return None

    return rebuild_graph(outputs, {}, fold_node)


def _convert_ifelse(node: Node, inputs: list[Variable], values: VariableValues) -> list[Variable]:
    """Convert `ifelse` to `switch`, which can select a different branch at each point of a batch."""
    output_count = len(node.outputs)
    shapes = [np.shape(values[branch]) for branch in node.inputs[1:]]
    if shapes[:output_count] != shapes[output_count:]:
        raise ValueError(
            "The branches of an ifelse whose condition depends on a parameter must have equal shapes; "
            f"got {shapes[:output_count]} and {shapes[output_count:]}."
        )
    condition, *branches = inputs
    return [
        pt.switch(condition, *pair)
        for pair in zip(branches[:output_count], branches[output_count:], strict=True)
    ]


def mask_undefined_inputs(output: Variable, block: Sequence[Variable]) -> Variable:
    """In the branches of each switch, replace by 1 any operand of `block` that makes its result non-finite.

    The gradient of switch(θ > 0, w √θ, w) with respect to w is otherwise 0 · NaN for θ < 0. Where such an operand is
    in the selected branch, the log density is non-finite and its gradient is not used.
    """
    block_dependents = find_dependents([output], block)
    nodes = [node for node in toposort([output]) if node.outputs[0] in block_dependents]
    switches = [
        node
        for node in nodes
        if get_scalar_op_type(node) is ps.Switch and not isinstance(node.inputs[0], Constant)
    ]
    branch_variables = set(ancestors([branch for node in switches for branch in node.inputs[1:]]))

    def mask_node(node: Node, inputs: list[Variable]) -> list[Variable] | None:
        if node.outputs[0] not in block_dependents or node.outputs[0] not in branch_variables:
            return None
        masked = [
            _mask_operand(new, is_divisor=get_scalar_op_type(node) is ps.TrueDiv and old is node.inputs[1])
            if old not in block_dependents and old.owner and getattr(old, "dtype", "") == "float64"
            else new
            for old, new in zip(node.inputs, inputs, strict=True)
        ]
        return list(node.clone_with_new_inputs(masked, strict=False).outputs)

    return rebuild_graph([output], {}, mask_node)[0]


def _mask_operand(operand: Variable, *, is_divisor: bool) -> Variable:
    return pt.switch(abs(operand) > 0 if is_divisor else abs(operand) < np.inf, operand, 1.0)


def stabilize_graph(output: Variable, point: VariableValues) -> Variable:
    """Normalize `output` and apply the rewrites of PyMC's samplers, such as log(sigmoid(x)) to -softplus(-x)."""
    rewritten = rewrite_graph(
        normalize_graph([output], point)[0], include=("canonicalize", "stabilize"), clone=True
    )
    return normalize_graph([_invert_small_triangular_solves(rewritten, point)], point)[0]


def _invert_small_triangular_solves(output: Variable, point: VariableValues) -> Variable:
    """Replace each small triangular solve by a product with the inverse, computed once for all groups."""
    values = evaluate_graph([output], point)

    def invert_node(node: Node, inputs: list[Variable]) -> list[Variable] | None:
        core_op = getattr(node.op, "core_op", node.op)
        if (
            not isinstance(core_op, SolveTriangular)
            or (size := values[node.inputs[0]].shape[-1]) > MAX_INVERTED_SIZE
        ):
            return None
        options = {"lower": core_op.lower, "unit_diagonal": core_op.unit_diagonal, "b_ndim": 2}
        inverse = pt.linalg.solve_triangular(inputs[0], np.eye(size), **options)
        return [(inverse @ inputs[1][..., None])[..., 0] if core_op.b_ndim == 1 else inverse @ inputs[1]]

    return rebuild_graph([output], {}, invert_node)[0]


def convert_checks_to_switches(output: Variable) -> Variable:
    """Make `output` -∞ where a distribution's parameter check fails, as in PyMC's samplers."""

    def convert_check(node: Node, inputs: list[Variable]) -> list[Variable] | None:
        if isinstance(node.op, CheckParameterValue):
            value, *conditions = inputs
            for condition in conditions:
                is_wrapped = condition.owner and isinstance(condition.owner.op, pt.basic.ScalarFromTensor)
                value = pt.switch(condition.owner.inputs[0] if is_wrapped else condition, value, -np.inf)
            return [value]
        return _remove_check(node, inputs)

    return rebuild_graph([output], {}, convert_check)[0]


def remove_checks(outputs: Sequence[Variable]) -> list[Variable]:
    return rebuild_graph(outputs, {}, _remove_check)


def _remove_check(node: Node, inputs: list[Variable]) -> list[Variable] | None:
    return inputs[:1] if isinstance(node.op, CheckAndRaise) else None


def _inline_node(node: Node, inputs: list[Variable]) -> list[Variable] | None:
    if isinstance(node.op, IfElse) and all(
        isinstance(variable, Constant) for variable in graph_inputs(inputs[:1])
    ):
        # The other branch is dropped unevaluated, since it may be invalid for these data.
        return list(build_node_function(node)(evaluate_graph(inputs[:1], {})[inputs[0]], *inputs[1:]))
    if not isinstance(node.op, OpFromGraph):
        return None
    inner_graph = node.op.fgraph
    return rebuild_graph(
        inner_graph.bind(dict(zip(inner_graph.inputs, inputs, strict=True))),
        dict(zip(inputs, inputs, strict=True)),
        _inline_node,
    )


def _get_value_inputs(node: Node) -> list[Variable]:
    """Return the inputs whose values, rather than only their shapes, determine the outputs."""
    if get_scalar_op_type(node) is ps.Second:
        return list(node.inputs[1:])
    return list(node.inputs[:1] if isinstance(node.op, SpecifyShape) else node.inputs)


def _make_constant(template: Variable, value: Any) -> Variable:
    return template.type.make_constant(value)
