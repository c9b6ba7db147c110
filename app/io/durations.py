"""Parsing of elapsed times: h:mm:ss with any number of hours, and mm:ss.0."""

import re

import pandas as pd

from truecurve.io.cells import describe_first_cell, suggest_cell_fix

_HOURS_PATTERN = r"-?(?:\d+ days?,? \+?)?\d+:[0-5]\d:[0-5]\d(?:[.,]\d+)?"
_MINUTES_PATTERN = r"-?\d+:[0-5]\d"
# Format -> the pattern of a cell, its expansion to h:mm:ss, and the period at which a clock wraps.
_FORMATS = {
    "%H:%M:%S": (_HOURS_PATTERN, r"\1\2", "1D"),
    "%M:%S.%f": (_MINUTES_PATTERN + r"[.,]\d+", r"\g<1>0:\2", "1h"),
    "%M:%S": (_MINUTES_PATTERN, r"\g<1>0:\2", "1h"),
    "%H:%M": (_MINUTES_PATTERN, r"\1\2:00", "1D"),
}


def parse_durations(cells: pd.Series, date_format: str | None) -> pd.Series | None:
    """Return the durations, or None if `cells` are not elapsed times. Times of day under a `date_format` are not."""
    for candidate in [date_format] if date_format else ["%H:%M:%S", "%M:%S.%f"]:
        if candidate in _FORMATS and len(cells) and re.fullmatch(_FORMATS[candidate][0], cells.iloc[0]):
            break
    else:
        return None
    pattern, expansion, period = _FORMATS[candidate]
    if len(invalid_cells := cells[~cells.str.fullmatch(pattern)]):
        raise ValueError(
            f"{describe_first_cell(invalid_cells)} is not a time in the format {candidate}. "
            f"{suggest_cell_fix(invalid_cells)}"
        )
    texts = cells.str.replace(r"(?<=\d),(?=\d)", ".", regex=True).str.replace(
        r"^(-?)(.*)", expansion, regex=True
    )
    durations: pd.Series = pd.to_timedelta(texts)
    if not durations.between(pd.Timedelta(0), pd.Timedelta(period), inclusive="left").all():
        return durations
    if not date_format and (has_wrapped := durations.diff() < -pd.Timedelta(period) / 2).any():
        raise ValueError(
            f"{describe_first_cell(cells[has_wrapped])} is much earlier than the time above it. If the clock wrapped "
            f"around there, add the dates or the hours. Otherwise pass --date-format {candidate!r}."
        )
    return None if date_format else durations
