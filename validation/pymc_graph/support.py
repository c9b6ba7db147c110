"""Finds priors whose support differs from the set that the integral covers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pymc.distributions.censored import CensoredRV
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.distribution import DiracDeltaRV, SymbolicRandomVariable
from pymc.distributions.transforms import _default_transform
from pytensor.conditional.op import IfElse
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable

from truecurve.validation.pymc_graph.graph_rewrites import find_dependents, normalize_graph, remove_checks
from truecurve.validation.pymc_graph.operations import (
    Node,
    Variable,
    VariableValues,
    evaluate_graph,
    get_scalar_op_type,
)

# Each of these maps an interval to a single value.
_SATURATING_OPS = (ps.Clip, ps.Maximum, ps.Minimum)
_ROUNDING_OPS = (ps.Floor, ps.Ceil, ps.Trunc, ps.RoundHalfToEven, ps.RoundHalfAwayFromZero)


def has_point_mass(model: Any, variable: Variable) -> bool:
    """Whether the prior of a float variable gives a positive probability to a single value.

    The graph of a `CustomDist` with `dist=` is inspected. One with only `logp=` is opaque, and counts as a density.
    """
    parents = [other for other in model.basic_RVs if other is not variable]
    return _contains_point_mass([variable], parents)


def _contains_point_mass(outputs: list[Variable], blockers: Iterable[Variable]) -> bool:
    nodes = list(toposort(outputs, blockers=list(blockers)))
    random_nodes = [node for node in nodes if isinstance(node.op, RandomVariable | SymbolicRandomVariable)]
    random_variables = find_dependents(outputs, [output for node in random_nodes for output in node.outputs])
    return any(_creates_point_mass(node, random_variables) for node in nodes)


def _creates_point_mass(node: Node, random_variables: set[Variable]) -> bool:
    op = getattr(node.op, "base_rv_op", node.op)  # the distribution inside a Truncated
    if isinstance(op, CensoredRV):
        return not all(np.isinf(getattr(bound, "data", 0)).all() for bound in node.inputs[1:])
    if isinstance(op, CustomSymbolicDistRV):
        return _contains_point_mass(list(op.fgraph.outputs), ())
    if isinstance(op, IfElse) or get_scalar_op_type(node) is ps.Switch:
        return node.inputs[0] in random_variables and not random_variables.issuperset(node.inputs[1:])
    if get_scalar_op_type(node) in (*_SATURATING_OPS, *_ROUNDING_OPS):
        return node.outputs[0] in random_variables
    return isinstance(op, DiracDeltaRV)


def has_custom_transform(model: Any, variable: Variable, point: VariableValues) -> bool:
    """Whether a variable's transform differs from PyMC's default, and so may cover only part of the support."""
    transform = model.rvs_to_transforms[variable]
    if not transform:
        return False
    default_transform = _default_transform(variable.owner.op, variable)
    if type(transform) is not type(default_transform):
        return True
    value = model.rvs_to_values[variable]
    graphs = [
        candidate.backward(value, *variable.owner.inputs) for candidate in (transform, default_transform)
    ]
    if equal_computations(graphs[:1], graphs[1:]):
        return False
    graphs = normalize_graph(remove_checks(model.replace_rvs_by_values(graphs)), point)
    values = evaluate_graph(graphs, point)
    return not np.array_equal(values[graphs[0]], values[graphs[1]])
