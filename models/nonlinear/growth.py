"""An exponential with a rate of either sign."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.nonlinear.basis import NonlinearBasis, ParameterKind, RowSpacing
from truecurve.models.priors.prior import ParameterValues, Prior
from truecurve.models.priors.soft import SoftUniform

_MAX_LOG_RATIO = 20.0  # between the ends of the data


@stored("Growth", "intercept", "rate")
@dataclass(frozen=True, repr=False)
class Growth(NonlinearBasis):
    """height · exp(rate · (x - x₀)), where x₀ is the lowest x. The rate has either sign.

    :param rate: A number or a prior, per unit of x (per day, for dates). The default is uniform within
        ±20 / (the range of x), with tails.
    """

    rate: Any = None
    parameter_kinds: ClassVar[dict[str, ParameterKind]] = {"rate": "number"}
    equation = "{height} exp({rate} {start})"
    max_coefficient_sd = 1e5  # near a rate of 0, the height and the constant nearly cancel

    def build_default_priors(self, spacing: RowSpacing) -> dict[str, Prior]:
        return {"rate": SoftUniform(-_MAX_LOG_RATIO / spacing.range, _MAX_LOG_RATIO / spacing.range)}

    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        return [xp.exp((x - p["low"]) * p["rate"])]

    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [self.compute_columns(x, p, np)[0] * p["rate"]]

    def compute_antiderivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [(x - p["low"]) * special.exprel((x - p["low"]) * p["rate"])]
