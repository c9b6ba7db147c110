"""The per-row inputs of a likelihood besides sigma: exposure, trials and sigma_x."""

from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.data.columns import Column, check_finite, check_values, is_scalar, read_column
from truecurve.models.data.units import convert_units

type Covariates = dict[str, Any]  # by argument name

SIZE_NAMES = "exposure", "trials"


def collect_covariates(**arguments: Any) -> Covariates:
    """The arguments that were given."""
    return {name: data for name, data in arguments.items() if data is not None}


def read_covariate(name: str, data: Any, row_count: int, x: Column) -> Array:
    """Return one unchecked number per row, with any mask. A duration is in days, and sigma_x in the unit of x."""
    column = read_column(name, data)
    values = column.values / np.timedelta64(1, "D") if column.values.dtype.kind == "m" else column.values
    if values.ndim != 1 or values.dtype.kind != "f":
        raise ValueError(
            f"{name} must be one column of numbers; got {values.dtype} values of shape {values.shape}."
        )
    if not is_scalar(data) and len(values) != row_count:
        raise ValueError(f"{name} has {len(values):,} values for {row_count:,} rows; give one per row.")
    if name == "sigma_x" and (column.values.dtype.kind == "m") != (x.values.dtype.kind in "Mm"):
        raise ValueError("sigma_x must be a duration if x holds dates or durations, and otherwise a number.")
    if name == "sigma_x":
        values = values * convert_units(name, np.ones(1), column.unit, x.unit, is_difference=True)
    return values if len(values) == row_count else values.repeat(row_count)


def check_covariate(name: str, data: Any, values: Array, is_omitted: Array | None = None) -> Array:
    """Return `values` without a mask. Only sigma_x may be 0, and trials must be whole numbers."""
    numbers = check_finite(name, data, values, is_omitted)
    if name == "sigma_x":
        check_values(name, data, numbers, numbers < 0, "must not be negative", is_omitted)
    else:
        check_values(name, data, numbers, numbers <= 0, "must be positive", is_omitted)
    if name == "trials":
        check_values(name, data, numbers, numbers != np.rint(numbers), "must be a whole number", is_omitted)
    return numbers


def as_covariate(name: str, data: Any, row_count: int) -> Array:
    """The exposure or the trials of new points."""
    return check_covariate(name, data, read_covariate(name, data, row_count, Column(np.empty(0))))
