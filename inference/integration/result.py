"""The result of the integrator, and the thresholds on its error."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.inference.integration.marginal import Marginal
from truecurve.inference.integration.modes import Mode

TARGET_ERROR = 0.003  # sampling stops here; 8,000 independent draws have an error of 0.011
MAX_TRUSTED_ERROR = 0.01  # above this, the error estimate is itself unreliable
MAX_USABLE_ERROR = 0.1
MAX_NONFINITE_MASS = 1e-5  # posterior mass on which a quantity may overflow or be undefined


@stored(
    "PosteriorIntegral",
    "names",
    "points",
    "weights",
    "log_evidence",
    "error",
    "modes",
    "method",
    "batch_indices",
    "node_source",
    "log_densities",
    "grid_rule",
)
@dataclass(frozen=True, eq=False)
class PosteriorIntegral:
    """A posterior as weighted points, with its evidence, its modes, and its error in posterior sds."""

    names: tuple[str, ...]
    points: Array
    weights: Array
    log_evidence: float
    error: float
    modes: tuple[Mode, ...]
    method: str
    batch_indices: Array = field(repr=False)  # of each point, for the error of a marginal
    node_source: tuple[Array, Array] | Callable[[], tuple[Array, Array]] = field(repr=False)
    log_densities: Array = field(repr=False)  # at each point
    grid_rule: tuple[Array, Array] | None = field(repr=False)  # points and weights, if a grid was used

    @cached_property
    def compressed_rule(self) -> tuple[Array, Array]:
        """A small set of quadrature points and weights, accurate for expectations of smooth functions."""
        return self.node_source() if callable(self.node_source) else self.node_source

    def materialize(self) -> Self:
        return replace(self, node_source=self.compressed_rule)

    def compute_marginal(self, values: Array) -> Marginal:
        """Return the distribution of a scalar quantity, given its `values` at `points`."""
        values = np.asarray(values, dtype=float)
        if values.shape != self.weights.shape:
            raise ValueError(
                f"Expected one value at each of {len(self.weights)} points, got shape {values.shape}."
            )
        is_finite = np.isfinite(values)
        nonfinite_mass = self.weights[~is_finite].sum()
        if nonfinite_mass > MAX_NONFINITE_MASS:
            raise ValueError(f"The quantity is not finite on {100 * nonfinite_mass:.2g}% of the posterior.")
        return Marginal.from_weighted_values(
            values[is_finite], self.weights[is_finite] / (1 - nonfinite_mass), self.batch_indices[is_finite]
        )

    def describe(self) -> str:
        """Return a one-line description of the integration method and its error."""
        qualifier = "at least" if self.error > MAX_TRUSTED_ERROR else "about"
        return f"integrated by {self.method}, with an error of {qualifier} {self.error:.2g} sd"
