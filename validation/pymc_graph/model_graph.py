"""A PyMC or Bambi model as normalized graphs of its value variables (the variables after PyMC's transforms)."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.traversal import ancestors

from truecurve.common.arrays import Array
from truecurve.validation.draw_loading import is_bambi
from truecurve.validation.pymc_graph import bambi_names, dims_model
from truecurve.validation.pymc_graph.batched_function import BatchedFunction
from truecurve.validation.pymc_graph.graph_rewrites import (
    has_dynamic_shape,
    is_random,
    normalize_graph,
    rebuild_graph,
    remove_checks,
)
from truecurve.validation.pymc_graph.operations import Variable, VariableValues, evaluate_graph
from truecurve.validation.pymc_graph.support import has_custom_transform

_IMPROPER_OPS = (pm.Flat.rv_type, pm.HalfFlat.rv_type, pm.ICAR.rv_type)


@dataclass(frozen=True, eq=False)
class Quantity:
    """A parameter or a deterministic, with a label for each of its values.

    `original_graph` is PyMC's graph of the value variables, and `graph` is its normalized form.
    """

    name: str
    graph: Variable
    original_graph: Variable
    labels: tuple[str, ...]
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class ModelGraph:
    """The graphs of a model's parameters and deterministics.

    `parameters` are the variables in a sampler's posterior group. `to_values` maps rows of them to rows of the
    value variables, and `from_values` is its inverse. `point` has an arbitrary value for each value variable,
    in the model's order.
    """

    model: Any
    backend_graph: ModelGraph | None  # for a Bambi model, the graph of its PyMC backend model
    point: VariableValues
    parameters: tuple[Quantity, ...]
    deterministics: tuple[Quantity, ...]
    to_values: BatchedFunction
    from_values: BatchedFunction

    @classmethod
    def from_model(cls, source: Any) -> ModelGraph:
        is_bambi_model = is_bambi(source)
        model = bambi_names.get_pymc_model(source) if is_bambi_model else source
        _validate_model(model)
        is_lowered = not is_bambi_model and dims_model.uses_dims(model)
        model = dims_model.lower_model(source) if is_lowered else model
        shapes, generator = model.eval_rv_shapes(), np.random.default_rng(0)
        point = {
            value: generator.uniform(0.2, 0.8, tuple(shapes[value.name])).astype(value.dtype)
            for value in model.value_vars
        }
        parameters = get_parameter_variables(source)
        parameters = {name: model[name] for name in parameters} if is_lowered else parameters
        excluded_names = {*parameters, *(bambi_names.get_unreported_names(source) if is_bambi_model else ())}
        deterministics = {
            variable.name: variable
            for variable in model.deterministics
            if variable.name not in excluded_names
        }
        quantities, values = _build_quantities(model, parameters | deterministics, point)
        inputs = {name: variable.type() for name, variable in parameters.items()}
        free_variables = bambi_names.build_free_variables(source, inputs) if is_bambi_model else inputs
        free_variables = dims_model.build_flat_variables(source, inputs) if is_lowered else free_variables
        return cls(
            model=model,
            backend_graph=cls.from_model(model) if is_bambi_model else None,
            point=point,
            parameters=quantities[: len(parameters)],
            deterministics=quantities[len(parameters) :],
            to_values=_build_forward_transform(
                model, free_variables, {inputs[name]: values[name] for name in parameters}
            ),
            from_values=BatchedFunction(
                list(point), [quantity.graph for quantity in quantities[: len(parameters)]], point
            ),
        )

    @property
    def labels(self) -> tuple[str, ...]:
        return collect_labels(self.parameters)

    @property
    def var_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def get_variable_name(self, value: Variable) -> str:
        return str(self.model.values_to_rvs[value].name)

    def find_fixed_columns(self) -> list[int]:
        """The indices of the parameters that a chain need not move: constants, and discrete ones."""
        size = sum(value.size for value in self.point.values())
        is_constant = (
            np.ptp(self.from_values(np.random.default_rng(0).uniform(0.2, 0.8, (3, size))), axis=0) == 0
        )
        return np.flatnonzero(is_constant).tolist()

    def label_values(self, values: Iterable[Variable]) -> tuple[str, ...]:
        """A label for each element of the value variables `values`."""
        return tuple(
            f"{value.name}{list(index) or ''}"
            for value in values
            for index in np.ndindex(self.point[value].shape)
        )

    def get_column_indices(self, values: Iterable[Variable]) -> Array:
        """Return the column indices of `values` in a flattened row of all the value variables."""
        selected = set(values)
        return np.flatnonzero(
            np.concatenate([[variable in selected] * value.size for variable, value in self.point.items()])
        )

    def describe_unnormalized_prior(self) -> str:
        """Return the reason why the prior may not be a normalized distribution, or an empty string."""
        if self.model.potentials:
            return f"{self.model.potentials[0].name} is a Potential"
        for variable in self.model.free_RVs:
            if any(
                ancestor.owner and isinstance(ancestor.owner.op, _IMPROPER_OPS)
                for ancestor in ancestors([variable])
            ):
                return f"{variable.name} has a flat prior"
            if has_custom_transform(self.model, variable, self.point):
                transform = self.model.rvs_to_transforms[variable]
                return f"{variable.name} has a non-default transform ({transform.name})"
        return ""


def get_parameter_variables(source: Any) -> dict[str, Variable]:
    """Return the parameters by name, as graphs of the random variables."""
    return (
        bambi_names.build_reported_variables(source)
        if is_bambi(source)
        else {variable.name: variable for variable in source.free_RVs}
    )


def collect_labels(quantities: Iterable[Quantity]) -> tuple[str, ...]:
    return tuple(label for quantity in quantities for label in quantity.labels)


def apply_transform(model: Any, variable: Variable) -> Variable:
    """Return the value variable of a free `variable`, as a graph of the free variables."""
    transform = model.rvs_to_transforms[variable]
    return transform.forward(variable, *variable.owner.inputs) if transform else variable


def draw_prior_samples(variables: list[Variable], draw_count: int, seed: int) -> list[Array]:
    """Draw with the Python backend, also for inner graphs, since compiling would take far longer."""
    with pytensor.config.change_flags(cxx=""), np.errstate(all="ignore"):
        return list(pm.draw(variables, draw_count, random_seed=seed, mode="FAST_COMPILE"))


def _validate_model(model: Any) -> None:
    if not isinstance(model, pm.Model):
        raise ValueError(f"pm_model must be a pm.Model or a Bambi model; got {type(model).__name__}.")
    if not model.free_RVs:
        raise ValueError("The model has no free variables.")
    for variable in model.free_RVs:
        if variable.dtype in ("float16", "float32"):
            raise ValueError(
                f"{variable.name} is {variable.dtype}, whose precision is too low for an exact reference. "
                "Build the model with PyTensor's floatX set to float64."
            )


def _build_quantities(
    model: Any, variables: dict[str, Variable], point: VariableValues
) -> tuple[tuple[Quantity, ...], dict[str, Any]]:
    """Return the quantities and their values at `point`, omitting any that is random or has a dynamic shape."""
    graphs = dict(zip(variables, model.replace_rvs_by_values(list(variables.values())), strict=True))
    names = [
        name
        for name in variables
        if not is_random(graphs[name]) and not has_dynamic_shape(graphs[name], point)
    ]
    outputs = normalize_graph(remove_checks([graphs[name] for name in names]), point)
    values = evaluate_graph(outputs, point)
    quantities = tuple(
        Quantity(
            name,
            output,
            graphs[name],
            _build_labels(model, name, np.shape(values[output])),
            np.shape(values[output]),
        )
        for name, output in zip(names, outputs, strict=True)
    )
    return quantities, {quantity.name: values[quantity.graph] for quantity in quantities}


def _build_labels(model: Any, name: str, shape: tuple[int, ...]) -> tuple[str, ...]:
    if not shape:
        return (name,)
    dims = model.named_vars_to_dims.get(name) or [None] * len(shape)
    axes = [model.coords.get(dim) or range(length) for dim, length in zip(dims, shape, strict=True)]
    return tuple(f"{name}[{', '.join(map(str, coordinates))}]" for coordinates in product(*axes))


def _build_forward_transform(
    model: Any, free_variables: dict[str, Variable], point: VariableValues
) -> BatchedFunction:
    replacements: VariableValues = {
        variable: model.rvs_to_values[variable] for variable in model.observed_RVs
    }
    for variable in model.free_RVs:  # each may depend on earlier ones
        replacements[variable] = rebuild_graph([free_variables[variable.name]], replacements)[0]
    outputs = rebuild_graph(
        [apply_transform(model, model.values_to_rvs[value]) for value in model.value_vars], replacements
    )
    return BatchedFunction(list(point), normalize_graph(remove_checks(outputs), point), point)
