"""The columns to read from a file."""

from collections.abc import Sequence
from dataclasses import dataclass

from truecurve.io.names import find_column


@dataclass(frozen=True)
class ColumnRequest:
    """Columns by name, or by position from 1.

    The `series` are stacked into one column after the `values`. If `is_range`, they are the first and the last of
    consecutive columns. The text of `label` labels each row, or else the headings of several series do.
    """

    values: tuple[str, ...]
    series: tuple[str, ...] = ()
    is_range: bool = False
    label: str | None = None

    @property
    def value_names(self) -> tuple[str, ...]:
        return (*self.values, *self.series)

    @property
    def names(self) -> tuple[str, ...]:
        return self.value_names if self.label is None else (*self.value_names, self.label)

    def find_indices(self, headings: Sequence[str]) -> list[int]:
        """Return the indices of the values, of each series, and of the label."""
        indices, start = [find_column(headings, name) for name in self.names], len(self.values)
        if self.is_range:
            low, high = sorted(indices[start : start + 2])
            others = indices[:start] + indices[start + 2 :]
            indices[start : start + 2] = [index for index in range(low, high + 1) if index not in others]
        return indices
