"""Scores draws against the reference posterior of a global fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.groups.reference import GroupedReference
from truecurve.inference.integration.marginal import COARSE_SCORES
from truecurve.validation.reference import Reference
from truecurve.validation.scores.dependence import compute_normal_scores
from truecurve.validation.scores.integral import QuantityValues, score_integral
from truecurve.validation.scores.scores import ScoreGroup, Scores


@dataclass(frozen=True, eq=False)
class GroupedScorer(Reference):
    """Every parameter's marginal is tested. So are the shared parameters jointly, and each group's log likelihood,
    which detects lost correlations among its parameters."""

    posterior: GroupedReference
    note: str = ""

    def __post_init__(self) -> None:
        grouped = self.posterior.grouped
        if not grouped.is_shared.any():
            raise ValueError(
                "These groups share no unknown, so each is a separate fit. Validate them one by one."
            )
        labels = [
            name if is_shared else f"{name}[{label}]"
            for name, is_shared in zip(grouped.names, grouped.is_shared, strict=True)
            for label in grouped.labels[: 1 if is_shared else None]
        ]
        vars(self).update(labels=tuple(labels), var_names=grouped.names)

    def prepare_draws(self, sampled: Any) -> Any:
        return getattr(sampled, "idata", sampled)

    @np.errstate(all="ignore")
    def score_draws(self, draws: Array) -> Scores:
        grouped, integral, is_shared = (
            self.posterior.grouped,
            self.posterior.integral,
            self.posterior.grouped.is_shared,
        )
        names = np.array(grouped.names)
        at_points = self.posterior.samplers[0].fill_points(integral.points)
        positions = np.array([self.posterior.quantities.names.index(name) for name in names])
        shared = QuantityValues(
            tuple(names[is_shared].tolist()),
            self.posterior.quantities.evaluate(at_points)[positions[is_shared]],
            np.moveaxis(draws[..., self._columns[0, is_shared]], -1, 0),
        )
        scores = score_integral(
            integral, grouped.to_points(draws[..., self._columns[0]])[..., is_shared], {"parameters": shared}
        )
        groups = dict(scores.groups)
        if not is_shared.all():
            knots = np.concatenate(self.posterior.knots[:, positions[~is_shared]])
            groups["parameters"] = groups["parameters"].concatenate(
                self._score_columns(draws, self._columns[:, ~is_shared].ravel(), knots)
            )
            groups["deterministics"] = self._score_likelihoods(draws)
        return replace(scores, groups=groups, error=max(scores.error, self.posterior.error))

    @cached_property
    def _columns(self) -> Array:
        """The column of the draws that holds each (group, entry)."""
        grouped = self.posterior.grouped
        sizes = np.where(grouped.is_shared, 1, len(grouped))
        return np.asarray(sizes.cumsum() - sizes + np.outer(np.arange(len(grouped)), ~grouped.is_shared))

    def _score_columns(self, draws: Array, columns: Array, knots: Array) -> ScoreGroup:
        values = np.moveaxis(draws[..., columns], -1, 0)
        scores = np.array(
            [compute_normal_scores(_KnotMarginal(row), each) for row, each in zip(knots, values, strict=True)]
        )
        masses = special.softmax(-(COARSE_SCORES**2) / 2)
        means = knots @ masses
        names = tuple(self.labels[column] for column in columns)
        return ScoreGroup(
            names, ("",) * len(names), scores, values, means, np.sqrt((knots - means[:, None]) ** 2 @ masses)
        )

    def _score_likelihoods(self, draws: Array) -> ScoreGroup:
        grouped, values = self.posterior.grouped, np.empty((len(self._columns), *draws.shape[:2]))
        for index, columns in enumerate(self._columns):
            points = np.concatenate(grouped.to_points(draws[..., columns]))
            values[index].flat = np.nan_to_num(
                self.posterior.compute_log_likelihood(index, points), nan=-1e100, neginf=-1e100
            )
        marginals, names = (
            self.posterior.likelihood_marginals,
            tuple(f"the log likelihood of {label}" for label in grouped.labels),
        )
        scores = np.array(
            [compute_normal_scores(marginal, row) for marginal, row in zip(marginals, values, strict=True)]
        )
        means, sds = np.transpose([(marginal.mean, marginal.sd) for marginal in marginals])
        return ScoreGroup(names, ("",) * len(names), scores, values, means, sds)


@dataclass(frozen=True, eq=False)
class _KnotMarginal:
    """A distribution, from its quantiles at COARSE_SCORES."""

    knots: Array

    def quantile(self, probabilities: Any) -> Array:
        return np.asarray(np.interp(special.ndtri(probabilities), COARSE_SCORES, self.knots))

    def to_normal_scores(self, values: Any) -> Array:
        return np.asarray(np.interp(values, self.knots, COARSE_SCORES))
