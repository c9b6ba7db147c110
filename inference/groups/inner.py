"""Importance sampling of one group's own parameters, given the shared ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from truecurve.common.arrays import Array, iter_chunks
from truecurve.common.schema import stored
from truecurve.inference.groups.conditional import condition_weights
from truecurve.inference.groups.proposal import (
    LocalMixture,
    compute_stretched_log_density,
    stretch_scores,
)
from truecurve.inference.groups.search import GroupedMode
from truecurve.inference.integration.normal_scores import draw_even_scores
from truecurve.models.data.rows import Rows
from truecurve.models.groups.model import GroupedModel
from truecurve.models.likelihoods.likelihood import RowLikelihood
from truecurve.models.priors.prior import ParameterValues

_PRIOR_FRACTION = 1 / 16  # of the proposal, which bounds the importance weights
_WEIGHT_TAIL_SCALE = 1.4
_CHUNK_CELLS = 2**16
_ADAPTATION_COUNT = 64  # points for each value of the shared parameters
_COMPONENT_COUNTS = (1, 3, 6, 6, 6)  # of the mixture, in successive rounds
_MIN_SHIFTED_EFFICIENCY = 0.2
_TARGET_EFFICIENCY = 0.72
_MIN_COUNTS = ((0.9999, 1), (0.8, 8), (0.6, 32), (0.0, 64))  # by efficiency


class InnerSample(NamedTuple):
    """`points` is (shared point, draw, entry). The mean of exp(`log_ratios`) over the draws estimates p(t | shared)."""

    points: Array
    log_ratios: Array

    @property
    def log_evidence(self) -> Array:
        maxima = self.log_ratios.max(axis=1, initial=-1e300)
        with np.errstate(divide="ignore"):
            return np.asarray(maxima + np.log(np.exp(self.log_ratios - maxima[:, None]).mean(axis=1)))

    @property
    def weights(self) -> Array:
        """They sum to 1 for each shared point, or to 0 if no draw has any density."""
        return np.asarray(
            np.exp(self.log_ratios - np.maximum(self.log_evidence, -1e300)[:, None])
            / self.log_ratios.shape[1]
        )


@stored("GroupSampler", "grouped", "index", "working_rows", "mode", "slopes", "mixture", "min_count")
@dataclass(frozen=True, eq=False)
class GroupSampler:
    """The nonlinear parameters come from `mixture` or their prior, and the weights from the working rows.

    :param slopes: Shift the mixture with the shared parameters, as (local parameter, shared entry).
    :param min_count: The draws for each shared point at which normalizing their weights adds no bias of note.
    """

    grouped: GroupedModel
    index: int
    working_rows: Rows
    mode: Array
    slopes: Array
    mixture: LocalMixture
    min_count: int = 32

    @classmethod
    def from_mode(cls, grouped: GroupedModel, index: int, mode: GroupedMode) -> Self:
        point, root, local = mode.points[index], mode.roots[index], grouped.local_parameters
        is_coupled = grouped.is_shared & grouped.is_curve_entry
        slopes = np.zeros((len(local), len(point)))
        slopes[:, is_coupled] = root[np.ix_(local, is_coupled)] @ np.linalg.inv(
            root[np.ix_(is_coupled, is_coupled)]
        )
        local_root = np.linalg.qr(root[np.ix_(local, ~grouped.is_shared)].T, mode="r").T
        mixture = LocalMixture(np.ones(1), point[None, local], 1.2 * local_root[None])
        return cls(
            grouped,
            index,
            mode.working_rows[grouped.row_indices[index]],
            point,
            slopes[:, grouped.is_shared],
            mixture,
        )

    @property
    def score_count(self) -> int:
        """One for the component, and one for each local entry."""
        return 1 + int(np.sum(~self.grouped.is_shared))

    @cached_property
    def likelihood(self) -> RowLikelihood:
        return self.grouped.model.noise.bind_rows(self.grouped.select_rows(self.index))

    def fill_points(self, shared: Array) -> Array:
        """Points with these shared entries, and the local ones at the mode."""
        points = np.tile(self.mode, (len(shared), 1))
        points[:, self.grouped.is_shared] = shared
        return points

    def draw_scores(self, shape: tuple[int, int], seed: int) -> Array:
        """Consecutive blocks of one Sobol sequence, each of which is evenly spread."""
        generator = np.random.default_rng([seed, self.index])
        return draw_even_scores(shape[0] * shape[1], self.score_count, generator).reshape(*shape, -1)

    @np.errstate(all="ignore")
    def draw_sample(self, shared: Array, scores: Array) -> InnerSample:
        """`scores` is (shared point, draw, score), or has one row for all the shared points."""
        size = _CHUNK_CELLS // (scores.shape[1] * len(self.working_rows))
        parts = [
            self._draw_chunk(shared[chunk], scores[chunk] if len(scores) > 1 else scores)
            for chunk in iter_chunks(len(shared), size)
        ]
        return InnerSample(*map(np.concatenate, zip(*parts, strict=True)))

    def adapt(self, shared: Array) -> GroupSampler:
        """Refit the mixture, with more components while the weights at these `shared` points are uneven."""
        sampler, best, local = self, (0.0, self), self.grouped.local_parameters
        for seed, count in enumerate(_COMPONENT_COUNTS, 100):
            sample = sampler.draw_sample(
                shared, self.draw_scores((len(shared), _ADAPTATION_COUNT * (1 if count < 6 else 4)), seed)
            )
            if not (total := sample.weights.sum()):
                break
            weights = sample.weights.ravel() / total
            best = max(best, (1 / (len(weights) * weights @ weights), sampler), key=lambda pair: pair[0])
            if not len(local) or (best[0] > _TARGET_EFFICIENCY and sampler is not self):
                break
            if best[0] < _MIN_SHIFTED_EFFICIENCY:  # the mode does not describe this group
                sampler = replace(sampler, slopes=0 * self.slopes)
            points = (sample.points[..., local] - sampler._compute_shifts(shared)[:, None]).reshape(
                -1, len(local)
            )
            points, weights = points[weights > 0], weights[weights > 0]
            single = LocalMixture.from_weighted_points(points, weights, 1, self.mixture.roots[0])
            sampler = replace(
                sampler, mixture=LocalMixture.from_weighted_points(points, weights, count, single.roots[0])
            )
        return replace(
            best[1], min_count=next(count for efficiency, count in _MIN_COUNTS if best[0] >= efficiency)
        )

    def _compute_shifts(self, shared: Array) -> Array:
        return np.asarray((shared - self.mode[self.grouped.is_shared]) @ self.slopes.T)

    def _draw_chunk(self, shared: Array, scores: Array) -> InnerSample:
        grouped, (count, draw_count), local = (
            self.grouped,
            (len(shared), scores.shape[1]),
            self.grouped.local_parameters,
        )
        points = self.fill_points(shared)[:, None].repeat(draw_count if len(local) else 1, axis=1)
        log_ratios = self._draw_parameters(shared, scores, points) if len(local) else np.zeros((count, 1))
        flat = points.reshape(-1, len(self.mode))
        values = grouped.to_values(flat)
        log_ratios = np.where(grouped.is_ordered(values), log_ratios.ravel(), -np.inf).reshape(count, -1)
        if len(grouped.local_weights):
            points, curves, weight_ratios = self._draw_weights(points, values, scores[..., 1 + len(local) :])
            log_ratios = log_ratios + weight_ratios
        else:
            curves = grouped.model.predictor.evaluate(
                "value", self.likelihood.x, grouped.to_term_weights(flat), values
            ).T
        noise = {key: value.repeat(len(curves) // len(flat)) for key, value in values.items()}
        log_ratios = np.fmax(
            log_ratios + self.likelihood.compute_log_density(curves, noise).reshape(count, -1), -np.inf
        )
        return InnerSample(
            np.broadcast_to(points, (count, draw_count, len(self.mode))),
            np.broadcast_to(log_ratios, (count, draw_count)),
        )

    def _draw_parameters(self, shared: Array, scores: Array, points: Array) -> Array:
        """Fill in the local parameters of `points`, and return log(prior / proposal)."""
        grouped, local = self.grouped, self.grouped.local_parameters
        fractions, scores = special.ndtr(scores[..., 0]), scores[..., 1 : 1 + len(local)]
        shifts, is_prior = self._compute_shifts(shared)[:, None], fractions > 1 - _PRIOR_FRACTION
        draws, parameters = (
            self.mixture.draw_points(fractions / (1 - _PRIOR_FRACTION), scores),
            list(grouped.model.free_parameters.values()),
        )
        for position, entry in enumerate(local):
            draws[is_prior, position] = parameters[entry - grouped.weight_count].normal_to_coordinate(
                scores[is_prior, position]
            )
        points[..., local] = coordinates = draws + shifts * ~is_prior[..., None]
        log_priors = grouped.compute_parameter_log_prior(points, local)
        log_terms = self.mixture.compute_log_terms((coordinates - shifts).reshape(-1, len(local)))
        relative = np.exp(log_terms - log_priors.ravel()).sum(axis=0).reshape(log_priors.shape)
        return np.asarray(-np.log(_PRIOR_FRACTION + (1 - _PRIOR_FRACTION) * relative))

    def _draw_weights(
        self, points: Array, values: ParameterValues, scores: Array
    ) -> tuple[Array, Array, Array]:
        """The points with their local weights drawn, their curves as (point, row), and log(prior / proposal)."""
        grouped, local, shape = self.grouped, self.grouped.local_weights, points.shape[:2]
        factors = self._compute_precision_factors(points[:, 0]).repeat(shape[1])
        changes, curves, columns, _ = condition_weights(
            grouped, self.working_rows, points.reshape(-1, len(self.mode)), values, factors
        )
        log_proposals = -(np.vecdot(scores, scores) + len(local) * np.log(2 * np.pi)) / 2
        if not grouped.model.noise.is_conjugate:  # heavier tails, by less for each of many weights
            tail_scale = _WEIGHT_TAIL_SCALE * len(local) ** 0.25
            scores = stretch_scores(scores, tail_scale)
            log_proposals = compute_stretched_log_density(scores, tail_scale)
        steps = changes.mean.reshape(*shape, -1) + np.matvec(
            changes.root.reshape(*shape, len(local), -1), scores
        )
        curves = curves.reshape(*shape, -1) + np.matvec(
            columns.reshape(*shape, *columns.shape[1:]) if columns.ndim > 2 else columns, steps
        )
        points = points.repeat(scores.shape[1] // shape[1], axis=1)
        points[..., local] += steps
        log_priors = grouped.compute_weight_log_prior(
            points[..., local], {"alpha": values["alpha"].reshape(shape)}, local
        )
        return points, np.concatenate(curves), log_priors - log_proposals + changes.log_det.reshape(shape)

    def _compute_precision_factors(self, points: Array) -> Array:
        """The rows' Fisher information under the noise parameters of `points`, relative to that at the mode."""
        values = self.grouped.to_values(np.vstack([self.mode, points]))
        information = self.likelihood.compute_information(self._mode_curve, values)
        information = np.broadcast_to(information, (len(points) + 1, information.shape[-1]))
        # Reweighted rows overstate the curvature of a heavy-tailed likelihood.
        return np.asarray(
            np.mean(information[1:] / information[0], axis=1)
            * self.grouped.model.noise.distribution.fisher_information
        )

    @cached_property
    def _mode_curve(self) -> Array:
        return self.likelihood.clip_curve(self.grouped.compute_curves(self.likelihood.x, self.mode[None]))
