"""A smooth step, such as a dose-response curve."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.nonlinear.basis import NonlinearBasis, ParameterKind, RowSpacing
from truecurve.models.priors.prior import ParameterValues, Prior
from truecurve.models.priors.soft import SoftLogUniform, SoftUniform

_MIDPOINT_MARGIN = 0.5  # of the range of x: the rows may stop before the midpoint
_MIN_WIDTH = 0.05  # of the typical gap between rows: narrower steps are indistinguishable


@stored("Logistic", "intercept", "midpoint", "width")
@dataclass(frozen=True, repr=False)
class Logistic(NonlinearBasis):
    """height / (1 + exp(-(x - midpoint) / width)). A negative height steps down.

    With `log_x=True` it is the four-parameter dose-response curve: the midpoint is the EC50, in units of x,
    and 1 / width is the Hill slope.

    :param midpoint: A value of x, or a prior. The default is uniform, to half a range beyond the data,
        with tails.
    :param width: The default is log-uniform, from a twentieth of the typical gap between rows to the range of x,
        with tails.
    """

    midpoint: Any = None
    width: Any = None
    parameter_kinds: ClassVar[dict[str, ParameterKind]] = {"midpoint": "position", "width": "length"}
    equation = "{height} / (1 + exp(-({x} - {midpoint}) / {width}))"
    max_coefficient_sd = 300.0  # the rows may show only the lower tail

    def build_default_priors(self, spacing: RowSpacing) -> dict[str, Prior]:
        margin = _MIDPOINT_MARGIN * spacing.range
        return {
            "midpoint": SoftUniform(spacing.low - margin, spacing.high + margin),
            "width": SoftLogUniform(_MIN_WIDTH * spacing.typical_gap, spacing.range),
        }

    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        return [0.5 + 0.5 * xp.tanh((x - p["midpoint"]) * (0.5 / p["width"]))]

    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [0.25 / p["width"] / np.cosh((x - p["midpoint"]) / (2 * p["width"])) ** 2]

    def compute_antiderivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [p["width"] * np.logaddexp(0, (x - p["midpoint"]) / p["width"])]
