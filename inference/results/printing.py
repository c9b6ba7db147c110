"""Formatting of a printed fit: hides internal parameters and converts time units, for display only."""

import re
from typing import TYPE_CHECKING

import numpy as np

from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.results.time_units import choose_time_unit
from truecurve.models.bases.spline import SecondDifferenceTerm
from truecurve.models.bound import BoundModel
from truecurve.models.likelihoods.varying import Varying

if TYPE_CHECKING:
    import pandas as pd

_NOISE_POINTS = 65  # quantiles of x: several per cosine of a Varying noise


def format_parameter_table(table: "pd.DataFrame", posterior: PosteriorDistribution) -> "pd.DataFrame":
    """Drop internal parameters (named in the first column), and convert slopes to a suitable time unit."""
    model = posterior.model
    hidden = {
        *_list_difference_labels(model),
        *(name for name in model.free_parameters if is_internal(model, name)),
    }
    table = table[~table.iloc[:, 0].isin(hidden)].reset_index(drop=True)
    if model.axis.kind == "numbers":
        return table
    unit, days = choose_time_unit(float(posterior.data.high - posterior.data.low))
    names = list(table.iloc[:, 0])
    powers = np.array([_get_x_power(model, name) for name in names])
    for column in table.select_dtypes("number"):
        table[column] *= days**powers
    table.isetitem(0, [name + _format_unit(unit, power) for name, power in zip(names, powers, strict=True)])
    return table


def list_table_notes(model: BoundModel) -> list[str]:
    """Footnotes to the table from `format_parameter_table`."""
    notes = []
    if labels := _list_difference_labels(model):
        notes.append(f"The spline's {len(labels)} second differences are not shown, only its linear part.")
    if (axis := model.axis).kind != "numbers":
        origin = f"{axis.names[0]} is the time since {axis.format_value(0)}. " if axis.kind == "dates" else ""
        notes.append(f"{origin}Times are in days, except where a row names its unit.")
    return notes


def describe_noise_range(posterior: PosteriorDistribution) -> list[str]:
    """Report the minimum and maximum sd of a Varying noise, with their x."""
    if not isinstance(posterior.model.noise, Varying):
        return []
    axis = posterior.model.axis
    x = np.quantile(posterior.data.sample_rows.x.values, np.linspace(0, 1, _NOISE_POINTS))
    sd = posterior.compute_rms_noise(x, np.ones(len(x)))
    minimum, maximum = (
        f"{sd[index]:.3g} at {axis.names[0]} = {axis.format_value(x[index], 4)}"
        for index in (sd.argmin(), sd.argmax())
    )
    return [f"The noise sd runs from {minimum} to {maximum}."]


def get_noise_level_label(model: BoundModel) -> str:
    """The display name of β^-½."""
    if model.noise.has_sigma:
        return "factor on sigma"
    return (
        f"noise {model.noise.distribution.scale_label.removeprefix('Student-t ')}"
        if model.noise.is_uniform
        else "typical noise sd"
    )


def is_internal(model: BoundModel, name: str) -> bool:
    """Whether the free parameter `name` has no interpretation on its own."""
    return isinstance(model.noise, Varying) and name in model.noise.parameters


def hide_internal_names(line: str) -> str:
    return re.sub(r"noise_cos_\d+(, noise_cos_\d+)*", "the noise sd profile", line)


def _list_difference_labels(model: BoundModel) -> list[str]:
    design = model.design
    pairs = zip(design.terms, design.slices, strict=True)
    return [
        label
        for term, indices in pairs
        if isinstance(term, SecondDifferenceTerm)
        for label in design.labels[indices]
    ]


def _get_x_power(model: BoundModel, name: str) -> int:
    """k if `name` is the weight of x^k, else 0. A breakpoint's slope change has k = 1."""
    if name.startswith("slope_change"):
        return 1
    match = re.fullmatch(rf"{re.escape(model.axis.names[0])}(?:\^(\d+))?(?: \[\d+\])?", name)
    return int(match[1] or 1) if match else 0


def _format_unit(unit: str, power: int) -> str:
    return {0: "", 1: f", per {unit}"}.get(power, f", per {unit}^{power}")
