"""Plotting against an x axis of numbers, dates or durations."""

from typing import Any

from matplotlib import dates, ticker

from truecurve.common.arrays import Array
from truecurve.common.style import (
    PALETTE,
    annotate_axes,
    deduplicate_label,
    escape_legend_label,
    get_or_create_axes,
)
from truecurve.inference.results.time_units import choose_time_unit
from truecurve.models.data.axis import Axis
from truecurve.models.data.domain import Domain


class _TimeUnitLocator(ticker.AutoLocator):
    """Puts ticks at round multiples of a unit of `days` days, on an axis in days."""

    def __init__(self, days: float) -> None:
        super().__init__()
        self._days = days

    def tick_values(self, vmin: float, vmax: float) -> Any:
        return [tick * self._days for tick in super().tick_values(vmin / self._days, vmax / self._days)]


def to_plot_x(axis: Axis, x: Array) -> Any:
    """Convert `x` to a type that matplotlib accepts. It does not support durations, so those stay in days."""
    return x if axis.kind == "durations" else axis.to_input_type(x)


def format_x_axis(ax: Any, domain: Domain) -> str:
    """Set the scale and the ticks of the x axis, and return its label."""
    axis = domain.axis
    if axis.is_log:
        ax.set_xscale("log")
    elif axis.log_threshold:
        # Another fit on the same axes may have lower doses.
        threshold = min(axis.log_threshold, getattr(ax.xaxis.get_transform(), "linthresh", float("inf")))
        ax.set_xscale("symlog", linthresh=threshold, subs=range(2, 10))
    elif axis.kind == "dates":
        zone = axis.to_input_type(domain.representative_x[:1]).tz
        locator = dates.AutoDateLocator(zone)  # type: ignore[no-untyped-call]
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, zone))  # type: ignore[no-untyped-call]
    elif axis.kind == "durations":
        unit, days = choose_time_unit(float(domain.high - domain.low))
        ax.xaxis.set_major_locator(_TimeUnitLocator(days))
        ax.xaxis.set_major_formatter(lambda value, _: f"{value / days:g}")
        return f"{axis.names[0]}, in {unit}s"
    return axis.names[0]


def plot_band(
    ax: Any,
    domain: Domain,
    x: Array,
    mean: Array,
    band: Any,
    *,
    probability: float,
    title: str,
    label: str | None,
    color: Any,
) -> Any:
    """Draw `mean` as a line and, unless it is None, `band` (low, high) as a filled region."""
    ax, plot_x = get_or_create_axes(ax), to_plot_x(domain.axis, x)
    color = PALETTE[len(ax.lines) % len(PALETTE)] if color is None else color
    ax.plot(plot_x, mean, color=color, label=escape_legend_label(label or "mean"))
    if band is not None:
        band_label = deduplicate_label(ax, f"{100 * probability:g}% interval")
        ax.fill_between(plot_x, *band, color=color, alpha=0.25, linewidth=0, label=band_label)
    return annotate_axes(ax, format_x_axis(ax, domain), title)
