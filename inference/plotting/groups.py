"""The figure of a global fit: a curve for each group, on one pair of axes or in panels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from truecurve.common.style import (
    BLUE,
    PALETTE,
    annotate_axes,
    escape_legend_label,
    escape_mathtext,
    get_or_create_axes,
)
from truecurve.inference.plotting.drawing import format_x_axis, to_plot_x
from truecurve.inference.plotting.figures import get_plotted_rows, plot_data
from truecurve.inference.posterior.distribution import PosteriorDistribution

MAX_PANELS = 96
_GRID_SIZE = 120
_MARKERS = "os^Dv<"
_PANEL_SIZE, _MAX_COLUMNS = (2.3, 1.9), 12  # inches


def plot_groups(
    select: Callable[[int], PosteriorDistribution], labels: Sequence[str], ax: Any, probability: float
) -> Any:
    """Return the axes, or an array of them if there are more groups than colours and no `ax`."""
    if len(labels) > MAX_PANELS:
        raise ValueError(
            f"A plot shows at most {MAX_PANELS} curves, and this has {len(labels):,}. Pass the labels of some."
        )
    if ax is None and len(labels) > len(PALETTE):
        return _plot_panels(select, labels, probability)
    ax = get_or_create_axes(ax)
    for index, label in enumerate(labels):
        marker = _MARKERS[(index + index // len(PALETTE)) % len(_MARKERS)]
        names = _plot_group(
            ax, select(index), probability, PALETTE[index % len(PALETTE)], marker, escape_legend_label(label)
        )
    return annotate_axes(ax, *names)


def _plot_panels(
    select: Callable[[int], PosteriorDistribution], labels: Sequence[str], probability: float
) -> Any:
    import matplotlib.pyplot as plt

    columns = min(math.ceil(math.sqrt(1.5 * len(labels))), _MAX_COLUMNS)
    rows = math.ceil(len(labels) / columns)
    size = np.multiply(_PANEL_SIZE, (columns, rows)) + 0.4
    figure, axes = plt.subplots(
        rows, columns, sharey=True, squeeze=False, figsize=tuple(size), layout="constrained"
    )
    for index, label in enumerate(labels):
        ax = axes.flat[index]
        x_name, t_name = _plot_group(ax, select(index), probability, BLUE, "o", "")
        ax.set_title(escape_mathtext(label), fontsize="medium")
        ax.tick_params(labelsize="small")
        ax.locator_params(axis="y", nbins=4)
    for ax in axes.flat[len(labels) :]:
        ax.set_axis_off()
    figure.supxlabel(escape_mathtext(x_name), fontsize="medium")
    figure.supylabel(escape_mathtext(t_name), fontsize="medium")
    return axes


def _plot_group(
    ax: Any, posterior: PosteriorDistribution, probability: float, color: str, marker: str, label: str
) -> tuple[str, str]:
    """The median curve, its band and the data. Return the names of x and t."""
    axis, data, rows = posterior.model.axis, posterior.data, get_plotted_rows(posterior)
    if axis.column_count > 1:
        raise ValueError("This plot needs one column of x. Use select_group(label).plot().")
    grid = np.union1d(
        axis.build_grid(float(data.low), float(data.high), _GRID_SIZE),
        rows.x.values[:: 1 + len(rows) // (4 * _GRID_SIZE)],
    )
    low, median, high = posterior.compute_quantiles(
        "value", grid, ((1 - probability) / 2, 0.5, (1 + probability) / 2)
    )
    margin = np.ptp(rows.t) + np.ptp(median)  # an undetermined curve's band would set the scale
    band = np.clip([low, high], median.min() - margin, median.max() + margin)
    ax.fill_between(to_plot_x(axis, grid), *band, color=color, alpha=0.2, linewidth=0)
    ax.plot(
        to_plot_x(axis, grid), median, color=color, marker=marker, markevery=[], markersize=4, label=label
    )
    plot_data(ax, to_plot_x(axis, rows.x.values), rows, None, color, marker)
    return format_x_axis(ax, posterior.model.design.domain), rows.t_name
