"""An importance sample: scrambled Sobol points drawn from a proposal and weighted by the density."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from truecurve.common.arrays import EPS, Array, iter_chunks
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.marginal import BATCH_COUNT, Marginal
from truecurve.inference.integration.proposal import Proposal
from truecurve.inference.integration.sobol import SobolSequence

LARGEST_WEIGHT_COUNT = 3
TAIL_QUANTILE_SENSITIVITY = 17  # 1/φ(1.96): shift of the 2.5% quantile per unit of missing tail mass
# For a strongly non-Gaussian posterior, the outer quantiles have larger errors relative to the others.
ADAPTED_ERROR_FACTOR = 1.3
# Up to this dimension, linear quantities converge on so few points that a quadratic one has a far larger error.
MAX_QUADRATIC_PROBE_DIMENSION = 3
MIN_RELATIVE_WEIGHT = 1e-7  # relative to the mean weight


@dataclass(frozen=True, eq=False)
class ImportanceSample:
    """Points (d, n) with their log densities and log importance ratios."""

    proposal: Proposal
    sequences: list[SobolSequence]  # one per stratum of the proposal
    counts: Array  # points per stratum
    points: Array
    log_densities: Array
    log_ratios: Array
    sequence_fractions: Array  # in (0, 1); the points below any threshold have low discrepancy

    @classmethod
    def from_proposal(
        cls, density: Density, proposal: Proposal, size: int, rng: np.random.Generator
    ) -> ImportanceSample:
        """Draw about `size` points. Each stratum gets a power of two, at which Sobol points are balanced."""
        weights = np.array([weight for _, _, weight in proposal.strata])
        counts = BATCH_COUNT * 2 ** np.log2(weights * size / BATCH_COUNT).round().clip(0).astype(int)
        sequences = [SobolSequence.create_scrambled(density.dimension, rng) for _ in weights]
        points, log_densities, log_ratios = _draw_weighted_points(
            density, proposal, sequences, 0 * counts, counts
        )
        return cls(
            proposal,
            sequences,
            counts,
            points,
            log_densities,
            log_ratios,
            compute_sequence_fractions(counts),
        )

    def double_size(self, density: Density) -> ImportanceSample:
        points, log_densities, log_ratios = _draw_weighted_points(
            density, self.proposal, self.sequences, self.counts, 2 * self.counts
        )
        return ImportanceSample(
            self.proposal,
            self.sequences,
            counts=2 * self.counts,
            points=np.hstack([self.points, points]),
            log_densities=np.append(self.log_densities, log_densities),
            log_ratios=np.append(self.log_ratios, log_ratios),
            sequence_fractions=np.append(self.sequence_fractions, 1 + compute_sequence_fractions(self.counts))
            / 2,
        )

    @property
    def size(self) -> int:
        return len(self.log_densities)

    @cached_property
    def weights(self) -> Array:
        return np.asarray(softmax(self.log_ratios))

    @cached_property
    def retained_indices(self) -> Array:
        """The indices of the points of non-negligible weight."""
        return np.flatnonzero(self.weights > MIN_RELATIVE_WEIGHT / self.size)

    @cached_property
    def retained_weights(self) -> Array:
        return np.asarray(self.weights[self.retained_indices] / self.weights[self.retained_indices].sum())

    @cached_property
    def batch_indices(self) -> Array:
        """The batch of each retained point. A batch is a contiguous segment of each Sobol sequence."""
        return np.asarray(BATCH_COUNT * self.sequence_fractions[self.retained_indices], dtype=np.int8)

    @property
    def log_evidence(self) -> float:
        return float(self.log_ratios.max() - np.log(self.weights.max() * self.size))

    @property
    def efficiency(self) -> float:
        """Kish's effective sample size, divided by the sample size."""
        return float(1 / (self.weights @ self.weights * self.size))

    @cached_property
    def weight_excess(self) -> float:
        """The mean of the largest few weights minus the 99th percentile. Near 0 if the weights are bounded."""
        largest = np.partition(self.weights, -self.size // 100)[-self.size // 100 :]
        return float(np.sort(largest)[-LARGEST_WEIGHT_COUNT:].mean() - largest[0])

    @property
    def missing_mass_error(self) -> float:
        """The error if the unsampled region has as much mass as one of the points of largest weight."""
        return TAIL_QUANTILE_SENSITIVITY * self.weight_excess

    @cached_property
    def rounding_error(self) -> float:
        """The error from representing the points and their log densities in double precision."""
        dominant = self.proposal.components[self.proposal.masses.argmax()]
        return float(
            EPS
            / 4
            * max(*np.abs(dominant.inverse_root) @ np.abs(dominant.centre), abs(self.log_densities.max()))
        )

    @cached_property
    def error(self) -> float:
        """The largest marginal error, including the terms that variation between batches cannot detect."""
        return self._add_error_terms(
            max(map(self._get_marginal_error, range(len(self._probes))), default=np.inf)
        )

    def is_error_below(self, tolerance: float) -> bool:
        """Whether `error` < `tolerance`. Short-circuits at the first marginal that fails."""
        errors = map(self._get_marginal_error, reversed(range(len(self._probes))))
        return all(self._add_error_terms(error) < tolerance for error in errors) and self.error < tolerance

    def _add_error_terms(self, error: float) -> float:
        factor = 1.0 if self.proposal.global_component is None else ADAPTED_ERROR_FACTOR
        return float(
            np.hypot(factor * max(error, self._evidence_error), self.missing_mass_error) + self.rounding_error
        )

    def _get_marginal_error(self, index: int) -> float:
        if index not in self._error_cache:
            marginal = Marginal.from_weighted_values(
                self._probes[index], self.retained_weights, self.batch_indices
            )
            self._error_cache[index] = marginal.error
        return self._error_cache[index]

    @cached_property
    def _error_cache(self) -> dict[int, float]:
        return {}

    @cached_property
    def _evidence_error(self) -> float:
        batch_estimates = BATCH_COUNT * np.bincount(self.batch_indices, self.retained_weights, BATCH_COUNT)
        return float(np.std(batch_estimates, ddof=1) / np.sqrt(BATCH_COUNT))

    @cached_property
    def _probes(self) -> list[Array]:
        """The quantities whose marginal errors are measured, at the retained points. Empty for a degenerate sample.

        They are each coordinate and three proxies for derived quantities: the principal component of least
        variance, the sum of the whitened components, and a squared distance.
        """
        points, weights = self.points.take(self.retained_indices, axis=1), self.retained_weights
        centred = points - (points @ weights)[:, None]
        sds = np.sqrt(centred**2 @ weights)
        if not (sds > 0).all() or not np.isfinite(sds).all():
            return []
        centred /= sds[:, None]
        variances, axes = np.linalg.eigh(centred * weights @ centred.T)
        whitened = (axes / np.sqrt(variances.clip(EPS))).T @ centred
        quadratic = (
            [np.sum((whitened - 1) ** 2, axis=0)] if len(whitened) <= MAX_QUADRATIC_PROBE_DIMENSION else []
        )
        return [*centred, whitened[0], whitened.sum(axis=0), *quadratic]


def compute_sequence_fractions(counts: Array) -> Array:
    return np.concatenate([(np.arange(count) + 0.5) / count for count in counts])


def _draw_weighted_points(
    density: Density, proposal: Proposal, sequences: list[SobolSequence], starts: Array, stops: Array
) -> tuple[Array, Array, Array]:
    """Return points, log p and log p/q, where q is the mixture with the proportions actually drawn."""
    strata = proposal.strata
    points = np.hstack(
        [
            component.push_forward(base.transform_scores(sequence.generate_normal_scores(start, stop)))
            for (component, base, _), sequence, start, stop in zip(
                strata, sequences, starts, stops, strict=True
            )
        ]
    )
    log_densities = density.evaluate(points.T)
    log_mixture = np.empty_like(log_densities)
    for chunk in iter_chunks(len(log_densities)):
        log_mixture[chunk] = proposal.compute_log_density(points[:, chunk], stops / stops.sum())
    return points, log_densities, np.where(np.isfinite(log_mixture), log_densities - log_mixture, -np.inf)
