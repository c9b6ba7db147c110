"""The posterior of a model with a few non-Gaussian parameters θ, and the scores of draws against it."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from truecurve.common.arrays import EPS, Array, iter_chunks
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.result import MAX_TRUSTED_ERROR, PosteriorIntegral
from truecurve.inference.posterior.gaussian_mixture import GaussianMixture, get_integral
from truecurve.validation.pymc_graph.latent_model import SparseLatentModel
from truecurve.validation.pymc_graph.model_graph import Quantity, collect_labels
from truecurve.validation.pymc_graph.moments import ConditionalMoments, compute_mixture_moments
from truecurve.validation.pymc_graph.solve import integrate_structure
from truecurve.validation.pymc_graph.structure import ModelStructure
from truecurve.validation.pymc_graph.summary import MarginalSummarizer
from truecurve.validation.pymc_graph.theta_integral import ThetaIntegralPosterior, add_missed_modes
from truecurve.validation.pymc_graph.verification import verify_integral
from truecurve.validation.scores.integral import GaussianBlockScores, QuantityValues, score_integral
from truecurve.validation.scores.scores import ScoreGroup, Scores

# Deterministics are functions of the parameters, so testing them only helps to locate an error.
MAX_DETERMINISTIC_VALUES = 32
MAX_DENSITY_ERROR = MAX_TRUSTED_ERROR / 2  # with more, testing the log density costs the other tests power
MIN_TARGET_RATIO = 0.5  # limits the extra work of refining an integral


@dataclass(frozen=True, eq=False)
class BlockQuantities:
    """Quantities that are Gaussian given θ, with their posterior means and sds."""

    labels: tuple[str, ...]
    moments: ConditionalMoments
    columns: Array  # indices of the values that depend on the block
    mean: Array
    sd: Array

    @classmethod
    def from_quantities(cls, summarizer: MarginalSummarizer, quantities: list[Quantity]) -> BlockQuantities:
        moments = summarizer.build_moments(quantities)
        labels = collect_labels(quantities)
        points, weights = summarizer.integral.compressed_rule
        means, sds = moments.evaluate(points)
        columns = np.flatnonzero((sds > 0).all(axis=0))
        mean, sd = compute_mixture_moments(means[:, columns], sds[:, columns], weights)
        return cls(tuple(labels[i] for i in columns), moments, columns, mean, sd)

    def score_draws(self, rows: Array, dimension: int) -> ScoreGroup:
        theta, weights = np.split(np.concatenate(rows), [dimension], axis=1)
        means, sds = self.moments.evaluate(theta)
        values = self.moments.evaluator.evaluate(theta, weights[:, None])[:, 0]
        scores, values = (
            _reshape_to_chains(array.T[self.columns], rows) for array in ((values - means) / sds, values)
        )
        return ScoreGroup(self.labels, ("",) * len(self.labels), scores, values, self.mean, self.sd)


class IntegratedPosterior(ThetaIntegralPosterior):
    method = "an integral over the unknowns that are not Gaussian"

    def __init__(self, mixture: GaussianMixture[SparseLatentModel]) -> None:
        summarizer, structure, integral = (
            MarginalSummarizer(mixture),
            mixture.latent.structure,
            get_integral(mixture),
        )
        theta_only, linear = _split_by_degree(structure, structure.model_graph.parameters)
        super().__init__(summarizer, mixture.latent.density, theta_only)
        self._latent = mixture.latent
        self._density_marginal = integral.compute_marginal(integral.log_densities)
        self._block_quantities = BlockQuantities.from_quantities(summarizer, linear) if linear else None
        linear = _select_smallest(_split_by_degree(structure, self._model_graph.deterministics)[1])
        self._deterministics = BlockQuantities.from_quantities(summarizer, linear) if linear else None

    @classmethod
    def from_structure(cls, structure: ModelStructure, starts: Any, progress: bool) -> IntegratedPosterior:
        def integrate(
            added_modes: Array,
        ) -> tuple[GaussianMixture[SparseLatentModel], Density, PosteriorIntegral]:
            mixture = integrate_structure(structure, added_modes, progress)
            return mixture, mixture.latent.density, get_integral(mixture)

        mixture = add_missed_modes(structure, integrate, starts)
        verify_integral(mixture.latent, get_integral(mixture))
        return cls(mixture)._refine_marginals()

    def _refine_marginals(self) -> IntegratedPosterior:
        """Integrate again with a lower target if only a parameter's marginal is too inaccurate to show agreement.

        The integrator measures its error in θ. A parameter that is not monotone in θ, such as the diagonal of a
        correlation matrix's Cholesky factor, can have a larger one.
        """
        marginal_error = max((marginal.error for marginal in self._theta_quantities.marginals), default=0.0)
        if not self.error <= MAX_TRUSTED_ERROR < marginal_error:
            return self
        target = self.error * max(MAX_TRUSTED_ERROR / marginal_error, MIN_TARGET_RATIO) / 2
        quadrature = self._latent.integrate(target)
        return (
            type(self)(GaussianMixture(self._latent, quadrature)) if quadrature.error < self.error else self
        )

    @np.errstate(all="ignore")
    def score_draws(self, draws: Array) -> Scores:
        rows, integral = self._structure.convert_draws(draws), self._integral
        theta = rows[..., : self._structure.theta_size]
        quantities: dict[str, QuantityValues | ScoreGroup] = {
            "parameters": self._theta_quantities.evaluate_draws(theta)
        }
        if self._deterministics:
            quantities["deterministics"] = self._deterministics.score_draws(rows, theta.shape[-1])
        if self._structure.theta_size > 1 and self._density_marginal.error < MAX_DENSITY_ERROR:
            at_draws = self._density.evaluate(theta)[None]
            quantities["density"] = QuantityValues(
                ("the log density",),
                integral.log_densities[None],
                at_draws,
                marginals=[self._density_marginal],
            )
        block = (
            self._score_block(rows, self._block_quantities.score_draws(rows, theta.shape[-1]))
            if self._block_quantities
            else None
        )
        return score_integral(integral, theta, quantities, block)

    def _describe_block(self) -> str:
        return "Gaussian given the rest, and integrated out exactly"

    def _score_block(self, rows: Array, parameters: ScoreGroup) -> GaussianBlockScores:
        theta, weights = np.split(rows.reshape(-1, rows.shape[-1]), [self._structure.theta_size], axis=1)
        whitened, errors = np.empty(weights.shape[::-1]), np.empty(len(theta))
        for chunk in iter_chunks(len(theta), self._latent.batch_size):
            gaussian = self._latent.compute_conditional(self._latent.to_values(theta[chunk]))
            whitened[:, chunk] = gaussian.whiten(weights[chunk]).T
            errors[chunk] = (
                EPS / 2 * np.sqrt(np.einsum("ij,ji->j", gaussian.factor.matrix_diagonal, weights[chunk] ** 2))
            )
        return GaussianBlockScores(
            _reshape_to_chains(whitened, rows), parameters, float(np.median(np.nan_to_num(errors)))
        )


def _split_by_degree(
    structure: ModelStructure, quantities: tuple[Quantity, ...]
) -> tuple[list[Quantity], list[Quantity]]:
    """Return the quantities that depend only on θ, and those that are linear in the block."""
    pairs = list(zip(quantities, structure.compute_block_degrees(quantities), strict=True))
    return [item for item, degree in pairs if degree == 0], [item for item, degree in pairs if degree == 1]


def _select_smallest(quantities: list[Quantity]) -> list[Quantity]:
    by_size = sorted(quantities, key=lambda item: len(item.labels))
    totals = accumulate(len(item.labels) for item in by_size)
    return [item for item, total in zip(by_size, totals, strict=True) if total <= MAX_DETERMINISTIC_VALUES]


def _reshape_to_chains(values: Array, rows: Array) -> Array:
    """Reshape to (quantity, chain, draw). A draw with θ outside the support gets 0; the score of θ flags it."""
    values = np.ascontiguousarray(values)
    values[~(np.abs(values) < 1e100)] = 0
    return values.reshape(len(values), *rows.shape[:2])
