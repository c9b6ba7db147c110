"""Command-line options that specify a model. This module has no slow imports."""

import argparse
from typing import Any

MAX_AUTO_DEGREE = 15
DEFAULT_HARMONICS = 2  # the first is a pure sinusoid; the second allows an asymmetric cycle
DEFAULT_STUDENT_T_DOF = 4.0
# Option value -> the library's class name and its arguments.
SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    "decay": ("Decay", {}),
    "growth": ("Growth", {}),
    "peak": ("Peak", {}),
    "lorentzian": ("Peak", {"shape": "lorentzian"}),
    "voigt": ("Peak", {"shape": "voigt"}),
    "hill": ("Hill", {}),
    "logistic": ("Logistic", {}),
    "saturation": ("Saturation", {}),
    "power-law": ("PowerLaw", {}),
    "sinusoid": ("Sinusoid", {}),
    "breakpoint": ("Breakpoint", {}),
}
GAUSSIAN_NOISES: dict[str, tuple[str, dict[str, Any]] | None] = {
    "independent": None,
    "varying": ("Varying", {}),
    "correlated": ("Correlated", {}),
    "scatter": ("Scatter", {}),
}
NOISES = GAUSSIAN_NOISES | {
    "proportional": ("Proportional", {}),
    "proportional-additive": ("Proportional", {"additive": True}),
    "poisson": ("Poisson", {}),
    "negative-binomial": ("NegativeBinomial", {}),
    "binomial": ("Binomial", {}),
}
# The library's argument -> its help. Each option takes a column, or a number for every row.
COVARIATES = {
    "trials": "the number of trials; implies --noise binomial",
    "exposure": "the exposure of each count; implies --noise poisson",
    "sigma_x": "the sd of the errors in x",
}


def add_model_options(parser: argparse.ArgumentParser) -> None:
    curve_group = parser.add_argument_group(
        "curve",
        "Without --degree, --spline or --shape, the evidence chooses a constant, a line or a spline,\n"
        "and the seasonality, the scale of x and the noise model unless an option specifies them.",
    )
    basis_group = curve_group.add_mutually_exclusive_group()
    basis_group.add_argument(
        "--degree",
        type=_parse_integer_or_auto,
        metavar="M",
        help=f"a polynomial; 'auto' picks from 0 to {MAX_AUTO_DEGREE} by evidence",
    )
    basis_group.add_argument(
        "--spline",
        nargs="?",
        type=_parse_integer_or_auto,
        const="auto",
        metavar="KNOTS",
        help="a smoothing spline (default: as many knots as the data need)",
    )
    curve_group.add_argument(
        "--shape",
        action="append",
        default=[],
        choices=SHAPES,
        metavar="NAME",
        help=f"{', '.join(SHAPES)}; repeatable, and adds to --degree or --spline",
    )
    curve_group.add_argument(
        "--peaks", type=int, metavar="N", help="the number of peaks of a peak shape (default: 1)"
    )
    curve_group.add_argument(
        "--fix",
        action="append",
        default=[],
        type=_parse_assignment,
        metavar="NAME=VALUE",
        help="fix a parameter of a shape, as in bottom=0; repeatable",
    )
    curve_group.add_argument(
        "--period",
        action="append",
        default=[],
        type=_parse_period,
        metavar="P",
        help="add a seasonal term: a number, or for dates a duration such as 7D or 365.25D; repeatable",
    )
    curve_group.add_argument(
        "--harmonics",
        type=int,
        metavar="N",
        help=f"harmonics per --period, with --degree, --spline or --shape (default: {DEFAULT_HARMONICS})",
    )
    curve_group.add_argument(
        "--log-x", action=argparse.BooleanOptionalAction, help="whether the curve is a function of log x"
    )
    curve_group.add_argument(
        "--no-intercept", dest="intercept", action="store_false", help="omit the constant term"
    )
    curve_group.add_argument(
        "--alpha",
        type=float,
        metavar="A",
        help="the precision of the prior on the weights (default: inferred)",
    )
    _add_noise_options(parser)
    _add_group_options(parser)


def _add_group_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "many curves",
        "Several --y columns are a batch of independent fits. --group or --shared makes one global fit.",
    )
    group.add_argument("--group", metavar="COL", help="a column that labels the curve of each row")
    exclusive_group = group.add_mutually_exclusive_group()
    exclusive_group.add_argument(
        "--shared",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="parameters common to the curves",
    )
    exclusive_group.add_argument(
        "--batch", action="store_true", help="fit the curves of --group independently"
    )


def _add_noise_options(parser: argparse.ArgumentParser) -> None:
    noise_group = parser.add_argument_group("noise")
    noise_model_group = noise_group.add_mutually_exclusive_group()
    noise_model_group.add_argument(
        "--noise",
        choices=NOISES,
        metavar="KIND",
        help=f"{', '.join(NOISES)}; scatter adds to --sigma",
    )
    noise_model_group.add_argument(
        "--student-t",
        nargs="?",
        type=float,
        const=DEFAULT_STUDENT_T_DOF,
        metavar="DOF",
        help=f"Student-t noise, robust to outliers (default: {DEFAULT_STUDENT_T_DOF:g} degrees of freedom)",
    )
    noise_group.add_argument("--sigma", metavar="COL", help="a column of error bars: each row's noise sd")
    noise_group.add_argument(
        "--relative-sigma", action="store_true", help="the error bars are only relative; infer their scale"
    )
    noise_group.add_argument(
        "--link",
        choices=["identity", "log", "logit", "probit", "cloglog"],
        help="for counts (default: identity with a --shape, else log or logit)",
    )
    add_covariate_options(noise_group, COVARIATES)
    noise_group.add_argument(
        "--beta", type=float, metavar="B", help="the precision of the noise, 1/sd^2 (default: inferred)"
    )


def add_covariate_options(group: Any, help_by_name: dict[str, str]) -> None:
    for name, description in help_by_name.items():
        group.add_argument(f"--{name.replace('_', '-')}", metavar="COL|NUMBER", help=description)


def _parse_assignment(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, such as bottom=0; got {text!r}") from None


def _parse_integer_or_auto(text: str) -> int | str:
    try:
        return text if text == "auto" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected an integer or 'auto'; got {text!r}") from None


def _parse_period(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text
