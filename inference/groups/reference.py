"""The posterior of a global fit without MCMC: the shared parameters' integral, and each group's sample given them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from truecurve.common.arrays import Array, iter_chunks, resample_systematic
from truecurve.common.progress import show_delayed_progress_bar
from truecurve.common.schema import stored
from truecurve.common.threads import map_in_threads
from truecurve.inference.groups.distribution import GroupedPosterior, JointSample, tabulate_marginals
from truecurve.inference.groups.inner import GroupSampler
from truecurve.inference.groups.marginals import SharedRule, draw_group_sample, tabulate_group
from truecurve.inference.groups.outer import check_shared_count, integrate_shared
from truecurve.inference.groups.search import find_grouped_mode
from truecurve.inference.integration.marginal import COARSE_SCORES, Marginal
from truecurve.inference.integration.result import MAX_USABLE_ERROR, PosteriorIntegral
from truecurve.inference.latent.loo_estimate import LooEstimate
from truecurve.models.groups.model import GroupedModel
from truecurve.models.groups.quantities import GroupQuantities

_JOINT_SIZE, _ROUGH_SIZE, _MAX_JOINT_CELLS = 2**17, 2**12, 2**24
_LOO_COUNT = 2**13
_CANDIDATE_COUNT = 128  # from which one draw is resampled


@stored("GroupedReference", "grouped", "integral", "samplers", "quantiles", "errors")
@dataclass(frozen=True, eq=False)
class GroupedReference(GroupedPosterior):
    """`errors` are those of the groups' marginals, in sds."""

    integral: PosteriorIntegral
    samplers: tuple[GroupSampler, ...]
    quantiles: Array
    errors: Array

    @classmethod
    def from_model(cls, grouped: GroupedModel) -> Self:
        check_shared_count(grouped)
        (integral, samplers), quantities = (
            integrate_shared(grouped, find_grouped_mode(grouped)),
            GroupQuantities(grouped),
        )
        knots, errors = (
            np.empty((len(grouped), len(quantities.names), len(COARSE_SCORES))),
            np.zeros(len(grouped)),
        )
        sample = JointSample(
            samplers[0].fill_points(integral.points)[None], integral.weights, integral.batch_indices
        )
        knots[:, quantities.is_shared] = tabulate_marginals(
            sample, quantities.evaluate(sample.points[0], sample.weights)[quantities.is_shared]
        )[0]
        final = list(samplers)
        with show_delayed_progress_bar("Integrating the groups", True) as report_progress:
            for index, sampler in enumerate(samplers if not quantities.is_shared.all() else ()):
                knots[index, ~quantities.is_shared], errors[index], final[index] = tabulate_group(
                    sampler, integral, quantities
                )
                report_progress((index + 1) / len(samplers))
        if not np.median(errors) <= MAX_USABLE_ERROR:
            raise ValueError(
                f"The groups' parameters have an integration error above {MAX_USABLE_ERROR} sd. Use sample()."
            )
        return cls(grouped, integral, tuple(final), knots, errors)

    @property
    def knots(self) -> Array:
        return self.quantiles

    @property
    def error(self) -> float:
        return float(max(self.integral.error, self.errors.max()))

    def draw_joint_sample(self, indices: Sequence[int], is_rough: bool = False) -> JointSample:
        """At each shared point, every group's draws are resampled to equal weights and paired at random."""
        size = min(
            _ROUGH_SIZE if is_rough else _JOINT_SIZE,
            _MAX_JOINT_CELLS // (len(indices) * len(self.grouped.names)),
        )
        rule = (
            SharedRule(*self.integral.compressed_rule)
            if is_rough
            else SharedRule.from_integral(self.integral, size)
        )
        count, generator, weights = max(size // len(rule.weights), 1), np.random.default_rng(0), rule.weights
        points, offsets = (
            np.empty((len(indices), len(weights), count, len(self.grouped.names))),
            2 * np.arange(len(weights))[:, None],
        )
        for target, index in zip(points, indices, strict=True):
            sample = rule.draw_inner_sample(self.samplers[index], size)
            cumulative = sample.weights.cumsum(axis=1)
            levels = generator.permuted(
                (np.arange(count) + generator.random((len(weights), 1))) / count, axis=1
            )
            chosen = (cumulative + offsets).ravel().searchsorted(levels * cumulative[:, -1:] + offsets)
            target[...], weights = (
                sample.points.reshape(-1, points.shape[-1])[chosen],
                weights * (cumulative[:, -1] > 0),
            )
        has_mass, weights = (weights > 0).repeat(count), weights.repeat(count) / (count * weights.sum())
        return JointSample(
            points.reshape(len(indices), -1, points.shape[-1])[:, has_mass],
            weights[has_mass],
            rule.assign_batches(count)[has_mass],
        )

    def draw_point(self) -> Array:
        """The rows set the seed, since a fixed one would give every data set the same quantiles."""
        seed = zlib.crc32(self.grouped.rows.t.tobytes())
        generator = np.random.default_rng(seed)
        shared = generator.choice(self.integral.points, 1, p=self.integral.weights)
        samples = (
            each.draw_sample(shared, each.draw_scores((1, _CANDIDATE_COUNT), seed)) for each in self.samplers
        )
        # Gumbel noise selects in proportion to the importance ratios.
        return np.array(
            [
                points[np.argmax(ratios + generator.gumbel(size=len(ratios)))]
                for (points,), (ratios,) in samples
            ]
        )

    def compute_log_likelihood(self, index: int, points: Array) -> Array:
        """Of one group's rows."""
        likelihood, grouped = self.samplers[index].likelihood, self.grouped
        chunks = (points[chunk] for chunk in iter_chunks(len(points), 2**16 // len(likelihood.x)))
        return np.concatenate(
            [
                likelihood.compute_log_density(
                    grouped.compute_curves(likelihood.x, each), grouped.to_values(each)
                )
                for each in chunks
            ]
        )

    @cached_property
    def likelihood_marginals(self) -> list[Marginal]:
        """The posterior of each group's log likelihood."""
        rule = SharedRule.from_integral(self.integral)

        def compute_marginal(sampler: GroupSampler) -> Marginal:
            sample = draw_group_sample(sampler, rule, _JOINT_SIZE)
            return sample.compute_marginal(self.compute_log_likelihood(sampler.index, sample.points[0]))

        return map_in_threads(compute_marginal, self.samplers)

    @cached_property
    def predictive_scores(self) -> tuple[LooEstimate, float]:
        """Leave-one-out, by importance sampling; and the sum of the rows' leverages."""
        grouped, total = self.grouped, 0.0
        log_densities, is_reliable = np.empty(len(grouped.rows)), np.empty(len(grouped.rows), bool)
        for sampler, rows in zip(self.samplers, grouped.row_indices, strict=True):
            (points,), weights, _ = draw_group_sample(
                sampler, SharedRule(*self.integral.compressed_rule), _LOO_COUNT
            )
            points, likelihood = (
                points[resample_systematic(weights, min(_LOO_COUNT, max(2**22 // len(rows), 256)))],
                sampler.likelihood,
            )
            curves, values = grouped.compute_curves(likelihood.x, points), grouped.to_values(points)
            estimate = LooEstimate.from_log_ratios(
                -likelihood.compute_pointwise_log_density(curves, values).T,
                np.full(len(points), 1 / len(points)),
            )
            log_densities[rows], is_reliable[rows] = estimate.log_densities, estimate.is_reliable
            information = likelihood.compute_information(
                likelihood.clip_curve(curves.mean(axis=0))[None], values
            )
            total += float(np.sum(np.mean(information * (curves - curves.mean(axis=0)) ** 2, axis=0)))
        return LooEstimate(log_densities, is_reliable), total
