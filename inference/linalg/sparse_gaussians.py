"""Gaussians whose precision matrices share a sparse pattern."""

from dataclasses import dataclass

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.linalg.batched_gaussian import BatchedGaussian
from truecurve.inference.linalg.sparse import SparseCholesky


@dataclass(frozen=True, eq=False)
class SparseGaussians(BatchedGaussian):
    """N(centre + Q⁻¹b, Q⁻¹) with Q = FFᵀ, so that L = F⁻ᵀ. `factor` is F, and `shift` is F⁻¹b as (dimension, θ)."""

    centre: Array
    factor: SparseCholesky
    shift: Array

    @property
    def log_det(self) -> Array:
        return np.asarray(-np.log(self.factor.factor_diagonal).sum(axis=0))

    def whiten(self, z: Array) -> Array:
        return np.asarray(self.factor.multiply_transposed((z - self.centre).T) - self.shift).T

    def unwhiten_samples(self, scores: Array) -> Array:
        shifted = (self.shift.T[:, None] + scores).transpose(2, 0, 1)
        return np.asarray(self.centre + self.factor.solve_transposed(shifted).transpose(1, 2, 0))
