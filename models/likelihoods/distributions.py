"""The distribution of one residual, in units of its scale."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.common.schema import stored


@dataclass(frozen=True)
class ResidualDistribution(ABC):
    """A symmetric distribution of `scores`: residuals divided by their scales."""

    scale_label = "scale"

    @property
    @abstractmethod
    def variance(self) -> float: ...

    @property
    @abstractmethod
    def fisher_information(self) -> float:
        """The Fisher information about the location, at unit scale."""

    @abstractmethod
    def compute_log_density(self, scores: Array) -> Array: ...

    @abstractmethod
    def compute_cdf(self, scores: Array) -> Array: ...

    @abstractmethod
    def compute_quantile(self, probability: Array | float) -> Array: ...

    @abstractmethod
    def compute_irls_weights(self, squared_scores: Array) -> Array:
        """Return the IRLS weight of each residual, relative to Gaussian noise."""

    @staticmethod
    @abstractmethod
    def declare(pm: Any, name: str, curve: Any, scale: Any, parameters: Any, **options: Any) -> Any: ...

    @property
    def parameters(self) -> Array:
        """The parameters that `declare` takes as data, so that each subclass compiles one graph."""
        return np.zeros(1)

    def sum_log_density(self, scores: Array) -> Array:
        """Sum the log density along the last axis. A subclass may override this for speed."""
        return np.asarray(self.compute_log_density(scores).sum(axis=-1))

    def to_normal_scores(self, scores: Array) -> Array:
        """Return Φ⁻¹(cdf(scores)), computed from the nearer tail for accuracy."""
        return np.asarray(
            np.copysign(special.ndtri(np.maximum(self.compute_cdf(-np.abs(scores)), 1e-300)), scores)
        )


@stored("UnitGaussian")
@dataclass(frozen=True)
class UnitGaussian(ResidualDistribution):
    """The standard normal."""

    scale_label = "sd"

    @property
    def variance(self) -> float:
        return 1.0

    @property
    def fisher_information(self) -> float:
        return 1.0

    def compute_log_density(self, scores: Array) -> Array:
        return np.asarray(-0.5 * scores**2 - 0.5 * np.log(2 * np.pi))

    def sum_log_density(self, scores: Array) -> Array:
        return np.asarray(
            scores.shape[-1] * self.compute_log_density(np.zeros(())) - np.vecdot(scores, scores) / 2
        )

    def compute_cdf(self, scores: Array) -> Array:
        return np.asarray(special.ndtr(scores))

    def compute_quantile(self, probability: Array | float) -> Array:
        return np.asarray(special.ndtri(probability))

    def to_normal_scores(self, scores: Array) -> Array:
        return scores

    def compute_irls_weights(self, squared_scores: Array) -> Array:
        return np.ones_like(squared_scores)

    @staticmethod
    def declare(pm: Any, name: str, curve: Any, scale: Any, parameters: Any, **options: Any) -> Any:
        return pm.Normal(name, mu=curve, sigma=scale, **options)


@stored("UnitStudentT", "dof")
@dataclass(frozen=True)
class UnitStudentT(ResidualDistribution):
    dof: float
    scale_label = "Student-t scale"

    @property
    def variance(self) -> float:
        return self.dof / (self.dof - 2) if self.dof > 2 else np.inf

    @property
    def fisher_information(self) -> float:
        return (self.dof + 1) / (self.dof + 3)

    @property
    def parameters(self) -> Array:
        return np.array([self.dof])

    def compute_log_density(self, scores: Array) -> Array:
        constant = special.betaln(0.5, self.dof / 2) + np.log(self.dof) / 2
        return np.asarray(-(self.dof + 1) / 2 * np.log1p(scores**2 / self.dof) - constant)

    def sum_log_density(self, scores: Array) -> Array:
        negative_log_kernel = (self.dof + 1) / 2 * np.log1p(scores**2 * (1 / self.dof)).sum(axis=-1)
        return np.asarray(scores.shape[-1] * self.compute_log_density(np.zeros(())) - negative_log_kernel)

    def compute_cdf(self, scores: Array) -> Array:
        if self.dof != 4:
            return np.asarray(special.stdtr(self.dof, scores))
        # For dof = 4, a closed form is ten times faster: the tail is g²(3 - g)/4, with g = 1 - |r|/√(4 + r²).
        magnitude = np.minimum(np.abs(scores), 1e100)
        root = np.sqrt(4 + magnitude**2)
        g = 4 / (root * (root + magnitude))
        tail = g**2 * (3 - g) / 4
        return np.asarray(np.where(scores < 0, tail, 1 - tail))

    def compute_quantile(self, probability: Array | float) -> Array:
        return np.asarray(special.stdtrit(self.dof, probability))

    def compute_irls_weights(self, squared_scores: Array) -> Array:
        """(ν + 1) / (ν + r²)."""
        return np.asarray((self.dof + 1) / (self.dof + squared_scores))

    @staticmethod
    def declare(pm: Any, name: str, curve: Any, scale: Any, parameters: Any, **options: Any) -> Any:
        return pm.StudentT(name, nu=parameters[0], mu=curve, sigma=scale, **options)


GAUSSIAN = UnitGaussian()
