"""The result of a global fit, behind one interface for posteriors and point estimates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.inference.groups.residuals import check_pooled_residuals
from truecurve.inference.groups.samples import GroupSamples
from truecurve.inference.integration.marginal import BATCH_COUNT, COARSE_SCORES, Marginal
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.results.parameters import MAX_INVALID_MASS, build_summary_rows
from truecurve.models.groups.model import GroupedModel
from truecurve.models.groups.quantities import GroupQuantities

type JointFunction = Callable[[Array], Array]  # from points (group, sample, entry) to a value for each sample

_PLOT_COUNT = 2048


@dataclass(frozen=True, eq=False)
class GroupedDistribution(ABC):
    grouped: GroupedModel

    @cached_property
    def quantities(self) -> GroupQuantities:
        return GroupQuantities(self.grouped)

    @abstractmethod
    def compute_quantiles(self, probabilities: Array) -> Array:
        """As (group, quantity, probability)."""

    @abstractmethod
    def summarize(self, levels: Array) -> Array:
        """As (group, quantity, column), with the columns of a summary."""

    @abstractmethod
    def summarize_function(self, function: JointFunction, indices: Sequence[int], levels: Array) -> Array:
        """The row of a summary, for a function of the groups at `indices`."""

    @abstractmethod
    def select_group(self, index: int, is_rough: bool = False) -> PosteriorDistribution:
        """A rough result is good enough to plot."""

    def check_residuals(self) -> list[str]:
        """What the rows of all the groups contradict. It takes a posterior."""
        return []


class JointSample(NamedTuple):
    """`points` is (group, sample, entry)."""

    points: Array
    weights: Array
    batch_indices: Array

    def compute_marginal(self, values: Array) -> Marginal:
        is_finite = np.isfinite(values)
        if (invalid_mass := self.weights[~is_finite].sum()) > MAX_INVALID_MASS:
            raise ValueError(
                f"The function is missing or infinite on {100 * invalid_mass:.2g}% of the posterior."
            )
        return Marginal.from_weighted_values(
            values[is_finite], self.weights[is_finite] / (1 - invalid_mass), self.batch_indices[is_finite]
        )


@dataclass(frozen=True, eq=False)
class GroupedPosterior(GroupedDistribution):
    """A posterior that can be sampled."""

    @property
    @abstractmethod
    def knots(self) -> Array:
        """The quantiles at COARSE_SCORES, as (group, quantity, score)."""

    @abstractmethod
    def draw_joint_sample(self, indices: Sequence[int], is_rough: bool = False) -> JointSample:
        """Of the groups at `indices`. A rough one is good enough to plot."""

    @abstractmethod
    def draw_point(self) -> Array:
        """One draw, as (group, entry)."""

    def check_residuals(self) -> list[str]:
        return check_pooled_residuals(self.grouped, self.draw_point())

    def compute_quantiles(self, probabilities: Array) -> Array:
        positions = np.interp(special.ndtri(probabilities), COARSE_SCORES, np.arange(len(COARSE_SCORES)))
        indices = np.minimum(positions.astype(int), len(COARSE_SCORES) - 2)
        return np.asarray(
            self.knots[..., indices] + np.diff(self.knots)[..., indices] * (positions - indices)
        )

    def summarize(self, levels: Array) -> Array:
        quantiles = self.compute_quantiles(levels)
        return build_summary_rows(np.concatenate(quantiles).T).reshape(*quantiles.shape[:2], -1)

    def summarize_function(self, function: JointFunction, indices: Sequence[int], levels: Array) -> Array:
        sample = self.draw_joint_sample(indices)
        return build_summary_rows(sample.compute_marginal(function(sample.points)).quantile(levels)[:, None])

    def select_group(self, index: int, is_rough: bool = False) -> GroupSamples:
        (points,), weights, batch_indices = self.draw_joint_sample([index], is_rough)
        if is_rough:
            indices = np.random.default_rng(0).choice(len(weights), _PLOT_COUNT, p=weights)
            points, weights, batch_indices = (
                points[indices],
                np.full(_PLOT_COUNT, 1 / _PLOT_COUNT),
                batch_indices[indices],
            )
        grouped = self.grouped
        c, theta = grouped.to_term_weights(points), points[:, grouped.weight_count :]
        return GroupSamples.from_points(grouped.summarize_group(index), c, theta, weights, batch_indices)


def tabulate_marginals(sample: JointSample, rows: Array) -> tuple[Array, Array]:
    """Each of `rows`' quantiles at COARSE_SCORES, and its error."""
    marginals = [sample.compute_marginal(row) for row in rows]
    knots = np.reshape(
        [each.quantile(special.ndtr(COARSE_SCORES)) for each in marginals], (len(rows), len(COARSE_SCORES))
    )
    return knots, np.array([each.error for each in marginals])


@stored("GroupedDraws", "grouped", "shared", "local")
@dataclass(frozen=True, eq=False)
class GroupedDraws(GroupedPosterior):
    """MCMC draws of the shared entries, as (chain, draw, entry), and of the others, as (group, chain, draw, entry)."""

    shared: Array
    local: Array

    @cached_property
    def knots(self) -> Array:
        samples = (self.draw_joint_sample([index]) for index in range(len(self.grouped)))
        probabilities = special.ndtr(COARSE_SCORES)
        return np.array(
            [
                np.quantile(self.quantities.evaluate(sample.points[0]), probabilities, axis=1).T
                for sample in samples
            ]
        )

    def draw_point(self) -> Array:
        points, is_shared = np.empty((len(self.grouped), len(self.grouped.names))), self.grouped.is_shared
        points[:, is_shared], points[:, ~is_shared] = self.shared[0, -1], self.local[:, 0, -1]
        return points

    def draw_joint_sample(self, indices: Sequence[int], is_rough: bool = False) -> JointSample:
        is_shared, count = self.grouped.is_shared, self.shared.shape[0] * self.shared.shape[1]
        points = np.empty((len(indices), *self.shared.shape[:2], len(is_shared)))
        points[..., is_shared], points[..., ~is_shared] = self.shared, self.local[list(indices)]
        return JointSample(
            points.reshape(len(indices), count, -1),
            np.full(count, 1 / count),
            np.arange(count) * BATCH_COUNT // count,
        )
