"""The importance sampling proposal, a mixture of transport maps, and its adaptation. Points are columns, (d, n)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from truecurve.common.arrays import Array
from truecurve.inference.integration.adaptation_sample import AdaptationSample
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.modes import Mode
from truecurve.inference.integration.newton import narrow_root
from truecurve.inference.integration.transport import SphericalBase, TransportMap
from truecurve.inference.integration.transport_fitting import refit_transport_map

# Tuned on the densities of benchmarks/integration.py. They affect efficiency and coverage, but add no bias.
MAX_COMPONENTS = 40
MAX_NEW_COMPONENTS = 4  # per adaptation
MIN_NEW_COMPONENT_MASS = 0.02
NEW_COMPONENT_SCALE = 3.0  # times the local sd, so that a new component extends along its ridge
NEIGHBOURS_PER_DIMENSION = 25
EM_STEPS = 3
MIN_RESPONSIBILITY = 1e-3  # a component is fitted only to points for which its responsibility exceeds this
MIN_COMPONENT_MASS = 1e-7
UNIFORM_FRACTION = 0.15  # of the draws, split equally between components, so that small ones are sampled
REGION_COMPONENT_WEIGHT = 1 / 64
GLOBAL_COMPONENT_WEIGHT = 1 / 8
INITIAL_DEFENSIVE_WEIGHT = 1 / 16  # ratio of heavy-tailed to light-tailed draws
ADAPTED_DEFENSIVE_WEIGHT = 1 / 4  # the same ratio after adaptation, which implies a non-Gaussian posterior


class ProposalStratum(NamedTuple):
    component: TransportMap
    base: SphericalBase
    weight: float


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture of local components, and two wider defensive components for the mass that they miss.

    `region_component` covers the search region. `global_component` is one map fitted to the whole posterior, which
    follows a ridge or a funnel beyond the last local component; it is None before the first adaptation.
    """

    components: tuple[TransportMap, ...]
    masses: Array
    region_component: TransportMap
    global_component: TransportMap | None = None

    @classmethod
    def from_modes(cls, density: Density, modes: tuple[Mode, ...]) -> Proposal:
        centre, sds = density.search_region
        components = tuple(TransportMap(mode.position, mode.root) for mode in modes)
        return cls(components, np.array([mode.mass for mode in modes]), TransportMap(centre, np.diag(sds)))

    @cached_property
    def light_tailed_base(self) -> SphericalBase:
        """Slightly wider than the posterior, so that weights decay smoothly to zero, as quasi-Monte Carlo requires."""
        d = len(self.region_component.centre)
        return (
            SphericalBase(d, dof=12 + 3 * d, width=1.15)
            if self.global_component is None
            else SphericalBase(d, 8 + 2 * d, 1.1)
        )

    @cached_property
    def strata(self) -> list[ProposalStratum]:
        """Each pair of a component and a base distribution to draw from, with its unnormalised mixture weight."""
        d = self.light_tailed_base.dimension
        heavy_tailed = SphericalBase(d, dof=2 + d / 4, width=1.75)
        weights = (1 - UNIFORM_FRACTION) * self.masses + UNIFORM_FRACTION / len(self.components)
        weighted = list(zip(self.components, weights, strict=True))
        if self.global_component is not None and len(self.components) > 1:
            weighted.append((self.global_component, GLOBAL_COMPONENT_WEIGHT))
        defensive_weight = (
            INITIAL_DEFENSIVE_WEIGHT if self.global_component is None else ADAPTED_DEFENSIVE_WEIGHT
        )
        return [
            *(ProposalStratum(component, self.light_tailed_base, weight) for component, weight in weighted),
            *(
                ProposalStratum(component, heavy_tailed, weight * defensive_weight)
                for component, weight in weighted
            ),
            ProposalStratum(self.region_component, replace(heavy_tailed, width=1.0), REGION_COMPONENT_WEIGHT),
        ]

    @property
    def cost(self) -> float:
        """Approximate microseconds to draw, weight and sort one point."""
        d = self.light_tailed_base.dimension
        return 0.1 * d + len(self.components) * (0.02 + 0.012 * d)

    def compute_log_density(self, points: Array, mixture_weights: Array) -> Array:
        """Return the log density at `points` of the mixture of the strata with `mixture_weights`."""
        inverted = {
            component: component.pull_back(points)
            for component in {stratum.component for stratum in self.strata}
        }
        log_densities = np.array(
            [
                base.compute_log_density(inverted[component][0]) - inverted[component][1]
                for component, base, _ in self.strata
            ]
        )
        maxima = log_densities.max(axis=0)
        # Clipped because exp is slow when it underflows.
        return np.asarray(maxima + np.log(mixture_weights @ np.exp((log_densities - maxima).clip(-100))))

    def refit_components(self, sample: AdaptationSample) -> Proposal:
        """Return the proposal refitted to `sample` by expectation-maximization (EM)."""
        region_sds = np.diag(self.region_component.root)
        proposal = self
        for _ in range(EM_STEPS - 1 if len(self.components) > 1 else 0):
            proposal = proposal._run_em_step(sample, region_sds=None)
        proposal = proposal._run_em_step(sample, region_sds)
        global_component = refit_transport_map(
            self.global_component or self.components[0], sample.points, sample.weights, region_sds
        )
        return replace(proposal, global_component=global_component)

    def add_components(self, density: Density, sample: AdaptationSample) -> Proposal:
        """Return the proposal with new components at the points that contribute most to the variance, ∫p²/q."""
        log_densities = self._compute_weighted_log_densities(sample.points)
        log_numerators = np.log(sample.weights) + sample.log_densities
        log_variance_contributions = log_numerators - log_densities.max(axis=0)
        components, masses = list(self.components), list(self.masses)
        for _ in range(min(1 + len(components) // 2, MAX_NEW_COMPONENTS, MAX_COMPONENTS - len(components))):
            index = int(log_variance_contributions.argmax())
            component, neighbours = _build_component(
                density, sample, index, parent=self.components[log_densities[:, index].argmax()]
            )
            components.append(component)
            masses.append(max(sample.weights[neighbours].sum(), MIN_NEW_COMPONENT_MASS))
            log_variance_contributions = np.minimum(
                log_variance_contributions,
                log_numerators
                - np.log(masses[-1])
                - component.compute_log_density(sample.points, self.light_tailed_base),
            )
            log_variance_contributions[neighbours] = -np.inf
        return replace(self, components=tuple(components), masses=np.array(masses) / sum(masses))

    def _compute_weighted_log_densities(self, points: Array) -> Array:
        log_densities = [
            component.compute_log_density(points, self.light_tailed_base) for component in self.components
        ]
        return np.asarray(np.array(log_densities) + np.log(self.masses)[:, None])

    def _run_em_step(self, sample: AdaptationSample, region_sds: Array | None) -> Proposal:
        components, masses = [], []
        for component, responsibilities in zip(
            self.components, softmax(self._compute_weighted_log_densities(sample.points), axis=0), strict=True
        ):
            indices = np.flatnonzero(responsibilities > MIN_RESPONSIBILITY)
            weights = responsibilities[indices] * sample.weights[indices]
            if weights.sum() > MIN_COMPONENT_MASS:
                components.append(
                    refit_transport_map(component, sample.points.take(indices, axis=1), weights, region_sds)
                )
                masses.append(weights.sum())
        return replace(self, components=tuple(components), masses=np.array(masses) / sum(masses))


def _build_component(
    density: Density, sample: AdaptationSample, index: int, parent: TransportMap
) -> tuple[TransportMap, Array]:
    """Return a component centred on point `index`, and the indices of that point's nearest neighbours.

    Its covariance comes from those neighbours and from the local curvature.
    """
    centre = sample.points[:, index]
    offsets = parent.inverse_root @ (sample.points - centre[:, None])
    neighbours = np.argsort(np.sum(offsets**2, axis=0))[: NEIGHBOURS_PER_DIMENSION * len(centre)]
    covariance = offsets[:, neighbours] @ offsets[:, neighbours].T / len(neighbours)
    covariance += 1e-6 * (1 + np.trace(covariance)) * np.eye(len(centre))  # the neighbours may lie in a plane
    root = narrow_root(
        density, centre, sample.log_densities[index], parent.root @ np.linalg.cholesky(covariance)
    )
    return TransportMap(centre, NEW_COMPONENT_SCALE * root), neighbours
