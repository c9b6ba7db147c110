"""Figures of curves and data."""

from dataclasses import replace
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.style import (
    BLUE,
    GREY,
    NEAR_BLACK,
    ORANGE,
    PALETTE,
    annotate_axes,
    deduplicate_label,
    escape_legend_label,
    escape_mathtext,
    get_or_create_axes,
)
from truecurve.inference.plotting.drawing import format_x_axis, to_plot_x
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.posterior.point_estimate import PointEstimate
from truecurve.inference.results.readout import Prediction, build_prediction, get_typical_sizes
from truecurve.models.data.domain import Domain
from truecurve.models.data.rows import Rows
from truecurve.models.nonlinear.curves import get_evaluable_x

_CURVE_GID, _DATA_GID = "truecurve-fit", "truecurve-data"
_LINE_STYLES, _MARKERS = ("-", "--", "-.", ":"), (".", "x", "+", "1")
_PLOT_TOLERANCE = 0.002  # relative to the range of the curve
_MAX_ADDED_POINTS = 150
_MAX_ERROR_BARS = 2000  # more would overlap illegibly


def plot_fit(
    posterior: PosteriorDistribution,
    name: str,
    x: Any,
    ax: Any,
    probability: float | None,
    label: str | None,
    color: Any,
) -> Any:
    """Draw the curve, bands and data. If `ax` already shows the data, draw the outer band as an outline."""
    ax, axis, rows = get_or_create_axes(ax), posterior.model.axis, get_plotted_rows(posterior)
    fit_index = sum(line.get_gid() == _CURVE_GID for line in ax.lines)
    is_default = not fit_index and label is None and color is None
    color = PALETTE[fit_index % len(PALETTE)] if color is None else color
    if axis.column_count > 1:
        return _plot_observed_against_fitted(posterior, ax, label, NEAR_BLACK if is_default else color)
    grid = build_plot_grid(posterior, x)
    prediction, plot_x = (
        build_prediction(posterior, grid, **get_typical_sizes(posterior)),
        to_plot_x(axis, grid),
    )
    style = {"linestyle": _LINE_STYLES[fit_index % len(_LINE_STYLES)], "color": color, "zorder": 3}
    mean_label = f"{name}: mean" if label is None else label
    ax.plot(plot_x, prediction.curve_mean, label=escape_legend_label(mean_label), gid=_CURVE_GID, **style)
    if posterior.model.noise.uses_residuals:
        correlated_label = deduplicate_label(ax, "with the correlated noise")
        ax.plot(plot_x, prediction.mean, linewidth=1.0, alpha=0.8, label=correlated_label, **style)
    if _is_drawn(ax, to_plot_x(axis, rows.x.values), rows):
        band_label, (low, high) = _compute_bands(prediction, probability, outer_only=True)[0]
        ax.plot(plot_x, low, ":", color=color, label=escape_legend_label(f"{label or name}: {band_label}"))
        ax.plot(plot_x, high, ":", color=color)
        return annotate_axes(ax, format_x_axis(ax, posterior.model.design.domain), rows.t_name)
    for index, (band_label, band) in enumerate(_compute_bands(prediction, probability, outer_only=False)):
        ax.fill_between(
            plot_x,
            *band,
            color=color,
            alpha=0.16 + 0.2 * index,
            linewidth=0,
            label=deduplicate_label(ax, band_label),
        )
    data_label = (
        "data"
        if posterior.data.is_complete
        else f"{len(rows):,} of {posterior.data.reduction.row_count:,} rows"
    )
    plot_data(
        ax,
        to_plot_x(axis, rows.x.values),
        rows,
        data_label if label is None else f"{label}: {data_label}",
        color=NEAR_BLACK if is_default else color,
        marker=_MARKERS[fit_index % len(_MARKERS)],
    )
    for span in ((grid[0], posterior.data.low), (posterior.data.high, grid[-1])):
        if span[0] < span[1]:
            span_label = deduplicate_label(ax, "outside the data")
            ax.axvspan(
                *to_plot_x(axis, np.array(span)), color=GREY, alpha=0.12, linewidth=0, label=span_label
            )
    return annotate_axes(ax, format_x_axis(ax, posterior.model.design.domain), rows.t_name)


