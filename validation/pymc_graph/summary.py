"""The marginal posterior of each of a model's quantities, as rows of a table."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.inference.integration.marginal import BATCH_COUNT, Marginal
from truecurve.inference.integration.result import MAX_NONFINITE_MASS, PosteriorIntegral
from truecurve.inference.posterior.gaussian_mixture import GaussianMixture, get_integral
from truecurve.inference.posterior.mixture import Mixture
from truecurve.validation.pymc_graph.latent_model import GraphLatentModel
from truecurve.validation.pymc_graph.model_graph import Quantity
from truecurve.validation.pymc_graph.moments import ConditionalMoments, compute_mixture_moments
from truecurve.validation.pymc_graph.structure import ModelStructure
from truecurve.validation.pymc_graph.two_stage import TwoStageEvaluator

PROBE_POINT_COUNT = 3  # values of θ, to detect the sparsity pattern
MAX_THETA_VARIANCE_FRACTION = 0.5  # with more variance from θ, a mixture over few nodes is not smooth
SIMULATION_SIZE = 2**17  # for a Monte Carlo error below 0.01 sd
MAX_ARRAY_ELEMENTS = 2**24


class Summarizer(Protocol):
    """What a `ModelPosterior` needs of its computation."""

    @property
    def structure(self) -> ModelStructure: ...

    @property
    def integral(self) -> PosteriorIntegral: ...

    def summarize_quantity(self, quantity: Quantity, levels: Array) -> Array:
        """Return a row for each element of `quantity`: its mean, its sd and its quantiles at `levels`."""

    def draw_rows(self, count: int, generator: np.random.Generator) -> Array:
        """Independent draws, as rows of θ followed by w."""


@dataclass(frozen=True, eq=False)
class MarginalSummarizer:
    """Computes marginal summaries of the quantities of a model whose posterior is `mixture`."""

    mixture: GaussianMixture[GraphLatentModel]

    @property
    def structure(self) -> ModelStructure:
        return self.mixture.latent.structure

    @property
    def integral(self) -> PosteriorIntegral:
        return get_integral(self.mixture)

    def draw_rows(self, count: int, generator: np.random.Generator) -> Array:
        theta, latent = (
            generator.choice(self.integral.points, count, p=self.integral.weights),
            self.mixture.latent,
        )
        scores = generator.standard_normal((count, 1, self.structure.block_size))
        blocks = [
            latent.sample_block(theta[chunk], scores[chunk])[:, 0]
            for chunk in iter_chunks(count, max(latent.batch_size, len(theta) * (not theta.size)))
        ]
        return np.hstack([theta, np.concatenate(blocks)])

    def build_moments(self, quantities: list[Quantity]) -> ConditionalMoments:
        thetas = np.random.default_rng(0).choice(
            self.integral.points, PROBE_POINT_COUNT, p=self.integral.weights
        )
        return ConditionalMoments.from_quantities(self.mixture.latent, quantities, thetas)

    def summarize_quantity(self, quantity: Quantity, levels: Array) -> Array:
        degree = self.structure.compute_block_degrees((quantity,))[0]
        if degree == 1:
            return self._summarize_linear(quantity, levels)
        evaluator = TwoStageEvaluator.from_outputs(self.structure, [quantity.graph])
        rows = self._simulate_rows(
            evaluator, np.arange(evaluator.second_stage.output_size), levels, is_fixed=degree == 0
        )
        if degree == 0:
            points, weights = self.integral.grid_rule or self.mixture.quadrature.fine_rule
            values = evaluator.evaluate(points, np.zeros((1, self.structure.block_size)))[:, 0]
            moments = np.column_stack(compute_mixture_moments(values, np.zeros(1), weights))
            rows[:, :2] = np.where(np.isfinite(moments), moments, rows[:, :2])
        return rows

    def _summarize_linear(self, quantity: Quantity, levels: Array) -> Array:
        moments, (points, weights) = (
            self.build_moments([quantity]),
            self.integral.grid_rule or self.integral.compressed_rule,
        )
        means, sds = moments.evaluate(points)
        mean, sd = compute_mixture_moments(means, sds, weights)
        mixture = Mixture(weights, means.T, sds.T**2)
        rows = np.column_stack([mean, sd, *map(mixture.compute_quantile, levels)])
        nonsmooth = np.flatnonzero(weights @ (means - mean) ** 2 > MAX_THETA_VARIANCE_FRACTION * sd**2)
        rows[nonsmooth, 2:] = self._simulate_rows(moments.evaluator, nonsmooth, levels, is_fixed=False)[:, 2:]
        return rows

    def _simulate_rows(
        self, evaluator: TwoStageEvaluator, columns: Array, levels: Array, *, is_fixed: bool
    ) -> Array:
        """Summarize values at the integral's points, with independent draws of the block unless `is_fixed`."""
        repeats = 1 if is_fixed else -(-SIMULATION_SIZE // len(self.integral.batch_indices))
        weights = np.repeat(self.integral.weights / repeats, repeats)
        batches = ((self.integral.batch_indices[:, None] + np.arange(repeats)) % BATCH_COUNT).ravel()
        rows = np.empty((len(columns), 2 + len(levels)))
        for chunk in iter_chunks(len(columns), MAX_ARRAY_ELEMENTS // len(weights)):
            values = self._simulate_values(evaluator, columns[chunk], repeats, is_fixed)
            rows[chunk] = [_summarize_values(column.ravel(), weights, batches, levels) for column in values]
        return rows

    def _simulate_values(
        self, evaluator: TwoStageEvaluator, columns: Array, repeats: int, is_fixed: bool
    ) -> Array:
        """Return the simulated values as (column, point, repeat)."""
        points, size, generator = self.integral.points, self.structure.block_size, np.random.default_rng(0)
        values = np.empty((len(columns), len(points), repeats))
        chunk_size = MAX_ARRAY_ELEMENTS // 16 // max(size, evaluator.second_stage.output_size)
        for chunk in iter_chunks(repeats, chunk_size):
            for rows in iter_chunks(len(points), min(self.mixture.latent.batch_size, chunk_size // repeats)):
                shape = *values[0, rows, chunk].shape, size
                draws = (
                    np.zeros(shape)
                    if is_fixed
                    else self.mixture.latent.sample_block(points[rows], generator.standard_normal(shape))
                )
                values[:, rows, chunk] = evaluator.evaluate(points[rows], draws)[..., columns].transpose(
                    2, 0, 1
                )
        return values


def summarize_rows(
    structure: ModelStructure, quantity: Quantity, rows: Array, weights: Array, batches: Array, levels: Array
) -> Array:
    """As `summarize_quantity`, from weighted `rows` of θ followed by w."""
    function = structure.build_function([quantity.graph])
    parts = list(iter_chunks(len(rows), MAX_ARRAY_ELEMENTS // function.output_size))
    return np.array(
        [
            _summarize_values(column, weights, batches, levels)
            for chunk in iter_chunks(function.output_size, MAX_ARRAY_ELEMENTS // len(rows))
            for column in np.vstack([function(rows[part])[:, chunk] for part in parts]).T
        ]
    )


def _summarize_values(values: Array, weights: Array, batches: Array, levels: Array) -> Array:
    """Return the mean, sd and quantiles; NaN if non-finite `values` exceed MAX_NONFINITE_MASS."""
    is_finite = np.isfinite(values)
    if weights[~is_finite].sum() > MAX_NONFINITE_MASS:
        return np.full(2 + len(levels), np.nan)
    marginal = Marginal.from_weighted_values(
        values[is_finite], weights[is_finite] / weights[is_finite].sum(), batches[is_finite]
    )
    return np.array([marginal.mean, marginal.sd, *marginal.quantile(levels)])
