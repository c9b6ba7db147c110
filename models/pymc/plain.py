"""The plain PyMC model: one likelihood term per row, without reduction or preconditioning."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from truecurve.common.arguments import check_array_size
from truecurve.common.arrays import Array
from truecurve.models.data.reduction import reduce_rows
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.links import IDENTITY
from truecurve.models.nonlinear.columns import get_nonlinear_mask, list_nonlinear_terms
from truecurve.models.nonlinear.positive_prior import get_positive_priors
from truecurve.models.nonlinear.weight_map import get_inner_product_arrays, has_weight_map
from truecurve.models.numeric_model import NumericModel
from truecurve.models.priors.prior import FreeParameter, ParameterValues
from truecurve.models.pymc.mutable_model import MutableModel
from truecurve.models.pymc.nonlinear import (
    build_curve_spec,
    build_term_inputs,
    declare_nonlinear_terms,
    declare_positive_sds,
)
from truecurve.models.pymc.standardization import (
    build_u_to_c_map,
    build_u_to_w_map,
    build_w_to_u_map,
    has_lossy_weights,
)
from truecurve.models.pymc.transformed_normal import declare_transformed_normal

type InputFactory = Callable[[str, Any], Any]  # creates a named constant or a pm.Data


def declare_plain_model(model: NumericModel, rows: Rows, for_user: bool = False) -> Any:
    """Declare t_n ~ N(wᵀφ(x_n), 1/β) under the model's prior, for rows with numeric x.

    With `for_user`, the prior's hyperparameters are constants and x can be set. Otherwise all numbers are
    `pm.Data`, since PyTensor recompiles for each new constant.
    """
    likelihood, has_nodes = model.noise.bind_rows(rows), not model.noise.has_row_factors
    make_input, design, x = _make_constant if for_user else pm.Data, model.design, likelihood.x
    check_array_size("The plain model's design matrix", len(x) * design.size, "Use plain=False.")
    coords = {"row": rows.input_indices, "weight": design.labels}
    coords |= {"column": model.axis.names} if x.ndim == 2 else {}
    with (MutableModel if for_user and not has_nodes else pm.Model)(model=None, coords=coords) as pymc_model:
        if isinstance(pymc_model, MutableModel):
            phi = pymc_model.declare_columns(model, x, partial(_compute_columns, model))
        else:
            phi = pm.Data("phi", _compute_columns(model, x), dims=None if has_nodes else ("row", "weight"))
        values = _declare_parameters(model, make_input)
        weights = _declare_weights(model, values, make_input, for_user)
        linear_weights, nonlinear_curve = _add_nonlinear_terms(
            model, pymc_model, x, values, weights, make_input
        )
        if weights.name == "u":
            pm.Deterministic("w", pm.Data("u_to_w", build_u_to_w_map(model)) @ linear_weights, dims="weight")
        curve = sum(nonlinear_curve, phi @ linear_weights)
        if has_nodes:  # the row's own x is its central node
            pm.Deterministic("curve", curve.reshape((len(rows), -1))[:, len(x) // len(rows) // 2], dims="row")
        else:
            curve = pm.Deterministic(
                "curve" if model.noise.link_function is IDENTITY else "predictor", curve, dims="row"
            )
        if model.noise.link_function is not IDENTITY:
            pm.Deterministic("curve", model.noise.link_function.invert(curve, pt), dims="row")
        if (floor := len(rows) * model.level.variance_floor) and (
            not for_user or _is_nearly_exact(model, rows)
        ):
            pm.Potential("noise_floor", -values["beta"] * make_input("variance_floor", floor) / 2)
        likelihood.declare(pm, curve, values, dims="row")
    return pymc_model


def set_initial_values(pymc_model: Any, model: NumericModel, c: Array, values: ParameterValues) -> None:
    """Set the samplers' initial point to the working weights `c` and the parameter `values`."""
    prior = model.weight_prior
    name, matrix = ("u", prior.matrix) if prior.is_default else ("w", model.design.weight_transform)
    pymc_model.set_initval(pymc_model[name], matrix @ c)
    for name, parameter in model.free_parameters.items():
        if name in values:
            start = parameter.clip_to_support(float(values[name])) ** (1 / parameter.power)
            pymc_model.set_initval(pymc_model[parameter.declared_name], start)


