"""The argument parser. This module has no slow imports, so that --help is fast."""

import argparse
from typing import Any

from truecurve import __version__
from truecurve.cli.model_options import add_covariate_options, add_model_options
from truecurve.io import add_reading_options

VERDICT_EXIT_STATUS = {"agrees": 0, "unchecked": 0, "disagrees": 1, "consistent": 3, "inconclusive": 3}
EXIT_BAD_INPUT, EXIT_INTERNAL_ERROR, EXIT_INTERRUPTED = 2, 70, 130

_SAVED_FIT_HELP = "a fit saved by truecurve fit --save, or by fit.save()"
_EXIT_STATUS_HELP = """exit status:
  0  the sampler agrees with the exact posterior, or --no-check skipped it
  1  it disagrees, on a first run and on an independent, longer run
  2  bad input
  3  agreement is not shown: the verdict is consistent or inconclusive
"""
_FIT_EXAMPLES = """examples:
  truecurve fit data.csv --x time --y signal
  truecurve fit data.csv --x time --y counts --shape decay --no-check
  truecurve fit data.csv --x x --y t --degree 9 --alpha 0.005 --beta 11.1 --json
  truecurve fit data.csv --x mass --y area --sigma error --degree 1 --plot fit.png --save fit.nc
  truecurve fit assay.csv --x dose --y dead --trials total --degree 1 --log-x
  truecurve fit plate.csv --x dose --y A B C --shape hill --shared bottom top --parameters ec50.csv
"""
_CURVE_HELP = "the label of one curve of a global fit or a batch"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="truecurve",
        description="Bayesian curve fitting, with the sampler checked against the exact answer.",
    )
    parser.add_argument("--version", action="version", version=f"truecurve {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)

    demo = _add_command(
        subparsers,
        "demo",
        "fit the textbook's ten sine points four ways, and check the samplers",
        _EXIT_STATUS_HELP,
    )
    demo.add_argument(
        "--plot",
        default="truecurve-demo.png",
        metavar="IMAGE",
        help="where to save the figure (default: %(default)s)",
    )
    demo.add_argument("--seed", type=int, default=0, help="the samplers' seed (default: %(default)s)")

    fit = _add_command(
        subparsers,
        "fit",
        "fit curves to the columns of a file, and check the sampler",
        f"{_FIT_EXAMPLES}\n{_EXIT_STATUS_HELP}",
    )
    _add_fit_options(fit)
    output_group = fit.add_argument_group("output")
    output_group.add_argument("--json", action="store_true", help="print the result as JSON")
    output_group.add_argument(
        "--save", metavar="FIT.nc", help="save the fit, for truecurve predict and invert"
    )
    output_group.add_argument("--parameters", metavar="CSV", help="write the table of parameters")
    output_group.add_argument("--predictions", metavar="CSV", help="write a table of predictions")
    _add_prediction_options(output_group)
    output_group.add_argument(
        "--plot-sampler", action="store_true", help="draw the sampler's curve in the figure too"
    )
    add_reading_options(fit)

    predict = _add_command(
        subparsers,
        "predict",
        "predict from a saved fit, as CSV",
        "example:\n  truecurve predict fit.nc --at 1.5 2 2.5",
    )
    predict.add_argument("fit", metavar="FIT.nc", help=_SAVED_FIT_HELP)
    predict.add_argument("file", nargs="?", metavar="FILE", help="a data file that contains the new x")
    predict.add_argument(
        "--x", nargs="+", metavar="COL", help="its column or columns of x (default: as in the fit)"
    )
    predict.add_argument("--sigma", metavar="COL", help="its column of error bars, for a fit that had them")
    add_covariate_options(
        predict, {name: f"the {name} of the new rows (default: 1)" for name in ("trials", "exposure")}
    )
    predict.add_argument("--curve", metavar="LABEL", help=f"{_CURVE_HELP} (default: all)")
    predict.add_argument(
        "--predictions", "--output", metavar="CSV", help="write the table here, not to the terminal"
    )
    _add_prediction_options(predict)
    add_reading_options(predict)
    _add_invert_command(subparsers)
    return parser


def _add_invert_command(subparsers: Any) -> None:
    invert = _add_command(
        subparsers,
        "invert",
        "estimate x from readings of y, with a saved calibration",
        "example:\n  truecurve invert fit.nc --reading 0.512 0.498 0.507",
    )
    invert.add_argument("fit", metavar="FIT.nc", help=_SAVED_FIT_HELP)
    invert.add_argument(
        "--reading",
        nargs="+",
        type=float,
        required=True,
        metavar="Y",
        help="replicate readings of one unknown",
    )
    invert.add_argument(
        "--sigma",
        nargs="+",
        type=float,
        metavar="SD",
        help="their error bar, or one each, for a fit that had them",
    )
    for name in ("trials", "exposure"):
        invert.add_argument(
            f"--{name}",
            nargs="+",
            type=float,
            metavar="N",
            help=f"their {name}, or one each, for a fit to counts",
        )
    invert.add_argument("--curve", metavar="LABEL", help=_CURVE_HELP)
    invert.add_argument(
        "--within",
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the search interval for x (default: the range of the data)",
    )
    _add_probability_option(invert)
    invert.add_argument("--json", action="store_true", help="print the result as JSON")


def _add_command(subparsers: Any, name: str, summary: str, epilog: str) -> argparse.ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}."
    parser: argparse.ArgumentParser = subparsers.add_parser(
        name,
        help=summary,
        description=description,
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    return parser


def _add_fit_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",  # --y takes it if it comes next
        metavar="FILE",
        help="CSV, TSV or whitespace-separated text, which may be compressed; Excel; or Parquet",
    )
    parser.add_argument(
        "--x", required=True, metavar="COL", help="the column of x, by name or position: numbers or dates"
    )
    y_group = parser.add_mutually_exclusive_group(required=True)
    y_group.add_argument(
        "--y", nargs="+", action="extend", metavar="COL", help="the column or columns to fit"
    )
    y_group.add_argument(
        "--y-range", nargs=2, metavar=("FIRST", "LAST"), help="consecutive columns, such as A1 H12"
    )
    add_model_options(parser)
    sampler_group = parser.add_argument_group("sampler")
    sampler_group.add_argument(
        "--no-check", dest="check", action="store_false", help="skip the sampler; the verdict is 'unchecked'"
    )
    sampler_group.add_argument(
        "--draws", type=int, metavar="N", help="draws in each of four chains (default: 2000)"
    )
    sampler_group.add_argument("--seed", type=int, default=0, help="default: %(default)s")


def _add_prediction_options(group: Any) -> None:
    group.add_argument(
        "--at", nargs="+", metavar="X", help="where to predict (default: 101 points across the data)"
    )
    _add_probability_option(group)
    group.add_argument("--plot", metavar="IMAGE", help="save the figure, as .png, .pdf or .svg")
    for name in "xy":
        group.add_argument(f"--{name}-label", metavar="TEXT", help=f"the figure's {name} axis label")


def _add_probability_option(group: Any) -> None:
    group.add_argument(
        "--probability",
        type=float,
        default=0.95,
        metavar="P",
        help="the intervals' probability (default: %(default)s)",
    )
