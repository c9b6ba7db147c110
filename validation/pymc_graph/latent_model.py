"""The Gaussian block given θ, and the density of θ with the block integrated out.

With log p(w₀ + v, θ) = c + bᵀv - vᵀQv / 2 and Q = LLᵀ, the block is w₀ + L⁻ᵀ(L⁻¹b + z) for z ~ N(0, I), and
log p(θ) = c + ‖L⁻¹b‖² / 2 - log |L| + (n / 2) log 2π.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truecurve.common.arrays import EPS, Array, iter_chunks
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.grid import MAX_GRID_DIMENSION
from truecurve.inference.integration.integrator import integrate
from truecurve.inference.integration.result import TARGET_ERROR
from truecurve.inference.latent.model import LatentGaussianModel
from truecurve.inference.latent.quadrature import IntegralQuadrature
from truecurve.inference.linalg.sparse import EliminationPlan
from truecurve.inference.linalg.sparse_gaussians import SparseGaussians
from truecurve.models.priors.prior import ParameterValues
from truecurve.validation.pymc_graph.batched_function import MAX_CHUNK_ELEMENTS, BatchedFunction
from truecurve.validation.pymc_graph.precision import QuadraticCoefficients
from truecurve.validation.pymc_graph.search_region import PriorSearchRegion
from truecurve.validation.pymc_graph.structure import ModelStructure, join_theta_and_weights

RELATIVE_ROUNDING_ERROR = 16 * EPS
MAX_AMPLIFICATION = 1e7  # of the rounding error of Q
ENTRY_COST = 0.004  # microseconds for one entry of the factor
BASE_COST = 1.0
EXPENSIVE_COST = 10  # microseconds per point, above which TARGET_ERROR takes longer than sampling
EXPENSIVE_TARGET_ERROR = 0.005  # under half the error of 8,000 independent draws
CHECK_RADII = (0.3, 1, 3, 10, 100)  # in sds: where the log density is compared with the quadratic


@dataclass(frozen=True, eq=False)
class GraphLatentModel(LatentGaussianModel):
    """A user's model, in which z is the Gaussian block. `values` holds one entry: the coordinates of θ."""

    structure: ModelStructure

    @property
    def batch_size(self) -> int:
        """The number of θ points to evaluate at once."""
        return 1

    def to_values(self, points: Array) -> ParameterValues:
        return {"theta": points}

    def sample_block(self, theta: Array, scores: Array) -> Array:
        """Map N(0, I) `scores` ([point,] sample, weight) to w given `theta`, as (point, sample, weight)."""
        return self.compute_conditional(self.to_values(theta)).unwhiten_samples(scores)

    def compute_quadratic_error(self, theta: Array, log_peaks: Array) -> float:
        """The largest |log p(w, θ) - log_peak + ‖z‖² / 2| / (1 + ‖z‖²) at these θ, far into the tails of z."""
        size = self.structure.block_size
        scores = np.array(CHECK_RADII)[:, None] * np.random.default_rng(0).standard_normal(
            (len(CHECK_RADII), size)
        )
        scores = np.vstack([np.zeros(size), scores, -scores])
        squared_norms = np.sum(scores**2, axis=1)
        log_densities = self.structure.log_density(
            join_theta_and_weights(theta, self.sample_block(theta, scores))
        )[..., 0]
        errors = np.abs(log_densities - log_peaks[:, None] + squared_norms / 2) / (1 + squared_norms)
        return float(np.nan_to_num(errors, nan=np.inf).max())


@dataclass(frozen=True, eq=False)
class SparseLatentModel(GraphLatentModel):
    """The block's precision is factorized at each θ. `region`, `starts` and `progress` are for the integrator."""

    centre: Array
    plan: EliminationPlan
    coefficients: QuadraticCoefficients
    region: PriorSearchRegion
    starts: Array
    progress: bool

    @cached_property
    def centre_log_density(self) -> BatchedFunction:
        structure = self.structure
        point = structure.build_point(np.ones(structure.theta_size), self.centre)
        return BatchedFunction(structure.theta_variables, [structure.logp], point)

    @property
    def cost(self) -> float:
        return (
            BASE_COST
            + self.centre_log_density.cost
            + self.coefficients.cost
            + ENTRY_COST * self.plan.workspace_size
        )

    @property
    def batch_size(self) -> int:
        return 2 * MAX_CHUNK_ELEMENTS // max(self.plan.workspace_size, 1)

    @cached_property
    def density(self) -> Density:
        names = self.structure.model_graph.label_values(self.structure.theta_variables)
        return Density(names, self.compute_log_density, self.region.map_normal_scores, self.starts, self.cost)

    def integrate(self, target_error: float | None = None) -> IntegralQuadrature:
        is_expensive = self.density.dimension > MAX_GRID_DIMENSION and self.cost > EXPENSIVE_COST
        target_error = target_error or (EXPENSIVE_TARGET_ERROR if is_expensive else TARGET_ERROR)
        return IntegralQuadrature(integrate(self.density, progress=self.progress, target_error=target_error))

    def compute_conditional(self, values: ParameterValues) -> SparseGaussians:
        gradients, entries = np.split(self.coefficients.evaluate(values["theta"]), [len(self.centre)])
        factor = self.plan.factorize(entries)
        return SparseGaussians(self.centre, factor, factor.solve(gradients))

    def compute_log_density(self, theta: Array) -> Array:
        log_densities = self.centre_log_density(theta)[:, 0]
        if not len(self.centre):
            return log_densities
        for chunk in iter_chunks(len(theta), self.batch_size):
            log_densities[chunk] = self._integrate_block(theta[chunk], log_densities[chunk])
        return np.asarray(log_densities + len(self.centre) / 2 * np.log(2 * np.pi))

    def _integrate_block(self, theta: Array, at_centre: Array) -> Array:
        """Return log p(θ) without the 2π term. Rounding must not increase it, or an extreme θ could be a mode.

        So subtract the determinant's error bound, and evaluate the model where c and ‖L⁻¹b‖² / 2 would cancel.
        """
        conditional = self.compute_conditional(self.to_values(theta))
        quadratic_term = np.einsum("ij,ij->j", conditional.shift, conditional.shift) / 2
        amplification = np.sum(
            conditional.factor.matrix_diagonal / conditional.factor.factor_diagonal**2, axis=0
        )
        log_peaks, is_unstable = (
            at_centre + quadratic_term,
            quadratic_term * amplification > MAX_AMPLIFICATION,
        )
        if is_unstable.any():
            means = conditional.unwhiten_samples(np.zeros((1, len(self.centre))))[is_unstable, 0]
            log_peaks[is_unstable] = self.structure.log_density(np.hstack([theta[is_unstable], means]))[:, 0]
        return np.asarray(log_peaks + conditional.log_det - RELATIVE_ROUNDING_ERROR * amplification)

    def compute_marginal_error(self, theta: Array) -> float:
        """Return `compute_quadratic_error` for the peaks that `compute_log_density` implies."""
        log_volumes = (
            self.compute_conditional(self.to_values(theta)).log_det + len(self.centre) * np.log(2 * np.pi) / 2
        )
        return self.compute_quadratic_error(theta, self.compute_log_density(theta) - log_volumes)
