"""A subset of the rows, with their indices in the full data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.data.rows import Rows, concatenate_rows


@stored("RowSample", "rows", "row_indices")
@dataclass(frozen=True, eq=False)
class RowSample:
    """`row_indices` are zero-based and increasing, or negative if only the rows' spacing is known."""

    rows: Rows
    row_indices: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: Array) -> RowSample:
        return RowSample(self.rows[indices], self.row_indices[indices])

    @property
    def input_indices(self) -> Array:
        """Each row's index in the user's input, which counts omitted rows too. `row_indices` does not."""
        return np.asarray(self.row_indices + self.rows.count_omitted_before())

    def shift_indices(self, offset: int) -> RowSample:
        """Return the same rows with `offset` added to `row_indices`."""
        return RowSample(self.rows, self.row_indices + offset)


def concatenate_samples(parts: Sequence[RowSample]) -> RowSample:
    return RowSample(
        concatenate_rows([part.rows for part in parts]), np.concatenate([part.row_indices for part in parts])
    )


def sample_index_pairs(row_count: int, fraction: float, seed: int) -> Array:
    """Sample a `fraction` of range(row_count) in adjacent pairs, which preserves serial correlation."""
    if fraction >= 1:
        return np.arange(row_count)
    generator, pair_count = np.random.default_rng(seed), (row_count + 1) // 2
    pair_starts = 2 * np.sort(
        generator.choice(pair_count, generator.binomial(pair_count, fraction), replace=False, shuffle=False)
    )
    indices = (pair_starts[:, None] + [0, 1]).ravel()
    return np.asarray(indices[indices < row_count])
