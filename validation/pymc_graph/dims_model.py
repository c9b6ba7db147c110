"""Converts a model that uses `pymc.dims` to an equivalent one of plain tensors."""

from typing import Any

import pymc as pm
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.xtensor import as_xtensor

from truecurve.validation.pymc_graph.graph_rewrites import is_random, rebuild_graph
from truecurve.validation.pymc_graph.operations import Variable

UNCONSTRAINED_SUFFIX = " (unconstrained)"


def uses_dims(model: Any) -> bool:
    return any(map(_has_dims, model.basic_RVs))


def lower_model(source: Any) -> Any:
    """Each value variable becomes a flat one, the log density a Potential, and each parameter a Deterministic."""
    if source.discrete_value_vars:
        raise ValueError(
            "A model with pymc.dims must have only continuous unknowns. Declare it with pm.Normal(..., dims=...)."
        )
    shapes, variables = source.eval_rv_shapes(), [*source.free_RVs, *source.deterministics]
    coords = {
        name: range(int(source.dim_lengths[name].eval())) if values is None else values
        for name, values in source.coords.items()
    }
    with pm.Model(model=None, coords=coords) as model:
        flats = {
            value: pm.Flat(_get_flat_name(source, value), shape=tuple(map(int, shapes[value.name])))
            for value in source.value_vars
        }
        graphs = dict(zip(variables, source.replace_rvs_by_values(variables), strict=True))
        graphs = {variable: graph for variable, graph in graphs.items() if not is_random(graph)}
        logp, *outputs = _lower_graphs([source.logp(), *graphs.values()], flats)
        pm.Potential("the log density of a model with pymc.dims", logp)
        for variable, output in zip(graphs, outputs, strict=True):
            dims = source.named_vars_to_dims.get(variable.name)
            pm.Deterministic(variable.name, output, dims=dims if dims and set(dims) <= set(coords) else None)
    return model


def build_flat_variables(source: Any, parameters: dict[str, Variable]) -> dict[str, Variable]:
    """The free variables of `lower_model(source)`, as graphs of the `parameters`."""
    outputs = {}
    for variable in source.free_RVs:
        transform, value = source.rvs_to_transforms[variable], source.rvs_to_values[variable]
        output = transform.forward(variable, *variable.owner.inputs) if transform else variable
        outputs[_get_flat_name(source, value)] = (
            output.transpose(*value.type.dims) if _has_dims(value) else output
        )
    graphs = rebuild_graph(
        list(outputs.values()),
        {variable: source.rvs_to_values[variable] for variable in source.observed_RVs}
        | {variable: variable for variable in source.free_RVs},
    )
    tensors = {variable: parameters[variable.name] for variable in source.free_RVs}
    return dict(zip(outputs, _lower_graphs(graphs, tensors), strict=True))


def _has_dims(variable: Variable) -> bool:
    return hasattr(variable.type, "dims")


def _get_flat_name(source: Any, value: Variable) -> str:
    return str(source.values_to_rvs[value].name) + UNCONSTRAINED_SUFFIX


def _restore_dims(tensor: Variable, template: Variable) -> Variable:
    return as_xtensor(tensor, dims=template.type.dims) if _has_dims(template) else tensor


def _lower_graphs(outputs: list[Variable], tensors: dict[Variable, Variable]) -> list[Variable]:
    """Replace the keys of `tensors`. The rewrites change a copy, with placeholders for them."""
    placeholders = {key: tensor.type() for key, tensor in tensors.items()}
    detached = rebuild_graph(outputs, {key: _restore_dims(each, key) for key, each in placeholders.items()})
    copies = clone_replace([each.values if _has_dims(each) else each for each in detached])
    lowered = rewrite_graph(copies, include=("lower_xtensor",), clone=False)
    return rebuild_graph(lowered, {placeholders[key]: tensor for key, tensor in tensors.items()})
