"""Command-line output of a fit: text, JSON and a figure."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from truecurve.cli.common import create_figure
from truecurve.common.report import Report
from truecurve.inference.analytic import ExactFit
from truecurve.inference.results.fit import Posterior
from truecurve.inference.results.goodness_of_fit import GoodnessOfFit
from truecurve.inference.results.printing import (
    describe_noise_range,
    format_parameter_table,
    get_noise_level_label,
    list_table_notes,
)
from truecurve.inference.selection.automatic.candidates import format_model_code
from truecurve.io import Table
from truecurve.models.nonlinear.curves import describe_nonlinear_terms

if TYPE_CHECKING:
    import pandas as pd

# Regex substitutions from the Python arguments in the library's messages to the equivalent options.
_OPTION_SUBSTITUTIONS = {
    r"noise=StudentT\(\)": "--student-t",
    r"(?:noise=|(?<=in place of ))(Correlated|Varying|Scatter)\(\)": lambda match: (
        f"--noise {match[1].lower()}"
    ),
    r"(?<=in place of )StudentT\(\)": "--student-t",
    r"(?:noise=)?Proportional\(additive=True\)": "--noise proportional-additive",
    r"(?:noise=)?\bBinomial\(\)(?: with trials=)?": "--trials",
    r"(?:noise=)?NegativeBinomial\(\)": "--noise negative-binomial",
    r"(?:noise=)?(Poisson|Proportional)\(\)": lambda match: f"--noise {match[1].lower()}",
    r"; see \.undetermined": "; see --parameters",
    r"set relative_sigma=True": "give --relative-sigma",
    r"Give Spline\(knots=\.\.\.\) more knots, or a list of them": "Give --spline more knots",
    r"Fourier\(\.\.\.\)": "--period",
    r"such as Spline\(\)": "such as --spline",
    r"Pass that of analytic\(\), which takes (.*?);.*": r"It takes \1, such as a low --degree.",
}
_PARAMETER_LABELS = {"correlation_length": "correlation length", "correlated_share": "correlated share"}


def format_fit_header(fit: Posterior, notes: list[str]) -> str:
    title = f"{fit.posterior.data.sample_rows.t_name} against {fit.model.axis.names[0]}, {fit.rows:,} rows"
    noise_lines = [f"Noise: {fit.model.noise.describe()}."] if fit.model.noise.has_sigma else []
    knot_lines = [f"Knots: {knot_description}."] if (knot_description := fit.model.describe_knots()) else []
    return Report(
        f"{title}\nModel: {format_model_code(fit.model.stated)}",
        (*describe_nonlinear_terms(fit.model.design), *noise_lines, *notes, *knot_lines),
    ).to_text()


def format_parameter_section(fit: Posterior, probability: float) -> str:
    summary, percent = fit.summary(probability), f"{100 * probability:g}%"
    table = format_parameter_table(
        summary.drop(index="weight_sd", errors="ignore").reset_index(), fit.posterior
    )
    labels = _PARAMETER_LABELS | {"noise_sd": get_noise_level_label(fit.model)}
    table = table.replace({"parameter": labels}).rename(
        columns={"low": f"{percent} low", "high": f"{percent} high"}
    )
    goodness_of_fit = GoodnessOfFit(fit.r_squared, fit.reduced_chi_squared).describe()
    notes = (*describe_noise_range(fit.posterior), *list_table_notes(fit.model), goodness_of_fit)
    return Report("", (), table, notes).to_text().lstrip("\n")


def format_model_checks(fit: Posterior) -> list[str]:
    """Return the model diagnostics, with each suggested fix expressed as a command-line option."""
    return translate_to_cli_options(
        [note for note in fit.build_report().notes if not note.startswith("Sampler:")]
    )


def translate_to_cli_options(notes: list[str]) -> list[str]:
    for pattern, replacement in _OPTION_SUBSTITUTIONS.items():
        notes = [re.sub(pattern, replacement, note) for note in notes]  # type: ignore[call-overload]
    return notes


def build_json_result(fit: Posterior, probability: float) -> dict[str, Any]:
    axis = fit.model.axis
    return {
        "rows": fit.rows,
        "model": format_model_code(fit.model.stated),
        "basis": repr(fit.model.basis),
        "degree": getattr(fit.model.basis, "degree", None),
        "log_x": axis.is_log,
        "x_origin": axis.format_value(0) if axis.kind == "dates" else None,
        "labels": fit.labels,
        "weights": fit.weights.tolist(),
        "weight_sd": fit.weight_sd.tolist(),
        "parameters": to_json_records(fit.summary(probability).reset_index()),
        "r_squared": fit.r_squared if np.isfinite(fit.r_squared) else None,
        "reduced_chi_squared": fit.reduced_chi_squared,
        "prior": fit.model.weight_prior.description,
        "noise": fit.model.describe_noise(),
        "alpha": fit.alpha,
        "beta": fit.beta,
        "log_evidence": fit.log_evidence if isinstance(fit, ExactFit) else None,
        "model_warnings": fit.residuals.findings,
    }


def build_json_reader_fields(table: Table) -> dict[str, Any]:
    return {"dropped_rows": table.dropped, "passed_over": [line._asdict() for line in table.skipped_lines]}


def describe_constant_covariates(covariates: dict[str, Any]) -> list[str]:
    return [
        f"Every row has {name} = {value:g}." for name, value in covariates.items() if isinstance(value, float)
    ]


def to_json_records(table: "pd.DataFrame") -> Any:
    """Convert to a list of dicts, with None for infinity and NaN, which JSON cannot represent."""
    return table.replace([np.inf, -np.inf, np.nan], None).to_dict("records")


def create_fit_figure(fit: Posterior, x: Any, probability: float, overlay: Posterior | None) -> Any:
    """Plot the data and the curve above the residuals, with the legend outside both axes."""
    figure, (curve_ax, residual_ax) = create_figure(
        2, 1, size=(7.5, 6.8), sharex=True, height_ratios=[2.6, 1]
    )
    fit.plot(x, ax=curve_ax, probability=probability)
    curve_ax.lines[0].set_label("fitted curve")
    if overlay is not None:
        overlay.plot(x, ax=curve_ax, probability=probability, label="sampler")
    fit.residuals.plot(ax=residual_ax)
    curve_ax.set(xlabel="")
    curve_ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize="small", frameon=False)
    residual_ax.get_legend().remove()
    return figure
