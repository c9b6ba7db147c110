"""Colours and helpers that every figure shares."""

import textwrap
from typing import Any

import matplotlib.pyplot as plt

# From Okabe and Ito's palette. Series also differ in line style or marker.
BLUE, ORANGE, GREY, NEAR_BLACK = "#0072B2", "#D55E00", "#8A8A8A", "#222222"
PALETTE = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_LABEL_WIDTH = 45  # characters per line of a y-axis label


def get_or_create_axes(ax: Any, size: tuple[float, float] = (7.0, 4.2)) -> Any:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def escape_mathtext(text: str) -> str:
    """Escape dollar signs, which matplotlib would interpret as mathtext delimiters."""
    return text.replace("$", r"\$")


def escape_legend_label(text: str) -> str:
    """Escape mathtext and a leading underscore, which would hide the legend entry."""
    return escape_mathtext(f" {text}" if text.startswith("_") else text)


def deduplicate_label(ax: Any, label: str) -> str | None:
    """Return `label`, or None if the legend already contains it."""
    return None if label in ax.get_legend_handles_labels()[1] else label


def annotate_axes(ax: Any, x_label: str, y_label: str, title: str | None = None) -> Any:
    ax.set(xlabel=escape_mathtext(x_label), ylabel=escape_mathtext(textwrap.fill(y_label, _LABEL_WIDTH)))
    if title is not None:
        ax.set_title(escape_mathtext(title), fontsize="medium")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", framealpha=0.85, loc="best")
    return ax
