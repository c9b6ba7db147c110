"""The prior of a parameter that has an initial value."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.priors.custom_dist import CustomDistPrior

_MIN_ANGLE = 1e-13  # from a finite bound, so that a value at the bound has a finite coordinate


@stored("Cauchy", "location", "scale", "low", "high")
@dataclass(frozen=True)
class Cauchy(CustomDistPrior):
    """p(v) ∝ 1 / (scale² + (v - location)²) on [low, high]. Either bound may be infinite.

    The angle φ in v = location - scale cot φ is uniform. The coordinate is the logit of the CDF, which is
    linear in v near `location`, and logarithmic in the tails and near a bound.
    """

    location: float
    scale: float
    low: float = -inf
    high: float = inf

    @property
    def bounds(self) -> tuple[float, ...]:
        return (self.low, self.high) if isfinite(self.low) or isfinite(self.high) else ()

    def compute_log_density(self, value: Array) -> Array:
        return np.asarray(_compute_logp(value, self.parameters, np))

    def compute_quantile(self, probability: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(self.evaluate_icdf(probability, self.parameters, np))

    @staticmethod
    def constrain(coordinate: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        log_cdf, log_sf = -xp.logaddexp(0.0, -coordinate), -xp.logaddexp(0.0, coordinate)
        value = _invert_cdf(xp.exp(log_cdf), xp.exp(log_sf), parameters, xp)
        return value, log_cdf + log_sf - _compute_logp(value, parameters, xp)

    def unconstrain(self, value: Any, xp: Any = np) -> Any:
        below, above, _ = _compute_angles(self.parameters, xp)
        lower = xp.arctan2(self.parameters[1], self.parameters[0] - value) - below
        upper = xp.arctan2(self.parameters[1], value - self.parameters[0]) - above
        return xp.log(xp.maximum(lower, _MIN_ANGLE * below) / xp.maximum(upper, _MIN_ANGLE * above))

    @classmethod
    def evaluate_logp(cls, value: Any, parameters: Any, xp: Any) -> Any:
        is_inside = (value >= parameters[2]) & (value <= parameters[3])
        return xp.where(is_inside, _compute_logp(value, parameters, xp), -np.inf)

    @classmethod
    def evaluate_icdf(cls, probability: Any, parameters: Any, xp: Any) -> Any:
        return _invert_cdf(probability, 1 - probability, parameters, xp)

    def describe(self) -> str:
        support = f" on [{self.low:.4g}, {self.high:.4g}]" if self.bounds else ""
        return f"Cauchy({self.location:.4g}, {self.scale:.4g}){support}"


def _compute_angles(parameters: Any, xp: Any) -> tuple[Any, Any, Any]:
    """The ranges of φ below, above and within the bounds. They sum to π."""
    below = xp.arctan2(parameters[1], parameters[0] - parameters[2])
    above = xp.arctan2(parameters[1], parameters[3] - parameters[0])
    return below, above, np.pi - below - above


def _compute_logp(value: Any, parameters: Any, xp: Any) -> Any:
    score = (value - parameters[0]) / parameters[1]
    return -xp.log(parameters[1] * _compute_angles(parameters, xp)[2]) - xp.log1p(score**2)


def _invert_cdf(cdf: Any, sf: Any, parameters: Any, xp: Any) -> Any:
    """`sf` is 1 - `cdf`, passed separately to keep the precision of the upper tail."""
    below, above, width = _compute_angles(parameters, xp)
    angle = below + width * cdf
    score = -xp.cos(angle) / xp.sin(xp.minimum(angle, above + width * sf))
    return xp.minimum(xp.maximum(parameters[0] + parameters[1] * score, parameters[2]), parameters[3])
