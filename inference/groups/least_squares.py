"""Joint least squares by Levenberg-Marquardt, with each group's own parameters eliminated by QR."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.data.rows import Rows
from truecurve.models.groups.model import GroupedModel

_DIFFERENCE_STEP = 1e-6
_INITIAL_DAMPING, _MIN_DAMPING, _MAX_DAMPING = 1e-4, 1e-16, 1e12
_MAX_STEP_LENGTH = 2.0  # in the coordinates of θ
_MAX_STALLED_STEPS = 3


class Elimination(NamedTuple):
    """The triangular systems [R | residual] of each group's own parameters, and of the shared ones."""

    local: Array
    shared: Array


@dataclass(frozen=True, eq=False)
class JointLeastSquares:
    """Minimizes the χ² of the working `rows`, plus that of a Gaussian approximation to any prior.

    `points` are (group, entry). Only the entries that the curve depends on change.
    """

    grouped: GroupedModel
    rows: Rows

    @cached_property
    def entries(self) -> Array:
        """The indices of those entries, with the local ones first."""
        is_used, is_shared = self.grouped.is_curve_entry, self.grouped.is_shared
        return np.append(np.flatnonzero(~is_shared), np.flatnonzero(is_used & is_shared))

    @cached_property
    def local_count(self) -> int:
        return int(np.sum(~self.grouped.is_shared))

    @np.errstate(all="ignore")
    def compute_chi_squared(self, points: Array) -> Array:
        """Of each group. It is infinite where the curve is undefined or its terms are out of order."""
        centres, scales = self._build_prior(points)
        totals = np.sum((scales * (points - centres)) ** 2, axis=1)
        for indices, rows in self.grouped.blocks:
            curves = self.grouped.compute_curves(self.rows.x.values[rows[0]], points[indices])
            totals[indices] += np.sum(((self.rows.t[rows] - curves) * self._row_scales[rows]) ** 2, axis=1)
        return np.where(
            self.grouped.is_ordered(self.grouped.to_values(points)), np.fmin(totals, np.inf), np.inf
        )

    @np.errstate(all="ignore")
    def minimize(self, points: Array, tolerance: float, max_steps: int) -> Array:
        """Each group has its own damping, so one on a ridge does not slow the others. `tolerance` is relative."""
        is_shared, current = self.grouped.is_shared, self.compute_chi_squared(points)
        damping, shared_damping, stalled_count = np.full(len(points), _INITIAL_DAMPING), _INITIAL_DAMPING, 0
        factors = self._factorize(points)
        for _ in range(max_steps):
            trial = self._take_step(points, self._eliminate(factors, damping, shared_damping))
            fallback = np.where(is_shared, trial, points)
            trial_totals, fallback_totals = (
                self.compute_chi_squared(trial),
                self.compute_chi_squared(fallback),
            )
            is_better, totals = trial_totals <= fallback_totals, np.minimum(trial_totals, fallback_totals)
            gain = current.sum() - totals.sum()
            if is_accepted := gain >= 0:
                points, current = np.where(is_better[:, None], trial, fallback), totals
                factors = self._factorize(points)
            damping = np.clip(
                damping * np.where(is_better, 0.1 if is_accepted else 3, 20), _MIN_DAMPING, _MAX_DAMPING
            )
            shared_damping = max(shared_damping * (0.1 if is_accepted else 20), _MIN_DAMPING)
            stalled_count = stalled_count + 1 if abs(gain) <= tolerance * current.sum() else 0
            if stalled_count >= _MAX_STALLED_STEPS or shared_damping > _MAX_DAMPING:
                break
        return points

    @np.errstate(all="ignore")
    def compute_roots(self, points: Array) -> Array:
        """Covariance roots (group, entry, entry). The score of a shared entry's column is common to all groups."""
        count, entries = self.local_count, self.entries
        local, shared = self._eliminate(
            self._factorize(points), np.full(len(points), _MIN_DAMPING), _MIN_DAMPING
        )
        factors = np.zeros((len(points), len(entries), len(entries)))
        factors[:, :count], factors[:, count:, count:] = local[..., :-1], shared[:, :-1]
        roots = np.zeros((*points.shape, points.shape[1]))
        roots[:, entries[:, None], entries] = np.linalg.inv(factors)
        return roots

    def count_effective_parameters(self, points: Array) -> float:
        """γ = Σ (1 - prior precision × posterior variance), over the joint model's parameters."""
        fractions = np.sum(
            (self._build_prior(points)[1][..., None] * self.compute_roots(points)) ** 2, axis=2
        )
        return float(len(self.entries) + (len(points) - 1) * self.local_count - fractions.sum())

    @cached_property
    def _row_scales(self) -> Array:
        return 1 / self.rows.noise_scale

    @cached_property
    def _parameter_prior(self) -> tuple[Array, Array]:
        """The centre and the reciprocal sd of each coordinate of θ."""
        model, scores = self.grouped.model, np.array([-1.0, 0, 1])
        quantiles = [
            each.normal_to_coordinate(scores)
            if model.has_priors and key in model.curve_parameters
            else np.array([-np.inf, 0, np.inf])
            for key, each in model.free_parameters.items()
        ]
        low, centre, high = np.reshape(quantiles, (-1, 3)).T
        return centre, 1 / np.abs(high - low)  # twice the sd, since many priors have heavy tails

    def _build_prior(self, points: Array) -> tuple[Array, Array]:
        """Each entry's centre and reciprocal sd. The groups divide the precision of a shared entry."""
        grouped, (centres, scales) = self.grouped, self._parameter_prior
        scales = np.append(np.sqrt(grouped.compute_precisions(grouped.to_values(points[:1]))), scales)
        return np.append(np.zeros(grouped.weight_count), centres), scales / np.where(
            grouped.is_shared, len(grouped) ** 0.5, 1
        )

    def _factorize(self, points: Array) -> Array:
        """Each group's R factor of [Jacobian | residuals], with the columns in the order of `entries`."""
        centres, scales = self._build_prior(points)
        size, factors = len(self.entries), []
        for indices, rows in self.grouped.blocks:
            curves, jacobian = self._linearize(self.rows.x.values[rows[0]], points[indices])
            data = (
                np.dstack([jacobian[..., self.entries], self.rows.t[rows] - curves])
                * self._row_scales[rows, None]
            )
            prior = np.zeros((len(indices), size + 1, size + 1))
            prior[:, :-1, :-1] = np.diag(scales[self.entries])
            prior[:, :-1, -1] = (scales * (centres - points[indices]))[:, self.entries]
            factors.append(
                np.linalg.qr(np.hstack([np.nan_to_num(data, posinf=0, neginf=0), prior]), mode="r")
            )
        return np.concatenate(factors)[
            np.argsort(np.concatenate([indices for indices, _ in self.grouped.blocks]))
        ]

    def _linearize(self, x: Array, points: Array) -> tuple[Array, Array]:
        """The curves (group, row), and their derivatives (group, row, entry)."""
        grouped, jacobian = self.grouped, np.zeros((len(points), len(x), points.shape[1]))
        columns, offset = grouped.model.predictor.build_term_design("value", x, grouped.to_values(points))
        jacobian[..., : grouped.weight_count] = columns @ grouped.weight_map.matrix
        if len(varied := self.entries[self.entries >= grouped.weight_count]):
            steps = _DIFFERENCE_STEP * np.eye(points.shape[1])[varied, None]
            shifted = grouped.compute_curves(x, np.concatenate([*(points + steps), *(points - steps)]))
            forward, backward = shifted.reshape(2, len(varied), len(points), len(x))
            jacobian[..., varied] = np.moveaxis(forward - backward, 0, -1) / (2 * _DIFFERENCE_STEP)
        return np.matvec(columns, grouped.to_term_weights(points)) + offset, jacobian

    def _eliminate(self, factors: Array, damping: Array, shared_damping: float) -> Elimination:
        count, size = self.local_count, len(self.entries)
        norms = np.linalg.norm(factors[..., :-1], axis=1) + 1e-100
        penalties = (np.sqrt(damping)[:, None] * norms)[:, :count, None] * np.eye(count, size + 1)
        reduced = np.linalg.qr(np.hstack([factors, penalties]), mode="r")
        shared_norms = np.linalg.norm(norms[:, count:], axis=0)
        penalty = np.sqrt(shared_damping) * shared_norms[:, None] * np.eye(size - count, size - count + 1)
        shared = np.linalg.qr(np.vstack([*reduced[:, count:, count:], penalty]), mode="r")
        return Elimination(reduced[:, :count], shared[:-1])

    def _take_step(self, points: Array, systems: Elimination) -> Array:
        (local, shared), count, steps = systems, self.local_count, np.zeros(points.shape)
        steps[:, self.entries[count:]] = np.linalg.solve(shared[:, :-1], shared[:, -1])
        steps = self._limit_steps(steps)
        targets = local[..., -1] - np.matvec(local[..., count:-1], steps[:, self.entries[count:]])
        local_steps = np.zeros(points.shape)
        local_steps[:, self.entries[:count]] = np.linalg.solve(local[..., :count], targets[..., None])[..., 0]
        return np.asarray(points + steps + self._limit_steps(local_steps))

    def _limit_steps(self, steps: Array) -> Array:
        lengths = np.abs(steps[:, self.grouped.weight_count :]).max(axis=1, initial=0, keepdims=True)
        return np.asarray(steps / np.maximum(lengths / _MAX_STEP_LENGTH, 1))
