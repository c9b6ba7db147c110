"""The posterior of a model with a tabulated block: a discrete scalar, or effects that are independent given θ."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.integrator import integrate
from truecurve.inference.integration.marginal import BATCH_COUNT
from truecurve.inference.integration.result import MAX_USABLE_ERROR, PosteriorIntegral
from truecurve.inference.latent.quadrature import IntegralQuadrature
from truecurve.validation.pymc_graph.conditional_tables import TabulatedBlock
from truecurve.validation.pymc_graph.graph_rewrites import find_dependents
from truecurve.validation.pymc_graph.model_graph import Quantity, collect_labels
from truecurve.validation.pymc_graph.search_region import PriorSearchRegion
from truecurve.validation.pymc_graph.structure import ModelStructure, join_theta_and_weights
from truecurve.validation.pymc_graph.summary import summarize_rows
from truecurve.validation.pymc_graph.theta_integral import ThetaIntegralPosterior, add_missed_modes
from truecurve.validation.pymc_graph.verification import verify_rows
from truecurve.validation.scores.integral import GaussianBlockScores, score_integral
from truecurve.validation.scores.scores import ScoreGroup, Scores

_TARGET_ERROR, _MAX_RULE_ERROR = 0.007, 0.004
_CHECK_POINT_COUNT = 12
_MIN_NODE_COUNT, _SAMPLE_SIZE, _MAX_ELEMENTS = 2048, 2**17, 2**24
_MOMENT_SAMPLE_SIZE = 2**14


@dataclass(frozen=True, eq=False)
class TabulatedSummarizer:
    block: TabulatedBlock
    integral: PosteriorIntegral

    @property
    def structure(self) -> ModelStructure:
        return self.block.structure

    def depends_on_block(self, quantity: Quantity) -> bool:
        return quantity.graph in find_dependents([quantity.graph], self.structure.block_variables)

    def draw_rows(self, count: int, generator: np.random.Generator) -> Array:
        theta = generator.choice(self.integral.points, count, p=self.integral.weights)
        return np.hstack(
            [
                theta,
                self.block.draw_values(theta, generator.random((count, 1, self.structure.block_size)))[:, 0],
            ]
        )

    def summarize_quantity(self, quantity: Quantity, levels: Array) -> Array:
        integral = self.integral
        if self.depends_on_block(quantity):
            rows, weights, batches = self._sample
        else:
            rows, weights, batches = (
                np.pad(integral.points, ((0, 0), (0, self.structure.block_size))),
                integral.weights,
                integral.batch_indices,
            )
        table = summarize_rows(self.structure, quantity, rows, weights, batches, levels)
        if quantity.graph.dtype.startswith("int"):
            table[:, 2:] = np.rint(table[:, 2:])
        return table

    def draw_stratified_rows(self, theta: Array, size: int) -> Array:
        """About `size` rows, as (point, sample, column). Each element's quantile levels are evenly spread at each θ."""
        generator, shape = (
            np.random.default_rng(0),
            (len(theta), max(size // len(theta), 1), self.structure.block_size),
        )
        levels = generator.permuted(
            (np.arange(shape[1])[:, None] + generator.random(shape)) / shape[1], axis=1
        )
        return join_theta_and_weights(theta, self.block.draw_values(theta, levels))

    @cached_property
    def _sample(self) -> tuple[Array, Array, Array]:
        """Rows, weights and batch indices, at the fewest of the integral's batches that resolve θ."""
        integral = self.integral
        is_used = integral.batch_indices < np.ceil(
            BATCH_COUNT * _MIN_NODE_COUNT * integral.weights @ integral.weights
        )
        rows = self.draw_stratified_rows(
            integral.points[is_used], min(_SAMPLE_SIZE, _MAX_ELEMENTS // self.structure.block_size)
        )
        weights = integral.weights[is_used].repeat(rows.shape[1])
        return (
            np.concatenate(rows),
            weights / weights.sum(),
            np.random.default_rng(0).integers(BATCH_COUNT, size=len(weights)),
        )


class TabulatedPosterior(ThetaIntegralPosterior):
    """Each element of the block is scored by its conditional CDF, given each draw's θ."""

    def __init__(self, summarizer: TabulatedSummarizer, density: Density) -> None:
        parameters = summarizer.structure.model_graph.parameters
        super().__init__(
            summarizer,
            density,
            [each for each in parameters if not summarizer.depends_on_block(each)],
            is_block_gaussian=False,
        )
        self._block, structure = summarizer.block, summarizer.structure
        variables = structure.format_variables(structure.block_variables)
        self.method = f"an integral, with {self._block.method} over {variables}"
        reported = [each for each in parameters if summarizer.depends_on_block(each)]
        if len(labels := collect_labels(reported)) == structure.block_size:
            graphs = [each.graph for each in reported]
        else:
            labels, graphs = (
                structure.model_graph.label_values(structure.block_variables),
                structure.block_variables,
            )
        self._block_labels, self._block_function = labels, structure.build_function(graphs)
        nodes, weights = summarizer.integral.compressed_rule
        values = self._block_function(summarizer.draw_stratified_rows(nodes, _MOMENT_SAMPLE_SIZE))
        self._block_mean = weights @ values.mean(axis=1)
        self._block_sd = np.sqrt(weights @ np.mean((values - self._block_mean) ** 2, axis=1)) + 1e-300
        # A discrete value may be all but certain.
        self.constant_columns += tuple(
            index
            for index, label in enumerate(self.labels)
            if label in labels and graphs[0].dtype.startswith("int")
        )

    @classmethod
    def from_block(
        cls,
        block: TabulatedBlock,
        region: PriorSearchRegion,
        starts: Any,
        progress: bool,
        can_refine: bool = True,
    ) -> TabulatedPosterior:
        structure = block.structure

        def integrate_theta(
            added_modes: Array,
        ) -> tuple[tuple[Density, PosteriorIntegral], Density, PosteriorIntegral]:
            names = structure.model_graph.label_values(structure.theta_variables)
            density = Density(
                names, block.compute_log_density, region.map_normal_scores, added_modes, block.cost
            )
            integral = (
                integrate(density, progress=progress, target_error=_TARGET_ERROR)
                if names
                else IntegralQuadrature.from_density(density).integral
            )
            return (density, integral), density, integral

        (density, integral), generator = (
            add_missed_modes(structure, integrate_theta, starts),
            np.random.default_rng(0),
        )
        rows = TabulatedSummarizer(block, integral).draw_rows(_CHECK_POINT_COUNT, generator)
        errors = block.measure_error(rows[:, : structure.theta_size])
        if can_refine and _MAX_RULE_ERROR < errors.std() < MAX_USABLE_ERROR:
            return cls.from_block(block.refine(), region, starts, progress, can_refine=False)
        if not (error := float(np.hypot(integral.error, errors.std()))) <= MAX_USABLE_ERROR:
            raise ValueError(
                f"The conditional of {structure.format_variables(structure.block_variables)} has jumps, bounds "
                "or separate modes, so it cannot be integrated on a grid."
            )
        verify_rows(structure, rows)
        return cls(
            TabulatedSummarizer(
                block,
                replace(integral, error=error, log_evidence=integral.log_evidence - float(errors.mean())),
            ),
            density,
        )

    @np.errstate(all="ignore")
    def score_draws(self, draws: Array) -> Scores:
        rows, size = self._structure.convert_draws(draws), self._structure.theta_size
        scores = self._block.to_normal_scores(*np.split(np.concatenate(rows), [size], axis=1)).T.reshape(
            -1, *draws.shape[:2]
        )
        values, labels = np.moveaxis(self._block_function(rows), -1, 0), self._block_labels
        group = ScoreGroup(labels, ("",) * len(labels), scores, values, self._block_mean, self._block_sd)
        if not size:
            return Scores(scores, 0.0, {"parameters": group}, error=self.error)
        theta = rows[..., :size]
        return score_integral(
            self._integral,
            theta,
            {"parameters": self._theta_quantities.evaluate_draws(theta)},
            GaussianBlockScores(scores, group),
        )

    def _describe_block(self) -> str:
        return self._block.description