def plot_residuals(domain: Domain, position: Array, scores: Array, findings: list[str], ax: Any) -> Any:
    ax, axis = get_or_create_axes(ax, (7.0, 3.2)), domain.axis
    plot_x = to_plot_x(axis, position)
    ax.axhspan(-1.96, 1.96, color=BLUE, alpha=0.12, linewidth=0, label="95% range under the model")
    ax.axhline(0, color=BLUE, linewidth=1)
    ax.plot(plot_x, scores, ".", color=NEAR_BLACK, markersize=_get_marker_size(len(plot_x)))
    title = (
        "Residuals contradict the model: " + ", ".join(findings) if findings else "Residuals: no misfit found"
    )
    return annotate_axes(
        ax,
        format_x_axis(ax, domain) if axis.column_count == 1 else "fitted value",
        "residual, in noise sds",
        title,
    )


def plot_prior(
    domain: Domain, rows: Rows, curves: Array, observations: Array, with_data: bool, ax: Any
) -> Any:
    axis = domain.axis
    ax, x = get_or_create_axes(ax), rows.x.values if axis.column_count == 1 else np.arange(len(rows))
    order = np.argsort(x)
    plot_x = to_plot_x(axis, x[order])
    low, high = np.quantile(observations[:, order], [0.025, 0.975], axis=0)
    ax.fill_between(plot_x, low, high, color=BLUE, alpha=0.14, linewidth=0, label="95% of prior observations")
    ax.plot(plot_x, curves[:20, order].T, color=BLUE, alpha=0.5, linewidth=0.8)[0].set_label(
        "curves from the prior"
    )
    if with_data:
        plot_data(ax, plot_x, rows[order], "data")
    return annotate_axes(ax, format_x_axis(ax, domain) if axis.column_count == 1 else "row", rows.t_name)


def get_plotted_rows(posterior: PosteriorDistribution) -> Rows:
    """The rows, with counts divided by their exposure or trials."""
    rows, names = posterior.data.sample_rows, get_typical_sizes(posterior)
    return replace(
        rows, t=posterior.model.noise.get_observed_curve(rows), t_name=" / ".join([rows.t_name, *names])
    )


def _is_drawn(ax: Any, x: Any, rows: Rows) -> bool:
    """Whether `ax` already shows these points. `x` comes from `to_plot_x`."""
    points = np.column_stack([ax.convert_xunits(x), rows.t])
    return any(line.get_gid() == _DATA_GID and np.array_equal(line.get_xydata(), points) for line in ax.lines)


