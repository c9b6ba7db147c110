"""Dates and durations: their zones and units, and their conversion to days and back.

NumPy may wrap around silently on overflow, as nanoseconds do outside the years 1678 to 2262.
"""

import re
from collections.abc import Sequence
from datetime import timedelta, timezone
from typing import Any

import numpy as np

from truecurve.common.arrays import Array

_SECOND = np.timedelta64(1, "s")
_SECONDS_PER_DAY = 86_400
_TICKS_PER_DAY = {"ns": _SECONDS_PER_DAY * 10**9, "us": _SECONDS_PER_DAY * 10**6, "s": _SECONDS_PER_DAY}
_MAX_TICKS = 9.2e18  # Just below the int64 maximum.
_DECIMAL = r"(\d+\.?\d*|\.\d+)"
# pandas would parse "365" as nanoseconds, "1,5D" as 15 days, "1MS" as a millisecond and "P1M" as a minute.
_DURATION_PATTERN = re.compile(
    rf"\+?({_DECIMAL} *(?!MS?\b)[^\W\d]+,? *)*(\d+:\d\d:\d\d(\.\d+)?)?|P(\d+W)?(\d+D)?(T(\d+H)?(\d+M)?({_DECIMAL}S)?)?"
)


def to_days(times: Array, origin: np.datetime64 | None = None) -> Array:
    """Convert dates to days since `origin`, or durations to days if `origin` is None."""
    if origin is None:
        return np.asarray(times / _SECOND / _SECONDS_PER_DAY)
    # Subtract integer and fractional seconds separately, to avoid overflow and loss of precision.
    (seconds, fraction), (origin_seconds, origin_fraction) = (
        _split_seconds(times),
        _split_seconds(np.asarray(origin)),
    )
    return np.asarray(
        ((seconds - origin_seconds) / _SECOND + (fraction - origin_fraction)) / _SECONDS_PER_DAY
    )


def from_days(days: Array, origin: np.datetime64 | None) -> Array:
    """Invert `to_days`, using the finest unit that `days` resolves and that does not overflow."""
    is_finite = np.isfinite(days)
    days = np.where(is_finite, days, 0)
    max_offset = float(np.abs(days).max(initial=0))
    max_days = max_offset if origin is None else max_offset + _compute_max_abs_days(np.asarray(origin))
    unit = _select_finest_unit(max_days, ("ns", "us", "s") if max_offset < 1 else ("us", "s"))
    fraction, integer_days = np.modf(days)
    ticks_per_day = _TICKS_PER_DAY[unit]
    ticks = integer_days.astype(np.int64) * ticks_per_day + np.rint(fraction * ticks_per_day).astype(np.int64)
    elapsed = np.where(is_finite, ticks.astype(f"m8[{unit}]"), np.timedelta64("NaT", "s"))
    return elapsed if origin is None else origin.astype(f"M8[{unit}]") + elapsed


def to_common_unit(arrays: Sequence[Array]) -> Sequence[Array]:
    """Cast arrays of dates, or of durations, to a common unit in which none overflows."""
    if len({array.dtype for array in arrays}) == 1:
        return arrays
    unit = _select_finest_unit(max(map(_compute_max_abs_days, arrays)), tuple(_TICKS_PER_DAY))
    return [array.astype(f"{array.dtype.kind}8[{unit}]") for array in arrays]


def check_time_unit(name: str, times: Array) -> None:
    unit, is_duration = np.datetime_data(times.dtype)[0], times.dtype.kind == "m"
    if unit in ("ps", "fs", "as"):
        raise ValueError(f"{name} is a {times.dtype}, finer than a nanosecond. Give it as plain numbers.")
    if is_duration and unit in ("Y", "M", "generic") and np.isfinite(times).any():
        problem = "has no unit" if unit == "generic" else "counts months or years, and those vary in length"
        raise ValueError(f"{name} is a {times.dtype}, which {problem}. Give a fixed duration, such as days.")


def as_duration(name: str, value: str | timedelta | np.timedelta64) -> np.timedelta64:
    """Parse one positive duration. In a string, every number must have a unit."""
    import pandas as pd

    if isinstance(value, np.timedelta64):
        check_time_unit(name, np.asarray(value))
    parse_error_message = (
        f"{name} must be a number, or a fixed duration with its unit, such as '365.25D'; got {value!r}."
    )
    if isinstance(value, str) and not (value.strip() and _DURATION_PATTERN.fullmatch(value.strip())):
        raise ValueError(parse_error_message)
    try:
        duration = pd.Timedelta(value).to_numpy()
    except (pd.errors.OutOfBoundsTimedelta, OverflowError) as error:
        raise ValueError(
            f"{name} is too long for pandas to read. Give it as a np.timedelta64 in days."
        ) from error
    except ValueError as error:
        raise ValueError(parse_error_message) from error
    if not duration / _SECOND > 0:
        raise ValueError(f"{name} must be a positive duration; got {value!r}.")
    return duration


def to_utc(dates: Any) -> tuple[Array, str | None]:
    """Return a timezone-aware pandas column, or date objects, as UTC datetime64 and the zone's name."""
    import pandas as pd

    if hasattr(dates.dtype, "tz"):
        zones = [dates.dtype.tz]
    else:
        date_zones = [getattr(date, "tzinfo", None) for date in dates if not pd.isna(date)]
        zones = list({id(zone): zone for zone in date_zones}.values())  # dateutil's zones are unhashable.
    names = {None if zone is None else _get_zone_name(zone) for zone in zones}
    if None in names and len(names) > 1:
        raise ValueError("Some dates have a time zone and some have none; give all of them one, or none.")
    values = pd.DatetimeIndex(pd.to_datetime(dates, utc=True)).tz_localize(None).to_numpy()
    return values, names.pop() if len(names) == 1 else "UTC"


def _get_zone_name(zone: Any) -> str:
    """Return a name that pandas can parse, or "UTC" if there is none. The zone only affects display."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    offset = zone.utcoffset(None)
    return "UTC" if offset is None or offset % timedelta(minutes=1) else str(timezone(offset))


def _compute_max_abs_days(times: Array) -> float:
    """Return the largest absolute number of whole days from the epoch, or from zero for durations."""
    days = times[np.isfinite(times)].astype(f"{times.dtype.kind}8[D]").astype(np.int64)
    return float(np.abs(days).max(initial=0))


def _select_finest_unit(days: float, units: tuple[str, ...]) -> str:
    for unit in units:
        if days * _TICKS_PER_DAY[unit] < _MAX_TICKS:
            return unit
    raise ValueError(f"{days:.3g} days is out of range for a date or a duration.")


def _split_seconds(dates: Array) -> tuple[Array, Array]:
    seconds = dates.astype("M8[s]")
    return seconds, (dates - seconds) / _SECOND
