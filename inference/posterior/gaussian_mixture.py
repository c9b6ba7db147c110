"""Marginal integration, for curve models and PyMC models: z in closed form, and θ numerically."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.inference.integration.result import PosteriorIntegral
from truecurve.inference.latent.model import LatentGaussianModel
from truecurve.inference.latent.quadrature import Quadrature, SampledQuadrature
from truecurve.inference.linalg.batched_gaussian import BatchedGaussian
from truecurve.inference.linalg.dense import DenseGaussians
from truecurve.models.priors.prior import ParameterValues

_MAX_PRECOMPUTED_CELLS = 2**20


@stored("GaussianMixture", "latent", "quadrature", "precomputed")
@dataclass(frozen=True, eq=False)
class GaussianMixture[Latent: LatentGaussianModel]:
    """p(z | t) = Σ_k weights_k N(z | θ_k), over the nodes θ_k of the quadrature.

    :param precomputed: The components, where they are small enough to be saved with a fit.
    """

    latent: Latent
    quadrature: Quadrature
    precomputed: DenseGaussians | None = None

    @property
    def weights(self) -> Array:
        return self.quadrature.nodes[1]

    @cached_property
    def values(self) -> ParameterValues:
        return self.latent.to_values(self.quadrature.nodes[0])

    @cached_property
    def components(self) -> BatchedGaussian:
        return self.precomputed or self.latent.compute_conditional(self.values)

    def with_precomputed_components(self) -> Self:
        """A copy that holds its components, if each costs a pass over the rows and they are small."""
        components = self.components
        is_worthwhile = (
            isinstance(components, DenseGaussians) and components.root.size <= _MAX_PRECOMPUTED_CELLS
        )
        return replace(self, precomputed=cast(DenseGaussians, components)) if is_worthwhile else self


def integrate_marginal[Latent: LatentGaussianModel](latent: Latent) -> GaussianMixture[Latent]:
    return GaussianMixture(latent, latent.integrate())


def get_integral(mixture: GaussianMixture[Any]) -> PosteriorIntegral:
    """The integral over θ. Requires a latent model that uses the general integrator."""
    assert isinstance(mixture.quadrature, SampledQuadrature)
    return mixture.quadrature.integral