def build_plot_grid(posterior: PosteriorDistribution, x: Any) -> Array:
    """A grid over the range of the data and any `x`, fine enough to resolve an oscillating curve."""
    if x is None and (evaluable := get_evaluable_x(posterior.model.design)) is not None:
        return evaluable
    axis = posterior.model.axis
    points = np.empty(0) if x is None else axis.parse_x(x)
    low, high = points.min(initial=float(posterior.data.low)), points.max(initial=float(posterior.data.high))
    fine_grid = axis.build_grid(low, high, 4001)
    curve = posterior.compute_moments("value", fine_grid)[0]
    make_grid: Any = np.geomspace if axis.is_log else axis.build_grid if axis.log_threshold else np.linspace
    grid = make_grid(low, high, int(np.clip(12 * np.count_nonzero(np.diff(np.diff(curve) > 0)), 200, 4000)))
    errors = np.abs(curve - np.interp(fine_grid, grid, np.interp(grid, fine_grid, curve)))
    # Refine the grid at narrow peaks and steps.
    unresolved = fine_grid[errors > _PLOT_TOLERANCE * np.ptp(curve) + 1e-12 * np.abs(curve)]
    return np.union1d(grid, unresolved[:: 1 + len(unresolved) // _MAX_ADDED_POINTS])


def _compute_bands(
    prediction: Prediction, probability: float | None, outer_only: bool
) -> list[tuple[str, tuple[Array, Array]]]:
    noise = prediction.posterior.model.noise
    sizes = prediction.sigma if noise.is_discrete else 1.0
    if probability is None:
        low, high = (prediction.mean + sign * prediction.sd for sign in (-1, 1))
        return [("±1 sd of a new observation", (low / sizes, high / sizes))]
    suffixes = [f" ({name} = {size:.4g})" for name, size in get_typical_sizes(prediction.posterior).items()]
    suffix, (low, high) = (
        "".join(suffixes) + " (typical error bar)" * noise.has_sigma,
        prediction.interval(probability),
    )
    bands = [(f"{100 * probability:g}% for a new observation{suffix}", (low / sizes, high / sizes))]
    if not (outer_only or isinstance(prediction.posterior, PointEstimate)):
        bands.append((f"{100 * probability:g}% for the curve", prediction.curve_interval(probability)))
    return bands


def plot_data(
    ax: Any, plot_x: Any, rows: Rows, label: str | None, color: Any = NEAR_BLACK, marker: str = "."
) -> None:
    size = _get_marker_size(len(rows)) * (1 if marker == "." else 0.7)  # a dot is drawn smaller than its size
    style = {"color": color, "marker": marker, "markersize": size, "linestyle": "none", "zorder": 2.5}
    sigma_x = (rows.covariates or {}).get("sigma_x")
    if sigma_x is not None and len(rows) <= _MAX_ERROR_BARS:
        x = np.asarray(ax.convert_xunits(plot_x), float)  # dates are plotted in days
        ax.hlines(rows.t, x - sigma_x, x + sigma_x, color, linewidth=0.8)
    if rows.sigma is None or len(rows) > _MAX_ERROR_BARS:
        (points,) = ax.plot(plot_x, rows.t, label=label and escape_legend_label(label), **style)
    else:
        legend_label = label and escape_legend_label(f"{label} ± sigma")
        points = ax.errorbar(plot_x, rows.t, rows.sigma, elinewidth=0.8, label=legend_label, **style).lines[0]
    points.set_gid(_DATA_GID)


def _plot_observed_against_fitted(
    posterior: PosteriorDistribution, ax: Any, label: str | None, color: Any
) -> Any:
    rows = get_plotted_rows(posterior)
    fitted = posterior.compute_row_moments(rows.x.values)[0]
    ax.axline(
        (fitted[0], fitted[0]),
        slope=1,
        color=BLUE,
        label=deduplicate_label(ax, "observed = fitted"),
        gid=_CURVE_GID,
    )
    plot_data(ax, fitted, rows, label or "data", color)
    return annotate_axes(ax, f"fitted {rows.t_name}", rows.t_name)


def _get_marker_size(count: int) -> float:
    return float(np.clip(40 / np.sqrt(count), 1.5, 8))


def plot_comparison(names: tuple[str, ...], evidence: Array, loo: Array, loo_error: Array, ax: Any) -> Any:
    y = np.arange(len(names))
    ax = get_or_create_axes(ax, (7.0, 1.6 + 0.3 * len(y)))
    ax.plot(evidence - evidence.max(), y - 0.12, "o", color=BLUE, label="log evidence")
    ax.errorbar(
        loo - loo.max(),
        y + 0.12,
        xerr=loo_error,
        fmt="s",
        color=ORANGE,
        label="leave-one-out ± 1 standard error",
    )
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(y, [escape_mathtext(name) for name in names])
    ax.set_ylim(len(y) - 0.5, -0.5)
    if max(np.ptp(evidence), np.ptp(loo)) > 50:
        ax.set_xscale("symlog", linthresh=10, linscale=2)
    return annotate_axes(ax, "difference from the best model, in nats", "")
