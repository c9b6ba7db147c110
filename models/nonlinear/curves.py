"""Evaluates a design's curve and columns for a batch of θ."""

from collections.abc import Callable
from functools import partial

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.models.bases.design import Design
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.nonlinear.columns import (
    CHUNK_ELEMENTS,
    evaluate_term_columns,
    get_nonlinear_mask,
    list_nonlinear_terms,
)
from truecurve.models.nonlinear.weight_map import (
    has_weight_map,
    map_design_rows,
    orthonormalize_design,
    to_term_weights,
)
from truecurve.models.priors.prior import (
    ParameterValues,
    Prior,
    describe_parameter,
    find_runs,
    get_batch_size,
    select_batch,
)


def compute_curves(
    design: Design, functional: LinearFunctional, points: Array, c: Array, values: ParameterValues
) -> Array:
    """The whole curve, as (points, θ), for a row of c and an entry of `values` for each."""
    if functional == "value" and _is_inner_product_x(design, points):
        return _sum_columns(
            design, functional, points, c, values, partial(evaluate_working_columns, design, points)
        )
    return compute_term_curves(design, functional, points, to_term_weights(design, c, values), values)


def compute_term_curves(
    design: Design, functional: LinearFunctional, points: Array, weights: Array, values: ParameterValues
) -> Array:
    """`compute_curves`, from the term weights."""
    evaluate = partial(evaluate_term_columns, design, functional, points)
    return _sum_columns(design, functional, points, weights, values, evaluate)


def _sum_columns(
    design: Design,
    functional: LinearFunctional,
    points: Array,
    weights: Array,
    values: ParameterValues,
    evaluate_columns: Callable[[ParameterValues], tuple[list[Array], Array | None]],
) -> Array:
    total, coefficients = (
        weights @ design.build_functional_rows(functional, points).T,
        weights[:, get_nonlinear_mask(design)],
    )
    for chunk in iter_chunks(
        len(total), len(total) if functional == "area" else CHUNK_ELEMENTS // max(len(points), 1)
    ):
        columns, offset = evaluate_columns(select_batch(values, chunk))
        nonlinear = sum(w[:, None] * column for w, column in zip(coefficients[chunk].T, columns, strict=True))
        total[chunk] += nonlinear if offset is None else nonlinear + offset
    return np.asarray(total.T)


def evaluate_working_columns(
    design: Design, x: Array, values: ParameterValues
) -> tuple[list[Array], Array | None]:
    """The nonlinear columns that c multiplies, each as (θ, points); and any offset."""
    if not has_weight_map(design):
        return evaluate_term_columns(design, "value", x, values)
    if _is_inner_product_x(design, x):
        columns, count = orthonormalize_design(design, values).columns, get_nonlinear_mask(design).sum()
        return columns[:count], columns[count] if len(columns) > count else None
    matrices, offset = build_design_matrices(design, "value", x, values)
    return [matrices[..., index] for index in np.flatnonzero(get_nonlinear_mask(design))], offset


def build_term_matrices(
    design: Design, functional: LinearFunctional, points: Array, values: ParameterValues
) -> tuple[Array, Array]:
    """All the term columns, as (θ, point, weight); and the offset, as (θ, point)."""
    columns, offset = evaluate_term_columns(design, functional, points, values)
    matrices = np.empty((get_batch_size(values), len(points), design.size))
    matrices[:] = design.build_functional_rows(functional, points)
    for index, column in zip(np.flatnonzero(get_nonlinear_mask(design)), columns, strict=True):
        matrices[..., index] = column
    return matrices, np.zeros(matrices.shape[:2]) if offset is None else offset


def build_design_matrices(
    design: Design, functional: LinearFunctional, points: Array, values: ParameterValues
) -> tuple[Array, Array]:
    """`build_term_matrices`, for the working weights c."""
    distinct, indices = find_runs(values, get_parameter_labels(design))
    term_matrices, offset = build_term_matrices(design, functional, points, distinct)
    matrices, shift = map_design_rows(design, term_matrices, distinct)
    selection = indices if len(matrices) < len(indices) else slice(None)
    return matrices[selection], (shift + offset)[selection]


def _is_inner_product_x(design: Design, x: Array) -> bool:
    """Whether orthonormalization itself gives the working columns at x, with no second evaluation."""
    product = design.inner_product
    return (
        product is not None
        and design.selected_part is None
        and (x is product.x or np.array_equal(x, product.x))
    )


def get_evaluable_x(design: Design) -> Array | None:
    """The distinct x of the rows, if a user's function can be evaluated nowhere else."""
    is_restricted = any(not term.formula.accepts_new_x for term, _ in list_nonlinear_terms(design))
    return np.unique(design.domain.known_x, axis=0) if is_restricted else None


def build_probe_columns(design: Design, x: Array) -> Array:
    """The columns at x, and then the nonlinear columns and offsets at the prior medians."""
    blocks = [design.compute_columns(x)]
    for term, _ in list_nonlinear_terms(design):
        medians = {
            key: setting.compute_quantile(np.array([0.5]))
            if isinstance(setting, Prior)
            else np.array([setting])
            for key, setting in zip(term.keys, term.settings, strict=True)
        }
        norms = [*term.compute_column_norms(medians)[0], 1.0]
        with np.errstate(all="ignore"):
            columns = [
                raw / norm
                for raw, norm in zip(term.evaluate_functional("value", x, medians), norms, strict=False)
            ]
        blocks += [np.nan_to_num(column.reshape(-1, 1), posinf=0, neginf=0) for column in columns]
    return np.hstack(blocks)


def get_parameter_labels(design: Design) -> dict[str, str]:
    """The display name of each nonlinear parameter, by key."""
    return {
        key: name for term, _ in list_nonlinear_terms(design) for key, name in term.parameter_labels.items()
    }


def describe_nonlinear_terms(design: Design) -> list[str]:
    """One line for each nonlinear term: its equation and its priors."""
    lines, x_name = [], design.domain.axis.names[0]
    for term, _ in list_nonlinear_terms(design):
        x, formula = f"log({x_name})" if term.is_log else x_name, term.formula
        labels = dict(zip((*formula.coefficient_names, *term.formula_keys), term.display_names, strict=True))
        priors = [
            describe_parameter(labels[key], value)
            for key, value in zip(term.formula_keys, term.settings, strict=True)
        ]
        labels |= {key: f"log({labels[key]})" for key in formula.position_names if term.is_log}
        start = (
            f"({x} {'-' if term.x_range[0] > 0 else '+'} {abs(term.x_range[0]):.6g})"
            if term.x_range[0]
            else x
        )
        equation = formula.equation.format_map({"x": x, "start": start} | labels)
        lines.append("; ".join([f"{formula.kind}: {equation}", *priors]))
    return lines
