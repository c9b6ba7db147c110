"""The results of some of the curves of a batch, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored


@stored("BatchTable", "indices", "names", "summaries", "r_squared", "errors", "messages")
@dataclass(frozen=True, eq=False)
class BatchTable:
    """`summaries` is (curve, name, column), with the columns estimate, sd, low and high. A failed curve has NaN.

    :param errors: Of each summary, in sds. It is NaN for a failed curve.
    :param messages: The curves that have each message, by index.
    """

    indices: Array
    names: tuple[str, ...]
    summaries: Array
    r_squared: Array
    errors: Array
    messages: tuple[tuple[str, Array], ...] = field(default=())


def merge_tables(tables: Sequence[BatchTable]) -> BatchTable:
    """One table in order of index, with every name that any of `tables` has."""
    names = list(dict.fromkeys(name for table in tables for name in table.names))
    indices = np.sort(np.concatenate([table.indices for table in tables]))
    summaries, (r_squared, errors) = (
        np.full((len(indices), len(names), 4), np.nan),
        np.empty((2, len(indices))),
    )
    messages: dict[str, list[Array]] = {}
    for table in tables:
        rows, is_full = indices.searchsorted(table.indices), table.names == tuple(names)
        summaries[rows if is_full else np.ix_(rows, list(map(names.index, table.names)))] = table.summaries
        r_squared[rows], errors[rows] = table.r_squared, table.errors
        for text, curve_indices in table.messages:
            messages.setdefault(text, []).append(curve_indices)
    merged = tuple((text, np.concatenate(parts)) for text, parts in messages.items())
    return BatchTable(indices, tuple(names), summaries, r_squared, errors, merged)
