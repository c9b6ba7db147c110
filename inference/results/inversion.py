"""Inverse prediction: the values of x whose predictive interval contains the observed readings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arguments import validate_fraction
from truecurve.common.arrays import Array
from truecurve.common.report import Printable, Report, build_data_frame
from truecurve.inference.posterior.count_mixture import CountMixture
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.posterior.mixture import generate_golden_scores
from truecurve.inference.results.intervals import find_turning_points
from truecurve.inference.results.readout import resolve_sigma
from truecurve.models.data.columns import Column, as_numbers_in_unit
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.counts import CountLikelihood
from truecurve.models.likelihoods.distributions import GAUSSIAN

type Cdf = Callable[[Array], Array]

_ROOT_TOLERANCE = 2e-11  # relative to the width of a grid cell


@dataclass(frozen=True)
class Solution:
    """An estimate `x` and its interval.

    `outside` is true if the estimate lies beyond the data's range. `cut_off` is true if the interval
    extends past the search range, so the readings do not bound x on that side.
    """

    x: Any
    low: Any
    high: Any
    outside: bool
    cut_off: bool


@dataclass(frozen=True, eq=False, repr=False)
class Inversion(Printable):
    """Every solution, in order of x. There may be several, or none."""

    solutions: tuple[Solution, ...]
    probability: float
    reading: float
    name: str
    searched: str
    noise: str

    def build_report(self) -> Report:
        count = len(self.solutions)
        prefix = f"{count} solutions" if count > 1 else f"{count or 'No'} solution"
        title = f"{prefix} for a reading of {self.reading:.6g}, {self.searched}"
        percent = f"{100 * self.probability:g}%"
        headings = {"x": self.name, "low": f"{percent} low", "high": f"{percent} high"}
        headings |= {"outside": "outside data", "cut_off": "cut off"}
        table = build_data_frame(
            [(text, [getattr(row, key) for row in self.solutions]) for key, text in headings.items()]
        )
        return Report(title, (f"Noise assumed in each reading: {self.noise}.",), table if count else None)


def invert_readings(
    posterior: PosteriorDistribution, readings: Any, sigma: Any, probability: float, within: Any, **sizes: Any
) -> Inversion:
    """Find the set of x whose central predictive interval for the readings' average contains the observed one.

    The set has coverage `probability` for any true x.
    """
    tail = (1 - validate_fraction("probability", probability)) / 2
    values = as_numbers_in_unit("readings", readings, posterior.model.t_unit).values
    if not len(values):
        raise ValueError("readings is empty; give at least one.")
    posterior, (sigmas, noise) = posterior.compressed, resolve_sigma(posterior, sigma, len(values), **sizes)
    build_cdf = _build_mean_cdf if posterior.model.noise.distribution == GAUSSIAN else _build_median_cdf
    reading, cdf = (_build_total_cdf if posterior.model.noise.is_discrete else build_cdf)(
        posterior, values, sigmas
    )
    axis, (low, high), margin = posterior.model.axis, *_get_search_range(posterior, within)
    limits = axis.to_basis(np.array([low, high]))
    grid = _build_grid(posterior, *axis.from_basis(limits + margin * np.ptp(limits) * np.array([-1, 1])))
    cdf_values = np.concatenate([cdf(grid[block]) for block in posterior.list_chunks(len(grid))])
    lower, upper, estimates = (_find_roots(cdf, grid, cdf_values, level) for level in (tail, 1 - tail, 0.5))
    edges = sorted([grid[0], *lower, *upper, grid[-1]])
    solutions = []
    for start, end in pairwise(edges):
        interior = np.linspace(start, end, 19)[1:-1]
        distance = np.abs(cdf(interior) - 0.5)
        if end < low or start > high or np.median(distance) > 0.5 - tail:
            continue
        is_cut_off = bool(start == grid[0] or end == grid[-1])
        # A reading just beyond an extremum has no root, so its estimate is the closest point.
        candidates = [x for x in grid if start < x < end] or interior
        for x in [x for x in estimates if start <= x <= end] or [_find_closest(cdf, np.array(candidates))]:
            is_outside = bool(posterior.data.is_outside(np.array([x]))[0])
            estimate, first, last = axis.to_input_type(np.array([x, start, end])).tolist()
            solutions.append(Solution(estimate, first, last, is_outside, is_cut_off))
    searched = f"searched from {axis.format_value(low)} to {axis.format_value(high)}"
    return Inversion(tuple(solutions), probability, reading, axis.names[0], searched, noise)


def _build_mean_cdf(posterior: PosteriorDistribution, values: Array, sigmas: Array) -> tuple[float, Cdf]:
    """The readings' weighted mean, and its predictive CDF as a function of x."""
    noise, fractions = posterior.model.noise, sigmas**-2.0 / np.sum(sigmas**-2.0)
    mean = float(fractions @ values)
    weights = (
        _update_mixture_weights(posterior, (values - mean) / sigmas)
        if noise.is_uniform and not noise.parameters
        else posterior.mixture_weights
    )
    unique_sigmas, groups = np.unique(sigmas, return_inverse=True)

    def cdf(x: Array) -> Array:
        pairs = zip(unique_sigmas, np.bincount(groups, fractions**2), strict=True)
        variance = sum(
            square * posterior.compute_noise_scale(x, np.full(len(x), sigma)) ** 2 for sigma, square in pairs
        )
        variance = variance * (
            1 + noise.compute_replicate_correlation(posterior.values) * (1 / (fractions @ fractions) - 1)
        )
        mixture = posterior.compute_marginals("value", x).with_noise(np.sqrt(variance), GAUSSIAN)
        return replace(
            mixture.convolve_gaussian(posterior.compute_extrapolation_variance("value", x)), weights=weights
        ).compute_cdf(np.full(len(x), mean))

    return mean, cdf


