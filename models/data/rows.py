"""Validated data rows, in memory or in Dask blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Protocol, Self

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.data.columns import (
    Column,
    check_finite,
    check_sigma,
    concatenate_columns,
    find_masked_rows,
    read_column,
    read_numeric_column,
    read_sigma,
    transpose_column,
)
from truecurve.models.data.containers import is_dask
from truecurve.models.data.covariance import (
    check_covariance_size,
    is_covariance_matrix,
    read_covariance,
    split_covariance,
)
from truecurve.models.data.covariates import SIZE_NAMES, check_covariate, collect_covariates, read_covariate
from truecurve.models.data.labels import check_same_labels
from truecurve.models.data.units import convert_units


@stored(
    "Rows",
    "x",
    "t",
    "sigma",
    "t_name",
    "t_unit",
    "correlation",
    "omitted_count",
    "omitted_before",
    "covariates",
)
@dataclass(frozen=True, eq=False)
class Rows:
    """Points (x, t), with one sd each if the data have error bars.

    `omitted_count` rows of the input were left out, `omitted_before[n]` of them before row n (None if there are
    none). A subset keeps both, so that subsets of consecutive blocks concatenate with the right counts.
    """

    x: Column
    t: Array
    sigma: Array | None = None
    t_name: str = "t"
    t_unit: str | None = None
    correlation: Array | None = None  # of the noise, if sigma was a covariance matrix
    omitted_count: int = 0
    omitted_before: Array | None = None
    covariates: dict[str, Array] | None = None  # exposure, trials or sigma_x

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, indices: slice | Array) -> Self:
        sigma = None if self.sigma is None else self.sigma[indices]
        correlation = None if self.correlation is None else self.correlation[indices][:, indices]
        x = replace(self.x, values=self.x.values[indices])
        before = None if self.omitted_before is None else self.omitted_before[indices]
        covariates = self.covariates and {name: values[indices] for name, values in self.covariates.items()}
        return replace(
            self,
            covariates=covariates,
            x=x,
            t=self.t[indices],
            sigma=sigma,
            correlation=correlation,
            omitted_before=before,
        )

    @property
    def input_indices(self) -> Array:
        """Each row's index in the user's input. For a subset, use `RowSample.input_indices`."""
        return np.arange(len(self)) + self.count_omitted_before()

    def count_omitted_before(self) -> Array:
        return np.zeros(len(self), int) if self.omitted_before is None else self.omitted_before

    def align_with_input(self, values: Array) -> Array:
        """Return one of `values` per input row, with NaN at each omitted row."""
        aligned = np.full(len(self) + self.omitted_count, np.nan)
        aligned[self.input_indices] = values
        return aligned

    @property
    def noise_scale(self) -> Array:
        """Each row's noise sd is noise_scale / √β."""
        return np.ones(len(self)) if self.sigma is None else self.sigma

    def check_t(self, is_invalid: Array, requirement: str, advice: str = "") -> None:
        if is_invalid.any():
            index = int(np.argmax(is_invalid))
            raise ValueError(
                f"t {requirement}, but is {self.t[index]:.12g} at row {self.input_indices[index]} "
                f"(counting from 0).{advice}"
            )

    def whiten(self, values: Array) -> Array:
        """Divide by sigma along the last axis, and remove any known correlation of the noise."""
        scaled = values if self.sigma is None else values / self.sigma
        return scaled if self.correlation is None else np.asarray(scaled @ self.decorrelation.T)

    @cached_property
    def decorrelation(self) -> Array:
        """L⁻¹, for the Cholesky factor L of `correlation`."""
        lower = np.linalg.cholesky(np.asarray(self.correlation))
        return np.asarray(solve_triangular(lower, np.eye(len(self)), lower=True))

    def match_units(self, reference: Rows) -> Self:
        """Return these rows with t and sigma converted to the unit of `reference.t`."""
        units = self.t_unit, reference.t_unit
        t = convert_units("t", self.t, *units)
        sigma = None if self.sigma is None else convert_units("sigma", self.sigma, *units, is_difference=True)
        return replace(self, t=t, sigma=sigma, t_unit=reference.t_unit)

    def map[T](self, function: Callable[[Rows], T]) -> list[T]:
        return [function(self)]


class RowSource(Protocol):
    """Rows in one or more blocks. All data access goes through `map`."""

    def map[T](self, function: Callable[[Rows], T]) -> list[T]: ...


def as_rows(x: Any, t: Any, sigma: Any = None, **covariates: Any) -> Rows:
    """Return the rows of `read_block`, and raise ValueError if all were left out."""
    rows = read_block(x, t, sigma, **collect_covariates(**covariates))
    check_rows_remain(len(rows), rows.omitted_count)
    return rows


