"""The interface of a test posterior for samplers."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from truecurve.common.arrays import Array


class Target(ABC):
    """A posterior over a vector w, and its exact solution."""

    name: str
    description: str

    @abstractmethod
    def log_density(self, w: Any) -> Any:
        """Return the log density up to a constant, along the last axis of a NumPy or JAX array `w`."""

    @abstractmethod
    def gradient(self, w: Any) -> Any:
        """Return the gradient of the log density, with the shape of `w`."""

    @property
    def start(self) -> Array:
        """An initial point that does not depend on the exact solution."""
        return np.zeros(len(self.exact.labels))

    @property
    @abstractmethod
    def exact(self) -> Any:
        """The exact posterior, for `validate` and `assert_agrees`."""

    @abstractmethod
    def to_pymc(self) -> Any:
        """Return the same posterior as a PyMC model."""

    def __repr__(self) -> str:
        return f"Target({self.name!r}: {self.description})"


def get_array_namespace(w: Any) -> Any:
    """Return numpy or jax.numpy, according to the type of `w`."""
    return w.__array_namespace__()


def build_indexed_labels(name: str, count: int) -> tuple[str, ...]:
    return tuple(f"{name}[{index}]" for index in range(count))
