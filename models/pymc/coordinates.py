"""The sampler's coordinates q, and their map to the weights and the free parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from truecurve.models.likelihoods.distributions import ResidualDistribution
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.likelihoods.series_scaling import compute_column_precision, compute_log_semivariance
from truecurve.models.nonlinear.term import Formula
from truecurve.models.priors.prior import ParameterValues, Prior
from truecurve.models.pymc.triangular_map import apply_triangular_map

WARP_KNOTS = np.linspace(-3.5, 3.5, 15)  # in standard deviations
_WARP_WIDTH = 0.3  # of each softplus, so that adjacent ones overlap


class ParameterSpec(NamedTuple):
    name: str
    prior: type[Prior]
    power: float


class TermSpec(NamedTuple):
    formula: Formula
    formula_keys: tuple[str, ...]
    keys: tuple[str, ...]
    is_log: bool
    is_normalized: bool
    graph_text: str  # the traced graph of a user's function, or empty


class CurveSpec(NamedTuple):
    """The nonlinear terms of a design, and how their columns are orthonormalized."""

    terms: tuple[TermSpec, ...] = ()
    is_orthonormal: bool = False
    has_fixed_columns: bool = False
    has_same_x: bool = False  # whether the rows are at the x of the inner product


@dataclass(frozen=True)
class GraphSpec:
    """The preconditioned model's graph structure. All numbers are inputs, so each spec compiles once."""

    free_parameters: tuple[ParameterSpec, ...]
    is_for_mode: bool  # omit the Jacobians, so that the mode is that of the plain model
    fixed_names: tuple[str, ...]  # the parameters that are not free, excluding α and β
    likelihood: type[Likelihood]
    distribution: type[ResidualDistribution]
    is_small: bool  # whether the matrix products are faster without BLAS
    curve: CurveSpec
    warped_names: tuple[str, ...] = ()  # those whose coordinates are not linear in q
    has_decorrelation: bool = False  # whether a known correlation is removed from the curve in the graph
    has_projection: bool = False  # whether z shifts with the projection of a curve on the columns
    has_triangular_map: bool = False  # whether θ is the image of q under `apply_triangular_map`
    has_reduced_rows: bool = False  # see `Likelihood.build_reduced_logp`
    family: Likelihood | None = None  # see `Likelihood.graph_family`

    @property
    def nonlinear_count(self) -> int:
        """The number of free parameters that belong to nonlinear terms. They come last."""
        return sum(
            any(parameter.name in term.keys for term in self.curve.terms)
            for parameter in self.free_parameters
        )


@dataclass(frozen=True)
class UnpackedPoint:
    """The model's variables at q: whitened weights z, parameter values, log(α/α₀) and log(β/β₀)."""

    z: Any
    values: ParameterValues
    prior_variables: ParameterValues  # the variables that have the priors, such as the sd for a precision
    log_a: Any
    log_b: Any
    log_jacobian: Any  # of (z, prior_variables) with respect to q, up to a constant


def build_quadratic_features(q: Any, xp: Any) -> Any:
    """Stack the entries of q along its first axis, followed by their products qᵢqⱼ for i ≤ j."""
    return xp.stack([*q, *(a * b for a, b in combinations_with_replacement(q, 2))])


def compute_softplus_basis(score: Any, xp: Any) -> tuple[Any, Any]:
    """Return a softplus of `score` at each of WARP_KNOTS, along a new first axis, and its derivative."""
    distance = (score - WARP_KNOTS.reshape(-1, *[1] * score.ndim)) / _WARP_WIDTH
    softplus = xp.logaddexp(0.0, distance)
    return _WARP_WIDTH * softplus, xp.exp(distance - softplus)


def apply_warp(offset: Any, warp: Any, xp: Any) -> tuple[Any, Any]:
    """Return an increasing function of a coordinate's `offset` from its origin, and its derivative.

    `warp` holds the offset's sd, then a shift, a slope, and the change of slope at each knot.
    """
    softplus, slopes = compute_softplus_basis(offset / warp[0], xp)
    value = warp[0] * (warp[1] + (warp[3:] * softplus).sum(axis=0)) + warp[2] * offset
    return value, warp[2] + (warp[3:] * slopes).sum(axis=0)


