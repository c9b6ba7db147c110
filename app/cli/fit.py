"""`truecurve fit`."""

import argparse
import json
from typing import Any

from truecurve.cli import output
from truecurve.cli.common import (
    check_output_paths,
    format_reader_notes,
    predict_from_arguments,
    read_columns,
    save_labelled_figure,
    save_table,
    show_spinner,
)
from truecurve.cli.model_selection import build_requested_models, select_and_fit_model
from truecurve.cli.parser import VERDICT_EXIT_STATUS
from truecurve.cli.sampler_check import run_sampler_check
from truecurve.common.arguments import validate_fraction
from truecurve.common.report import format_paragraphs
from truecurve.io import ColumnRequest, Table
from truecurve.models.model import CurveModel


def run_command(arguments: argparse.Namespace) -> int:
    if arguments.file is None and len(arguments.y or ()) > 1:
        arguments.file = arguments.y.pop()
    if arguments.file is None:
        raise ValueError("Give the FILE to fit, as in: truecurve fit data.csv --x time --y signal")
    models = build_requested_models(arguments)
    validate_fraction("--probability", arguments.probability)
    if arguments.plot_sampler and not (arguments.plot and arguments.check):
        raise ValueError("--plot-sampler needs --plot, and cannot be combined with --no-check.")
    check_output_paths(arguments)
    series = tuple(arguments.y or arguments.y_range)
    with show_spinner("Reading"):
        request = ColumnRequest((arguments.x,), series, arguments.y is None, arguments.group)
        table, covariates = read_columns(arguments, request)
    if table.labels is not None:
        from truecurve.cli.many_curves import fit_many_curves

        return fit_many_curves(models, table, covariates, arguments)
    if arguments.shared or arguments.batch:
        raise ValueError("--shared and --batch need several curves: pass --group, or several --y columns.")
    return _fit_one_curve(models, table, covariates, arguments)


def _fit_one_curve(
    models: list[CurveModel], table: Table, covariates: dict[str, Any], arguments: argparse.Namespace
) -> int:
    x, t, probability = table.columns[0], table.columns[-1], arguments.probability
    with show_spinner("Fitting"):
        selection = select_and_fit_model(models, x, t, covariates, arguments)
    check = run_sampler_check(selection, x, t, covariates, arguments)
    fit = selection.exact_fit or check.sampled_fit
    prediction = (
        predict_from_arguments(fit, arguments, covariates) if arguments.at or arguments.predictions else None
    )
    if arguments.save:
        fit.save(arguments.save)
    if arguments.parameters:
        save_table(fit.summary(probability).reset_index(), arguments.parameters)
    if prediction and arguments.predictions:
        save_table(prediction.table(probability), arguments.predictions)
    if arguments.plot:
        prediction_x = (
            fit.model.axis.to_input_type(prediction.points) if prediction and arguments.at else None
        )
        overlay = check.sampled_fit if arguments.plot_sampler and check.sampled_fit is not fit else None
        save_labelled_figure(output.create_fit_figure(fit, prediction_x, probability, overlay), arguments)
    if arguments.json:
        result = {"verdict": check.verdict, **output.build_json_result(fit, probability), **check.json_fields}
        result |= output.build_json_reader_fields(table) | {"reasons": selection.reasons}
        if prediction and arguments.at:
            result["predictions"] = output.to_json_records(prediction.table(probability))
        print(json.dumps(result, indent=2, default=str))
    else:
        notes = [
            *selection.reasons,
            *output.describe_constant_covariates(covariates),
            *format_reader_notes(table),
        ]
        sections = [
            output.format_fit_header(fit, notes),
            output.format_parameter_section(fit, probability),
            prediction.build_report(probability).to_text() if prediction and arguments.at else "",
            format_paragraphs(output.format_model_checks(fit)),
            format_paragraphs(output.translate_to_cli_options(check.lines)),
        ]
        print(*filter(None, sections), sep="\n\n")
    return VERDICT_EXIT_STATUS[check.verdict]
