"""The integral over θ on a product grid, with an importance sample that is drawn only if a result needs it."""

from dataclasses import dataclass
from functools import cached_property

from truecurve.common.schema import stored
from truecurve.inference.integration.integrator import integrate
from truecurve.inference.integration.product_grid import GridRule, ProductGrid
from truecurve.inference.integration.result import PosteriorIntegral
from truecurve.inference.latent.dense import DenseModel
from truecurve.inference.latent.quadrature import Rule, SampledQuadrature


@stored("GridQuadrature", "latent", "grid", "error")
@dataclass(frozen=True, eq=False)
class GridQuadrature(SampledQuadrature):
    """Samples, verdicts and the quantiles of quantities that are not smooth come from `integral`."""

    latent: DenseModel
    grid: ProductGrid
    error: float

    def __post_init__(self) -> None:
        vars(self).update(log_evidence=self.grid.log_evidence)

    @cached_property
    def integral(self) -> PosteriorIntegral:  # type: ignore[override]
        return integrate(self.latent.build_density())

    @property
    def nodes(self) -> Rule:
        return self.grid.nodes

    def get_grid_rule(self, is_for_weights: bool) -> GridRule:
        """β only scales the weights' conditional variance, so every second value of it suffices for them."""
        return self.grid.get_rule(2 if is_for_weights and self.latent.has_leading_scale else 1)

    def describe(self, subject: str) -> str:
        size = self.grid.log_masses.size
        return (
            f"{subject}, integrated by a grid of {size:,} points, with an error of about {self.error:.2g} sd"
        )
