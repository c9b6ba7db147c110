"""The default prior of a correlation length."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.priors.bounded import LogUniform
from truecurve.models.priors.prior import PymcSpec

# The exponent k at these row counts, interpolated linearly in the log of the row count.
_ROW_COUNTS, _EXPONENTS = (40, 100), (0.3, -0.3)


@stored("BoundedPowerLaw", "low", "high", "exponent")
@dataclass(frozen=True)
class BoundedPowerLaw(LogUniform):
    """p(v) ∝ v^(k - 1) on [low, high], for an `exponent` k other than 0. Its transform is that of `LogUniform`."""

    exponent: float

    @classmethod
    def from_row_count(cls, low: float, high: float, row_count: int) -> Self:
        """Return the default prior of a correlation length for `row_count` rows.

        Detrending makes a short random walk resemble a stationary series, so a slope's interval needs k > 0 to cover.
        A longer series distinguishes them, and then k < 0 keeps the intervals of stationary noise narrow.
        """
        return cls(low, high, float(np.interp(np.log(row_count), np.log(_ROW_COUNTS), _EXPONENTS)))

    def compute_log_density(self, value: Array) -> Array:
        return np.asarray(_compute_log_density(np, value, *self.parameters))

    def compute_quantile(self, probability: Array) -> Array:
        return np.asarray(_compute_quantile(probability, *self.parameters))

    @staticmethod
    def constrain(coordinate: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        return LogUniform.constrain(coordinate, parameters[:2], xp)

    @staticmethod
    def build_pymc_spec(pm: Any, parameters: Any) -> PymcSpec:
        def draw_variate(low: Any, high: Any, exponent: Any, size: Any) -> Any:
            return _compute_quantile(pm.Uniform.dist(size=size), low, high, exponent)

        keywords = {"dist": draw_variate, "logp": partial(_compute_log_density, pm.math)}
        return pm.CustomDist, (parameters[0], parameters[1], parameters[2]), keywords


def _compute_log_density(xp: Any, value: Any, low: Any, high: Any, exponent: Any) -> Any:
    return (exponent - 1) * xp.log(value) - xp.log((high**exponent - low**exponent) / exponent)


def _compute_quantile(probability: Any, low: Any, high: Any, exponent: Any) -> Any:
    return (low**exponent + (high**exponent - low**exponent) * probability) ** (1 / exponent)
