"""The corner plot: each parameter's marginal on the diagonal, and each pair's regions below it."""

import math
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import colors, patches, ticker
from scipy import ndimage

from truecurve.common.arrays import Array, resample_systematic
from truecurve.common.style import BLUE, GREY, NEAR_BLACK, escape_mathtext
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.posterior.point_estimate import PointEstimate
from truecurve.inference.results.covariance import (
    compute_parameter_root,
    draw_parameter_samples,
    list_parameter_names,
)
from truecurve.models.likelihoods.distributions import ResidualDistribution

MAX_PARAMETERS = 16
_PROBABILITIES = np.array([0.95, 0.68])  # of the outer and the inner region
_FILLS = [tuple(1 - opacity * (1 - np.array(colors.to_rgb(BLUE)))) for opacity in (0.3, 0.7)]
_RANGE_LEVELS = (0.003, 0.16, 0.84, 0.997)
_MAX_TAIL_WIDTHS = 3  # an axis ends within this many widths of the central 68% interval
_MIN_LOG_RATIO = 100  # a positive parameter whose range spans this factor gets a log axis
_MIN_REPORTED_MASS = 0.01  # outside an axis
_MAX_NODE_FRACTION = 0.05  # distinct values per sample
_ELLIPSE_MARGIN = 1.3  # an axis's length over the outer ellipse's
_BIN_COUNT, _POINT_COUNT, _LABEL_WIDTH = 64, 1500, 14


class _AxisRange(NamedTuple):
    """`low` and `high` are in plot coordinates: the parameter, or its logarithm if `is_log`."""

    low: float
    high: float
    is_log: bool = False

    def to_values(self, coordinates: Any) -> Array:
        return np.asarray(np.exp(coordinates) if self.is_log else coordinates)


