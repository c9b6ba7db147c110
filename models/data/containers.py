"""Detects the input's container type without importing its library."""

from typing import Any

import numpy as np

from truecurve.common.arrays import Array


def is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc") and hasattr(data, "index")


def is_data_array(data: Any) -> bool:
    return type(data).__module__.startswith("xarray") and hasattr(data, "coords") and hasattr(data, "ndim")


def is_dask(data: Any) -> bool:
    return type(data).__module__.startswith("dask")


def has_rows(dask_object: Any) -> bool:
    """False for a lazy scalar, such as a column's mean, and for a `Delayed`, whose ndim is also delayed."""
    ndim = getattr(dask_object, "ndim", 0)
    return isinstance(ndim, int) and ndim > 0


def get_mask(data: Any) -> Array | None:
    """Return the mask of a NumPy, astropy or pint array, or of a list of them. None if nothing is masked."""
    if type(data) is np.ndarray:
        return None
    if isinstance(data, list | tuple):
        masks = [get_mask(item) for item in data] if data and isinstance(data[0], np.ndarray) else []
        shapes = {mask.shape for mask in masks if mask is not None}
        if len(shapes) != 1:  # rows of unequal length are rejected when they are read
            return None
        unmasked = np.zeros(shapes.pop(), bool)
        return np.array([unmasked if mask is None else mask for mask in masks])
    if type(data).__module__.startswith("pint") or is_data_array(data):
        return get_mask(data.data if is_data_array(data) else getattr(data, "magnitude", None))
    mask = np.asarray(getattr(data, "mask", False) if isinstance(data, np.ndarray) else False)
    return np.broadcast_to(mask, data.shape) if mask.dtype == bool and mask.any() else None


def convert_arrow_table(data: Any) -> Any:
    """Convert a polars or Arrow table to pandas. NumPy would drop time zones and cast dates to numbers."""
    is_table = type(data).__module__.startswith(("polars", "pyarrow")) and hasattr(type(data), "schema")
    return data.to_pandas() if is_table and hasattr(data, "to_pandas") else data


def get_arrow_time_zone(data: Any) -> str | None:
    """Return the time zone of a polars or Arrow column, whose dates convert to NumPy in UTC."""
    polars_zone = getattr(getattr(data, "dtype", None), "time_zone", None)
    arrow_type = getattr(data, "type", None)
    return polars_zone or getattr(getattr(arrow_type, "value_type", arrow_type), "tz", None)
