"""Figures of verdicts and of calibration."""

from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.common.style import (
    BLUE,
    GREY,
    NEAR_BLACK,
    ORANGE,
    annotate_axes,
    escape_mathtext,
    get_or_create_axes,
)
from truecurve.models.data.axis import Axis
from truecurve.validation.hypothesis_tests.checks import get_bonferroni_weight
from truecurve.validation.hypothesis_tests.distribution_shape import CDF_PROBABILITIES, ShapeStatistics
from truecurve.validation.hypothesis_tests.statistics import MomentStatistics
from truecurve.validation.scores.scores import Scores

_RANK_GRID = np.linspace(0, 1, 51)
_BAND_STYLE = {"color": GREY, "alpha": 0.18, "linewidth": 0}
_MAX_TICKS = 15


@dataclass(frozen=True, eq=False)
class VerdictPlotData:
    """The test statistics of a verdict. The figures plot them directly, so a point outside a band is a rejection."""

    scores: Scores
    errors: dict[str, MomentStatistics]
    shapes: dict[str, ShapeStatistics]
    level: float
    axis: Axis | None


def plot_verdict(data: VerdictPlotData, title: str, kind: str, ax: Any) -> Any:
    panels = {"error": _plot_errors, "ecdf": _plot_ecdf, "convergence": _plot_convergence}
    if kind in panels:
        return panels[kind](data, get_or_create_axes(ax))
    if kind != "all":
        raise ValueError(f"kind must be 'all' or one of {list(panels)}; got {kind!r}.")
    if ax is None:
        figure, ax = plt.subplots(1, 3, figsize=(12.5, 3.8), layout="constrained")
        figure.suptitle(title)
    elif np.size(ax) != 3:
        return _plot_errors(data, ax)
    for plot_panel, panel_ax in zip(panels.values(), ax, strict=True):
        plot_panel(data, panel_ax)
    return ax


def plot_ranks(fractional_ranks: Array, names: tuple[str, ...], level: float, title: str, ax: Any) -> Any:
    """Plot the ECDF of each row of `fractional_ranks`, minus the uniform CDF."""
    ax, rank_count = get_or_create_axes(ax), fractional_ranks.shape[1]
    low, high = _compute_simultaneous_band(rank_count, level / len(names))
    ax.fill_between(_RANK_GRID, low, high, label=f"{100 * (1 - level):g}% simultaneous band", **_BAND_STYLE)
    counts = np.array([np.searchsorted(np.sort(row), _RANK_GRID, "right") for row in fractional_ranks])
    differences = counts / rank_count - _RANK_GRID
    worst = int(np.argmax(np.max(np.abs(differences[:, 1:-1]) / (high - low + 1 / rank_count)[1:-1], axis=1)))
    _plot_highlighted_curve(ax, _RANK_GRID, differences, worst, names[worst])
    return annotate_axes(ax, "rank of the truth among the draws, as a fraction", "ECDF minus uniform", title)


def _plot_errors(data: VerdictPlotData, ax: Any) -> Any:
    scores, axis = data.scores, data.axis
    if axis is not None and axis.column_count == 1 and "curve" in scores.groups:
        key, x, x_label, styles = "curve", axis.to_input_type(scores.grid), axis.names[0], ("o-", "s--")
    else:
        names = scores.groups["parameters"].names
        key, x, x_label, styles = "parameters", np.arange(len(names)), "parameter", ("o", "s")
        if len(names) <= _MAX_TICKS:
            ax.set_xticks(x, [escape_mathtext(name) for name in names], rotation=45)
    errors = data.errors[key]
    dof = min(errors.mean_dof.min(), errors.square_dof.min())
    bonferroni_weight = min(get_bonferroni_weight(statistic, scores, key) for statistic in ("mean", "sd"))
    limit = -special.stdtrit(dof, data.level * bonferroni_weight / 2)
    ax.axhspan(-limit, limit, label=f"simultaneous limits ({100 * data.level:g}% overall)", **_BAND_STYLE)
    ax.plot(x, errors.mean_z, styles[0], color=BLUE, markersize=4, label="mean")
    ax.plot(x, errors.sd_z, styles[1], color=ORANGE, markersize=4, label="sd")
    ax.margins(y=0.2)
    return annotate_axes(ax, x_label, "error, in Monte Carlo standard errors", f"Error of the sampled {key}")


def _plot_ecdf(data: VerdictPlotData, ax: Any) -> Any:
    shapes, names = data.shapes["parameters"], data.scores.groups["parameters"].names
    bonferroni_weight = get_bonferroni_weight("CDF", data.scores, "parameters") / len(CDF_PROBABILITIES)
    limit = -special.stdtrit(shapes.dof.min(), data.level * bonferroni_weight / 2)
    ax.axhspan(-limit, limit, label=f"simultaneous band ({100 * data.level:g}% overall)", **_BAND_STYLE)
    worst = int(np.abs(shapes.cdf_z).max(axis=1).argmax())
    _plot_highlighted_curve(ax, CDF_PROBABILITIES, shapes.cdf_z, worst, names[worst])
    return annotate_axes(ax, "exact CDF", "error of the CDF, in standard errors", "Marginal distributions")


def _plot_convergence(data: VerdictPlotData, ax: Any) -> Any:
    key = "curve" if "curve" in data.scores.groups else "parameters"
    series, errors = data.scores.groups[key].scores, data.errors[key]
    _, chain_count, draw_count = series.shape
    lengths = np.unique(np.geomspace(5, draw_count, 60).astype(int))
    counts = lengths * chain_count
    mean, mean_square = (
        np.cumsum(values.sum(axis=1), axis=1)[:, lengths - 1] / counts for values in (series, series**2)
    )
    sd = np.sqrt(np.maximum(mean_square - mean**2, 0))
    ax.loglog(counts, _compute_rms(mean), color=BLUE, label="mean")
    ax.loglog(counts, _compute_rms(sd - 1), "--", color=ORANGE, label="sd")
    expected = np.sqrt(np.mean(counts[-1] / errors.ess) / counts)
    ax.loglog(counts, expected, ":", color=NEAR_BLACK, label="1/√n, expected of the mean")
    return annotate_axes(ax, "draws, n", "rms error of the normal scores", f"Convergence of the {key}")


def _plot_highlighted_curve(ax: Any, x: Array, curves: Array, worst_index: int, name: str) -> None:
    if len(curves) > 1:
        others = np.delete(curves, worst_index, axis=0)
        ax.plot(x, others.T, color=BLUE, alpha=0.45, linewidth=0.8)[0].set_label("the others")
    ax.plot(x, curves[worst_index], color=ORANGE, linewidth=2.2, label=escape_mathtext(f"worst: {name}"))
    ax.margins(y=0.25)


def _compute_simultaneous_band(n: int, level: float) -> tuple[Array, Array]:
    """Return binomial limits that contain a simulated uniform ECDF with probability 1 - `level`.

    See Säilynoja et al. (2022).
    """
    from scipy.stats import binom

    grid = _RANK_GRID[1:-1]
    counts = np.random.default_rng(0).multinomial(n, np.diff(_RANK_GRID), 20_000).cumsum(axis=1)[:, :-1]
    max_z = np.max(np.abs(counts - n * grid) / np.sqrt(n * grid * (1 - grid)), axis=1)
    tail_probability = special.ndtr(-np.quantile(max_z, 1 - level))
    low, high = (
        np.pad(binom.ppf(p, n, grid) / n - grid, 1) for p in (tail_probability, 1 - tail_probability)
    )
    return low, high


def _compute_rms(values: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(values**2, axis=0)))
