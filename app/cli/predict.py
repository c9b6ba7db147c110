"""`truecurve predict`."""

import argparse
import sys
from collections.abc import Callable
from functools import cache

import pandas as pd

from truecurve.cli.common import (
    check_output_paths,
    create_figure,
    format_reader_notes,
    get_covariate_options,
    is_number,
    predict_from_arguments,
    print_table,
    read_columns,
    save_labelled_figure,
    save_table,
)
from truecurve.inference.results.fit import Fit
from truecurve.inference.results.readout import Prediction
from truecurve.io import ColumnRequest
from truecurve.serialization.loading import load


def run_command(arguments: argparse.Namespace) -> int:
    predict = _build_predictor(arguments)
    check_output_paths(arguments)
    fit = load(arguments.fit)
    if isinstance(fit, Fit) and arguments.curve is None:
        table = _predict_one_curve(fit, predict, arguments)
    else:
        from truecurve.cli.curves import predict_curves, save_curves_figure, select_curve

        if arguments.curve is not None:
            table = _predict_one_curve(select_curve(fit, arguments.curve), predict, arguments)
        else:
            table = predict_curves(fit, predict, arguments.probability)
            if arguments.plot:
                save_curves_figure(fit, arguments)
    if arguments.predictions:
        save_table(table, arguments.predictions)
    else:
        print_table(table)
    return 0


def _predict_one_curve(
    fit: Fit, predict: Callable[[Fit], Prediction], arguments: argparse.Namespace
) -> pd.DataFrame:
    prediction = predict(fit)
    table = prediction.table(arguments.probability)
    print(*prediction.remarks, sep="\n", file=sys.stderr)
    if arguments.plot:
        figure, ax = create_figure(1, 1, size=(7.5, 4.6))
        fit.plot(fit.model.axis.to_input_type(prediction.points), ax=ax, probability=arguments.probability)
        save_labelled_figure(figure, arguments)
    return table


def _build_predictor(arguments: argparse.Namespace) -> Callable[[Fit], Prediction]:
    """Return a function that predicts at the rows of FILE, which it reads once, or else at --at."""
    if arguments.file and arguments.at:
        raise ValueError("Give a FILE or --at, not both.")
    if not arguments.file:
        texts = get_covariate_options(arguments)
        if arguments.x or arguments.sigma or not all(map(is_number, texts.values())):
            raise ValueError("--x, --sigma and other columns need a FILE. To pass values directly, use --at.")
        return lambda fit: predict_from_arguments(
            fit, arguments, {name: float(texts[name]) for name in texts}
        )

    @cache
    def read_rows(column_names: tuple[str, ...]) -> tuple[object, dict[str, object]]:
        table, covariates = read_columns(arguments, ColumnRequest(column_names))
        for note in format_reader_notes(table):
            print(note, file=sys.stderr)
        columns = table.columns[: len(column_names)]
        return columns[0] if len(columns) == 1 else pd.concat(columns, axis=1).to_numpy(), covariates

    def predict_rows(fit: Fit) -> Prediction:
        x, covariates = read_rows(tuple(arguments.x or fit.model.axis.names))
        return fit.predict(x, **covariates)

    return predict_rows
