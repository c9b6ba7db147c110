"""The mean and sd, given θ, of quantities that are linear in the Gaussian block."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truecurve.common.arrays import Array, compute_euclidean_norms, iter_chunks
from truecurve.inference.linalg.sparse import color_columns
from truecurve.validation.pymc_graph.batched_function import MAX_CHUNK_ELEMENTS
from truecurve.validation.pymc_graph.latent_model import GraphLatentModel
from truecurve.validation.pymc_graph.model_graph import Quantity
from truecurve.validation.pymc_graph.two_stage import TwoStageEvaluator

DIFFERENCE_STEP = 2.0**40  # in sds: a long step avoids cancellation when the sd is small relative to the mean
SPARSITY_TOLERANCE = 1e-12  # relative to a quantity's largest sensitivity


@dataclass(frozen=True, eq=False)
class ConditionalMoments:
    """A variance is a sum of squared finite differences along the scores, grouped by column colouring."""

    latent: GraphLatentModel
    evaluator: TwoStageEvaluator
    steps: Array  # the first is zero

    @classmethod
    def from_quantities(
        cls, latent: GraphLatentModel, quantities: Sequence[Quantity], thetas: Array
    ) -> ConditionalMoments:
        """Detect the Jacobian's sparsity pattern at `thetas`, a few typical points."""
        evaluator = TwoStageEvaluator.from_outputs(latent.structure, [item.graph for item in quantities])
        size = latent.structure.block_size
        pattern = np.zeros((size, evaluator.second_stage.output_size), dtype=bool)
        for theta in thetas[:, None]:
            values = evaluator.evaluate(
                theta, latent.sample_block(theta, DIFFERENCE_STEP * np.eye(size + 1, size, -1))
            )[0]
            differences = np.abs(values[1:] - values[0])
            pattern |= differences > SPARSITY_TOLERANCE * differences.max(axis=0, initial=0)
        return cls(
            latent,
            evaluator,
            np.vstack([np.zeros(size), DIFFERENCE_STEP * color_columns(pattern.T, pattern.T)]),
        )

    def evaluate(self, theta: Array) -> tuple[Array, Array]:
        """Return the means and sds given `theta`, as (point, quantity)."""
        means, sds = np.empty((2, len(theta), self.evaluator.second_stage.output_size))
        point_size = len(self.steps) * max(self.evaluator.second_stage.output_size, self.steps.shape[1])
        for chunk in iter_chunks(
            len(theta), min(self.latent.batch_size, 4 * MAX_CHUNK_ELEMENTS // point_size)
        ):
            values = self.evaluator.evaluate(theta[chunk], self.latent.sample_block(theta[chunk], self.steps))
            slopes = (values[:, 1:] - values[:, :1]) / DIFFERENCE_STEP
            means[chunk], sds[chunk] = values[:, 0], np.sqrt(np.einsum("psq,psq->pq", slopes, slopes))
        return means, sds


def compute_mixture_moments(means: Array, sds: Array, weights: Array) -> tuple[Array, Array]:
    """Return the mean and sd of a mixture, from those of its components (point, quantity)."""
    mean = weights @ means
    return mean, compute_euclidean_norms(np.sqrt(weights)[:, None] * np.hypot(means - mean, sds), axis=0)
