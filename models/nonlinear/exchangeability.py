"""Resolves label switching: exchangeable components are sorted by their first free parameter."""

from typing import NamedTuple

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bases.design import Design
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.nonlinear.weight_map import to_term_weights, to_working_weights
from truecurve.models.parameters import is_ordered
from truecurve.models.priors.prior import ParameterValues, select_batch


class ExchangeableComponent(NamedTuple):
    keys: list[str]  # of its free parameters
    columns: list[int]


def find_exchangeable_groups(design: Design) -> list[list[ExchangeableComponent]]:
    """Repeated terms with the same priors, or such components within one user-defined function."""
    repeats: dict[object, list[ExchangeableComponent]] = {}
    internal = []
    for term, span in list_nonlinear_terms(design):
        columns, keys = (
            list(range(span.start, span.stop)),
            dict(zip(term.formula_keys, term.keys, strict=True)),
        )
        if term.free_keys and not term.formula.exchangeable_groups:
            repeats.setdefault((term.formula, term.settings), []).append(
                ExchangeableComponent(term.free_keys, columns)
            )
        for group in term.formula.exchangeable_groups:
            internal.append(
                [
                    ExchangeableComponent([keys[key] for key in names], [columns[j] for j in js])
                    for names, js in group
                ]
            )
    groups = [subset for group in (*repeats.values(), *internal) for subset in _split_by_prior(design, group)]
    return [group for group in groups if len(group) > 1]


def _split_by_prior(design: Design, group: list[ExchangeableComponent]) -> list[list[ExchangeableComponent]]:
    """Only components whose coefficients have the same prior are exchangeable."""
    subsets: dict[tuple[int, ...], list[ExchangeableComponent]] = {}
    for member in group:
        key = tuple(design.prior_ids[column] for column in member.columns) if design.prior_ids else ()
        subsets.setdefault(key, []).append(member)
    return list(subsets.values())


def list_ordered_names(design: Design) -> tuple[tuple[str, ...], ...]:
    """For each group of exchangeable components, the parameters that define their order."""
    return tuple(tuple(member.keys[0] for member in group) for group in find_exchangeable_groups(design))


def sort_components(
    design: Design, values: ParameterValues, *weights: Array
) -> tuple[ParameterValues, list[Array]]:
    """Sort exchangeable components. `weights` are term weights, with the axes of `values` and then a weight axis."""
    values, permuted = dict(values), list(weights)
    for group in find_exchangeable_groups(design):
        order = np.argsort([values[member.keys[0]] for member in group], axis=0)
        for keys in zip(*(member.keys for member in group), strict=True):
            ordered = np.take_along_axis(np.array([values[key] for key in keys]), order, axis=0)
            values |= dict(zip(keys, ordered, strict=True))
        permuted = [np.array(array) for array in permuted]
        for array in permuted:
            blocks = np.array([array[..., member.columns] for member in group])
            for member, block in zip(
                group, np.take_along_axis(blocks, order[..., None], axis=0), strict=True
            ):
                array[..., member.columns] = block
    return values, permuted


def sort_working_weights(design: Design, values: ParameterValues, c: Array) -> tuple[ParameterValues, Array]:
    """`sort_components` for the working weights, with a row of c and an entry of `values` for each θ."""
    indices = np.flatnonzero(~is_ordered(values, list_ordered_names(design)))
    if not len(indices):
        return values, c
    unsorted, c = select_batch(values, indices), np.array(c)
    ordered, (weights,) = sort_components(design, unsorted, to_term_weights(design, c[indices], unsorted))
    c[indices] = to_working_weights(design, weights, ordered)
    return sort_components(design, values)[0], c