def check_rows_remain(row_count: int, omitted_count: int) -> None:
    if omitted_count and not row_count:
        raise ValueError(
            f"All {omitted_count:,} row(s) are left out, by a mask on x, t or sigma, or by sigma=inf. "
            "At least one must remain; a mask is True at the rows to leave out."
        )


def read_block(x: Any, t: Any, sigma: Any = None, **covariates: Any) -> Rows:
    """Validate `x`, `t` and `sigma`, and check that their lengths and labels match.

    A row with a masked value or sigma = +inf is left out, and its other values are not checked. So is a count of 0
    with no exposure or trials.
    """
    if any(is_dask(data) for data in (x, t, sigma, *covariates.values())):
        raise ValueError(
            "This needs every row in memory. Call .compute() on the Dask input, or a part of it."
        )
    x_column, t_column = read_column("x", x), read_numeric_column("t", t)
    row_count = len(t_column.values)
    if (
        isinstance(x, tuple | list | np.ndarray)
        and len(x_column.values) != row_count == x_column.values.shape[-1]
    ):
        x_column = transpose_column(x_column)
    if len(x_column.values) != row_count:
        raise ValueError(
            f"x has {len(x_column.values):,} rows and t has {row_count:,}; they must be equally long."
        )
    check_same_labels(x=x, t=t, sigma=sigma, **covariates)
    columns = {name: read_covariate(name, data, row_count, x_column) for name, data in covariates.items()}
    is_omitted = find_masked_rows(x_column.values, t_column.values, *columns.values())
    for name in columns.keys() & SIZE_NAMES:
        is_omitted = is_omitted | np.asarray((columns[name] == 0) & (t_column.values == 0))
    sd, correlation, is_omitted = _read_noise(sigma, t_column, is_omitted)
    rows = Rows(
        replace(x_column, values=check_finite("x", x, x_column.values, is_omitted)),
        check_finite("t", t, t_column.values, is_omitted),
        sd,
        t_column.names[0] if t_column.names else "t",
        t_column.unit,
        correlation,
        covariates={
            name: check_covariate(name, covariates[name], values, is_omitted)
            for name, values in columns.items()
        }
        or None,
    )
    if not is_omitted.any():
        return rows
    is_omitted = np.broadcast_to(is_omitted, row_count)
    return replace(rows, omitted_count=int(is_omitted.sum()), omitted_before=is_omitted.cumsum())[~is_omitted]


def _read_noise(sigma: Any, t: Column, is_omitted: Array) -> tuple[Array | None, Array | None, Array]:
    """Return the sds, the correlation, and `is_omitted` with the rows whose variance is masked or +inf."""
    row_count = len(t.values)
    if sigma is None:
        return None, None, is_omitted
    is_matrix = is_covariance_matrix(sigma)
    values = read_covariance(sigma, row_count) if is_matrix else read_sigma(sigma, row_count, t.unit)
    per_row = values.diagonal() if is_matrix else values
    is_infinite = np.asarray(per_row) == np.inf
    if isinstance(per_row, np.ma.MaskedArray) or is_infinite.any():
        is_omitted = is_omitted | find_masked_rows(per_row) | is_infinite
    if is_matrix:
        return *split_covariance(sigma, values, is_omitted), is_omitted
    return np.broadcast_to(check_sigma(sigma, values, is_omitted), row_count), None, is_omitted


def concatenate_rows(parts: Sequence[Rows]) -> Rows:
    """Concatenate `parts` into a copy, in the units of the first. An empty part adds only its omitted rows."""
    *offsets, omitted_count = accumulate((part.omitted_count for part in parts), initial=0)
    omitted_before = None
    if omitted_count:
        omitted_before = np.concatenate(
            [part.count_omitted_before() + offset for part, offset in zip(parts, offsets, strict=True)]
        )
    parts = [part for part in parts if len(part)] or parts[:1]
    first = parts[0]
    parts = [part.match_units(first) for part in parts]
    x = concatenate_columns([part.x for part in parts])
    sigma = None if first.sigma is None else np.concatenate([part.noise_scale for part in parts])
    correlation = None
    if any(part.correlation is not None for part in parts):
        check_covariance_size(sum(map(len, parts)))
        correlation = block_diag(
            *(np.eye(len(part)) if part.correlation is None else part.correlation for part in parts)
        )
    t = np.concatenate([part.t for part in parts])
    names = {name for part in parts for name in part.covariates or ()}
    covariates = {
        name: np.concatenate([(part.covariates or {}).get(name, np.ones(len(part))) for part in parts])
        for name in names
    }
    return Rows(
        x,
        t,
        sigma,
        first.t_name,
        first.t_unit,
        correlation,
        omitted_count,
        omitted_before,
        covariates or None,
    )
