"""The interface of the three factorizations: a batch of Gaussians, one for each θ."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.linalg.moments import Moments


class BatchedGaussian(ABC):
    """z | θ ~ N(mean, LLᵀ), with a leading batch axis for θ. A batch of one broadcasts."""

    @property
    @abstractmethod
    def log_det(self) -> Array:
        """log |det L|."""

    @abstractmethod
    def whiten(self, z: Array) -> Array:
        """L⁻¹(z - mean), for z of shape (θ, dimension)."""

    @abstractmethod
    def unwhiten_samples(self, scores: Array) -> Array:
        """mean + L · scores, as (θ, sample, dimension), for scores of shape ([θ,] sample, dimension)."""

    def unwhiten(self, scores: Array) -> Array:
        """The inverse of `whiten`."""
        return self.unwhiten_samples(scores[:, None])[:, 0]

    def project_moments(self, rows: Array) -> tuple[Array, Array]:
        """The mean and the variance of rows · z, each as (row, θ)."""
        samples = self.unwhiten_samples(np.eye(rows.shape[-1] + 1, rows.shape[-1], -1)) @ rows.mT
        return samples[:, 0].T, np.sum((samples[:, 1:] - samples[:, :1]) ** 2, axis=1).T


class IndexedGaussian(BatchedGaussian):
    """A batch whose elements can be selected and mixed."""

    @abstractmethod
    def select_batch(self, indices: slice | Array) -> Self: ...

    @abstractmethod
    def compute_mixture_moments(self, mixture_weights: Array) -> Moments: ...
