"""A saturation curve: Michaelis-Menten kinetics, or the Langmuir isotherm."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.nonlinear.basis import NonlinearBasis, ParameterKind, RowSpacing
from truecurve.models.priors.prior import ParameterValues, Prior
from truecurve.models.priors.soft import SoftLogUniform

_MARGIN = 30  # factor beyond the range of x, where the curve is a step or a straight line


@stored("Saturation", "intercept", "half")
@dataclass(frozen=True, repr=False)
class Saturation(NonlinearBasis):
    """height · x / (half + x), for x ≥ 0. It uses x itself, even with `log_x=True`.

    :param half: The x at half the plateau. The default is log-uniform, from a thirtieth of the lowest
        positive x to thirty times the highest, with tails.
    """

    half: Any = None
    parameter_kinds: ClassVar[dict[str, ParameterKind]] = {"half": "length"}
    equation = "{height} {x} / ({half} + {x})"
    uses_log_x = False
    max_coefficient_sd = 1e5  # the rows may show only the start or the end of the rise
    allows_extrapolation = False
    requires_positive_x = True

    def build_default_priors(self, spacing: RowSpacing) -> dict[str, Prior]:
        if spacing.low < 0:
            raise ValueError(f"Saturation needs every x to be 0 or more; got {spacing.low:g}.")
        return {"half": SoftLogUniform(spacing.x[spacing.x > 0][0] / _MARGIN, _MARGIN * spacing.high)}

    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        return [x / (p["half"] + x)]

    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [p["half"] / (p["half"] + x) ** 2]

    def compute_antiderivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [x - p["half"] * np.log1p(x / p["half"])]
