"""Normal scores: transformed draws that are N(0, 1) if the sampler is correct."""

from dataclasses import dataclass, field

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.integration.result import MAX_TRUSTED_ERROR
from truecurve.validation.scores.dependence import Dependence

MAX_ROUNDING_ERROR = 0.01  # posterior sds


@dataclass(frozen=True, eq=False)
class ScoreGroup:
    """Scores of shape (quantity, chain, draw), with the untransformed `values` and the exact moments."""

    names: tuple[str, ...]
    qualifiers: tuple[str, ...]  # such as " near x = 0.9", or empty
    scores: Array
    values: Array
    mean: Array
    sd: Array

    def concatenate(self, other: ScoreGroup) -> ScoreGroup:
        return ScoreGroup(
            self.names + other.names,
            self.qualifiers + other.qualifiers,
            scores=np.concatenate([self.scores, other.scores]),
            values=np.concatenate([self.values, other.values]),
            mean=np.concatenate([self.mean, other.mean]),
            sd=np.concatenate([self.sd, other.sd]),
        )


@dataclass(frozen=True, eq=False)
class ModeAssignments:
    """The label and posterior mass of each mode, and a boolean `membership` of shape (mode, chain, draw)."""

    labels: tuple[str, ...]  # such as "period = 7.02"
    masses: Array
    membership: Array


@dataclass(frozen=True, eq=False)
class Scores:
    """The input of the hypothesis tests.

    `joint`, of shape (dimension, chain, draw), should be N(0, I), except for any `dependence` among its first
    coordinates. It is None if `rounding_error`, the effect of rounding the draws to float64, exceeds
    MAX_ROUNDING_ERROR. `noise` should be independent N(0, 1). `groups` must have the key "parameters".
    """

    joint: Array | None
    rounding_error: float
    groups: dict[str, ScoreGroup]
    loadings: Array | None = None  # each weight's unit vector in the joint scores, if linear in them
    grid: Array = field(default_factory=lambda: np.empty(0))
    noise: Array | None = None
    error: float = 0.0  # of the reference, in posterior sds
    dependence: Dependence = field(default_factory=Dependence)
    modes: ModeAssignments | None = None

    @property
    def reference_error_sd(self) -> float:
        """The sd that the tests allow for the reference's error in the mean of a score.

        The true error of a trusted integral is at most 3 `error` + 0.003, and that of an untrusted one at
        most 8 `error`. No test rejects within three sds.
        """
        if not self.error:
            return 0.0
        return 0.001 + self.error * (1.5 if self.error <= MAX_TRUSTED_ERROR else 4)
