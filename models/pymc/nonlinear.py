"""A curve's nonlinear terms in PyTensor, for both PyMC models."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import Mode

from truecurve.common.arrays import Array
from truecurve.models.bases.design import Design
from truecurve.models.nonlinear.coefficients import get_offset_names, get_positive_names, restore_columns
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.nonlinear.context import CANCELLATION_FACTOR, is_different
from truecurve.models.nonlinear.gram_schmidt import Orthonormalization, orthonormalize
from truecurve.models.nonlinear.positive_prior import compute_default_sds, get_positive_priors
from truecurve.models.nonlinear.term import NonlinearTerm
from truecurve.models.nonlinear.weight_map import get_inner_product_arrays
from truecurve.models.priors.prior import ParameterValues, Prior
from truecurve.models.pymc.coordinates import CurveSpec, TermSpec

_CHECKED_PROBABILITIES = np.array([0.5, 0.1, 0.9, 0.3, 0.7])  # quantile levels of each prior


class NonlinearCurve(NamedTuple):
    """The terms' contribution to the curve, their term weights, and the fixed basis weights to subtract."""

    values: Any
    term_weights: Any
    fixed_weights: Any


def build_curve_spec(design: Design, x: Array, fitted: ParameterValues | None = None) -> CurveSpec:
    """Return the spec of the nonlinear terms for rows at `x`.

    :raises ValueError: If PyMC cannot declare a user's function, or its graph differs from the function at points
        of the prior or at the `fitted` values.
    """
    terms = tuple(
        TermSpec(
            term.formula,
            term.formula_keys,
            term.keys,
            term.is_log,
            term.probe_x is not None,
            _trace_term(term, x, fitted),
        )
        for term, _ in list_nonlinear_terms(design)
    )
    if (product := design.inner_product) is None:
        return CurveSpec(terms)
    return CurveSpec(terms, True, bool(product.fixed_columns), np.array_equal(x, product.x))


def build_term_inputs(design: Design) -> dict[str, Array]:
    """Return the graph inputs of the nonlinear terms and of the inner product."""
    inputs: dict[str, Array] = {}
    for index, (term, _) in enumerate(list_nonlinear_terms(design)):
        inputs[f"shape{index}_ends"] = term.x_range
        if term.probe_x is not None:
            inputs[f"shape{index}_probes"] = term.probe_x
    if (product := design.inner_product) is not None:
        product_inputs = get_inner_product_arrays(design) | {"x": product.x}
        product_inputs["scales"] = np.broadcast_to(product.scales, len(product.x))
        inputs |= {f"g_prior_{name}": value for name, value in product_inputs.items() if value.size}
    if priors := get_positive_priors(design):
        inputs["g_prior_positive"] = next(iter(priors.values())).parameters
    return inputs


def declare_positive_sds(spec: CurveSpec, data: Mapping[str, Any], values: ParameterValues) -> dict[str, Any]:
    """The sd of each `Positive()` coefficient's half-normal prior, by key. It does not depend on their values."""
    if "g_prior_positive" not in data:
        return {}
    formulas = [restore_columns(term.formula, get_positive_names(term.formula)) for term in spec.terms]
    keys = [
        dict(zip(term.formula_keys, term.keys, strict=True)).get(name)
        for term, formula in zip(spec.terms, formulas, strict=True)
        for name in formula.coefficient_names
    ]
    terms = tuple(term._replace(formula=formula) for term, formula in zip(spec.terms, formulas, strict=True))
    inputs, values = _get_product_inputs(data), values | dict.fromkeys(filter(None, keys), 0.0)
    columns = _declare_columns(spec._replace(terms=terms), inputs["x"], data, values)[0]
    sds = compute_default_sds(formulas, columns, inputs, data["g_prior_positive"], spec.has_fixed_columns, pt)
    return {key: sds[index] for index, key in enumerate(keys) if key}


def _get_product_inputs(data: Mapping[str, Any]) -> dict[str, Any]:
    return {name: data.get(f"g_prior_{name}") for name in ("x", "scales", "ridge", "origin", "basis")}


def declare_nonlinear_terms(
    spec: CurveSpec, x: Any, data: Mapping[str, Any], values: ParameterValues, c: Any
) -> NonlinearCurve:
    """Evaluate the terms at working weights `c`. The fixed basis is subtracted only if `spec.has_same_x`."""
    count = sum(len(term.formula.coefficient_names) for term in spec.terms)
    if not spec.is_orthonormal:
        weights = [c[index] / norm for index, norm in enumerate(_declare_norms(spec, data, values))]
        return NonlinearCurve(_sum_columns(weights, *_declare_columns(spec, x, data, values)), weights, None)
    curve, weights, fixed_weights = (
        _sum_columns([c[index] for index in range(count)], parts[:count], sum(parts[count:]))
        for parts in _declare_orthonormalization(spec, data, values)
    )
    weights = [weights[index] for index in range(count)]
    if not spec.has_same_x:
        curve = _sum_columns(weights, *_declare_columns(spec, x, data, values))
    return NonlinearCurve(curve, weights, fixed_weights if spec.has_fixed_columns else None)


