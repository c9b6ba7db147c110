"""The curves of a global fit or a batch, as ordinary fits, a table of predictions or a figure."""

import argparse
from collections.abc import Callable
from typing import Any

import pandas as pd

from truecurve.cli.common import create_figure, save_labelled_figure
from truecurve.common.style import PALETTE
from truecurve.inference.batch.fit import BatchFit
from truecurve.inference.groups.fit import GroupedFit
from truecurve.inference.results.fit import Fit
from truecurve.inference.results.readout import Prediction

_MAX_LISTED_LABELS = 12


def list_fitted_labels(fit: GroupedFit | BatchFit) -> list[Any]:
    return list(fit.groups if isinstance(fit, GroupedFit) else fit.labels[fit.status["ok"]])


def select_curve(fit: Fit | GroupedFit | BatchFit, label: str | None) -> Fit:
    """Return the curve whose label has the text `label`."""
    if isinstance(fit, Fit):
        raise ValueError("--curve is for a global fit or a batch, and this fit has one curve.")
    labels = {str(each): each for each in list_fitted_labels(fit)}
    if label not in labels:
        listing = ", ".join(map(repr, list(labels)[:_MAX_LISTED_LABELS])) + ", ..." * (
            len(labels) > _MAX_LISTED_LABELS
        )
        raise ValueError(f"Pass --curve with the label of a fitted curve: {listing}.")
    return _get_curve(fit, labels[label])


def predict_curves(
    fit: GroupedFit | BatchFit, predict: Callable[[Fit], Prediction], probability: float
) -> pd.DataFrame:
    """Return each curve's table of predictions, after a column of its label."""
    tables = {label: predict(_get_curve(fit, label)).table(probability) for label in list_fitted_labels(fit)}
    table = pd.concat(tables.values(), ignore_index=True)
    table.insert(
        0, "curve", [label for label, rows in tables.items() for _ in range(len(rows))], allow_duplicates=True
    )
    return table


def save_curves_figure(fit: GroupedFit | BatchFit, arguments: argparse.Namespace) -> None:
    """Write --plot: a few curves on one pair of axes, or else a panel for each."""
    import matplotlib.pyplot as plt

    if len(labels := list_fitted_labels(fit)) > len(PALETTE):
        figure = fit.plot(labels, probability=arguments.probability).flat[0].figure
        plt.close(figure)
    else:
        figure, ax = create_figure(1, 1, size=(7, 4.4))
        fit.plot(labels, ax=ax, probability=arguments.probability)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    save_labelled_figure(figure, arguments)


def _get_curve(fit: GroupedFit | BatchFit, label: Any) -> Fit:
    return fit.select_group(label) if isinstance(fit, GroupedFit) else fit[label]
