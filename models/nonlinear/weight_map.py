"""The affine map, at each θ, from the working weights c of a nonlinear model to its term weights.

The default prior is defined on c, whose columns are orthonormal. Term weights multiply the terms' own columns.
"""

from functools import lru_cache, partial

import numpy as np
from scipy.linalg import solve_triangular

from truecurve.common.arrays import Array, iter_chunks, make_read_only
from truecurve.models.bases.design import Design
from truecurve.models.nonlinear.columns import (
    CHUNK_ELEMENTS,
    evaluate_term_columns,
    get_nonlinear_mask,
    list_nonlinear_terms,
)
from truecurve.models.nonlinear.gram_schmidt import Orthonormalization, orthonormalize
from truecurve.models.nonlinear.surrogate import interpolate_row_sums
from truecurve.models.priors.prior import ParameterValues, get_batch_size, select_batch


def has_weight_map(design: Design) -> bool:
    """Whether the working weights differ from the term weights."""
    return design.inner_product is not None or any(
        term.probe_x is not None for term, _ in list_nonlinear_terms(design)
    )


@lru_cache(maxsize=2)
def get_inner_product_arrays(design: Design) -> dict[str, Array]:
    """The `arrays` of `orthonormalize`, and the "basis_weights" (basis vector, weight) that give its basis."""
    product = design.inner_product
    assert product is not None
    indices = list(product.fixed_columns)
    basis, r_factor = np.linalg.qr(design.compute_columns(product.x)[:, indices] * product.scales[:, None])
    return {
        "scales": product.scales,
        "ridge": product.ridge,
        "origin": np.array(product.origin),
        "basis": np.ascontiguousarray(basis.T),
        "basis_weights": solve_triangular(r_factor, np.eye(design.size)[indices], trans="T"),
    }


def orthonormalize_design(design: Design, values: ParameterValues) -> Orthonormalization:
    """Under the design's inner product, with every term included."""
    product = design.inner_product
    assert product is not None
    columns, offset = evaluate_term_columns(design, "value", product.x, values, all_terms=True)
    if offset is None and product.origin:  # only an offset carries the prior's origin
        offset = np.zeros_like(columns[0])
    with np.errstate(all="ignore"):
        arrays = get_inner_product_arrays(design)
        return orthonormalize(columns, offset, arrays, bool(product.fixed_columns), np)


def can_project(design: Design, x: Array) -> bool:
    """Whether the design has nonlinear working columns that are orthonormal at x."""
    product = design.inner_product
    return product is not None and bool(get_nonlinear_mask(design).any()) and np.array_equal(x, product.x)


def weight_curve(design: Design, curve: Array) -> Array:
    """The vector whose dot product with a working column is the inner product of that column and `curve`."""
    assert design.inner_product is not None
    return np.asarray((curve - design.inner_product.origin) * design.inner_product.scales**2)


def project_curve(design: Design, curve: Array, values: ParameterValues) -> Array:
    """The inner products of `curve` with the nonlinear working columns, as (θ, column)."""
    count, weighted = get_nonlinear_mask(design).sum(), weight_curve(design, curve)

    def project(batch: ParameterValues) -> Array:
        chunks = iter_chunks(get_batch_size(batch), CHUNK_ELEMENTS // len(curve))
        parts = (
            orthonormalize_design(design, select_batch(batch, chunk)).columns[:count] for chunk in chunks
        )
        return np.hstack([columns @ weighted for columns in parts]).T

    keys = _list_parameter_keys(design)
    return interpolate_row_sums(project, {key: values[key] for key in keys} or values, len(curve))


def _list_parameter_keys(design: Design) -> list[str]:
    return [key for term, _ in list_nonlinear_terms(design) for key in term.keys]


def compute_weight_map(design: Design, values: ParameterValues) -> Array:
    """The term weights of each nonlinear working column and then of the offset, as (θ, column, weight)."""
    keys = _list_parameter_keys(design)
    serialized = tuple((key, np.asarray(values[key], np.float64).tobytes()) for key in keys)
    return _compute_cached_weight_map(design, get_batch_size(values), serialized)


@lru_cache(maxsize=4)  # prediction repeats the call for each chunk of points
def _compute_cached_weight_map(
    design: Design, count: int, serialized: tuple[tuple[str, bytes], ...]
) -> Array:
    values = {key: np.frombuffer(data) for key, data in serialized}
    row_count = 0 if design.inner_product is None or not values else len(design.inner_product.x)
    return make_read_only(interpolate_row_sums(partial(_build_weight_map, design, count), values, row_count))


def _build_weight_map(design: Design, default_count: int, values: ParameterValues) -> Array:
    nonlinear = np.flatnonzero(get_nonlinear_mask(design))
    matrices = np.zeros(
        (get_batch_size(values) if values else default_count, len(nonlinear) + 1, design.size)
    )
    if (product := design.inner_product) is None:
        norms = [term.compute_column_norms(values) for term, _ in list_nonlinear_terms(design)]
        matrices[:, np.arange(len(nonlinear)), nonlinear] = 1 / np.hstack(norms)
        return matrices
    basis_weights = get_inner_product_arrays(design)["basis_weights"]
    for chunk in iter_chunks(len(matrices), CHUNK_ELEMENTS // len(product.x)):
        _, coefficients, fixed_weights = orthonormalize_design(design, select_batch(values, chunk))
        block = matrices[chunk, : len(coefficients)]
        block[:] = -np.stack(fixed_weights, axis=1) @ basis_weights
        block[..., nonlinear] = np.stack(coefficients, axis=1)
    return matrices


def to_term_weights(design: Design, c: Array, values: ParameterValues) -> Array:
    """For a row of c and an entry of `values` for each θ."""
    if not has_weight_map(design):
        return c
    matrices, nonlinear = compute_weight_map(design, values), get_nonlinear_mask(design)
    return np.asarray(c * ~nonlinear + np.vecmat(c[:, nonlinear], matrices[:, :-1]) + matrices[:, -1])


def to_working_weights(design: Design, term_weights: Array, values: ParameterValues) -> Array:
    """The inverse of `to_term_weights`, by back substitution."""
    if not has_weight_map(design):
        return term_weights
    matrices, c = compute_weight_map(design, values), np.zeros(term_weights.shape)
    remainder = term_weights - matrices[:, -1]
    for row, index in reversed(list(enumerate(np.flatnonzero(get_nonlinear_mask(design))))):
        c[:, index] = remainder[:, index] / matrices[:, row, index]
        remainder -= c[:, index, None] * matrices[:, row]
    return np.where(get_nonlinear_mask(design), c, remainder)


def to_user_weights(design: Design, c: Array, values: ParameterValues) -> Array:
    """w, for a row of c and an entry of `values` for each θ."""
    return np.asarray(to_term_weights(design, c, values) @ design.weight_transform.T)


def from_user_weights(design: Design, w: Array, values: ParameterValues) -> Array:
    """The inverse of `to_user_weights`."""
    return to_working_weights(design, design.to_working_weights(w), values)


def map_design_rows(design: Design, rows: Array, values: ParameterValues) -> tuple[Array, Array]:
    """From rows (θ, point, weight) that multiply the term weights: those that multiply c, and the shift."""
    if not has_weight_map(design):
        return rows, np.zeros(rows.shape[:2])
    mapped, working = rows @ compute_weight_map(design, values).mT, np.array(rows)
    working[..., get_nonlinear_mask(design)] = mapped[..., :-1]
    return working, mapped[..., -1]
