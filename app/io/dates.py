"""Date parsing. Exactly one format must match the whole column."""

import re
import warnings
from contextlib import suppress

import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from truecurve.common.threads import GLOBAL_STATE_LOCK
from truecurve.io.cells import cast_canonical, describe_first_cell, drop_missing_cells, suggest_cell_fix
from truecurve.io.durations import parse_durations
from truecurve.io.options import ReadOptions

INVALID_FORMAT_PATTERN = r"^%Y.?%d|(?<!%)[A-Za-z]{2}|[ap]\.m"


def parse_dates(column: pd.Series, date_format: str | None, options: ReadOptions) -> pd.Series:
    """Parse the non-missing cells as dates or durations. Times with a time zone are converted to UTC."""
    if date_format is None:
        for zone in (None, "UTC"):  # Arrow accepts only ISO 8601, with a zone in all cells or in none.
            with suppress(pa.ArrowInvalid):
                return cast_canonical(column, pa.timestamp("us", zone), options)
    cells = drop_missing_cells(column, options)
    durations = parse_durations(cells, date_format)
    return _parse_with_unique_format(cells, date_format) if durations is None else durations


def _parse_with_unique_format(cells: pd.Series, date_format: str | None) -> pd.Series:
    candidates = [date_format] if date_format else _list_candidate_formats(cells.iloc[0])
    if not candidates:
        raise ValueError(
            f"{describe_first_cell(cells)} is neither a number nor an unambiguous date or time. Correct it, or "
            "pass --date-format, such as '%d/%m/%y' or '%H:%M'."
        )
    dates_by_format = {candidate: _parse_with_format(cells, candidate) for candidate in candidates}
    best_format = min(dates_by_format, key=lambda candidate: dates_by_format[candidate].isna().sum())
    dates = dates_by_format[best_format]
    if dates.isna().any():
        invalid_cells = cells[dates.isna()]
        raise ValueError(
            f"{describe_first_cell(invalid_cells)} is not a date in the format {best_format}. "
            f"{suggest_cell_fix(invalid_cells)} "
            "If the format is wrong, pass --date-format."
        )
    for other_format, other_dates in dates_by_format.items():
        if other_dates.notna().all() and (other_dates != dates).any():
            raise ValueError(
                f"{describe_first_cell(cells[other_dates != dates])} is ambiguous: the day or the "
                "month could come first. "
                f"Pass --date-format {best_format!r} or --date-format {other_format!r}."
            )
    return dates if _has_time_zones(cells, best_format) else dates.dt.tz_localize(None)


def _list_candidate_formats(cell: str) -> list[str]:
    if re.fullmatch(r"\d{4}-\d\d(-\d\d([T ][\d:.]+ ?(Z|[-+][\d:]+)?)?)?", cell):
        return ["ISO8601"]
    if twelve_hour := re.fullmatch(r"(?i)(.*\d)( ?)[ap]m", cell):  # pandas treats "am" as literal text.
        return [f"{guess.replace('%H', '%I')}{twelve_hour[2]}%p" for guess in _guess_formats(twelve_hour[1])]
    return _guess_formats(cell)


def _guess_formats(cell: str) -> list[str]:
    title_cased = re.sub(r"(?i)\b(?!utc|gmt)[a-z]{3,}", lambda word: word[0].title(), cell)  # MAY to May
    # pandas warns when only the opposite `dayfirst` matches.
    with GLOBAL_STATE_LOCK, warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(title_cased, dayfirst=dayfirst) for dayfirst in (False, True)]
    # Reject the order year-day-month, and formats with a literal word that pandas did not recognize.
    formats = [
        guess for guess in guesses if guess and "%Y" in guess and not re.search(INVALID_FORMAT_PATTERN, guess)
    ]
    # "May" is both a full month name (%B) and an abbreviation (%b).
    return list(dict.fromkeys(formats + [guess.replace("%B", "%b") for guess in formats]))


def _parse_with_format(cells: pd.Series, date_format: str) -> pd.Series:
    # pandas would otherwise accept "now", "today" and, as ISO 8601, a bare number.
    is_candidate = cells.str.contains(r"^\d{4}-\d" if date_format == "ISO8601" else r"\d")
    try:
        return pd.to_datetime(cells.where(is_candidate), format=date_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise ValueError(f"--date-format {date_format!r} is not valid ({error}). Try '%d/%m/%Y'.") from error


def _has_time_zones(cells: pd.Series, date_format: str) -> bool:
    if date_format != "ISO8601":
        return "%z" in date_format.lower()
    has_zone = cells.str.contains(r"[T ]\d[\d:.]* ?(?:Z|[-+][\d:]+)$")
    if has_zone.any() and not has_zone.all():
        raise ValueError(
            f"{describe_first_cell(cells[has_zone])} has a time zone, but "
            f"{describe_first_cell(cells[~has_zone])} has none. "
            "Give every time a zone, or none."
        )
    return bool(has_zone.any())
