"""Sums out one discrete scalar, such as a change point."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.validation.pymc_graph.conditional_tables import ConditionalTable, TabulatedBlock
from truecurve.validation.pymc_graph.graph_rewrites import convert_checks_to_switches, normalize_graph
from truecurve.validation.pymc_graph.model_graph import draw_prior_samples
from truecurve.validation.pymc_graph.search_region import PriorSearchRegion
from truecurve.validation.pymc_graph.structure import ModelStructure, join_theta_and_weights
from truecurve.validation.pymc_graph.two_stage import TwoStageEvaluator

MAX_VALUE_COUNT = 5000
_PRIOR_DRAW_COUNT, _PROBE_COUNT, _MARGIN = 200, 8, 20


@dataclass(frozen=True, eq=False)
class EnumeratedBlock(TabulatedBlock):
    """`support` holds consecutive integers. `is_truncated` says whether the prior goes on past each end."""

    support: Array
    is_truncated: Array

    method = "a sum"

    @classmethod
    def from_structure(cls, structure: ModelStructure, region: PriorSearchRegion) -> Self:
        """The range of the prior's draws, widened by as much again on each side where the prior allows."""
        model, (value,) = structure.model_graph.model, structure.block_variables
        variable = model.values_to_rvs[value]
        try:
            (draws,) = draw_prior_samples([variable], _PRIOR_DRAW_COUNT, 0)
        except NotImplementedError as error:
            raise ValueError(
                f"The values of {variable.name} cannot be listed, since its prior cannot be drawn from."
            ) from error
        if (span := int(np.ptp(draws)) + _MARGIN) > MAX_VALUE_COUNT:
            raise ValueError(
                f"{variable.name} has more than {MAX_VALUE_COUNT:,} values, which is too many to sum over."
            )
        candidates = np.arange(int(draws.min()) - span, int(draws.max()) + span + 1)
        (log_prior,) = normalize_graph([model.logp([variable])], structure.model_graph.point)
        scores = np.random.default_rng(0).standard_normal((_PROBE_COUNT, structure.theta_size))
        rows = join_theta_and_weights(
            region.map_normal_scores(scores) if scores.size else scores, candidates[:, None]
        )
        is_possible = np.isfinite(
            structure.build_function([convert_checks_to_switches(log_prior)])(rows)
        ).any(axis=(0, 2))
        return cls(
            structure,
            np.arange(candidates[is_possible][0], candidates[is_possible][-1] + 1),
            is_possible[[0, -1]],
        )

    @property
    def description(self) -> str:
        return f"Summed over {len(self.support):,} values"

    @property
    def cost(self) -> float:
        return 1 + len(self.support) * self._log_density.second_stage.cost

    @property
    def node_count(self) -> int:
        return len(self.support)

    def measure_error(self, theta: Array) -> Array:
        if (special.softmax(self._evaluate(theta), axis=1)[:, [0, -1]] * self.is_truncated).max() > 1e-6:
            name = self.structure.format_variables(self.structure.block_variables)
            raise ValueError(
                f"The posterior of {name} lies far in its prior's tail, beyond {self.support[0]} to {self.support[-1]}."
            )
        return np.zeros(len(theta))

    @cached_property
    def _log_density(self) -> TwoStageEvaluator:
        return TwoStageEvaluator.from_outputs(self.structure, [self.structure.logp])

    def _evaluate(self, theta: Array) -> Array:
        return np.asarray(
            np.fmax(self._log_density.evaluate(theta, self.support[:, None].astype(float))[..., 0], -np.inf)
        )

    def _integrate(self, theta: Array) -> Array:
        return np.asarray(special.logsumexp(self._evaluate(theta), axis=1))

    def _tabulate(self, theta: Array) -> ConditionalTable:
        cdf = np.pad(special.softmax(self._evaluate(theta), axis=1).cumsum(axis=1), ((0, 0), (1, 0)))
        return ConditionalTable(cdf[:, None], *np.zeros((2, len(theta), 1)))

    def _to_positions(self, table: ConditionalTable, values: Array, generator: np.random.Generator) -> Array:
        return np.asarray(values - self.support[0] + generator.random(values.shape))

    def _from_positions(self, table: ConditionalTable, positions: Array) -> Array:
        return np.asarray(self.support[0] + np.floor(positions))
