"""Shared by the subcommands: status messages, reading input columns, and writing results."""

import argparse
import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from truecurve.cli.model_options import COVARIATES
from truecurve.common.atomic import validate_output_path, write_atomically
from truecurve.common.report import escape_control_characters
from truecurve.common.style import escape_mathtext
from truecurve.inference.results.fit import Fit
from truecurve.inference.results.readout import Prediction, build_prediction
from truecurve.io import (
    ColumnRequest,
    ReadOptions,
    Table,
    infer_compression,
    parse_values,
    read_table,
    write_table,
)
from truecurve.io.names import is_position

_FIGURE_DPI = 300  # what journals ask for
_IMAGE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


@contextmanager
def show_spinner(message: str) -> Iterator[None]:
    """Show a spinner with `message` if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(message):
        yield


def print_status(message: str) -> None:
    if sys.stderr.isatty():
        print(message, file=sys.stderr)


def check_output_paths(arguments: argparse.Namespace) -> None:
    """Raise ValueError if an output path is not writable, or is the same file as an input or another output."""
    options = vars(arguments)
    used_paths = [Path(options[name]).resolve() for name in ("file", "fit") if options.get(name)]
    for name in ("save", "parameters", "predictions", "plot"):
        if options.get(name) is None:
            continue
        target = validate_output_path(options[name])
        if any(
            target == used_path or (target.exists() and used_path.exists() and target.samefile(used_path))
            for used_path in used_paths
        ):
            raise ValueError(
                f"--{name} {options[name]} would overwrite an input or another output. Choose another path."
            )
        if name == "plot" and target.suffix.lower() not in _IMAGE_SUFFIXES:
            raise ValueError(f"--plot must end in one of {', '.join(_IMAGE_SUFFIXES)}; got {options[name]}.")
        if name in ("parameters", "predictions"):
            infer_compression(target)
        used_paths.append(target)


def read_columns(arguments: argparse.Namespace, request: ColumnRequest) -> tuple[Table, dict[str, Any]]:
    """Return a table with the values of `request` first and its series last; and the covariates, such as sigma."""
    texts = get_covariate_options(arguments)
    is_by_position = all(map(is_position, request.value_names))
    constants = {
        name: float(text)
        for name, text in texts.items()
        if name != "sigma" and is_number(text) and not (is_by_position and is_position(text))
    }
    column_names = {name: text for name, text in texts.items() if name not in constants}
    extended_request = replace(request, values=(*request.values, *column_names.values()))
    table = read_table(arguments.file, extended_request, ReadOptions.from_arguments(arguments))
    if getattr(arguments, "json", False):
        for note in format_reader_notes(table):
            print(note, file=sys.stderr)
    return table, constants | dict(zip(column_names, table.columns[len(request.values) :], strict=False))


def get_covariate_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in ("sigma", *COVARIATES) if (value := getattr(arguments, name, None))}


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text))


def format_reader_notes(table: Table) -> list[str]:
    """Return the notes on skipped lines, dropped rows and assumptions, with control characters escaped."""
    return [escape_control_characters(note) for note in table.format_notes()]


def predict_from_arguments(fit: Fit, arguments: argparse.Namespace, covariates: dict[str, Any]) -> Prediction:
    """Predict at the values of --at or, by default, at 101 points over the range of the data.

    The new rows get the trials or the exposure in `covariates` if that is one number.
    """
    if fit.model.axis.column_count > 1:
        raise ValueError(f"This fit has the columns {fit.model.axis.names}. Pass a FILE that contains them.")
    sizes = {
        name: value for name in ("trials", "exposure") if isinstance(value := covariates.get(name), float)
    }
    if arguments.at:
        return fit.predict(parse_values(arguments.at, ReadOptions.from_arguments(arguments)), **sizes)
    points = np.linspace(fit.posterior.data.low, fit.posterior.data.high, 101)
    return build_prediction(fit.posterior, points, None, **sizes)


def create_figure(row_count: int, column_count: int, **options: Any) -> tuple[Any, Any]:
    """Create a figure and its axes without a GUI backend."""
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained", figsize=options.pop("size"))
    return figure, figure.subplots(row_count, column_count, **options)


def print_table(table: Any) -> None:
    """Write CSV to stdout, as UTF-8 if stdout is a pipe or a file."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    write_table(table, sys.stdout)


def save_table(table: Any, path: str) -> None:
    write_atomically(path, lambda temporary_path: write_table(table, temporary_path))


def save_figure(figure: Any, path: str) -> None:
    write_atomically(path, lambda temporary_path: figure.savefig(temporary_path, dpi=_FIGURE_DPI))


def save_labelled_figure(figure: Any, arguments: argparse.Namespace) -> None:
    """Write --plot, with the labels of --x-label and --y-label. A figure of panels has one label for all."""
    if arguments.x_label is not None:
        set_label = figure.supxlabel if figure.get_supxlabel() else figure.axes[-1].set_xlabel
        set_label(escape_mathtext(arguments.x_label), fontsize="medium")
    if arguments.y_label is not None:
        set_label = figure.supylabel if figure.get_supylabel() else figure.axes[0].set_ylabel
        set_label(escape_mathtext(arguments.y_label), fontsize="medium")
    save_figure(figure, arguments.plot)