def _compute_columns(model: NumericModel, x: Array) -> Array:
    """Return the design matrix that multiplies the result of `_declare_weights`."""
    if model.weight_prior.is_default:
        return np.asarray(model.design.compute_columns(x) @ build_u_to_c_map(model))
    if list_nonlinear_terms(model.design):  # in the basis of w, with zero columns for the nonlinear terms
        return np.asarray(model.design.compute_columns(x) @ np.linalg.inv(model.design.weight_transform))
    return model.design.compute_basis(x)


def _declare_parameters(model: NumericModel, make_input: InputFactory) -> ParameterValues:
    """Declare the free and the fixed parameters. `_add_nonlinear_terms` adds the `Positive()` coefficients."""
    values = {
        name: _declare_parameter(parameter, make_input)
        for name, parameter in model.free_parameters.items()
        if name not in get_positive_priors(model.design)
    }
    for name, value in model.space.parameters.items():
        if name not in model.free_parameters:
            values[name] = np.float64(1) if value == 1 else make_input(name, value)
    return values


def _declare_parameter(parameter: FreeParameter, make_input: InputFactory) -> Any:
    name = parameter.declared_name
    variable = parameter.prior.declare(pm, name, make_input(f"{name}_prior", parameter.prior.parameters))
    return pm.Deterministic(parameter.name, variable**-2) if parameter.sd_name else variable


def _declare_weights(
    model: NumericModel, values: ParameterValues, make_input: InputFactory, for_user: bool
) -> Any:
    """Return w, or under the default prior the weights u of the standardized columns.

    With `for_user` the free variable is w, to match a fit's draws, unless `has_lossy_weights`.
    """
    prior = model.weight_prior
    if prior.is_flat:
        return pm.Flat("w", dims="weight")
    if prior.sd is not None:
        return pm.Normal(
            "w", mu=prior.target * prior.sd, sigma=prior.sd / pt.sqrt(values["alpha"]), dims="weight"
        )
    tau = pt.where(prior.is_penalized, values["alpha"], np.float64(1))
    mean, to_weights = make_input("u_mean", prior.target), build_u_to_w_map(model)
    if for_user and not has_lossy_weights(model):
        return declare_transformed_normal("w", to_weights, build_w_to_u_map(model), mean, tau, dims="weight")
    return pm.Normal("u", mu=mean, tau=tau, dims="weight")


def _add_nonlinear_terms(
    model: NumericModel,
    pymc_model: Any,
    x: Array,
    values: ParameterValues,
    weights: Any,
    make_input: InputFactory,
) -> tuple[Any, list[Any]]:
    """Return the term weights, on the scale of `weights`, and the nonlinear terms' part of the curve."""
    design, indices = model.design, np.flatnonzero(get_nonlinear_mask(model.design))
    is_default, spec = model.weight_prior.is_default, build_curve_spec(design, x)._replace(has_same_x=False)
    if not spec.terms:
        return weights, []
    symbolic_x = pymc_model["x"] if "x" in pymc_model.named_vars else make_input("x", np.array(x))
    sd = make_input("height_sd", np.diag(build_u_to_c_map(model))[indices]) if is_default else np.float64(1)
    data = {name: make_input(name, np.array(value)) for name, value in build_term_inputs(design).items()}
    values |= {
        key: pm.HalfNormal(key, scale) for key, scale in declare_positive_sds(spec, data, values).items()
    }
    curve = declare_nonlinear_terms(spec, symbolic_x, data, values, weights[indices] * sd)
    if not has_weight_map(design):
        return weights, [curve.values]
    if spec.has_fixed_columns:
        to_standard = get_inner_product_arrays(design)["basis_weights"] @ model.weight_prior.matrix.T
        weights = weights - curve.fixed_weights @ make_input("basis_to_u", to_standard)
    return weights[indices].set(pt.stack(curve.term_weights) / sd) if len(indices) else weights, [
        curve.values
    ]


def _is_nearly_exact(model: NumericModel, rows: Rows) -> bool:
    """Whether the variance floor matters. If not it is omitted: PyMC's predictions warn of any Potential."""
    return (
        reduce_rows(model.design, rows.x.values, rows)[0].residual_norm ** 2
        < 1e8 * len(rows) * model.level.variance_floor
    )


def _make_constant(name: str, value: Any) -> Any:
    return pt.constant(np.asarray(value, dtype=np.float64), name=name)
