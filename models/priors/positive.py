"""Priors on a scale or a precision."""

from dataclasses import dataclass
from math import lgamma, log, pi
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arguments import validate_positive
from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.priors.prior import Prior, PymcSpec, validate_positive_spec


@dataclass(frozen=True)
class _PositiveParameterPrior(Prior):
    def __post_init__(self) -> None:
        vars(self).update(
            {
                name: validate_positive(f"{type(self).__name__}'s {name}", value)
                for name, value in vars(self).items()
            }
        )


@stored("HalfNormal", "sd")
@dataclass(frozen=True)
class HalfNormal(_PositiveParameterPrior):
    """p(v) ∝ exp(-v² / (2 sd²)) for v > 0."""

    sd: float

    def compute_log_density(self, value: Array) -> Array:
        return np.asarray(log(2 / pi) / 2 - log(self.sd) - (value / self.sd) ** 2 / 2)

    def compute_quantile(self, probability: Array) -> Array:
        return np.asarray(self.sd * np.sqrt(2) * special.erfinv(probability))

    @staticmethod
    def build_pymc_spec(pm: Any, parameters: Any) -> PymcSpec:
        return pm.HalfNormal, (), {"sigma": parameters[0]}


@stored("HalfCauchy", "scale")
@dataclass(frozen=True)
class HalfCauchy(_PositiveParameterPrior):
    """p(v) ∝ 1 / (1 + v² / scale²) for v > 0."""

    scale: float

    def compute_log_density(self, value: Array) -> Array:
        return np.asarray(log(2 / pi / self.scale) - np.log1p((value / self.scale) ** 2))

    def compute_quantile(self, probability: Array) -> Array:
        return np.asarray(self.scale * np.tan(pi / 2 * probability))

    @staticmethod
    def build_pymc_spec(pm: Any, parameters: Any) -> PymcSpec:
        return pm.HalfCauchy, (), {"beta": parameters[0]}


@stored("Exponential", "mean")
@dataclass(frozen=True, kw_only=True)
class Exponential(_PositiveParameterPrior):
    """p(v) ∝ exp(-v / mean) for v > 0. `mean` is keyword-only, since `pm.Exponential` takes a rate."""

    mean: float

    def compute_log_density(self, value: Array) -> Array:
        return np.asarray(-log(self.mean) - value / self.mean)

    def compute_quantile(self, probability: Array) -> Array:
        return np.asarray(-self.mean * np.log1p(-probability))

    @staticmethod
    def build_pymc_spec(pm: Any, parameters: Any) -> PymcSpec:
        return pm.Exponential, (), {"scale": parameters[0]}


@stored("Gamma", "shape", "rate")
@dataclass(frozen=True)
class Gamma(_PositiveParameterPrior):
    """A prior on a precision λ, in the data's units: p(λ) ∝ λ^(shape - 1) exp(-rate λ)."""

    shape: float
    rate: float

    def compute_log_density(self, value: Array) -> Array:
        log_kernel = self.shape * (np.log(value) + log(self.rate)) - self.rate * value
        return np.asarray(log_kernel - np.log(value) - lgamma(self.shape))

    def compute_quantile(self, probability: Array) -> Array:
        return np.asarray(special.gammaincinv(self.shape, probability) / self.rate)

    @staticmethod
    def build_pymc_spec(pm: Any, parameters: Any) -> PymcSpec:
        return pm.Gamma, (), {"alpha": parameters[0], "beta": parameters[1]}

    def restrict_to_positive(self, name: str) -> Prior:
        raise ValueError(f"Gamma is a prior on a precision, alpha or beta, and not on {name}.")


@stored("Flat")
@dataclass(frozen=True)
class Flat(Prior):
    """An improper uniform prior: on the weights as `prior=`, or on the noise sd as `noise_sd=` or `beta=`."""

    is_proper = False

    def compute_log_density(self, value: Array) -> Array:
        return np.zeros_like(value)

    def compute_quantile(self, probability: Array) -> Array:
        raise ValueError("A flat prior cannot be drawn from. Use a proper prior, or the default.")

    @staticmethod
    def build_pymc_spec(pm: Any, parameters: Any) -> PymcSpec:
        return pm.HalfFlat, (), {}


def validate_scale_spec(name: str, spec: Any) -> float | Prior | None:
    """`validate_positive_spec` for a parameter that is never stated as a precision, so that `Gamma` is unambiguous."""
    return spec if isinstance(spec, Gamma) else validate_positive_spec(name, spec)