@dataclass(frozen=True, eq=False)
class _PosteriorPanels:
    """Histograms and highest-density regions of weighted samples, held as (parameter, sample) in plot coordinates."""

    ranges: list[_AxisRange]
    coordinates: Array
    weights: Array
    region_name = "of the posterior"

    @classmethod
    def from_samples(cls, samples: Array, weights: Array) -> Self:
        ranges, coordinates = [], []
        generator = np.random.default_rng(0)
        for column in samples.T:
            values = _spread_ties(column, weights, generator)
            quantiles = np.quantile(values, _RANGE_LEVELS, weights=weights, method="inverted_cdf")
            if is_log := bool(0 < _MIN_LOG_RATIO * quantiles[0] < quantiles[-1]):
                values, quantiles = np.log(values.clip(1e-300)), np.log(quantiles)
            low, inner_low, inner_high, high = quantiles
            tail = _MAX_TAIL_WIDTHS * (inner_high - inner_low) or np.inf
            low, high = max(low, inner_low - tail), min(high, inner_high + tail)
            ranges.append(_AxisRange(low - 0.1 * (high - low), high + 0.1 * (high - low), is_log))
            coordinates.append(values)
        return cls(ranges, np.array(coordinates), weights)

    def draw_marginal(self, ax: Any, index: int) -> None:
        limits = self.ranges[index]
        edges = np.linspace(limits.low, limits.high, _BIN_COUNT // 2 + 1)
        masses = np.diff(self.weights @ (self.coordinates[index][:, None] < edges))
        ax.stairs(
            masses, limits.to_values(edges), fill=True, facecolor=_FILLS[0], edgecolor=BLUE, linewidth=1
        )
        if (outside := 1 - masses.sum()) >= _MIN_REPORTED_MASS:
            ax.set_title(f"{outside:.0%} off the axis", fontsize="x-small", pad=2)

    def draw_pair(self, ax: Any, indices: list[int]) -> None:
        x_range, y_range = (self.ranges[index] for index in indices)
        low, high = np.array([x_range[:2], y_range[:2]]).T
        points = (self.coordinates[indices].T - low) / (high - low)
        x, y = (low + (high - low) * points[resample_systematic(self.weights, _POINT_COUNT)]).T
        style = {"color": GREY, "markersize": 1.5, "markeredgewidth": 0, "zorder": 0, "rasterized": True}
        ax.plot(x_range.to_values(x), y_range.to_values(y), "o", **style)
        grid, masses, density = _estimate_density(points, self.weights)
        order = np.argsort(-density, axis=None)
        # The levels use the unsmoothed masses, so that smoothing does not inflate the regions.
        levels = density.ravel()[order[np.searchsorted(masses.ravel()[order].cumsum()[:-1], _PROBABILITIES)]]
        x, y = np.moveaxis(low + (high - low) * grid, -1, 0)
        for level, fill in zip(levels.clip(1e-3 * density.max()), _FILLS, strict=True):
            ax.contourf(x_range.to_values(x), y_range.to_values(y), density, [level, 2], colors=[fill])


def _spread_ties(values: Array, weights: Array, generator: np.random.Generator) -> Array:
    """Spread samples that lie on a few quadrature nodes over each node's step in the CDF, to avoid stripes."""
    nodes, inverse = np.unique(values, return_inverse=True)
    if len(nodes) > _MAX_NODE_FRACTION * len(values):
        return values
    masses = np.bincount(inverse, weights)
    midpoints = masses.cumsum() - masses / 2
    levels = midpoints[inverse] + masses[inverse] * generator.uniform(-0.5, 0.5, len(values))
    return np.asarray(np.interp(levels, midpoints, nodes))


def _estimate_density(points: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return a grid (row, column, 2) over the `points` in the unit square, its masses, and those smoothed.

    The grid is regular in whitened coordinates, so that smoothing does not widen a thin, correlated ridge.
    """
    is_visible = ((points >= 0) & (points <= 1)).all(axis=1)
    points, weights = points[is_visible], weights[is_visible]
    moments = Moments.from_weighted_points(points, weights / weights.sum())
    root = moments.root + np.diag(np.copysign(1e-9, np.diag(moments.root)))  # invertible even if |ρ| = 1
    whitened = np.linalg.solve(root, (points - moments.mean).T)
    low, high = np.quantile(whitened, [0.001, 0.999], axis=1, weights=weights, method="inverted_cdf")
    bounds = list(zip(low - 0.5, high + 0.5, strict=True))
    masses, edges = np.histogramdd(whitened.T, _BIN_COUNT, bounds, weights=weights)
    centres = np.stack(np.meshgrid(*((edge[:-1] + edge[1:]) / 2 for edge in edges), indexing="ij"), axis=-1)
    bandwidth = 7 * (weights @ weights) ** (1 / 6)  # in bins, at Scott's rate in the effective sample size
    return moments.mean + centres @ root.T, masses, ndimage.gaussian_filter(masses, bandwidth)


@dataclass(frozen=True, eq=False)
class _EllipsePanels:
    """The sampling distribution of a least-squares estimate, whose errors over their sds follow `distribution`."""

    moments: Moments
    distribution: ResidualDistribution
    region_name = "joint confidence"

    @property
    def radii(self) -> Array:
        """The Mahalanobis radii r: r²/2 is a quantile of F(2, ν), or r² one of χ²(2) if the noise sd is known."""
        squares, dof = -2 * np.log1p(-_PROBABILITIES), getattr(self.distribution, "dof", None)
        return np.asarray(np.sqrt(squares if dof is None else dof * np.expm1(squares / dof)))

    @property
    def ranges(self) -> list[_AxisRange]:
        half_widths = _ELLIPSE_MARGIN * self.radii[0] * self.moments.sd
        return list(
            map(_AxisRange, self.moments.mean - half_widths, self.moments.mean + half_widths, strict=True)
        )

    def draw_marginal(self, ax: Any, index: int) -> None:
        scores = _ELLIPSE_MARGIN * self.radii[0] * np.linspace(-1, 1, 201)
        values = self.moments.mean[index] + self.moments.sd[index] * scores
        density = np.exp(self.distribution.compute_log_density(scores))
        ax.fill_between(values, density, facecolor=_FILLS[0], edgecolor=BLUE)

    def draw_pair(self, ax: Any, indices: list[int]) -> None:
        mean, sd = self.moments.mean[indices, None], self.moments.sd[indices, None]
        first, second = self.moments.root[indices] / sd
        phase = np.arccos(np.clip(first @ second, -1, 1))
        ellipse = sd * np.cos(np.linspace(0, 2 * np.pi, 181) - [[0], [phase]])
        for radius, fill in zip(self.radii, _FILLS, strict=True):
            ax.fill(*(mean + radius * ellipse), color=fill, linewidth=0.8)
        ax.plot(*mean, "+", color=NEAR_BLACK, markersize=5)


def plot_pairs(posterior: PosteriorDistribution, title: str, parameters: Iterable[str] | None) -> Any:
    names = list_parameter_names(posterior)
    panels: _PosteriorPanels | _EllipsePanels
    if isinstance(posterior, PointEstimate):
        assert posterior.distribution is not None
        estimates = np.concatenate(
            [posterior.w.mean, *(posterior.values[key] for key in posterior.parameter_roots)]
        )
        panels = _EllipsePanels(Moments(estimates, compute_parameter_root(posterior)), posterior.distribution)
    else:
        panels = _PosteriorPanels.from_samples(*draw_parameter_samples(posterior))
    ranges = panels.ranges
    indices = _select_parameters(names, [limits.low < limits.high for limits in ranges], parameters)
    count = len(indices)
    size = 1.2 + count * float(np.clip(7 / count, 1, 2.2))
    figure = plt.figure(figsize=(max(size, 4.5), size + 0.3), layout="constrained")
    grid = figure.add_gridspec(count, count)
    for row, y_index in enumerate(indices):
        for column, x_index in enumerate(indices[: row + 1]):
            ax = figure.add_subplot(grid[row, column])
            _format_axis(ax, "x", ranges[x_index], names[x_index] if row == count - 1 else None)
            if row == column:
                panels.draw_marginal(ax, x_index)
                ax.set(yticks=[], ylim=(0, None))
                ax.spines[["left", "top", "right"]].set_visible(False)
            else:
                _format_axis(ax, "y", ranges[y_index], None if column else names[y_index])
                panels.draw_pair(ax, [x_index, y_index])
    figure.suptitle(title, fontsize="medium")
    figure.align_labels()
    if count > 1:
        handles = [
            patches.Patch(color=fill, label=f"{probability:.0%} {panels.region_name}")
            for probability, fill in zip(_PROBABILITIES, _FILLS, strict=True)
        ]
        figure.legend(handles=handles[::-1], loc="upper right", bbox_to_anchor=(1, 0.9), frameon=False)
    return figure


def _select_parameters(names: list[str], is_free: list[bool], parameters: Iterable[str] | None) -> list[int]:
    """Return the indices in `names` of `parameters`, or of every free parameter."""
    indices = [index for index in range(len(names)) if is_free[index]]
    free_names = [names[index] for index in indices]
    choices = textwrap.shorten(", ".join(map(repr, free_names)), 400, placeholder=" ...")
    if parameters is not None:
        is_single = isinstance(parameters, str) or not isinstance(parameters, Iterable)
        selected = [parameters] if is_single else list(dict.fromkeys(parameters))
        if unknown := [name for name in selected if name not in free_names]:
            raise ValueError(
                f"This fit has no free parameter {unknown[0]!r} to plot. Choose from: {choices}."
            )
        indices = [indices[free_names.index(str(name))] for name in selected]
    if not 1 <= len(indices) <= MAX_PARAMETERS:
        raise ValueError(
            f"plot_pairs draws 1 to {MAX_PARAMETERS} parameters; got {len(indices)}. "
            f"Pass a list as parameters, from: {choices}."
        )
    return indices


def _format_axis(ax: Any, direction: str, limits: _AxisRange, name: str | None) -> None:
    """Set the scale, limits and ticks of the "x" or "y" axis. It has labels only if `name` is given."""
    axis = getattr(ax, f"{direction}axis")
    ax.set(**{f"{direction}scale": "log" if limits.is_log else "linear"})
    ax.set(**{f"{direction}lim": limits.to_values(limits[:2])})
    axis.set_minor_locator(ticker.NullLocator())
    axis.set_major_locator(ticker.LogLocator(numticks=4) if limits.is_log else ticker.MaxNLocator(3))
    if name is None:
        axis.set_major_formatter(ticker.NullFormatter())
        return
    if not limits.is_log:  # the default formatter's offset text would overlap the next panel
        decimals = 3 - math.floor(math.log10(limits.high - limits.low))
        axis.set_major_formatter(lambda value, _: _format_tick(round(float(value), decimals) + 0.0))
    axis.set_tick_params(labelsize="x-small", labelrotation=45 if direction == "x" else 0)
    axis.set_label_text(escape_mathtext(textwrap.fill(name, _LABEL_WIDTH)), fontsize="small")


def _format_tick(value: float) -> str:
    return min(
        np.format_float_positional(value, trim="-"), np.format_float_scientific(value, trim="-"), key=len
    )
