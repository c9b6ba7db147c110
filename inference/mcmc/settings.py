"""The settings and the output of a sampler run."""

from dataclasses import dataclass

import numpy as np

from truecurve.common.arrays import Array, make_read_only
from truecurve.common.schema import stored

DEFAULT_DRAWS = 2000  # with four chains, enough for a verdict at any number of weights
_AUDIT_COUNT = 5
# Maps nutpie's statistic names to those of ArviZ and PyMC.
STATISTIC_NAMES = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "n_steps": "n_steps",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


@dataclass(frozen=True)
class SamplerSettings:
    draws: int
    tune: int | None
    chains: int
    seed: int
    target_accept: float | None
    progress: bool


@stored("PosteriorDraws", "weights", "coordinates", "unknowns")
@dataclass(frozen=True, eq=False)
class PosteriorDraws:
    """Posterior draws with leading axes (chain, draw). `unknowns` has the other sampled parameters."""

    weights: Array
    coordinates: Array | None  # c, which represents the curve with less rounding error than w
    unknowns: dict[str, Array]

    def __post_init__(self) -> None:
        vars(self).update(
            weights=make_read_only(self.weights),
            coordinates=None if self.coordinates is None else make_read_only(self.coordinates),
            unknowns={name: make_read_only(values) for name, values in self.unknowns.items()},
        )

    @property
    def shape(self) -> tuple[int, int]:
        """(chains, draws)."""
        return len(self.weights), self.weights.shape[1]


@dataclass(frozen=True, eq=False)
class SamplerRun:
    """A sampler's output."""

    draws: PosteriorDraws
    statistics: dict[str, Array]
    monitored_draws: Array  # the variables in the sampler's parameterization, for R-hat and ESS
    # The sampled model's log density over c and the declared parameters, up to a constant, as (chain, draw).
    # Only the draws of `select_audit_indices` need one.
    log_densities: Array
    missed_mass: float = 0.0  # posterior mass of the modes that no draw visited
    stratum_count: int = 1  # of separated modes that were sampled apart
    thinning: int = 1  # iterations per retained draw


def select_audit_indices(chain_count: int, draw_count: int) -> tuple[Array, Array]:
    """The (chain, draw) indices of the draws whose log density is audited."""
    return np.arange(_AUDIT_COUNT) % chain_count, np.linspace(0, draw_count - 1, _AUDIT_COUNT).astype(int)
