"""Display units for time spans. A fit always computes in days."""

# (name, length in days, minimum span in days)
_UNITS = (
    ("year", 365.25, 700.0),
    ("day", 1.0, 3.0),
    ("hour", 1 / 24, 3 / 24),
    ("minute", 1 / 1440, 5 / 1440),
    ("second", 1 / 86400, 0.0),
)


def choose_time_unit(span_days: float) -> tuple[str, float]:
    """The name and the length in days of the unit that suits `span_days`."""
    return next((name, length) for name, length, min_span in _UNITS if span_days >= min_span)