def declare_projections(spec: CurveSpec, data: Mapping[str, Any], values: ParameterValues) -> Any:
    """The inner products of the input "weighted_curve" with the orthonormal columns."""
    count = sum(len(term.formula.coefficient_names) for term in spec.terms)
    columns = _declare_orthonormalization(spec, data, values).columns[:count]
    return pt.stack([(column * data["weighted_curve"]).sum() for column in columns])


def _declare_orthonormalization(
    spec: CurveSpec, data: Mapping[str, Any], values: ParameterValues
) -> Orthonormalization:
    inputs = _get_product_inputs(data)
    columns, offset = _declare_columns(spec, inputs["x"], data, values)
    if offset is None and any(term.formula.spans_constant for term in spec.terms):
        offset = pt.zeros_like(columns[0])  # only an offset carries the prior's origin
    return orthonormalize(columns, offset, inputs, spec.has_fixed_columns, pt)


def _sum_columns(weights: list[Any], columns: list[Any], offset: Any) -> Any:
    total = sum(weight * column for weight, column in zip(weights, columns, strict=True))
    return total if offset is None else total + offset


def _declare_arguments(
    spec: CurveSpec, data: Mapping[str, Any], values: ParameterValues
) -> list[ParameterValues]:
    """Return the argument `p` of each term's formula."""
    return [
        term.formula.build_arguments(
            {role: values[key] for role, key in zip(term.formula_keys, term.keys, strict=True)},
            data[f"shape{index}_ends"],
            term.is_log,
            pt,
        )
        for index, term in enumerate(spec.terms)
    ]


def _declare_columns(
    spec: CurveSpec, x: Any, data: Mapping[str, Any], values: ParameterValues
) -> tuple[list[Any], Any]:
    """Return the terms' unnormalized columns, and the sum of their offsets or None."""
    columns, offsets = [], []
    for term, p in zip(spec.terms, _declare_arguments(spec, data, values), strict=True):
        outputs, count = (
            term.formula.compute_columns(pt.log(x) if term.is_log else x, p, pt),
            len(term.formula.coefficient_names),
        )
        columns += outputs[:count]
        offsets += outputs[count:]
    return columns, sum(offsets) if offsets else None


def _declare_norms(spec: CurveSpec, data: Mapping[str, Any], values: ParameterValues) -> list[Any]:
    norms: list[Any] = []
    for index, (term, p) in enumerate(zip(spec.terms, _declare_arguments(spec, data, values), strict=True)):
        if term.is_normalized:
            norms += [norm[0] for norm in term.formula.compute_norms(data[f"shape{index}_probes"], p, pt)]
        else:
            norms += [np.float64(1)] * len(term.formula.coefficient_names)
    return norms


def _trace_term(term: NonlinearTerm, x: Array, fitted: ParameterValues | None) -> str:
    """Check a user function's graph and return it as text: its constants may change between compilations."""
    if not restore_columns(term.formula, get_offset_names(term.formula)).has_offset:
        return ""
    symbolic_x = pt.tensor("x", dtype="float64", shape=(None, *x.shape[1:]))
    parameters = {role: pt.scalar(role, dtype="float64") for role in term.formula_keys}
    columns = term.formula.compute_columns(symbolic_x, parameters, pt)
    evaluate = pytensor.function(
        [symbolic_x, *parameters.values()], columns, mode=Mode("py", None), on_unused_input="ignore"
    )
    for point in _list_check_points(term, fitted):
        _check_graph(term, x, point, evaluate)
    constants = [node.data.tolist() for node in pytensor.graph.ancestors(columns) if hasattr(node, "data")]
    return f"{pytensor.dprint(columns, file='str')}{constants}"


def _list_check_points(term: NonlinearTerm, fitted: ParameterValues | None) -> list[list[float]]:
    """Return parameter vectors for `term`: quantiles of the priors, and the `fitted` values."""
    points = [
        [
            float(setting.compute_quantile(np.roll(_CHECKED_PROBABILITIES, shift * position)[0]))
            if isinstance(setting, Prior)
            else setting
            for position, setting in enumerate(term.settings, 1)
        ]
        for shift in range(len(_CHECKED_PROBABILITIES))
    ]
    return points if fitted is None else [*points, [float(fitted[key]) for key in term.keys]]


def _check_graph(
    term: NonlinearTerm, x: Array, point: list[float], evaluate: Callable[..., list[Array]]
) -> None:
    """Compare the columns of the traced graph with those of the function itself."""
    values = {key: np.array([value]) for key, value in zip(term.keys, point, strict=True)}
    with np.errstate(all="ignore"):
        expected, actual = (
            np.array(term.evaluate_functional("value", x, values))[:, 0],
            evaluate(term.transform_x(x), *point),
        )
        magnitude = CANCELLATION_FACTOR * np.abs(expected).sum(axis=0)
    if is_different(np.array(np.broadcast_arrays(*actual)), expected, magnitude):
        raise ValueError(
            f"PyMC cannot declare the function {term.formula.kind}: its traced graph gives other values than the "
            "function. That happens if it changes an array in place through a view, or if it depends on the whole "
            "x array and the rows are reordered or new. analytic() and maximum_likelihood() still fit it."
        )
