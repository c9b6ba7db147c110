"""The columns of a design's nonlinear terms, before orthonormalization."""

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bases.design import Design
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.nonlinear.term import NonlinearTerm
from truecurve.models.priors.prior import ParameterValues, get_batch_size

CHUNK_ELEMENTS = 2**15  # θ x points per chunk, to fit in the CPU cache


def list_nonlinear_terms(design: Design) -> list[tuple[NonlinearTerm, slice]]:
    pairs = zip(design.terms, design.slices, strict=True)
    return [(term, indices) for term, indices in pairs if isinstance(term, NonlinearTerm)]


def get_nonlinear_mask(design: Design) -> Array:
    """Whether each column belongs to a nonlinear term."""
    mask = np.zeros(design.size, bool)
    for _, indices in list_nonlinear_terms(design):
        mask[indices] = True
    return mask


def evaluate_term_columns(
    design: Design,
    functional: LinearFunctional,
    points: Array,
    values: ParameterValues,
    all_terms: bool = False,
) -> tuple[list[Array], Array | None]:
    """The columns in order, each as (θ, points); and any offset. Unless `all_terms` is set, terms
    outside the design's selected part are zero."""
    columns, offset, shape = [], None, (get_batch_size(values), len(points))
    for term, part in zip(design.terms, design.part_indices, strict=True):
        if isinstance(term, NonlinearTerm):
            arrays = (
                term.evaluate_functional(functional, points, values)
                if all_terms or design.selected_part in (None, part)
                else None
            )
            arrays = arrays or [np.zeros(shape)] * len(term.labels)
            columns += [np.broadcast_to(column, shape) for column in arrays[: len(term.labels)]]
            for term_offset in arrays[len(term.labels) :]:
                offset = np.broadcast_to(term_offset, shape) if offset is None else offset + term_offset
    return columns, offset
