"""The range of the x axis that the data cover."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.data.axis import Axis
from truecurve.models.data.columns import Column, concatenate_columns
from truecurve.models.data.rows import Rows, RowSource, check_rows_remain

_MAX_REPRESENTATIVE_X = 4096


@stored("Domain", "axis", "representative_x", "knots", "all_x")
@dataclass(frozen=True, eq=False)
class Domain:
    """An axis and a representative subset of the data's x, including the extremes.

    `knots` are the selected knots, in basis coordinates, of a spline that specifies none. `all_x` is the x of
    every row, in order, for a curve with nonlinear terms.
    """

    axis: Axis
    representative_x: Array
    knots: Array | None = None
    all_x: Array | None = None

    def to_log_scale(self) -> Self:
        if self.axis.kind != "numbers":
            raise ValueError(
                f"log_x=True needs x to be numbers, and it holds {self.axis.kind}. Pass the elapsed time "
                "since an origin as numbers."
            )
        axis = replace(self.axis, is_log=True)
        return replace(self, axis=axis, representative_x=axis.to_numbers(Column(self.representative_x)))

    def to_dose_scale(self) -> Self:
        """Make plots and grids logarithmic above the power of 10 at or below the lowest positive x."""
        if self.axis.kind != "numbers" or not (self.representative_x > 0).any():
            return self
        exponent = np.floor(np.log10(self.representative_x[self.representative_x > 0].min()))
        return replace(self, axis=replace(self.axis, log_threshold=float(10**exponent)))

    @property
    def basis_domain(self) -> Self:
        """This domain with its x values and column names in basis coordinates."""
        if not self.axis.is_log:
            return self
        axis = replace(self.axis, input_names=tuple(f"log({name})" for name in self.axis.names))
        all_x = None if self.all_x is None else np.log(self.all_x)
        return replace(self, axis=axis, representative_x=np.log(self.representative_x), all_x=all_x)

    @property
    def known_x(self) -> Array:
        """`all_x` if it is stored, otherwise `representative_x`."""
        return self.representative_x if self.all_x is None else self.all_x

    @property
    def low(self) -> Array:
        return np.asarray(self.representative_x.min(axis=0))

    @property
    def high(self) -> Array:
        return np.asarray(self.representative_x.max(axis=0))

    def get_range(self, caller_name: str) -> tuple[float, float]:
        """Return the minimum and maximum of x. Raise if x is constant or has several columns."""
        self.check_single_column(caller_name)
        if self.low == self.high:
            raise ValueError(f"x is constant, but {caller_name} needs a nonzero range. Use Polynomial(0).")
        return float(self.low), float(self.high)

    def check_single_column(self, caller_name: str) -> None:
        if self.axis.column_count > 1:
            raise ValueError(
                f"{caller_name} takes one column of x; got {self.axis.column_count}. Use Linear() for several."
            )


def scan_domain(source: RowSource) -> tuple[Domain, int]:
    """Return the domain and the row count, in one pass over the blocks."""
    columns, row_counts, omitted_counts = zip(*source.map(_summarize_block), strict=True)
    check_rows_remain(sum(row_counts), sum(omitted_counts))
    if not any(row_counts):
        raise ValueError("x and t have no rows; a fit needs at least one.")
    return build_domain(concatenate_columns([x for x in columns if len(x.values)])), sum(row_counts)


def build_domain(x: Column) -> Domain:
    axis = Axis.from_column(x)
    return Domain(axis, axis.to_numbers(replace(x, values=_select_representative_x(x.values))))


def _summarize_block(rows: Rows) -> tuple[Column, int, int]:
    x = replace(rows.x, values=_select_representative_x(rows.x.values)) if len(rows) else rows.x
    return x, len(rows), rows.omitted_count


def _select_representative_x(x: Array) -> Array:
    """Return distinct values that span `x`: a strided sample, and the tails outside its range.

    With several columns, return each row that holds a column's minimum or maximum, once: at most two per
    column.
    """
    if x.ndim == 2:
        return np.asarray(x[np.union1d(x.argmin(axis=0), x.argmax(axis=0))])
    if len(x) <= _MAX_REPRESENTATIVE_X:
        return np.unique(x)
    sample = x[:: 1 + len(x) // _MAX_REPRESENTATIVE_X]
    distinct = np.unique(np.concatenate([sample, x[(x < sample.min()) | (x > sample.max())]]))
    ranks = np.linspace(0, len(distinct) - 1, min(len(distinct), _MAX_REPRESENTATIVE_X))
    return np.asarray(distinct[np.rint(ranks).astype(int)])
