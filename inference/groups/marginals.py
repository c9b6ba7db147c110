"""The marginal posterior of one group's own parameters, as a mixture over values of the shared ones."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from truecurve.common.arrays import Array, resample_systematic
from truecurve.inference.groups.distribution import JointSample, tabulate_marginals
from truecurve.inference.groups.inner import GroupSampler, InnerSample
from truecurve.inference.integration.marginal import BATCH_COUNT, COARSE_SCORES, ENDPOINT_ERROR_FACTOR
from truecurve.inference.integration.result import PosteriorIntegral
from truecurve.models.groups.quantities import GroupQuantities

_TARGET_ERROR = 0.0045
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE, _MAX_MIN_COUNT = 2**15, 2**18, 32
_CHECKED_SCORES = np.array([-2.0, -1, 0, 1, 2])
_MAX_RULE_SIZE = 2**16
_MAX_SHARED_FRACTION = (
    0.5  # of a quantity's variance; above it, few values of the shared parameters are too coarse
)
_SAMPLE_SEED = 2


class SharedRule(NamedTuple):
    """Weighted values of the shared parameters. Without `batch_indices`, each is in every batch."""

    points: Array
    weights: Array
    batch_indices: Array | None = None

    @classmethod
    def from_integral(cls, integral: PosteriorIntegral, max_size: int = _MAX_RULE_SIZE) -> Self:
        """All its points, or a resample if there are too many."""
        if (count := len(integral.weights)) <= (size := min(max_size, _MAX_RULE_SIZE)):
            return cls(integral.points, integral.weights, integral.batch_indices if count > 1 else None)
        indices = resample_systematic(integral.weights, size)
        return cls(integral.points[indices], np.full(size, 1 / size), integral.batch_indices[indices])

    def draw_inner_sample(self, sampler: GroupSampler, size: int) -> InnerSample:
        """At least about `size` draws in all, with a power of 2 for each point."""
        count = max(2 ** round(np.log2(max(size / len(self.weights), 1))), sampler.min_count)
        return sampler.draw_sample(self.points, sampler.draw_scores((len(self.weights), count), _SAMPLE_SEED))

    def assign_batches(self, count: int) -> Array:
        if self.batch_indices is None:
            return np.tile(np.arange(count) * BATCH_COUNT // count, len(self.weights))
        return self.batch_indices.repeat(count)


def draw_group_sample(sampler: GroupSampler, rule: SharedRule, size: int) -> JointSample:
    return _combine_weights(rule.draw_inner_sample(sampler, size), rule)


def tabulate_group(
    sampler: GroupSampler, integral: PosteriorIntegral, quantities: GroupQuantities
) -> tuple[Array, float, GroupSampler]:
    """The local quantities' quantiles, as from `tabulate_marginals`; their largest error; and the final sampler."""
    rule, size = SharedRule(*integral.compressed_rule), _MIN_SAMPLE_SIZE
    if _compute_shared_fraction(sampler, rule, quantities) > _MAX_SHARED_FRACTION:
        rule = SharedRule.from_integral(integral)
    while True:
        inner = rule.draw_inner_sample(sampler, size)
        sample, count, size = _combine_weights(inner, rule), inner.points.shape[1], inner.log_ratios.size
        rows = quantities.evaluate(sample.points[0], sample.weights)[~quantities.is_shared]
        knots, errors = tabulate_marginals(sample, rows)
        bias = _estimate_bias(inner, rule, rows, knots) if count > 1 else 0.0
        error = float(np.hypot(errors.max(), bias))
        if error <= _TARGET_ERROR * max(size / _MIN_SAMPLE_SIZE, 1) ** 0.15 or size > _MAX_SAMPLE_SIZE:
            return knots, error, sampler
        if bias > errors.max() / 2:
            sampler = replace(sampler, min_count=min(4 * count, max(sampler.min_count, _MAX_MIN_COUNT)))
        size *= 4


def _estimate_bias(sample: InnerSample, rule: SharedRule, rows: Array, knots: Array) -> float:
    """From normalizing each shared point's weights, in sds. Normalizing each half of them doubles it."""
    halves = InnerSample(sample.points, sample.log_ratios.reshape(2 * len(rule.weights), -1))
    weights, halved = (
        each.weights.reshape(len(rule.weights), -1) * rule.weights[:, None] for each in (sample, halves)
    )
    changes = (halved / halved.sum() - weights / weights.sum()).ravel()[_has_mass(weights.ravel())]
    shifts = [(rows < knots[:, [index]]) @ changes for index in COARSE_SCORES.searchsorted(_CHECKED_SCORES)]
    return float(
        np.max(np.abs(shifts).T * np.exp(_CHECKED_SCORES**2 / 2)) * np.sqrt(2 * np.pi) * ENDPOINT_ERROR_FACTOR
    )


def _has_mass(weights: Array) -> Array:
    return weights > 1e-7 / len(weights)


def _combine_weights(sample: InnerSample, rule: SharedRule) -> JointSample:
    weights = (sample.weights * rule.weights[:, None]).ravel()
    has_mass, batch_indices = _has_mass(weights), rule.assign_batches(sample.points.shape[1])
    points = sample.points.reshape(len(weights), -1)[None, has_mass]
    return JointSample(points, weights[has_mass] / weights[has_mass].sum(), batch_indices[has_mass])


def _compute_shared_fraction(sampler: GroupSampler, rule: SharedRule, quantities: GroupQuantities) -> float:
    """The largest fraction of the variance of a local quantity's rank that the shared parameters explain."""
    shared = rule.points[resample_systematic(rule.weights, 64)]
    sample = sampler.draw_sample(shared, sampler.draw_scores((len(shared), 32), _SAMPLE_SEED))
    weights = sample.weights / sample.weights.sum()
    rows = quantities.evaluate(sample.points.reshape(weights.size, -1), weights.ravel())[
        ~quantities.is_shared
    ]
    ranks = rows.argsort().argsort().reshape(-1, *weights.shape)
    offsets = ranks - np.sum(ranks * weights, axis=(1, 2), keepdims=True)
    between = np.sum(np.vecdot(offsets, weights) ** 2 / (weights.sum(axis=1) + 1e-300), axis=1)
    return float(np.max(between / np.sum(offsets**2 * weights, axis=(1, 2))))
