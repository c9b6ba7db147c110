"""An exponential decay."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.nonlinear.basis import NonlinearBasis, ParameterKind, RowSpacing
from truecurve.models.priors.prior import ParameterValues, Prior
from truecurve.models.priors.soft import SoftLogUniform

_MAX_LIFETIME = 10  # in ranges of x


@stored("Decay", "intercept", "lifetime")
@dataclass(frozen=True, repr=False)
class Decay(NonlinearBasis):
    """height · exp(-(x - x₀) / lifetime), where x₀ is the lowest x. A negative height rises to a plateau.

    A summary also has `half_life`, which is lifetime · log 2.

    :param lifetime: A number or a duration, or a prior in units of x (days, for dates). The default is
        log-uniform, from a quarter of the first gaps between rows to ten times the range of x, with tails.
    """

    lifetime: Any = None
    parameter_kinds: ClassVar[dict[str, ParameterKind]] = {"lifetime": "length"}
    equation = "{height} exp(-{start} / {lifetime})"
    max_coefficient_sd = 1e5  # a slow decay and the constant nearly cancel

    def build_default_priors(self, spacing: RowSpacing) -> dict[str, Prior]:
        first_gap = min(spacing.typical_gap, RowSpacing(spacing.x[:3]).typical_gap)
        return {"lifetime": SoftLogUniform(first_gap / 4, _MAX_LIFETIME * spacing.range)}

    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        return [xp.exp((p["low"] - x) * (1 / p["lifetime"]))]

    def compute_quantities(self, p: ParameterValues) -> ParameterValues:
        return {"half_life": np.log(2) * p["lifetime"]}

    def suggest_alternative(self, name: str) -> str:
        return "A Decay always flattens as x increases; for a curve that steepens, use Growth()."

    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [-self.compute_columns(x, p, np)[0] / p["lifetime"]]

    def compute_antiderivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [-self.compute_columns(x, p, np)[0] * p["lifetime"]]
