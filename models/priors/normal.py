"""Normal priors, optionally truncated at zero."""

from dataclasses import dataclass
from math import log, pi
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arguments import validate_positive
from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.data.columns import as_numbers_in_unit
from truecurve.models.priors.prior import Prior, PymcSpec


@stored("Normal", "mean", "sd")
@dataclass(frozen=True)
class Normal(Prior):
    """N(mean, sd²). As `prior=`, it applies to each weight, and each argument is a scalar or one value per weight.

    On a quantity that must be positive, such as `noise_sd=`, it is truncated at zero.
    """

    mean: Any = 0.0
    sd: Any = 1.0

    def __post_init__(self) -> None:
        for name in ("mean", "sd"):
            argument = getattr(self, name)
            values = as_numbers_in_unit(f"The prior's {name}", argument).values.tolist()
            object.__setattr__(self, name, tuple(values) if np.ndim(argument) else values[0])
        for sd in np.atleast_1d(self.sd).tolist():
            validate_positive("The prior's sd", sd)

    def broadcast_to_weights(self, size: int) -> tuple[Array, Array]:
        for name, values in (("mean", self.mean), ("sd", self.sd)):
            if np.ndim(values) and len(values) != size:
                raise ValueError(
                    f"The prior's {name} has {len(values)} values, but there are {size} weights."
                )
        return np.full(size, self.mean), np.full(size, self.sd)

    def compute_log_density(self, value: Array) -> Array:
        return np.asarray(-(((value - self.mean) / self.sd) ** 2) / 2 - log(self.sd) - log(2 * pi) / 2)

    def compute_quantile(self, probability: Array) -> Array:
        return np.asarray(self.mean + self.sd * special.ndtri(probability))

    @staticmethod
    def build_pymc_spec(pm: Any, parameters: Any) -> PymcSpec:
        return pm.Normal, (), {"mu": parameters[0], "sigma": parameters[1]}

    @staticmethod
    def constrain(coordinate: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        return parameters[0] + parameters[1] * coordinate, xp.log(parameters[1])

    def unconstrain(self, value: Array) -> Array:
        return np.asarray((value - self.mean) / self.sd)

    def restrict_to_positive(self, name: str) -> Prior:
        if np.ndim(self.mean) or np.ndim(self.sd) or self.mean < 0:
            raise ValueError(
                f"{name} is a positive scalar, so {self} must have one mean, 0 or more, and one sd."
            )
        return PositiveNormal(self.mean, self.sd)


STANDARD_NORMAL = Normal()


@stored("PositiveNormal", "mean", "sd")
@dataclass(frozen=True)
class PositiveNormal(Prior):
    """N(mean, sd²), truncated to positive values."""

    mean: float
    sd: float

    def compute_log_density(self, value: Array) -> Array:
        return np.asarray(
            Normal(self.mean, self.sd).compute_log_density(value) - special.log_ndtr(self.mean / self.sd)
        )

    def compute_quantile(self, probability: Array) -> Array:
        tail = special.ndtr(-self.mean / self.sd)
        return np.asarray(np.maximum(self.mean + self.sd * special.ndtri(tail + probability * (1 - tail)), 0))

    @staticmethod
    def build_pymc_spec(pm: Any, parameters: Any) -> PymcSpec:
        return pm.TruncatedNormal, (), {"mu": parameters[0], "sigma": parameters[1], "lower": 0.0}
