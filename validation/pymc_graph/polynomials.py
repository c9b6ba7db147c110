"""Determines the polynomial degree of a graph's outputs in its inputs."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.traversal import toposort

from truecurve.validation.pymc_graph.graph_rewrites import find_dependents
from truecurve.validation.pymc_graph.operations import (
    Node,
    Variable,
    VariableValues,
    build_node_function,
    get_scalar_op_type,
)

type Monomial = list[tuple[Variable, int]]  # a product of powers of a node's inputs

_ADDITIVE_OPS = (ps.Add, ps.Sub, ps.Neg, ps.Identity, ps.Second, ps.Cast)
_OP_EXPONENTS: dict[type | None, tuple[int, ...]] = {ps.Sqr: (2,), ps.Reciprocal: (-1,), ps.TrueDiv: (1, -1)}
_AFFINE_TOLERANCE = 1e-10


def compute_degrees(
    outputs: Sequence[Variable], inputs: Iterable[Variable], values: VariableValues
) -> list[float]:
    """Return the degree of each output in `inputs`, or ∞ if it is not a polynomial in them.

    :param values: The value of every variable of the graph at some point.
    """
    variable_degrees = dict.fromkeys(inputs, 1.0)
    varying = find_dependents(outputs, variable_degrees)
    for node in toposort(outputs):
        if node.outputs[0] in varying:
            has_nonpolynomial_input = any(
                variable_degrees.get(variable) == np.inf for variable in node.inputs
            )
            expansion = None if has_nonpolynomial_input else expand_node(node, varying, values)
            degree = (
                np.inf
                if expansion is None
                else max(_compute_monomial_degree(monomial, variable_degrees) for monomial in expansion)
            )
            variable_degrees |= dict.fromkeys(node.outputs, degree)
    return [variable_degrees.get(output, 0.0) for output in outputs]


def expand_node(node: Node, varying: Collection[Variable], values: VariableValues) -> list[Monomial] | None:
    """Return the monomials of `node` in its varying inputs, or None if it is not a linear combination of any."""
    varying_inputs = [variable for variable in node.inputs if variable in varying]
    if any(getattr(variable, "dtype", "") != "float64" for variable in (*varying_inputs, *node.outputs)):
        return None
    affine_terms: list[Monomial] = [[], *([(variable, 1)] for variable in varying_inputs)]
    op_type = get_scalar_op_type(node)
    if op_type in _ADDITIVE_OPS or (op_type is ps.Switch and node.inputs[0] not in varying):
        return affine_terms
    if op_type is None and _is_affine(node, varying_inputs, values):
        return affine_terms
    if op_type is ps.Mul or (
        op_type is None and all(_is_affine(node, [variable], values) for variable in varying_inputs)
    ):
        return [[(variable, 1) for variable in varying_inputs]]
    if op_type in _OP_EXPONENTS:
        return [
            [pair for pair in zip(node.inputs, _OP_EXPONENTS[op_type], strict=True) if pair[0] in varying]
        ]
    return None


def _compute_monomial_degree(monomial: Monomial, variable_degrees: dict[Variable, float]) -> float:
    return sum(variable_degrees[variable] * power if power > 0 else np.inf for variable, power in monomial)


def _replace_nan(value: Any) -> Any:
    """The analysis point may lie outside the support, which does not change whether a node is affine."""
    is_float = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return np.where(np.isnan(value), 1, value) if is_float else value


def _is_affine(node: Node, varying_inputs: Sequence[Variable], values: VariableValues) -> bool:
    """Whether 2 f(u) + f(-2u) = 3 f(0) for a random u. The test covers indexing, sums, products and solves."""
    generator, node_function = np.random.default_rng(0), build_node_function(node)
    directions = {
        variable: generator.standard_normal(np.shape(values[variable])) for variable in varying_inputs
    }

    fixed_values = {variable: _replace_nan(values[variable]) for variable in node.inputs}

    def evaluate_at(step: float) -> np.ndarray:
        inputs = [
            np.asarray(step * directions[variable]) if variable in directions else fixed_values[variable]
            for variable in node.inputs
        ]
        return np.concatenate([np.ravel(result) for result in node_function(*inputs)])

    try:
        with np.errstate(all="ignore"):
            summands = np.array([2 * evaluate_at(1), evaluate_at(-2), -3 * evaluate_at(0)])
    except np.linalg.LinAlgError:
        return False
    summands = summands[:, ~np.isinf(summands).all(axis=0)]  # ignore outputs that are constantly infinite
    return bool(np.all(np.abs(summands.sum(axis=0)) <= _AFFINE_TOLERANCE * np.abs(summands).max(initial=0)))
