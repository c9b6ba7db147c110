"""Partitions a model's value variables into a conditionally Gaussian block w and the other unknowns θ."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from truecurve.common.arrays import Array
from truecurve.validation.pymc_graph.batched_function import BatchedFunction, split_last_axis
from truecurve.validation.pymc_graph.graph_rewrites import (
    convert_checks_to_switches,
    has_dynamic_shape,
    is_random,
    mask_undefined_inputs,
    normalize_graph,
    remove_checks,
    stabilize_graph,
)
from truecurve.validation.pymc_graph.model_graph import ModelGraph, Quantity
from truecurve.validation.pymc_graph.operations import Variable, VariableValues, evaluate_graph
from truecurve.validation.pymc_graph.polynomials import compute_degrees
from truecurve.validation.pymc_graph.support import has_point_mass

_MAX_LISTED_VARIABLES = 8


@dataclass(frozen=True, eq=False)
class ModelStructure:
    """A partition of the value variables. In that of `from_model_graph`, given `theta_variables`, the log density is
    quadratic and every parameter is affine in `block_variables`.

    Its functions take rows of θ followed by w.
    `original_logp` is PyMC's graph before any rewrite.
    """

    model_graph: ModelGraph
    theta_variables: list[Variable]
    block_variables: list[Variable]
    logp: Variable
    unchecked_logp: Variable
    original_logp: Variable

    @classmethod
    def from_model_graph(cls, model_graph: ModelGraph) -> ModelStructure:
        original_logp = _build_log_density(model_graph)
        logp = stabilize_graph(original_logp, model_graph.point)
        unchecked_logp = remove_checks([logp])[0]
        structure = cls(model_graph, [], [], convert_checks_to_switches(logp), unchecked_logp, original_logp)
        return structure.with_block(find_quadratic_variables(model_graph, unchecked_logp))

    def with_block(self, block: list[Variable]) -> ModelStructure:
        theta_variables = [value for value in self.model_graph.point if value not in block]
        return replace(self, theta_variables=theta_variables, block_variables=block)

    @cached_property
    def block_gradients(self) -> list[Variable]:
        """The graphs of the gradient with respect to w."""
        if not (block := self.block_variables):
            return []
        gradients = pt.grad(
            mask_undefined_inputs(self.unchecked_logp, block), block, disconnected_inputs="ignore"
        )
        return normalize_graph(gradients, self.model_graph.point)

    @property
    def theta_size(self) -> int:
        return _count_elements(self.model_graph, self.theta_variables)

    @property
    def block_size(self) -> int:
        return _count_elements(self.model_graph, self.block_variables)

    @cached_property
    def log_density(self) -> BatchedFunction:
        return self.build_function([self.logp])

    def build_function(self, outputs: list[Variable]) -> BatchedFunction:
        return BatchedFunction(
            [*self.theta_variables, *self.block_variables], outputs, self.model_graph.point
        )

    def build_point(self, theta: Array, weights: Array) -> VariableValues:
        variables = [*self.theta_variables, *self.block_variables]
        shapes = [self.model_graph.point[variable].shape for variable in variables]
        return dict(zip(variables, split_last_axis(np.concatenate([theta, weights]), shapes), strict=True))

    def convert_draws(self, draws: Array) -> Array:
        """Convert draws of the parameters to rows of θ followed by w."""
        return self.model_graph.to_values(draws)[..., self._column_order]

    def to_value_rows(self, rows: Array) -> Array:
        """From rows of θ followed by w, to rows of the value variables in the model's order."""
        return rows[..., np.argsort(self._column_order)]

    @cached_property
    def _column_order(self) -> Array:
        return np.concatenate(
            [
                self.model_graph.get_column_indices(each)
                for each in (self.theta_variables, self.block_variables)
            ]
        )

    def compute_block_degrees(self, quantities: tuple[Quantity, ...]) -> list[float]:
        """Return the polynomial degree in w of each quantity."""
        graphs = [quantity.graph for quantity in quantities]
        return compute_degrees(graphs, self.block_variables, evaluate_graph(graphs, self.model_graph.point))

    def format_variables(self, values: list[Variable]) -> str:
        return _format_variables(self.model_graph, values)

    def build_improper_error(self) -> ValueError:
        return ValueError(
            f"The posterior of {self.format_variables(self.block_variables)} is improper in some "
            "direction, or is numerically singular. "
            "Give every variable a proper prior, and centre and scale the data."
        )


def join_theta_and_weights(theta: Array, weights: Array) -> Array:
    """Broadcast θ (point, unknown) and w ([point,] sample, weight) to rows (point, sample, θ and w)."""
    shape = len(theta), weights.shape[-2]
    parts = [np.broadcast_to(part, (*shape, part.shape[-1])) for part in (theta[:, None], weights)]
    return np.concatenate(parts, axis=-1)


def _build_log_density(model_graph: ModelGraph) -> Variable:
    for variable in model_graph.model.free_RVs:
        if variable.dtype.startswith("float") and has_point_mass(model_graph.model, variable):
            raise ValueError(
                f"The prior of {variable.name} has a point mass, as a censored or hurdle distribution does. Only "
                "densities can be integrated, and NUTS cannot sample it either. Declare the continuous variable, and "
                "apply the censoring in a pm.Deterministic."
            )
    logp = model_graph.model.logp()
    if has_dynamic_shape(logp, model_graph.point):
        raise ValueError(
            "The log density has an array whose shape depends on a parameter, as that of x[x > threshold] does. "
            "Use pm.math.where, which keeps the shape fixed."
        )
    if is_random(logp):
        raise ValueError("The model's log density is random, as with pm.Minibatch. Use the full data set.")
    for value in model_graph.point:
        if (
            getattr(model_graph.model.rvs_to_transforms[model_graph.model.values_to_rvs[value]], "name", "")
            == "circular"
        ):
            # Restrict to one period, since a periodic density is not integrable.
            logp = pt.switch(pt.all(abs(value) <= np.pi), logp, -np.inf)
    return logp


def find_quadratic_variables(model_graph: ModelGraph, logp: Variable) -> list[Variable]:
    """Those in which `logp` is jointly quadratic and every parameter affine: greedily, from the largest down."""
    outputs = [logp, *(parameter.graph for parameter in model_graph.parameters)]
    values, block = evaluate_graph(outputs, model_graph.point), set[Variable]()
    for candidate in sorted(
        model_graph.model.continuous_value_vars, key=lambda value: -model_graph.point[value].size
    ):
        density_degree, *parameter_degrees = compute_degrees(outputs, {*block, candidate}, values)
        if density_degree <= 2 and max(parameter_degrees) <= 1:
            block.add(candidate)
    return [value for value in model_graph.point if value in block]


def _count_elements(model_graph: ModelGraph, values: list[Variable]) -> int:
    return sum(model_graph.point[value].size for value in values)


def _format_variables(model_graph: ModelGraph, values: list[Variable]) -> str:
    names = [
        model_graph.get_variable_name(value)
        + (f" ({model_graph.point[value].size:,})" if model_graph.point[value].ndim else "")
        for value in values
    ]
    return ", ".join(
        names if len(names) <= _MAX_LISTED_VARIABLES else [*names[:_MAX_LISTED_VARIABLES], "..."]
    )
