"""`truecurve fit` with --group or several --y columns: a global fit, or a batch."""

import argparse
import json
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from truecurve.cli import output
from truecurve.cli.common import format_reader_notes, predict_from_arguments, save_table, show_spinner
from truecurve.cli.curves import predict_curves, save_curves_figure
from truecurve.cli.model_selection import select_and_fit_model
from truecurve.cli.parser import VERDICT_EXIT_STATUS
from truecurve.cli.sampler_check import UNCHECKED, SamplerCheck, run_sampler_check
from truecurve.common.report import Report, format_paragraphs
from truecurve.inference.batch.fit import BatchFit, fit_batch
from truecurve.inference.groups.fit import GroupedFit
from truecurve.inference.plotting.groups import MAX_PANELS
from truecurve.inference.selection.automatic.candidates import format_model_code
from truecurve.io import Table
from truecurve.models.model import CurveModel

_MAX_PRINTED_ROWS, _MAX_PRINTED_WARNINGS = 1000, 12


@dataclass(frozen=True, eq=False)
class _FittedCurves:
    """`parameters` has the columns curve, parameter, estimate, sd, low, high and warning."""

    fit: GroupedFit | BatchFit
    description: str
    parameters: pd.DataFrame
    warnings: list[str]
    check: SamplerCheck


def fit_many_curves(
    models: list[CurveModel], table: Table, covariates: dict[str, Any], arguments: argparse.Namespace
) -> int:
    assert table.labels is not None
    curve_count = table.labels.nunique()
    if len(models) != 1:
        raise ValueError("Many curves need one stated model: pass --shape, --degree M or --spline.")
    if arguments.plot_sampler:
        raise ValueError("--plot-sampler is for one curve.")
    if arguments.plot and curve_count > MAX_PANELS:
        raise ValueError(f"--plot shows at most {MAX_PANELS} curves, and there are {curve_count:,}.")
    is_global = arguments.shared or (arguments.group and not arguments.batch)
    fitted = (_fit_globally if is_global else _fit_independently)(
        models[0], table.columns[0], table.columns[-1], covariates | {"group": table.labels}, arguments
    )
    predictions = None
    if arguments.at or arguments.predictions:
        predictions = predict_curves(
            fitted.fit,
            lambda curve: predict_from_arguments(curve, arguments, covariates),
            arguments.probability,
        )
    _write_files(fitted, predictions, arguments)
    predictions = predictions if arguments.at else None
    if arguments.json:
        _print_json(fitted, models[0], table, predictions)
    else:
        x, t = table.columns[0], table.columns[-1]
        title = f"{t.name} against {x.name}, {len(t):,} rows in {curve_count:,} curves"
        notes = [*output.describe_constant_covariates(covariates), *format_reader_notes(table)]
        notes += _describe_time_unit(x, bool(is_global))
        lines = (f"Model: {format_model_code(models[0])}", fitted.description, *notes)
        _print_text(fitted, Report(title, lines), predictions, arguments.probability)
    return VERDICT_EXIT_STATUS[fitted.check.verdict]


def _describe_time_unit(x: pd.Series, is_global: bool) -> list[str]:
    first_date = x.min() if is_global else "each curve's first date"
    origin = f" since {first_date}" * (x.dtype.kind == "M")
    return [f"Times are in days{origin}."] * (x.dtype.kind in "mM")


def _fit_globally(
    model: CurveModel, x: Any, t: Any, columns: dict[str, Any], arguments: argparse.Namespace
) -> _FittedCurves:
    with show_spinner("Fitting"):
        selection = select_and_fit_model([model], x, t, columns, arguments)
    check = run_sampler_check(selection, x, t, columns, arguments)
    fit = selection.exact_fit or check.sampled_fit
    summary = fit.summary(arguments.probability)
    keys = fit.distribution.quantities.list_keys()
    undetermined = {(label, name) for label, names in fit.undetermined.items() for name in names}
    parameters = summary.set_axis(pd.MultiIndex.from_tuples(keys, names=["curve", "parameter"])).reset_index()
    parameters["warning"] = np.where([key in undetermined for key in keys], "undetermined", "")
    description = f"One global fit. Shared: {', '.join([*model.shared, 'the noise'])}."
    return _FittedCurves(fit, description, _sort_by_parameter(parameters), fit.list_warnings(), check)


def _fit_independently(
    model: CurveModel, x: Any, t: Any, columns: dict[str, Any], arguments: argparse.Namespace
) -> _FittedCurves:
    batch = fit_batch(model, x, t, probability=arguments.probability, progress=sys.stderr.isatty(), **columns)
    messages = batch.status["message"]
    if not batch.status["ok"].any():
        raise ValueError(f"No curve could be fitted. {messages.index[0]}: {messages.iloc[0]}")
    parameters = batch.summary().reset_index()
    parameters["warning"] = parameters["curve"].map(messages)
    warnings = [f"{label}: {message}" for label, message in messages.items() if message]
    return _FittedCurves(
        batch, "A batch of independent fits.", _sort_by_parameter(parameters), warnings, UNCHECKED
    )


def _sort_by_parameter(parameters: pd.DataFrame) -> pd.DataFrame:
    return parameters.iloc[np.argsort(pd.factorize(parameters["parameter"])[0], kind="stable")]


def _write_files(
    fitted: _FittedCurves, predictions: pd.DataFrame | None, arguments: argparse.Namespace
) -> None:
    if arguments.save:
        fitted.fit.save(arguments.save)
    if arguments.parameters:
        save_table(fitted.parameters.fillna({"curve": ""}), arguments.parameters)
    if arguments.predictions:
        save_table(predictions, arguments.predictions)
    if arguments.plot:
        save_curves_figure(fitted.fit, arguments)


def _print_json(
    fitted: _FittedCurves, model: CurveModel, table: Table, predictions: pd.DataFrame | None
) -> None:
    result = {
        "verdict": fitted.check.verdict,
        "rows": len(table.columns[0]),
        "model": format_model_code(model),
        "parameters": output.to_json_records(fitted.parameters),
        "log_evidence": getattr(fitted.fit, "log_evidence", None),
        "model_warnings": fitted.warnings,
    }
    result |= fitted.check.json_fields | output.build_json_reader_fields(table)
    if predictions is not None:
        result["predictions"] = output.to_json_records(predictions)
    print(json.dumps(result, indent=2, default=str))


def _print_text(
    fitted: _FittedCurves, header: Report, predictions: pd.DataFrame | None, probability: float
) -> None:
    percent = f"{100 * probability:g}%"
    table = fitted.parameters[:_MAX_PRINTED_ROWS].fillna({"curve": "(all)"})
    table = table[["parameter", "curve", "estimate", "sd", "low", "high"]]
    hidden_counts = {
        "rows": len(fitted.parameters) - _MAX_PRINTED_ROWS,
        "warnings": len(fitted.warnings) - _MAX_PRINTED_WARNINGS,
    }
    notes = [
        *fitted.warnings[:_MAX_PRINTED_WARNINGS],
        *(
            f"--parameters writes {count:,} more {kind}."
            for kind, count in hidden_counts.items()
            if count > 0
        ),
    ]
    tables = [table.rename(columns={"low": f"{percent} low", "high": f"{percent} high"}), predictions]
    sections = [
        header.to_text(),
        *(Report("", (), each).to_text().lstrip("\n") for each in tables if each is not None),
        *(format_paragraphs(output.translate_to_cli_options(lines)) for lines in (notes, fitted.check.lines)),
    ]
    print(*filter(None, sections), sep="\n\n")
