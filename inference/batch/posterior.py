"""Posterior summaries of many curves at once, on one small grid about each least-squares optimum.

Where a curve explains far more than the noise, the default prior of the weights is flat on the scale of the
posterior. The nonlinear parameters φ then have the density p(φ) RSS(φ)^(-ν/2), and β | φ is Gamma(ν/2, RSS/2).
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import special

from truecurve.common.arrays import Array, iter_chunks
from truecurve.inference.batch.least_squares import BatchOptima, ScaledCurves
from truecurve.inference.batch.summaries import BatchSummarizer
from truecurve.inference.integration.grid_quantiles import compute_grid_quantiles
from truecurve.inference.integration.normal_scores import draw_even_scores
from truecurve.inference.integration.sample import TAIL_QUANTILE_SENSITIVITY
from truecurve.inference.results.parameters import build_summary_rows
from truecurve.models.priors.level import compute_default_level_dof

MAX_BATCH_DIMENSION = 2
MAX_BATCH_ERROR = 0.008
_SINH_SCALE = 4.0
_GRIDS = {
    1: ((14, 0.5), (36, 0.25)),
    2: ((8, 0.6), (11, 0.6), (20, 0.4), (34, 0.3)),
}  # radii and steps, tried in turn
_FLAT_PRIOR_ERROR = 0.03  # over the signal-to-noise ratio: the bias of the flat limit, in sds
_LINEARIZATION_ERROR = 0.5  # the same for a derived quantity that is not affine in the weights
_GAMMA_ERROR = 0.02  # over the degrees of freedom: that of the rule for β
_NOISE_SCORES, _NOISE_WEIGHTS = np.polynomial.hermite_e.hermegauss(3)
_PRIOR_POINT_COUNTS = {1: 32, 2: 256}
_OUTER_MASS_SENSITIVITY = 2 * TAIL_QUANTILE_SENSITIVITY  # since few draws estimate that mass
_MIN_NODE_MASS = 1e-7
_CHUNK_NODES = 16384


class _Grid(NamedTuple):
    """The first axis is the curve's. `masses` has the grid's axes, and the others one axis of nodes."""

    parameters: Array
    roots: Array
    rss: Array
    dof: Array
    masses: Array
    log_totals: Array


class _PriorScan(NamedTuple):
    """Draws of the prior, as (curve, draw). They find a plateau beyond a grid, such as a midpoint past the last x."""

    distances: Array  # from the optimum, in sds
    log_likelihoods: Array

    def compute_log_outer_mass(self, indices: Array, radius: float) -> Array:
        outer = np.where(self.distances[indices] > radius, self.log_likelihoods[indices], -np.inf)
        return np.asarray(np.logaddexp.reduce(outer, axis=1) - np.log(outer.shape[1]))


@dataclass(frozen=True, eq=False)
class BatchIntegrator(BatchSummarizer):
    """For a model with nonlinear terms, the default priors, and no penalized weights."""

    @np.errstate(all="ignore")
    def summarize(self, curves: ScaledCurves, optima: BatchOptima) -> tuple[Array, Array]:
        """A curve gets a larger grid while its error exceeds MAX_BATCH_ERROR."""
        dimension, count = len(self.model.curve_parameters), len(curves.t)
        table, errors = np.empty((count, len(self.names), 4)), np.full(count, np.inf)
        pending = np.flatnonzero(self._estimate_bias(curves, optima) < MAX_BATCH_ERROR / 2)
        for block in iter_chunks(len(pending), _CHUNK_NODES // _PRIOR_POINT_COUNTS[dimension]):
            indices = pending[block]
            table[indices], errors[indices] = self._summarize_block(
                curves.select(indices), optima.select(indices)
            )
        return table, errors

    def _summarize_block(self, curves: ScaledCurves, optima: BatchOptima) -> tuple[Array, Array]:
        dimension, count = len(self.model.curve_parameters), len(curves.t)
        table, errors = np.empty((count, len(self.names), 4)), np.full(count, np.inf)
        scan, biases = self._scan_prior(curves, optima), self._estimate_bias(curves, optima)
        for radius, step in _GRIDS[dimension]:
            axis = _SINH_SCALE * np.sinh(np.arange(-radius, radius + 1) * step / _SINH_SCALE)
            pending = np.flatnonzero(~(errors < MAX_BATCH_ERROR))
            for chunk in iter_chunks(len(pending), _CHUNK_NODES // len(axis) ** dimension):
                indices = pending[chunk]
                grid = self._build_grid(curves.select(indices), optima.select(indices), axis)
                outer_masses = np.exp(scan.compute_log_outer_mass(indices, axis[-1]) - grid.log_totals)
                grid_errors = (
                    biases[indices]
                    + _estimate_grid_error(grid.masses)
                    + _OUTER_MASS_SENSITIVITY * outer_masses
                )
                if (is_close := grid_errors < MAX_BATCH_ERROR).any():
                    grid, indices = _Grid(*(array[is_close] for array in grid)), indices[is_close]
                    table[indices], errors[indices] = self._summarize_grid(grid, optima.parameters[indices])
                    errors[indices] += grid_errors[is_close]
        return table, errors

    def _get_dof(self, curves: ScaledCurves, optima: BatchOptima) -> Array:
        """ν, which allows for the prior of the noise sd."""
        dof = curves.row_counts - self.model.design.size
        return np.asarray(
            dof
            + compute_default_level_dof(
                np.sqrt(optima.rss / dof / (optima.total_squares / curves.row_counts))
            )
        )

    def _estimate_bias(self, curves: ScaledCurves, optima: BatchOptima) -> Array:
        dof, has_level = curves.row_counts - optima.parameters.shape[1], self.model.noise.has_level
        ratios = np.sqrt((optima.total_squares - optima.rss) / (optima.rss / dof if has_level else 1))
        is_affine = all(
            source.is_affine or not source.uses_weights for source in self.quantities.by_name.values()
        )
        return np.asarray(
            (_FLAT_PRIOR_ERROR if is_affine else _LINEARIZATION_ERROR) / ratios
            + has_level * _GAMMA_ERROR / dof
        )

    def _get_steps(self, curves: ScaledCurves, optima: BatchOptima) -> Array:
        """The change of the parameters per sd along each axis of the grid, as (curve, parameter, axis).

        The roots are upper triangular, so their last columns move φ and, to first order, the weights with it.
        """
        roots = optima.roots[..., self.model.design.size :]
        variances = optima.rss / (self._get_dof(curves, optima) - roots.shape[-1])
        return np.asarray(roots * np.sqrt(variances)[:, None, None] if self.model.noise.has_level else roots)

    def _build_grid(self, curves: ScaledCurves, optima: BatchOptima, axis: Array) -> _Grid:
        size, dof, steps = (
            self.model.design.size,
            self._get_dof(curves, optima)[:, None],
            self._get_steps(curves, optima),
        )
        axes = [axis] * steps.shape[-1]
        scores = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        parameters = optima.parameters[:, None] + scores @ steps.mT
        parameters[..., :size], roots, rss = self.solver.solve_weights(curves, parameters)
        volumes = reduce(np.multiply.outer, map(np.gradient, axes))
        log_masses = self.model.space.compute_log_prior(parameters[..., size:]) + np.log(volumes).ravel()
        log_masses = np.fmax(log_masses + self._to_log_likelihood(rss, dof), -np.inf)
        masses = special.softmax(log_masses, axis=1)
        log_totals = (log_masses.max(axis=1) - np.log(masses.max(axis=1))) + np.linalg.slogdet(
            steps[:, size:]
        ).logabsdet
        return _Grid(parameters, roots, rss, dof, masses.reshape(-1, *volumes.shape), log_totals)

    def _summarize_grid(self, grid: _Grid, optima: Array) -> tuple[Array, Array]:
        masses, count = grid.masses.reshape(grid.rss.shape), len(optima)
        quantiles, errors = self._compute_quantiles(grid, optima)
        noise = build_summary_rows(self._compute_noise_quantiles(masses, grid.dof / grid.rss, grid.dof))
        table = build_summary_rows(quantiles.reshape(len(self.levels), -1)).reshape(count, -1, 4)
        return self.insert_noise(table, noise), errors

    def _to_log_likelihood(self, rss: Array, dof: Array) -> Array:
        return np.asarray(-(dof * np.log(rss) if self.model.noise.has_level else rss) / 2)

    def _scan_prior(self, curves: ScaledCurves, optima: BatchOptima) -> _PriorScan:
        size, dof = self.model.design.size, self._get_dof(curves, optima)[:, None]
        parameters = optima.parameters[:, None].repeat(len(self._prior_points), axis=1)
        parameters[..., size:] = self._prior_points
        inverses = np.linalg.inv(self._get_steps(curves, optima)[:, size:])
        scores = (self._prior_points - optima.parameters[:, None, size:]) @ inverses.mT
        log_likelihoods = self._to_log_likelihood(self.solver.solve_weights(curves, parameters)[2], dof)
        return _PriorScan(np.abs(scores).max(axis=2), np.fmax(log_likelihoods, -np.inf))

    @cached_property
    def _prior_points(self) -> Array:
        priors = [parameter.prior for parameter in self.model.curve_parameters.values()]
        levels = special.ndtr(draw_even_scores(_PRIOR_POINT_COUNTS[len(priors)], len(priors)))
        columns = (
            prior.unconstrain(prior.compute_quantile(column))
            for prior, column in zip(priors, levels.T, strict=True)
        )
        return self.solver.projection.sort_terms(np.column_stack(list(columns)))

    def _compute_quantiles(self, grid: _Grid, optima: Array) -> tuple[Array, Array]:
        """As (level, curve, quantity), and each curve's largest error."""
        parameters, roots, rss, dof, masses, _ = grid
        size, origin, has_level = (
            self.model.design.size,
            self.evaluate(optima)[:, None],
            self.model.noise.has_level,
        )
        means, shape = self.evaluate(parameters, origin), masses.shape
        scales = np.sqrt(rss / dof) if has_level else np.ones(rss.shape)
        steps = np.pad(
            np.moveaxis(roots, -1, 0) * scales[..., None],
            ((0, 0), (0, 0), (0, 0), (0, parameters.shape[-1] - size)),
        )
        variances = sum(
            ((self.evaluate(parameters + 0.01 * step, origin) - means) ** 2 * 1e4 for step in steps),
            np.zeros(means.shape),
        )
        factors, weights = np.ones((len(masses), 1)), np.ones(1)
        if has_level:  # Wilson and Hilferty's cube maps normal scores to β
            factors, weights = (
                (1 - 2 / (9 * dof) + _NOISE_SCORES * np.sqrt(2 / (9 * dof))) ** -3.0,
                _NOISE_WEIGHTS / _NOISE_WEIGHTS.sum(),
            )
        quantiles, errors = np.empty((len(self.levels), len(masses), means.shape[-1])), np.zeros(len(masses))
        for index in range(means.shape[-1]):
            values, spreads = means[..., index].reshape(shape), variances[..., index].reshape(shape)
            if spreads.any():
                spreads = spreads[..., None] * np.expand_dims(factors, tuple(range(1, len(shape))))
                result = compute_grid_quantiles(
                    masses[..., None] * weights, values[..., None], spreads, self.levels
                )
            else:
                result = compute_grid_quantiles(masses, values, None, self.levels)
            quantiles[..., index], errors = result.quantiles, np.maximum(errors, result.errors)
        return quantiles, errors

    def _compute_noise_quantiles(self, masses: Array, betas: Array, dof: Array) -> Array:
        """Those of the Gamma distribution with the mean and the variance of β, corrected by one step."""
        betas, levels = np.where(masses > 0, betas, 0), self.levels[:, None]
        mean = np.vecdot(masses, betas)
        shapes = 1 / (np.vecdot(masses, betas**2) * (1 + 2 / dof[:, 0]) / mean**2 - 1)
        first = special.gammainccinv(shapes, levels) * mean / shapes
        has_mass = (masses > _MIN_NODE_MASS).any(axis=0)
        tails = special.gammaincc(dof / 2, first[..., None] * dof / 2 / betas[:, has_mass])
        corrected = special.ndtr(
            2 * special.ndtri(levels) - special.ndtri(np.vecdot(tails, masses[:, has_mass]))
        )
        return np.asarray((special.gammainccinv(shapes, corrected) * mean / shapes) ** -0.5)


def _estimate_grid_error(masses: Array) -> Array:
    """From the mass at the edges, and from the change in the total when every second node is dropped."""
    axes = tuple(range(1, masses.ndim))
    edge_masses = 1 - masses[:, *[slice(1, -1)] * len(axes)].sum(axes)
    change = 2 ** len(axes) * masses[:, *[slice(None, None, 2)] * len(axes)].sum(axes) - 1
    return np.asarray(TAIL_QUANTILE_SENSITIVITY * edge_masses + 4 * change**2)
