"""Physical units, stored as strings such as "astropy:nm" and converted by the library that defined them."""

from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.data.containers import is_data_array, is_pandas

_DIMENSIONLESS = ("astropy:", "pint:dimensionless")


def split_unit(name: str, data: Any) -> tuple[Any, str | None]:
    """Return the magnitudes and the unit of a quantity, or (`data`, None) for any other input."""
    if type(data) is np.ndarray:
        return data, None
    if type(data) is np.ma.MaskedArray:  # np.ma hides the unit of an astropy quantity that it wraps.
        return split_unit(name, data.data)
    if isinstance(data, list | tuple):
        return _split_items(name, data) if data and split_unit(name, data[0])[1] else (data, None)
    if is_pandas(data):  # pint-pandas wraps a quantity.
        is_quantity = data.ndim == 1 and hasattr(data.dtype, "units")
        return split_unit(name, data.array.quantity) if is_quantity else (data, None)
    if is_data_array(data):  # So can xarray.
        magnitudes, wrapped_unit = split_unit(name, data.data)
        return (magnitudes, wrapped_unit) if wrapped_unit else (data, None)
    unit = getattr(data, "unit", getattr(data, "units", None))
    if unit is None or isinstance(unit, str):
        return data, None
    library = type(unit).__module__.partition(".")[0]
    if library == "pint":
        return data.magnitude, f"pint:{unit:D}"
    scale = float(getattr(unit, "scale", 1))  # astropy's string format rounds it to six digits.
    text = unit if scale == 1 else f"{scale!r} {type(unit)(1, unit.bases, unit.powers)}"
    return getattr(data, "value", data), f"{library}:{text}"


def convert_units(
    name: str, values: Array, unit: str | None, target_unit: str | None, *, is_difference: bool = False
) -> Array:
    """Convert `values` from `unit` to `target_unit`. Values with no unit are returned unchanged.

    With `is_difference`, as for an sd, offsets are ignored: 1 K converts to 1 °C.
    """
    if unit is None or unit == target_unit or (target_unit is None and unit in _DIMENSIONLESS):
        return values
    if target_unit is None:
        raise ValueError(
            f"{name} is in {_format_unit(unit)}, but goes with plain numbers, whose unit is unknown. "
            "Give it as plain numbers too, in the unit of the data."
        )
    try:
        return np.asarray(
            values * _compute_difference_ratio(unit, target_unit)
            if is_difference
            else _convert_values(values, unit, target_unit)
        )
    except (ValueError, TypeError, AttributeError) as error:  # Each library's errors derive from these.
        raise ValueError(
            f"{name} is in {_format_unit(unit)}, which cannot be converted "
            f"to the data's {_format_unit(target_unit)}: {error}"
        ) from error


def _split_items(name: str, items: Any) -> tuple[Any, str | None]:
    parts = [split_unit(name, item) for item in items]
    if any(unit is None for _, unit in parts):
        raise ValueError(f"Some values of {name} have a unit and some have none; give all of them one.")
    first_unit = parts[0][1]
    return [convert_units(name, np.asarray(values), unit, first_unit) for values, unit in parts], first_unit


def _convert_values(values: Any, unit: str, target_unit: str) -> Any:
    return _get_magnitude_in(_build_quantity(values, unit), _build_quantity(1.0, target_unit))


def _compute_difference_ratio(unit: str, target_unit: str) -> Any:
    return _get_magnitude_in(_build_unit_difference(unit), _build_unit_difference(target_unit))


def _build_unit_difference(unit: str) -> Any:
    """Return a difference of 1 `unit`: delta_degC for pint's degC, and mag for astropy's mag(AB)."""
    quantity = _build_quantity(1.0, unit)
    function_unit = getattr(getattr(quantity, "unit", None), "function_unit", None)
    return quantity - _build_quantity(0.0, unit) if function_unit is None else 1.0 * function_unit


def _get_magnitude_in(quantity: Any, reference: Any) -> Any:
    if hasattr(quantity, "m_as") != hasattr(reference, "m_as"):
        raise ValueError("they come from different libraries.")
    if hasattr(quantity, "m_as"):
        return quantity.m_as(reference.units)
    return quantity.to_value(reference.unit, equivalencies=None)


def _build_quantity(values: Any, unit: str) -> Any:
    library, _, text = unit.partition(":")
    if library == "astropy":
        from astropy.units import Unit

        return values * Unit(text)
    if library == "pint":
        from pint import get_application_registry

        return get_application_registry().Quantity(values, text)
    raise ValueError("only astropy and pint quantities are converted.")


def _format_unit(unit: str) -> str:
    library, _, text = unit.partition(":")
    return f"{text or 'dimensionless'} ({library})"
