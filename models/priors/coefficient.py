"""The default prior of a nonlinear term's coefficient, truncated at 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.priors.positive import HalfCauchy


@stored("Positive")
@dataclass(frozen=True)
class Positive:
    """Restricts a linear parameter to values above 0, as in `Decay(height=Positive())`.

    Under the default prior the parameter is N(0, s²), where s depends on the nonlinear parameters. `Positive()`
    makes it half-normal with the same s. With one such parameter that is exactly the default prior truncated at
    0; several are independent given the nonlinear parameters. In `maximum_likelihood` it is a bound.
    """


@stored("PositiveCoefficient", "scale", "curve_rms", "t_range")
@dataclass(frozen=True)
class PositiveCoefficient(HalfCauchy):
    """`Positive()` bound to data. A `Prior` cannot depend on θ, so this is only a reference distribution.

    `scale` sets the coordinate and the search range, and does not affect the posterior. `positive_prior.py`
    supplies the density, from the default prior's `curve_rms` and `t_range`.
    """

    scale: float = 1.0
    curve_rms: float = 1.0
    t_range: float = 1.0

    @property
    def bounds(self) -> tuple[float, ...]:
        return 0.0, np.inf

    @staticmethod
    def constrain(coordinate: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        return parameters[0] * xp.exp(coordinate), xp.log(parameters[0]) + coordinate

    def unconstrain(self, value: Array) -> Array:
        return np.asarray(np.log(value / self.scale))

    def describe(self) -> str:
        return "Positive()"
