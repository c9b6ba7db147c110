"""The preconditioned PyMC model: the same posterior, in coordinates where it is nearly isotropic.

The curve's coordinates are c = c₀ + Cz, and α and β are measured from reference values as
a = α/α₀ and b = β/β₀. The inputs are the rows of the prior and of the likelihood as linear
functions of z. c₀ and C affect only the sampling efficiency, not the posterior.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import grad_clip
from pytensor.graph import graph_replace

from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.priors.prior import Prior
from truecurve.models.pymc.coordinates import GraphSpec, unpack_coordinates
from truecurve.models.pymc.nonlinear import declare_nonlinear_terms, declare_positive_sds, declare_projections

# A triangular map contracts the low-density region between two modes, where the gradient would cause a divergence.
# Hamiltonian Monte Carlo stays exact under a clipped gradient, since it accepts by the density itself.
_MAX_GRADIENT = 8.0


def declare_preconditioned_model(spec: GraphSpec, inputs: Mapping[str, Any]) -> Any:
    """Declare a model whose only free variable is the vector q; see `unpack_coordinates`."""
    with pm.Model(model=None, check_bounds=False) as pymc_model:
        data = {name: pm.Data(name, value) for name, value in inputs.items()}
        q = pm.Flat("q", shape=data["data_columns"].shape[0] + len(spec.free_parameters))
        if spec.has_triangular_map:
            q = grad_clip(q, -_MAX_GRADIENT, _MAX_GRADIENT)
        point = unpack_coordinates(q, data, spec, pt)

        values = (
            {name: data[f"{name}_centre"] for name in spec.fixed_names}
            | point.values
            | {"beta": pt.exp(point.log_b)}
        )
        if spec.has_projection:
            changes = declare_projections(spec.curve, data, values) - data["projection_centres"]
            point = replace(point, z=point.z + (changes[:, None] * data["projection_columns"]).sum(axis=0))

        # w ~ N(0, α⁻¹I), in units of α₀^-½; the default prior also has rows that do not depend on α
        weights = _multiply_columns(data["prior_columns"], point.z, spec) - data["prior_residual"]
        pm.Potential(
            "prior", pm.logp(pm.Normal.dist(0.0, tau=pt.exp(data["governed"] * point.log_a)), weights)
        )

        # y ~ N(Rc, β⁻¹I), in units of β₀^-½; an irreducible likelihood uses the unreduced rows
        curve = _multiply_columns(data["data_columns"], point.z, spec)
        if spec.curve.terms:
            c = data["height_centres"] + _multiply_columns(data["height_columns"], point.z, spec)
            nonlinear = declare_nonlinear_terms(spec.curve, data["x"], data, values, c)
            curve += data["row_scales"] * nonlinear.values
            if spec.curve.has_fixed_columns and not spec.curve.has_same_x:
                curve -= nonlinear.fixed_weights @ data["fixed_basis"]
        if spec.has_decorrelation:
            curve = data["decorrelation"] @ curve
        if spec.family:
            _declare_family(spec, data, curve, values)
        elif spec.has_reduced_rows:
            pm.Potential(
                "y", spec.likelihood.build_reduced_logp(pt.concatenate([-point.z, [1.0]]), values, data)
            )
        elif spec.likelihood.is_independent:
            # A scale need not be proportional to β^-½, so all but the default receive the unscaled β.
            unit = 1.0 if spec.likelihood.compute_scale is Likelihood.compute_scale else data["beta_centre"]
            unscaled_values = values | {"beta": values["beta"] * unit}
            scale = spec.likelihood.compute_scale(unscaled_values, data["noise_features"], pt) * unit**0.5
            if "curve_origin" in data:
                t_curve = data["curve_origin"] + curve / data["row_scales"]
                scale = scale * spec.likelihood.compute_curve_factor(
                    t_curve, values | {"beta": values["beta"] * data["beta_centre"]}, pt
                )
            spec.distribution.declare(
                pm, "y", curve, scale, data["noise_numbers"], observed=data["data_residual"]
            )
        else:
            pm.Potential(
                "y",
                spec.likelihood.build_joint_logp(
                    data["data_residual"] - curve, values, data["noise_features"]
                ),
            )
        if "beta" in point.values:
            # The rows that the QR reduction dropped have zero mean, so their density depends only on β.
            log_density = data["folded_count"] * point.log_b - data["folded_squares"] * pt.expm1(point.log_b)
            pm.Potential("folded_rows", log_density / 2)

        positive_sds = declare_positive_sds(spec.curve, data, values)
        for name, prior, _ in spec.free_parameters:
            value = point.prior_variables[name]
            pm.Potential(
                f"{name}_density",
                pm.logp(pm.HalfNormal.dist(positive_sds[name]), value)
                if name in positive_sds
                else _build_logp(prior, data[f"{name}_prior"], value),
            )
        if spec.free_parameters and not spec.is_for_mode:
            pm.Potential("jacobian", point.log_jacobian)
    return pymc_model


def _declare_family(spec: GraphSpec, data: dict[str, Any], curve: Any, values: dict[str, Any]) -> None:
    """Declare a likelihood outside the location-scale family, in the user's units."""
    assert spec.family is not None
    eta, values = (
        data["curve_origin"] + curve / data["row_scales"],
        values | {"beta": values["beta"] * data["beta_centre"]},
    )
    if spec.is_for_mode:
        eta, penalty = spec.family.relax_bounds(eta, data, pt)
        pm.Potential("bounds", pt.as_tensor(penalty))
    distribution, arguments, keywords = spec.family.build_pymc_spec(pm, eta, values, data)
    variable = distribution.dist(*arguments, **keywords)
    pm.Potential("y", pm.logp(variable, data["observed"].astype(variable.dtype)))


def _build_logp(prior: type[Prior], hyperparameters: Any, value: Any) -> Any:
    """PyMC copies the value's graph when it derives a density, so `value` is substituted afterwards."""
    (distribution, arguments, keywords), placeholder = (
        prior.build_pymc_spec(pm, hyperparameters),
        value.type(),
    )
    return graph_replace(
        pm.logp(distribution.dist(*arguments, **keywords), placeholder), {placeholder: value}, strict=False
    )


def _multiply_columns(columns: Any, z: Any, spec: GraphSpec) -> Any:
    return (z[:, None] * columns).sum(axis=0) if spec.is_small else z @ columns
