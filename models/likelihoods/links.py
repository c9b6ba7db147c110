"""Link functions g, with g(curve) = the predictor η. `xp` is NumPy or PyTensor."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arrays import EPS, Array

TINY = 1e-300
_MAX_EXPONENT = 300.0  # so that a square is finite


class Link(ABC):
    name: str
    curve_range: tuple[float, float] = 0.0, 1.0

    @abstractmethod
    def apply(self, curve: Array) -> Array:
        """g(curve)."""

    @abstractmethod
    def invert(self, eta: Any, xp: Any = np) -> Any:
        """g⁻¹(η)."""

    @abstractmethod
    def compute_slope(self, eta: Array) -> Array:
        """The derivative of g⁻¹."""

    def compute_log_curve(self, eta: Array) -> Array:
        """log g⁻¹(η), which is NaN where the curve is negative."""
        return np.asarray(np.log(self.invert(eta) + TINY))

    def compute_log_complement(self, eta: Array) -> Array:
        """log(1 - g⁻¹(η)), which is NaN where the curve exceeds 1 by more than rounding."""
        return np.asarray(np.log1p(-to_open_interval(self.invert(eta))))


class IdentityLink(Link):
    name = "identity"
    curve_range = -np.inf, np.inf

    def apply(self, curve: Array) -> Array:
        return curve

    def invert(self, eta: Any, xp: Any = np) -> Any:
        return eta

    def compute_slope(self, eta: Array) -> Array:
        return np.ones_like(eta)


class LogLink(Link):
    name = "log"
    curve_range = 0.0, np.inf

    def apply(self, curve: Array) -> Array:
        return np.asarray(np.log(curve))

    def invert(self, eta: Any, xp: Any = np) -> Any:
        return xp.exp(xp.minimum(eta, _MAX_EXPONENT))

    def compute_slope(self, eta: Array) -> Array:
        return np.asarray(self.invert(eta))

    def compute_log_curve(self, eta: Array) -> Array:
        return eta


class LogitLink(Link):
    name = "logit"

    def apply(self, curve: Array) -> Array:
        return np.asarray(special.logit(curve))

    def invert(self, eta: Any, xp: Any = np) -> Any:
        return special.expit(eta) if xp is np else xp.sigmoid(eta)

    def compute_slope(self, eta: Array) -> Array:
        return np.asarray(special.expit(eta) * special.expit(-eta))

    def compute_log_curve(self, eta: Array) -> Array:
        return np.asarray(eta + self.compute_log_complement(eta))

    def compute_log_complement(self, eta: Array) -> Array:
        return np.asarray(-np.maximum(eta, 0) - np.log(1 + np.exp(-np.abs(eta))))


class ProbitLink(Link):
    name = "probit"

    def apply(self, curve: Array) -> Array:
        return np.asarray(special.ndtri(curve))

    def invert(self, eta: Any, xp: Any = np) -> Any:
        return special.ndtr(eta) if xp is np else xp.erfc(eta * -np.sqrt(0.5)) / 2

    def compute_slope(self, eta: Array) -> Array:
        return np.asarray(np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi))

    def compute_log_complement(self, eta: Array) -> Array:
        return self.compute_log_curve(-eta)


class ComplementaryLogLogLink(Link):
    name = "cloglog"

    def apply(self, curve: Array) -> Array:
        return np.asarray(np.log(-np.log1p(-curve)))

    def invert(self, eta: Any, xp: Any = np) -> Any:
        return -xp.expm1(-LOG.invert(eta, xp))

    def compute_slope(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta - LOG.invert(eta)))

    def compute_log_complement(self, eta: Array) -> Array:
        return np.asarray(-LOG.invert(eta))


def to_open_interval(probability: Any) -> Any:
    """Move 0 and 1 just inside (0, 1), where the logarithms and their gradients are finite."""
    return probability * np.float64(1 - 8 * EPS) + TINY


IDENTITY, LOG = IdentityLink(), LogLink()
LINKS = {link.name: link for link in (IDENTITY, LOG, LogitLink(), ProbitLink(), ComplementaryLogLogLink())}
