"""Build or select a model from the command-line options, and fit it without MCMC."""

import argparse
import inspect
from dataclasses import dataclass
from typing import Any

import truecurve as tc
from truecurve.cli.model_options import (
    COVARIATES,
    DEFAULT_HARMONICS,
    GAUSSIAN_NOISES,
    MAX_AUTO_DEGREE,
    NOISES,
    SHAPES,
)
from truecurve.inference.integration.nested import ProposalError
from truecurve.inference.latent.joint import DimensionLimitError
from truecurve.io import ReadOptions, parse_values
from truecurve.models.bases.basis import Basis
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.model import CurveModel
from truecurve.models.summary import Model


@dataclass(frozen=True, eq=False)
class CommandModelSelection:
    """The selected model and the `reasons` for it. `exact_fit` is None if it exceeds the dimension limit."""

    model: Model
    exact_fit: Any
    reasons: tuple[str, ...] = ()


def build_requested_models(arguments: argparse.Namespace) -> list[CurveModel]:
    """Return the candidate models that the options specify, or none if `auto` is to select the curve."""
    if arguments.harmonics is not None and not arguments.period:
        raise ValueError("--harmonics needs a --period.")
    if arguments.log_x and arguments.period:
        raise ValueError("With --log-x, --period would be a period in log x. Pass one or the other.")
    if arguments.noise == "scatter" and not arguments.sigma:
        raise ValueError("--noise scatter adds to error bars, so it needs --sigma.")
    curves = _build_curve_terms(arguments)
    if arguments.harmonics is not None and not curves:
        raise ValueError(
            "--harmonics needs --degree, --spline or --shape. Otherwise it is selected automatically."
        )
    harmonics = DEFAULT_HARMONICS if arguments.harmonics is None else arguments.harmonics
    seasonal_terms = [
        tc.Fourier(harmonics, period, intercept=arguments.intercept) for period in arguments.period
    ]
    options = {
        "noise": _build_noise(arguments),
        "log_x": bool(arguments.log_x),
        "shared": [name for names in arguments.shared for name in names.split(",")],
        **_get_prior_options(arguments),
    }
    return [CurveModel(sum([*terms[1:], *seasonal_terms], terms[0]), **options) for terms in curves]


def select_and_fit_model(
    models: list[CurveModel], x: Any, t: Any, columns: dict[str, Any], arguments: argparse.Namespace
) -> CommandModelSelection:
    if len(models) == 1:
        try:
            exact_fit = tc.analytic(models[0], x, t, **columns)
        except DimensionLimitError, ProposalError:
            return CommandModelSelection(models[0], None)
        return CommandModelSelection(models[0] if "group" in columns else exact_fit.model, exact_fit)
    if x.min() == x.max():
        raise ValueError(f"{x.name} is constant, so there is no curve to choose. --degree 0 fits a constant.")
    if models:
        comparison = tc.compare(models, x, t, **columns)
        best_fit, probability = comparison.best, comparison.probabilities.max()
        reason = (
            f"The evidence chose {best_fit.model.basis} of {len(models)} models, "
            f"with probability {probability:.2f}."
        )
        return CommandModelSelection(best_fit.model, best_fit, (reason,))
    choice = tc.auto(
        x,
        t,
        sigma=columns.get("sigma"),
        period=arguments.period or None,
        log_x=_resolve_log_x(arguments),
        noise=_build_noise(arguments) if arguments.noise else "auto",
        intercept=arguments.intercept,
        **_get_prior_options(arguments),
    )
    return CommandModelSelection(choice.best.model, choice.best, (*choice.reasons, *choice.left_out))


def _build_curve_terms(arguments: argparse.Namespace) -> list[list[Basis]]:
    """Return the terms of each candidate curve, excluding seasonal terms."""
    intercept, is_student_t = arguments.intercept, arguments.student_t is not None
    shapes = _build_shapes(arguments)
    if arguments.degree == "auto":
        if is_student_t or shapes:
            raise ValueError(
                f"--degree auto needs the evidence up to degree {MAX_AUTO_DEGREE}, which cannot be "
                f"computed with {'--student-t' if is_student_t else '--shape'}. Give a degree, or use --spline."
            )
        degrees = range(0 if intercept else 1, MAX_AUTO_DEGREE + 1)
        return [[tc.Polynomial(degree, intercept=intercept)] for degree in degrees]
    if arguments.degree is not None:
        return [[*shapes, tc.Polynomial(arguments.degree, intercept=intercept)]]
    if arguments.spline is not None or (is_student_t and not shapes):
        knots = None if arguments.spline == "auto" else arguments.spline
        return [[*shapes, tc.Spline(knots, intercept=intercept)]]
    has_covariates = any(getattr(arguments, name) for name in COVARIATES)
    if not shapes and (has_covariates or arguments.noise not in (None, *GAUSSIAN_NOISES)):  # beyond `auto`
        lines: list[list[Basis]] = [
            [tc.Polynomial(degree, intercept=intercept)] for degree in range(not intercept, 2)
        ]
        return [*lines, [tc.Spline(intercept=intercept)]]
    return [shapes] if shapes else []


def _build_shapes(arguments: argparse.Namespace) -> list[Basis]:
    """Return the terms of --shape. Each gets the values of --fix and --peaks that its class takes."""
    settings = dict(arguments.fix) | ({} if arguments.peaks is None else {"count": arguments.peaks})
    shapes, unused_names = [], set(settings)
    for class_name, options in map(SHAPES.__getitem__, arguments.shape):
        names = inspect.signature(shape_class := getattr(tc, class_name)).parameters.keys() - {
            "intercept",
            "shape",
        }
        if not arguments.intercept:
            options = options | ({"bottom": 0} if "bottom" in names else {"intercept": False})
        shapes.append(shape_class(**options | {name: settings[name] for name in settings.keys() & names}))
        unused_names -= names
    if "count" in unused_names:
        raise ValueError("--peaks needs --shape peak, lorentzian or voigt.")
    if unused_names:
        raise ValueError(f"--fix {min(unused_names)}: no --shape has a parameter of that name.")
    return shapes


def _build_noise(arguments: argparse.Namespace) -> Likelihood | None:
    implied_kind = "binomial" if arguments.trials else "poisson" if arguments.exposure else "independent"
    class_name, options = NOISES[arguments.noise or implied_kind] or (None, {})
    if arguments.student_t is not None:
        class_name, options = "StudentT", {"dof": arguments.student_t}
    if arguments.link:
        if class_name is None or "link" not in inspect.signature(getattr(tc, class_name)).parameters:
            raise ValueError("--link needs --noise poisson, negative-binomial or binomial.")
        options = options | {"link": arguments.link}
    return None if class_name is None else getattr(tc, class_name)(**options)


def _resolve_log_x(arguments: argparse.Namespace) -> bool | None:
    """Return `log_x` for `auto`. The default is False if --at has a value outside the domain of log x."""
    log_x: bool | None = arguments.log_x
    if log_x is not None or not arguments.at:
        return log_x
    prediction_x = parse_values(arguments.at, ReadOptions.from_arguments(arguments))
    return None if prediction_x.dtype.kind == "f" and prediction_x.min() > 0 else False


def _get_prior_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("alpha", "beta", "relative_sigma")}
