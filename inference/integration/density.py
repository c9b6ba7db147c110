"""The input of the integrator: an unnormalised log density and its search region."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truecurve.common.arrays import Array, iter_chunks

MAX_DIMENSION = 12
MAX_GAUSSIAN_DIMENSION = 26  # for a density with one known mode, about which it is nearly Gaussian
REGION_SAMPLE_COUNT = 128


@dataclass(frozen=True, eq=False)
class Density:
    """An unnormalised density over unconstrained coordinates, all of R^d.

    :param names: The name of each coordinate.
    :param log_density: Maps points (n, d) to log densities (n,). It may return -inf or NaN in the far tails.
    :param from_normal: Maps N(0, I) scores (n, d) to points. It defines the search region, usually the prior.
    :param starts: Additional starting points (k, d) for the mode search.
    :param cost: Approximate microseconds per evaluation. Budgets use this instead of wall-clock time, so that
        results are reproducible.
    :param has_exhaustive_starts: `starts` come from a global search, so every mode is reachable from them.
    """

    names: tuple[str, ...]
    log_density: Callable[[Array], Array]
    from_normal: Callable[[Array], Array]
    starts: Array | None = None
    cost: float = 1.0
    has_exhaustive_starts: bool = False

    @property
    def dimension(self) -> int:
        return len(self.names)

    @cached_property
    def search_region(self) -> tuple[Array, Array]:
        """The centre and sds of the search region, from quantiles, since a prior may have no moments."""
        scores = np.random.default_rng(0).standard_normal((REGION_SAMPLE_COUNT, self.dimension))
        with np.errstate(all="ignore"):
            sorted_points = np.sort(self.from_normal(np.vstack([scores, -scores])), axis=0)
        low, median, high = sorted_points[(len(sorted_points) * np.array([0.16, 0.5, 0.84])).astype(int)]
        sds = (high - low) / 2
        for name, sd in zip(self.names, sds, strict=True):
            if not 0 < sd < np.inf:
                raise ValueError(f"The search region of {name} must have a finite, positive sd; got {sd:g}.")
        return median, sds

    def evaluate(self, points: Array) -> Array:
        """Return the log density at `points` (..., d), or -inf where the point or its log density is not finite."""
        flat_points = points.reshape(-1, self.dimension)
        log_densities = np.full(len(flat_points), -np.inf)
        finite_indices = np.flatnonzero(np.isfinite(flat_points @ np.ones(self.dimension)))
        with np.errstate(all="ignore"):
            for chunk in iter_chunks(len(finite_indices)):
                batch = flat_points.take(finite_indices[chunk], axis=0)
                batch_values = self.log_density(batch)
                if np.shape(batch_values) != (len(batch),):
                    raise ValueError(
                        f"Expected a log density for each of {len(batch)} points, got {np.shape(batch_values)}."
                    )
                log_densities[finite_indices[chunk]] = batch_values
        log_densities[~np.isfinite(log_densities)] = -np.inf
        return log_densities.reshape(points.shape[:-1])


def check_dimension_limit(names: Sequence[str], limit: int = MAX_DIMENSION, condition: str = "") -> None:
    """Raise ValueError if there are more than `limit` names. `condition` says when that limit applies."""
    if len(names) > limit:
        raise ValueError(
            f"There are {len(names)} unknowns to integrate ({', '.join(names[:MAX_DIMENSION])}, ...), and the limit "
            f"is {limit}{condition}. Fix some of them at known values, use a smaller model, or use sample()."
        )
