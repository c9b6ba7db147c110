"""The labels that assign rows to groups."""

from typing import Any

import numpy as np

from truecurve.common.arrays import Array


def read_groups(group: Any) -> tuple[Array, Any]:
    """Each row's group index, and the labels: in the order of a categorical, or else of first appearance."""
    import pandas as pd

    if np.ndim(group) != 1 or not len(group):
        raise ValueError(f"group must be one column of labels; got the shape {np.shape(group)}.")
    series = pd.Series(
        group.to_numpy()
        if hasattr(group, "to_numpy") and not isinstance(group, pd.Series | pd.Categorical)
        else group
    )
    codes, labels = pd.factorize(series, sort=isinstance(series.dtype, pd.CategoricalDtype))
    if (codes < 0).any():
        raise ValueError(f"group has a missing label at row {np.argmax(codes < 0)} (counting from 0).")
    return codes, pd.Index(labels.tolist(), tupleize_cols=False)


def to_stored_label(label: Any) -> Any:
    """A file holds text, numbers and tuples of them. Any other label becomes text."""
    if isinstance(label, tuple):
        return tuple(map(to_stored_label, label))
    return label if isinstance(label, str | int | float | np.number) else str(label)
