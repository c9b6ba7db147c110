"""The base class of scalar priors, and a named free parameter with a prior."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arguments import validate_positive
from truecurve.common.arrays import Array
from truecurve.common.schema import stored

type PymcSpec = tuple[Any, tuple[Any, ...], dict[str, Any]]  # a distribution, its arguments and its keywords
type ParameterValues = dict[str, Any]  # by name: arrays over draws or nodes, or PyTensor scalars


@dataclass(frozen=True)
class Prior(ABC):
    """A univariate distribution whose fields are its `parameters`. The default support is (0, ∞).

    `xp` is NumPy or PyTensor. The static methods take `parameters` as an argument, so that one
    compiled graph serves every instance of a subclass.
    """

    is_proper = True

    @property
    def min_local_scale(self) -> float:
        """A lower bound on the scale of finite-difference steps in the value."""
        return 0.0

    @abstractmethod
    def compute_log_density(self, value: Array) -> Array:
        """Return the log density at `value`, which must lie in the support."""

    @abstractmethod
    def compute_quantile(self, probability: Array) -> Array: ...

    def compute_search_quantile(self, probability: Array) -> Array:
        """The quantile function of the distribution from which a search draws its starting points."""
        return self.compute_quantile(probability)

    def describe(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{value:.4g}' for value in self.parameters)})"

    @staticmethod
    @abstractmethod
    def build_pymc_spec(pm: Any, parameters: Any) -> PymcSpec: ...

    @staticmethod
    def constrain(coordinate: Any, parameters: Any, xp: Any) -> tuple[Any, Any]:
        """Map an unconstrained `coordinate` to the support. Return the value and log |d value / d coordinate|."""
        return xp.exp(coordinate), coordinate

    def unconstrain(self, value: Array) -> Array:
        return np.asarray(np.log(value))

    def restrict_to_positive(self, name: str) -> Prior:
        """Return this prior restricted to the positive parameter `name`, or raise ValueError."""
        return self

    def declare(self, pm: Any, name: str, parameters: Any, **options: Any) -> Any:
        """Declare the random variable `name` in the current PyMC model."""
        distribution, arguments, keywords = self.build_pymc_spec(pm, parameters)
        return distribution(name, *arguments, **keywords, **options)

    @property
    def bounds(self) -> tuple[float, ...]:
        """The finite bounds at which the density is truncated, if any."""
        return ()

    @cached_property
    def parameters(self) -> Array:
        return np.array([getattr(self, field.name) for field in fields(self)], dtype=np.float64)


@stored("FreeParameter", "name", "prior", "sd_name")
@dataclass(frozen=True)
class FreeParameter:
    """An inferred scalar. Its coordinate is an increasing transform of its value onto the real line.

    The prior of a precision λ may be specified on its sd, λ^-½, which is then named `sd_name`.
    """

    name: str
    prior: Prior
    sd_name: str | None = None

    @property
    def declared_name(self) -> str:
        """The name of the variable that has the prior."""
        return self.sd_name or self.name

    @property
    def power(self) -> float:
        """The exponent that maps the declared variable to this parameter."""
        return -2.0 if self.sd_name else 1.0

    def to_value(self, coordinate: Array) -> Array:
        with np.errstate(over="ignore", divide="ignore"):
            return np.asarray(self._constrain(coordinate)[0] ** self.power)

    def to_coordinate(self, value: Array | float) -> Array:
        return self.power * self.prior.unconstrain(np.asarray(value) ** (1 / self.power))

    def clip_to_support(self, value: float) -> float:
        """Return `value`, or a value just inside the prior's bounds if it lies outside them."""
        nearest = float(self.to_value(self.to_coordinate(value)))
        if abs(nearest - value) <= 1e-9 * abs(value):
            return value
        return float(self.to_value(self.normal_to_coordinate(np.array(3.0 if value > nearest else -3.0))))

    def get_local_scale(self, value: Array) -> Array:
        """Return |d value / d coordinate|, with the coordinate clipped to ±3 towards a finite bound."""
        limits = np.where(np.isfinite(self.prior.bounds or (-np.inf, np.inf)), 3, np.inf)
        coordinate = self.to_coordinate(value).clip(-limits[0], limits[1])
        scale = np.abs(self.to_value(coordinate + 0.01) - self.to_value(coordinate)) / 0.01
        return np.asarray(np.maximum(scale, self.prior.min_local_scale))

    def compute_log_density(self, coordinate: Array) -> Array:
        """Return the log prior density of `coordinate`, including the Jacobian."""
        return self.compute_log_value_and_density(coordinate)[1]

    def compute_log_value_and_density(self, coordinate: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            declared, log_jacobian = self._constrain(coordinate)
            log_density = self.prior.compute_log_density(declared) + (
                log_jacobian - math.log(abs(self.power))
            )
            return self.power * np.log(declared), np.fmax(log_density, -np.inf)

    def normal_to_coordinate(self, scores: Array) -> Array:
        """Return the coordinate of the prior quantile Φ(score), for each of the N(0, 1) `scores`."""
        with np.errstate(divide="ignore"):
            declared = self.prior.compute_quantile(special.ndtr(scores * np.sign(self.power)))
            return self.power * self.prior.unconstrain(declared)

    def _constrain(self, coordinate: Array) -> tuple[Array, Array]:
        return self.prior.constrain(coordinate / self.power, self.prior.parameters, np)


def as_columns(values: ParameterValues) -> ParameterValues:
    """Append an axis of length 1 to each of `values`, to broadcast over the rows."""
    return {name: np.asarray(value)[..., None] for name, value in values.items()}


def as_parameter(name: str, spec: float | Prior) -> float | FreeParameter:
    return FreeParameter(name, spec) if isinstance(spec, Prior) else spec


def get_batch_size(values: ParameterValues) -> int:
    """The length of the leading axis of the values; 1 if there are none."""
    return next(map(len, values.values()), 1)


def select_batch(values: ParameterValues, indices: slice | Array) -> ParameterValues:
    return {name: value[indices] for name, value in values.items()}


def find_runs(values: ParameterValues, names: Iterable[str]) -> tuple[ParameterValues, Array]:
    """The first element of each run of batch elements that are equal in `names`, and each element's run index."""
    is_first = np.arange(get_batch_size(values)) == 0
    for name in names:
        is_first[1:] |= values[name][1:] != values[name][:-1]
    return select_batch(values, np.flatnonzero(is_first)), is_first.cumsum() - 1


def validate_positive_spec(name: str, spec: Any) -> float | Prior | None:
    """Validate and return `spec`: a positive number, a proper prior on one, or None for the default."""
    if not isinstance(spec, Prior):
        return None if spec is None else validate_positive(name, spec)
    if not spec.is_proper:
        raise ValueError(f"{name} needs a proper prior; got {spec}.")
    return spec.restrict_to_positive(name)


def describe_parameter(name: str, spec: float | Prior) -> str:
    if not isinstance(spec, Prior):
        return f"{name} = {spec:.4g}"
    return f"{name} ~ {spec.describe()}"
