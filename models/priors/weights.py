"""The common representation of priors on the weights, as a linear system."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.design import Design
from truecurve.models.priors.normal import STANDARD_NORMAL, Normal
from truecurve.models.priors.positive import Flat, Gamma
from truecurve.models.priors.prior import FreeParameter


@stored("WeightPrior", "matrix", "target", "is_penalized", "alpha", "description", "sd")
@dataclass(frozen=True, eq=False)
class WeightPrior:
    """matrix · c ~ N(target, diag(v)), where v is 1/α for the penalized rows and 1 for the others.

    Row j corresponds to column j, and a penalized row is zero outside the penalized columns. `sd` is set if the
    prior is specified on the user's weights; row j is then w_j / sd_j. A flat prior has no rows.
    """

    matrix: Array
    target: Array
    is_penalized: Array
    alpha: float | FreeParameter
    description: str
    sd: Array | None = None

    @property
    def is_flat(self) -> bool:
        return len(self.matrix) < len(self.matrix.T)

    @property
    def is_default(self) -> bool:
        """Whether the prior is defined on standardized weights rather than on the user's weights."""
        return self.sd is None and not self.is_flat

    @property
    def has_alpha(self) -> bool:
        """False for a default prior with no penalized weights."""
        return not self.is_default or bool(self.is_penalized.any())

    @cached_property
    def log_det(self) -> float:
        """log |det matrix|. The matrix of a user-specified prior is triangular."""
        if self.is_default:
            return float(np.linalg.slogdet(self.matrix)[1])
        return float(np.log(np.abs(np.diag(self.matrix))).sum())


def build_user_prior(design: Design, prior: Normal | Flat | None, alpha: float | Gamma | None) -> WeightPrior:
    """Build the user-specified prior: w_j ~ N(mean_j, sd_j² / α), or flat."""
    if isinstance(prior, Flat):
        return WeightPrior(np.empty((0, design.size)), np.empty(0), np.empty(0, bool), 1.0, f"w ~ {prior}")
    mean, sd = (prior or STANDARD_NORMAL).broadcast_to_weights(design.size)
    precision: float | FreeParameter
    if alpha is None:
        precision, description = 1.0, f"w ~ {prior}"
    elif isinstance(alpha, Gamma):
        precision, description = FreeParameter("alpha", alpha), f"w ~ N(0, 1/alpha), alpha ~ {alpha}"
    else:
        precision, description = alpha, f"w ~ N(0, 1/alpha), alpha = {alpha:g}"
    is_penalized = np.ones(design.size, bool)
    return WeightPrior(
        design.weight_transform / sd[:, None], mean / sd, is_penalized, precision, description, sd
    )
