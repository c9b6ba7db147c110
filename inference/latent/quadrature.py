"""The result of integrating over θ: weighted points, with the evidence and the error."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.inference.integration.clusters import Cluster, find_clusters
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.integrator import integrate
from truecurve.inference.integration.product_grid import GridRule
from truecurve.inference.integration.result import PosteriorIntegral

CLOSED_FORM = "a closed form, exact but for rounding"

type Rule = tuple[Array, Array]  # points (point, coordinate), and weights that sum to 1


class Quadrature(ABC):
    """A quadrature over θ. `error` is the integration error in posterior sds, and 0 for a closed form."""

    log_evidence: float
    error: float

    def get_grid_rule(self, is_for_weights: bool) -> GridRule | None:
        """A grid that gives the quantiles of smooth quantities far faster than `fine_rule`, if there is one."""
        return None

    @property
    @abstractmethod
    def nodes(self) -> Rule:
        """A small rule, for smooth expectations."""

    @property
    @abstractmethod
    def fine_rule(self) -> Rule:
        """A rule that resolves the quantiles of θ."""

    @property
    @abstractmethod
    def quantile_tolerance(self) -> float:
        """The tolerance, in sds, for the quantiles of a mixture over the nodes."""

    @property
    def is_exact(self) -> bool:
        """Whether the error is negligible for every use."""
        return not self.error

    @abstractmethod
    def compute_quantiles(self, quantities: Array, probabilities: Array) -> Array:
        """As (probability, quantity), from values (quantity, point) at the points of `fine_rule`."""

    @abstractmethod
    def describe(self, subject: str) -> str:
        """How `subject` was integrated out, and how accurately."""

    def find_clusters(self, min_mass: float) -> list[Cluster]:
        """The separated regions of the posterior with mass above `min_mass`; empty if it has one mode."""
        return []


class SampledQuadrature(Quadrature):
    """Its fine rule is an importance sample of the general integrator."""

    integral: PosteriorIntegral

    @property
    def fine_rule(self) -> Rule:
        return self.integral.points, self.integral.weights

    @property
    def quantile_tolerance(self) -> float:
        return max(self.error / 10, 1e-7)

    def compute_quantiles(self, quantities: Array, probabilities: Array) -> Array:
        quantiles = [self.integral.compute_marginal(values).quantile(probabilities) for values in quantities]
        return np.reshape(quantiles, (len(quantities), len(probabilities))).T


@stored("IntegralQuadrature", "integral")
@dataclass(frozen=True, eq=False)
class IntegralQuadrature(SampledQuadrature):
    """A result of the general integrator. With no coordinates, it has one point."""

    integral: PosteriorIntegral

    @classmethod
    def from_density(cls, density: Density) -> Self:
        if density.dimension:
            return cls(integrate(density))
        return cls.from_closed_form(float(density.log_density(np.empty((1, 0)))[0]))

    @classmethod
    def from_closed_form(cls, log_evidence: float) -> Self:
        rule, batches = (np.empty((1, 0)), np.ones(1)), np.zeros(1, dtype=int)
        return cls(
            PosteriorIntegral(
                (), *rule, log_evidence, 0.0, (), "", batches, rule, np.array([log_evidence]), None
            )
        )

    def __post_init__(self) -> None:
        vars(self).update(log_evidence=self.integral.log_evidence, error=self.integral.error)

    @property
    def nodes(self) -> Rule:
        return self.integral.compressed_rule

    def describe(self, subject: str) -> str:
        return f"{subject}, {self.integral.describe()}" if self.integral.names else CLOSED_FORM

    def find_clusters(self, min_mass: float) -> list[Cluster]:
        return find_clusters(self.integral, min_mass) if len(self.integral.modes) > 1 else []
