"""Rows are paired by position, so arguments that have row labels must have matching labels."""

from itertools import combinations
from typing import Any

import numpy as np

from truecurve.models.data.containers import is_data_array, is_pandas


def check_same_labels(**arguments: Any) -> None:
    """Raise ValueError if two pandas or xarray `arguments` of equal length have conflicting row labels."""
    for (name, data), (other_name, other) in combinations(arguments.items(), 2):
        for labels, other_labels in _get_label_pairs(data, other):
            if len(labels) == len(other_labels) and not _is_compatible(labels, other_labels):
                raise ValueError(_format_mismatch(name, labels, other_name, other_labels))


def _get_label_pairs(data: Any, other: Any) -> list[tuple[Any, Any]]:
    """Return the two indexes or, for DataArrays without indexes, each shared row coordinate."""
    indexes = get_row_index(data), get_row_index(other)
    if indexes[0] is not None and indexes[1] is not None:
        return [indexes]
    coordinates, other_coordinates = _get_row_coordinates(data), _get_row_coordinates(other)
    return [
        (coordinates[key].to_index(), other_coordinates[key].to_index())
        for key in coordinates
        if key in other_coordinates
    ]


def get_row_index(data: Any) -> Any:
    """Return the row labels of a pandas or xarray object, or None."""
    if is_pandas(data):
        return data.index
    return data.indexes.get(data.dims[0]) if _get_row_coordinates(data) else None


def _get_row_coordinates(data: Any) -> dict[Any, Any]:
    if not is_data_array(data) or not data.ndim:
        return {}
    return {key: values for key, values in data.coords.items() if values.dims == data.dims[:1]}


def _is_compatible(labels: Any, other: Any) -> bool:
    if labels.equals(other):
        return True
    return (
        _is_default_index(labels, other)
        or _is_default_index(other, labels)
        or not _find_mismatches(labels, other).any()
    )


def _is_default_index(labels: Any, other: Any) -> bool:
    """Whether `labels` is pandas' default 0, 1, 2, ... and `other` cannot be row numbers of that table."""
    if labels.dtype.kind not in "iu" or not np.array_equal(labels, np.arange(len(labels))):
        return False
    is_shared = labels.isin(other.to_flat_index())
    return not is_shared.any() or (other.dtype.kind == "f" and not is_shared.all())


def _find_mismatches(labels: Any, other: Any) -> Any:
    """Compare as Python objects, so that equal instants match in any time zone or unit."""
    values, other_values = (
        index.to_flat_index().to_numpy(object, na_value=None) for index in (labels, other)
    )
    return values != other_values


def _format_mismatch(name: str, labels: Any, other_name: str, other: Any) -> str:
    row = int(_find_mismatches(labels, other).argmax())
    is_reordered = labels.to_flat_index().isin(other.to_flat_index()).all()
    problem = "the same index labels in different orders" if is_reordered else "different index labels"
    return (
        f"{name} and {other_name} have {problem}: "
        f"row {row} is {labels[row]} in one and {other[row]} in the other. "
        "Take both from one table, after any dropna or sorting, or pass .to_numpy() to pair them by position."
    )
