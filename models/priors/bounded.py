"""Priors with a bounded support."""

from dataclasses import dataclass
from math import isfinite, log
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arguments import validate_positive
from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.priors.prior import Prior, PymcSpec

_BOUND_MARGIN = 1e-12  # a value at or above `high` is clipped to this fraction of the range below it
_RESOLUTION = 1e-15


@stored("Uniform", "low", "high")
@dataclass(frozen=True)
class Uniform(Prior):
    """A constant density on [low, high]."""

    low: float
    high: float

    def __post_init__(self) -> None:
        bounds = self.low, self.high
        if not (all(isinstance(end, Real) and isfinite(end) for end in bounds) and self.low < self.high):
            raise ValueError(f"{type(self).__name__} needs finite numbers with low < high; got {bounds}.")
        vars(self).update(low=float(self.low), high=float(self.high))

    @property
    def bounds(self) -> tuple[float, ...]:
        return self.low, self.high

    def compute_log_density(self, value: Array) -> Array:
        return np.full_like(value, -log(self.high - self.low))

    def compute_quantile(self, probability: Array) -> Array:
        return np.asarray(self.low + (self.high - self.low) * probability)

    @staticmethod
    def build_pymc_spec(pm: Any, parameters: Any) -> PymcSpec:
        return pm.Uniform, (), {"lower": parameters[0], "upper": parameters[1]}

    @staticmethod
    def constrain(coordinate: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        width, log_fraction = parameters[1] - parameters[0], -xp.logaddexp(0.0, -coordinate)
        return parameters[0] + width * xp.exp(log_fraction), xp.log(width) + 2 * log_fraction - coordinate

    def unconstrain(self, value: Array) -> Array:
        return _compute_logit((value - self.low) / (self.high - self.low))

    def restrict_to_positive(self, name: str) -> Prior:
        if self.low < 0:
            raise ValueError(f"{name} is positive, so the lower bound of {self} must be 0 or more.")
        return self


@stored("LogUniform", "low", "high")
@dataclass(frozen=True)
class LogUniform(Uniform):
    """p(v) ∝ 1/v on [low, high]: uniform in log v."""

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_positive("LogUniform's low", self.low)

    def compute_log_density(self, value: Array) -> Array:
        return np.asarray(-np.log(value) - log(self._log_width))

    def compute_quantile(self, probability: Array) -> Array:
        return np.asarray(np.exp(log(self.low) + self._log_width * probability))

    @staticmethod
    def build_pymc_spec(pm: Any, parameters: Any) -> PymcSpec:
        """PyMC lacks this distribution, but derives it from exp(Uniform)."""

        def draw_variate(low: Any, high: Any, size: Any) -> Any:
            return pm.math.exp(pm.Uniform.dist(pm.math.log(low), pm.math.log(high), size=size))

        return pm.CustomDist, (parameters[0], parameters[1]), {"dist": draw_variate}

    def declare(self, pm: Any, name: str, parameters: Any, **options: Any) -> Any:
        transforms = pm.distributions.transforms
        transform = transforms.Chain([transforms.log, transforms.Interval(log(self.low), log(self.high))])
        return super().declare(
            pm,
            name,
            parameters,
            default_transform=transform,
            support_point=lambda _, size, low, high, *rest: (low * high) ** 0.5,
            **options,
        )

    @staticmethod
    def constrain(coordinate: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        log_value, log_jacobian = Uniform.constrain(coordinate, xp.log(parameters), xp)
        return xp.exp(log_value), log_jacobian + log_value

    def unconstrain(self, value: Array) -> Array:
        return _compute_logit((np.log(value) - log(self.low)) / self._log_width)

    @property
    def _log_width(self) -> float:
        return log(self.high) - log(self.low)


@stored("MultiscaleUniform", "low", "high")
@dataclass(frozen=True)
class MultiscaleUniform(Uniform):
    """The uniform density, with a coordinate that is logarithmic in |value| down to 10⁻¹⁵ of the range.

    It linearizes the posterior ridge of a parameter whose estimate is far closer to 0 than to either bound.
    """

    @staticmethod
    def constrain(coordinate: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        scale = _RESOLUTION * (parameters[1] - parameters[0])
        y, log_jacobian = Uniform.constrain(coordinate, xp.arcsinh(parameters / scale), xp)
        return scale * xp.sinh(y), log_jacobian + xp.log(scale * xp.cosh(y))

    def unconstrain(self, value: Array) -> Array:
        scale = _RESOLUTION * (self.high - self.low)
        low, high = np.arcsinh(self.parameters / scale)
        return _compute_logit((np.arcsinh(value / scale) - low) / (high - low))

    def compute_search_quantile(self, probability: Array) -> Array:
        return np.asarray(self.constrain(_compute_logit(probability), self.parameters, np)[0])

    def describe(self) -> str:
        return Uniform(self.low, self.high).describe()


def _compute_logit(fraction: Array) -> Array:
    return np.asarray(special.logit(np.clip(fraction, np.finfo(float).tiny, 1 - _BOUND_MARGIN)))
