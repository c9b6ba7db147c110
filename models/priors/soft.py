"""Default priors of nonlinear parameters: flat over a range, with power-law tails that exclude no value."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.priors.custom_dist import CustomDistPrior


@dataclass(frozen=True)
class SoftPrior(CustomDistPrior):
    """y ~ Uniform(-h, h) + Logistic(0, tail), where y is an increasing transform of the value.

    With a = h / tail and d = y / tail, p(y) = (1 - exp(-2a)) σ(a + d) σ(a - d) / 2h.
    """

    low: float
    high: float
    tail: float

    @staticmethod
    @abstractmethod
    def transform(value: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        """Return y and log |dy / d value|."""

    @staticmethod
    @abstractmethod
    def invert(y: Any, parameters: Any, xp: Any) -> Any:
        """Return the value at y: the inverse of `transform`."""

    @classmethod
    def evaluate_logp(cls, value: Any, parameters: Any, xp: Any) -> Any:
        y, log_jacobian = cls.transform(value, parameters, xp)
        half_width = cls.transform(parameters[1], parameters, xp)[0]
        a, d = half_width / parameters[2], y / parameters[2]
        tails = xp.logaddexp(0.0, d - a) + xp.logaddexp(0.0, -d - a)
        return xp.log(-xp.expm1(-2 * a) / (2 * half_width)) - tails + log_jacobian

    @classmethod
    def evaluate_icdf(cls, probability: Any, parameters: Any, xp: Any) -> Any:
        a = cls.transform(parameters[1], parameters, xp)[0] / parameters[2]
        odds = xp.expm1(-2 * a * probability) / xp.expm1(-2 * a * (1 - probability))
        return cls.invert(parameters[2] * (a * (2 * probability - 1) + xp.log(odds)), parameters, xp)

    def compute_log_density(self, value: Array) -> Array:
        return np.asarray(self.evaluate_logp(value, self.parameters, np))

    def compute_quantile(self, probability: Array) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray(self.evaluate_icdf(np.asarray(probability), self.parameters, np))

    @classmethod
    def constrain(cls, coordinate: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        value = cls.invert(coordinate, parameters, xp)
        return value, -cls.transform(value, parameters, xp)[1]

    def unconstrain(self, value: Any, xp: Any = np) -> Any:
        return self.transform(value, self.parameters, xp)[0]

    def describe(self) -> str:
        return f"{type(self).__name__}({self.low:.4g}, {self.high:.4g})"


@stored("SoftUniform", "low", "high", "tail")
@dataclass(frozen=True)
class SoftUniform(SoftPrior):
    """For a value of either sign: y = asinh((2 value - low - high) / (high - low))."""

    tail: float = 0.2

    @staticmethod
    def transform(value: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        centre, radius = (parameters[1] + parameters[0]) / 2, (parameters[1] - parameters[0]) / 2
        score = (value - centre) / radius
        return xp.arcsinh(score), -xp.log(radius) - xp.log1p(score**2) / 2

    @staticmethod
    def invert(y: Any, parameters: Any, xp: Any) -> Any:
        return (parameters[1] + parameters[0]) / 2 + (parameters[1] - parameters[0]) / 2 * xp.sinh(y)


@stored("SoftLogUniform", "low", "high", "tail")
@dataclass(frozen=True)
class SoftLogUniform(SoftPrior):
    """For a positive value: y = log(value / √(low · high))."""

    tail: float = 0.5

    @staticmethod
    def transform(value: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        return xp.log(value) - (xp.log(parameters[0]) + xp.log(parameters[1])) / 2, -xp.log(value)

    @staticmethod
    def invert(y: Any, parameters: Any, xp: Any) -> Any:
        return xp.sqrt(parameters[0]) * xp.sqrt(parameters[1]) * xp.exp(y)


@stored("TailedLogUniform", "low", "high", "tail")
@dataclass(frozen=True)
class TailedLogUniform(SoftPrior):
    """For a value above `low`, which is a hard bound: y = log(value / low), with the density folded at y = 0."""

    tail: float = 0.5

    @staticmethod
    def transform(value: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        return xp.log(value / parameters[0]), -xp.log(value)

    @staticmethod
    def invert(y: Any, parameters: Any, xp: Any) -> Any:
        return parameters[0] * xp.exp(y)

    @classmethod
    def evaluate_logp(cls, value: Any, parameters: Any, xp: Any) -> Any:
        return xp.where(
            value >= parameters[0], super().evaluate_logp(value, parameters, xp) + np.log(2), -np.inf
        )

    @classmethod
    def evaluate_icdf(cls, probability: Any, parameters: Any, xp: Any) -> Any:
        return super().evaluate_icdf((1 + probability) / 2, parameters, xp)

    @classmethod
    def constrain(cls, coordinate: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        """y = softplus(coordinate)."""
        value, log_jacobian = super().constrain(xp.logaddexp(0.0, coordinate), parameters, xp)
        return value, log_jacobian - xp.logaddexp(0.0, -coordinate)

    def unconstrain(self, value: Any, xp: Any = np) -> Any:
        y = xp.maximum(super().unconstrain(value, xp), 1e-12)
        return y + xp.log(-xp.expm1(-y))
