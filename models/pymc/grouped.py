"""The PyMC model of a global fit. A parameter that is not shared has the dimension "group"."""

from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from truecurve.common.arrays import Array
from truecurve.models.groups.model import GroupedModel
from truecurve.models.likelihoods.links import IDENTITY
from truecurve.models.nonlinear.columns import get_nonlinear_mask
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.pymc.nonlinear import build_curve_spec, build_term_inputs, declare_nonlinear_terms

_SHARED_NAME, _LOCAL_NAME = "u_shared", "u"


def declare_grouped_model(grouped: GroupedModel) -> Any:
    """Each parameter of a summary is a variable. The free weights are standardized, as "u_shared" and "u"."""
    model, rows = grouped.model, grouped.rows
    with pm.Model(
        model=None, coords={"row": rows.input_indices, "group": grouped.coordinate_labels}
    ) as pymc_model:
        codes, values = pm.Data("group_index", grouped.codes, dims="row"), _declare_parameters(grouped)
        for keys in model.space.ordered_names:
            is_ordered = pt.all([pt.all(values[low] <= values[high]) for low, high in pairwise(keys)])
            pm.Potential(f"order_of_{keys[0]}", pt.switch(is_ordered, 0.0, -np.inf))
        row_values = {key: value[codes] if value.ndim else value for key, value in values.items()}
        curve = _declare_curve(grouped, _declare_weights(grouped, pymc_model, values)[codes], row_values)
        link = model.noise.link_function
        curve = pm.Deterministic("curve" if link is IDENTITY else "predictor", curve, dims="row")
        if link is not IDENTITY:
            pm.Deterministic("curve", link.invert(curve, pt), dims="row")
        model.noise.bind_rows(rows).declare(pm, curve, values, dims="row")
    return pymc_model


def to_free_variables(grouped: GroupedModel, points: Array) -> dict[str, Array]:
    """The value of each free variable, from the groups' `points` (group, entry)."""
    size, values = grouped.weight_count, grouped.to_values(points)
    variables = {
        _SHARED_NAME: points[0, :size][grouped.is_shared[:size]],
        _LOCAL_NAME: points[:, grouped.local_weights],
    }
    for index, (key, parameter) in enumerate(grouped.model.free_parameters.items(), size):
        declared = values[key] ** (1 / parameter.power)
        variables[_get_declared_name(grouped, index)] = declared[0] if grouped.is_shared[index] else declared
    return {name: np.asarray(value) for name, value in variables.items() if value.size}


def _get_declared_name(grouped: GroupedModel, index: int) -> str:
    parameter = list(grouped.model.free_parameters.values())[index - grouped.weight_count]
    return grouped.names[index] if grouped.is_curve_entry[index] else parameter.declared_name


def _declare_parameters(grouped: GroupedModel) -> ParameterValues:
    space, values = grouped.model.space, {}
    for index, (key, parameter) in enumerate(space.free.items(), grouped.weight_count):
        name, dims = _get_declared_name(grouped, index), None if grouped.is_shared[index] else "group"
        variable = parameter.prior.declare(pm, name, pt.constant(parameter.prior.parameters), dims=dims)
        values[key] = variable**-2 if parameter.sd_name else variable
        if name != grouped.names[index]:
            pm.Deterministic(grouped.names[index], values[key] ** -0.5)
    return {
        key: pt.constant(np.asarray(value, np.float64))
        for key, value in space.parameters.items()
        if key not in values
    } | values


def _declare_weights(grouped: GroupedModel, pymc_model: Any, values: ParameterValues) -> Any:
    """The term weights, as (group, weight)."""
    design, prior, (origin, matrix) = grouped.model.design, grouped.model.weight_prior, grouped.weight_map
    is_shared, weights = grouped.is_shared[: design.size], pt.constant(np.tile(origin, (len(grouped), 1)))
    for name, mask, dims in ((_SHARED_NAME, is_shared, ()), (_LOCAL_NAME, ~is_shared, ("group",))):
        if mask.any():
            pymc_model.add_coord(f"{name}_weight", np.array(design.labels)[mask])
            options: dict[str, Any] = {"dims": (*dims, f"{name}_weight")}
            if not prior.is_flat:
                options["tau"] = pt.where(prior.is_penalized[mask], values["alpha"], np.float64(1))
            weights = weights + (pm.Flat if prior.is_flat else pm.Normal)(name, **options) @ matrix.T[mask]
    for label, row, is_common in zip(design.labels, design.weight_transform, is_shared, strict=True):
        if is_common:
            pm.Deterministic(label, weights[0] @ row)
        else:
            pm.Deterministic(label, weights @ row, dims="group")
    return weights


def _declare_curve(grouped: GroupedModel, weights: Any, values: ParameterValues) -> Any:
    """From each row's term weights and parameters."""
    design, x = grouped.model.design, grouped.rows.x.values
    is_varying, spec = get_nonlinear_mask(design), build_curve_spec(design, x)
    parts = [] if is_varying.all() else [(pm.Data("phi", design.compute_columns(x)) * weights).sum(axis=1)]
    if spec.terms:
        inputs = {name: pt.constant(value) for name, value in build_term_inputs(design).items()}
        heights = weights.T[np.flatnonzero(is_varying)]
        parts.append(
            declare_nonlinear_terms(spec, pm.Data("row_x", np.array(x)), inputs, values, heights).values
        )
    return sum(parts[1:], parts[0])