def _build_total_cdf(posterior: PosteriorDistribution, counts: Array, sizes: Array) -> tuple[float, Cdf]:
    """The counts' rate, and the mid-p CDF of their total as a function of x."""
    noise = posterior.model.noise
    assert isinstance(noise, CountLikelihood)
    noise.check_rows(Rows(Column(counts), counts, covariates={noise.size_name: sizes}))
    values = noise.pool_values(sizes, posterior.values)

    def cdf(x: Array) -> Array:
        mixture = CountMixture.from_curves(
            noise, posterior.compute_marginals("value", x), np.full(len(x), sizes.sum()), values
        )
        mixture, total = (
            mixture.convolve_gaussian(posterior.compute_extrapolation_variance("value", x)),
            np.full(len(x), counts.sum()),
        )
        return np.asarray((mixture.compute_cdf(total) + mixture.compute_cdf(total - 1)) / 2)

    return float(counts.sum() / sizes.sum()), cdf


def _update_mixture_weights(posterior: PosteriorDistribution, deviations: Array) -> Array:
    """The mixture weights after updating β with the readings' standardized `deviations` from their mean."""
    squares, dof, betas = float(deviations @ deviations), len(deviations) - 1, posterior.values["beta"]
    if dof and special.chdtrc(dof, betas * squares) @ posterior.mixture_weights < 1e-6:
        raise ValueError(
            f"The sd of readings is {np.sqrt(squares / dof / (posterior.mixture_weights @ (1 / betas))):.3g} times "
            "the fit's noise sd, so they are not replicates at one x. Call invert() for each x separately."
        )
    return np.asarray(
        special.softmax(np.log(posterior.mixture_weights) + (dof * np.log(betas) - betas * squares) / 2)
    )


def _build_median_cdf(posterior: PosteriorDistribution, values: Array, sigmas: Array) -> tuple[float, Cdf]:
    """For heavy-tailed noise: the readings' median, and its simulated predictive CDF as a function of x."""
    median, indices = (
        float(np.median(values)),
        posterior.resample_components(max(len(posterior.mixture_weights), 8000)),
    )
    uniform = np.random.default_rng(0).random((len(indices), len(values)))
    errors = np.median(posterior.model.noise.distribution.compute_quantile(uniform) * sigmas, axis=1)

    def cdf(x: Array) -> Array:
        curve, scale = (
            posterior.compute_marginals("value", x).means,
            posterior.compute_noise_scale(x, np.ones(len(x))),
        )
        draws = curve[:, indices] + errors * scale[:, indices]
        if (variance := posterior.compute_extrapolation_variance("value", x)) is not None:
            draws += np.sqrt(variance[:, indices]) * generate_golden_scores(len(indices))
        return np.asarray(np.mean(draws <= median, axis=1))

    return median, cdf


def _get_search_range(posterior: PosteriorDistribution, within: Any) -> tuple[tuple[float, float], float]:
    """The search range, and the margin by which an interval may exceed it, as a fraction of its width."""
    if within is None:
        low, high = float(posterior.data.low), float(posterior.data.high)
        if low == high:
            raise ValueError(
                "x is constant in the data, so there is no range to search. Give within=(low, high)."
            )
        # A user's function, such as a logarithm, may not be defined beyond the data.
        has_user_function = any(not part.allows_extrapolation for part in posterior.model.basis.parts)
        return (low, high), 0.0 if has_user_function else 0.5
    limits = posterior.model.axis.parse_x(within)
    if len(limits) != 2 or not limits[0] < limits[1]:
        raise ValueError(f"within must be a pair (low, high) with low < high; got {within!r}.")
    return (float(limits[0]), float(limits[1])), 0.0


def _build_grid(posterior: PosteriorDistribution, low: float, high: float) -> Array:
    """A uniform grid plus the curve's turning points, so that the curve is monotone in each cell."""
    grid = posterior.model.axis.build_grid(low, high, 20_001)
    return np.union1d(grid[::100], find_turning_points(posterior, grid))


def _find_roots(cdf: Cdf, grid: Array, cdf_values: Array, level: float) -> list[float]:
    from scipy.optimize import brentq

    @cache
    def compute_residual(x: float) -> float:
        return float(cdf(np.array([x]))[0] - level)

    is_above = cdf_values > level
    cells = [(grid[i], grid[i + 1]) for i in np.flatnonzero(is_above[:-1] != is_above[1:])]
    # A root on a grid point can change sides with rounding.
    return [
        brentq(compute_residual, *cell, xtol=_ROOT_TOLERANCE * (cell[1] - cell[0]))
        if compute_residual(cell[0]) * compute_residual(cell[1]) < 0
        else min(cell, key=lambda x: abs(compute_residual(x)))
        for cell in cells
    ]


def _find_closest(cdf: Cdf, points: Array) -> float:
    return float(points[np.argmin(np.abs(cdf(points) - 0.5))])