def _compute_offsets(q: Any, data: Mapping[str, Any], spec: GraphSpec, xp: Any) -> tuple[list[Any], Any]:
    """Return each free parameter's coordinate minus its origin, and the log Jacobian up to a constant."""
    names = [parameter.name for parameter in spec.free_parameters]
    scores = [q[index - len(names)] for index in range(len(names))]
    if spec.has_triangular_map:
        points, log_jacobian = apply_triangular_map(scores, data, xp)
        return [
            point - data[f"{name}_map"][0] for name, point in zip(names, points, strict=True)
        ], log_jacobian
    offsets, log_jacobian = [], 0.0
    for index, name in enumerate(names):
        offset = sum(data[f"{name}_map"][1 + column] * scores[column] for column in range(index + 1))
        if name in spec.warped_names:
            offset, slope = apply_warp(offset, data[f"{name}_warp"], xp)
            log_jacobian = log_jacobian + xp.log(slope)
        offsets.append(offset)
    return offsets, log_jacobian


def unpack_coordinates(q: Any, data: Mapping[str, Any], spec: GraphSpec, xp: Any) -> UnpackedPoint:
    """Map q, along its first axis, to the model's variables. `xp` is NumPy or PyTensor.

    q holds the weights' coordinates and then the free parameters', each of about unit sd. The weights
    are non-centred: shifted and scaled by their mean and sd given a and b, which removes the funnel.
    A shift quadratic in the nonlinear parameters ("drift") straightens ridges such as height against lifetime.
    """
    free_count, variables = len(spec.free_parameters), {}
    values: ParameterValues = {}
    log_ratios = dict.fromkeys(("alpha", "beta"), xp.zeros((), dtype="float64"))
    is_sheared = "beta_shear" in data  # β's coordinate then depends on the noise parameters, so it is last
    ordered = sorted(enumerate(spec.free_parameters), key=lambda item: is_sheared and item[1].name == "beta")
    fixed = {name: data[f"{name}_centre"] for name in spec.fixed_names}
    offsets, log_jacobian = _compute_offsets(q, data, spec, xp)
    for index, (name, prior, power) in ordered:
        origin, offset = data[f"{name}_map"][0], offsets[index]
        if is_sheared and name == "beta":
            gap, log_reference = data["beta_shear"][0], data["beta_shear"][1]
            offset = offset + compute_log_semivariance(fixed | values, gap, xp) - log_reference
        variables[name], log_slope = prior.constrain((origin + offset) / power, data[f"{name}_prior"], xp)
        values[name], log_jacobian = variables[name] ** power, log_jacobian + log_slope
        if name in log_ratios:
            log_ratios[name] = power * xp.log(variables[name]) - xp.log(data[f"{name}_centre"])
    z = q[:-free_count] if free_count else q
    if free_count and not spec.is_for_mode:
        a, b = xp.exp(log_ratios["alpha"]), xp.exp(log_ratios["beta"])
        if "column_moments" in data:
            b = (
                b
                * compute_column_precision(fixed | values, data["column_moments"], xp)
                / data["column_precision"]
            )
        precision = a * data["prior_precision"] + b * data["data_precision"] + data["fixed_precision"]
        information = a * data["prior_pull"] + b * data["data_pull"] + data["fixed_pull"]
        z = information / precision + z / xp.sqrt(precision)
        log_jacobian = log_jacobian - xp.log(precision).sum(axis=0) / 2
    if spec.nonlinear_count:
        features = build_quadratic_features([q[-index] for index in range(spec.nonlinear_count, 0, -1)], xp)
        z = z + (data["drift"] * features[:, None]).sum(axis=0)
    values, variables = (
        {parameter.name: mapping[parameter.name] for parameter in spec.free_parameters}
        for mapping in (values, variables)
    )
    return UnpackedPoint(z, values, variables, log_ratios["alpha"], log_ratios["beta"], log_jacobian)
