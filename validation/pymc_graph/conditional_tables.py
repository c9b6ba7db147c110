"""Blocks whose elements are independent given θ, so that each one's conditional can be tabulated."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from truecurve.common.arrays import Array, create_jitter_generator, iter_chunks
from truecurve.validation.pymc_graph.structure import ModelStructure

_CHUNK_ELEMENTS = 2**18
_MIN_PROBABILITY = 1e-15


class ConditionalTable(NamedTuple):
    """`cdf` is (point, element, edge), at edges that are evenly spaced in each element's own coordinate."""

    cdf: Array
    centres: Array
    scales: Array


@dataclass(frozen=True, eq=False)
class TabulatedBlock(ABC):
    structure: ModelStructure

    method: ClassVar[str]

    @property
    @abstractmethod
    def description(self) -> str:
        """How it is integrated out."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """Microseconds for one θ."""

    @property
    @abstractmethod
    def node_count(self) -> int: ...

    @abstractmethod
    def measure_error(self, theta: Array) -> Array:
        """The error of the log density at `theta`, which are draws of the posterior."""

    @abstractmethod
    def _integrate(self, theta: Array) -> Array: ...

    @abstractmethod
    def _tabulate(self, theta: Array) -> ConditionalTable: ...

    @abstractmethod
    def _to_positions(self, table: ConditionalTable, values: Array, generator: np.random.Generator) -> Array:
        """From `values` (point, element) to fractional indices of the edges."""

    @abstractmethod
    def _from_positions(self, table: ConditionalTable, positions: Array) -> Array:
        """The inverse, for `positions` (point, sample, element)."""

    def refine(self) -> Self:
        """The same block with a more accurate rule, if there is one."""
        return self

    def compute_log_density(self, theta: Array) -> Array:
        """log p(θ), with the block integrated out."""
        return np.concatenate([self._integrate(theta[chunk]) for chunk in self._list_chunks(len(theta))])

    def to_normal_scores(self, theta: Array, values: Array) -> Array:
        """Φ⁻¹ of each element's conditional CDF. It is randomized for a discrete one."""
        scores, generator = np.empty(values.shape), create_jitter_generator()
        for chunk in self._list_chunks(len(theta)):
            table = self._tabulate(theta[chunk])
            positions = np.nan_to_num(self._to_positions(table, values[chunk], generator)).clip(
                0, table.cdf.shape[-1] - 1
            )
            indices = np.minimum(positions.astype(int), table.cdf.shape[-1] - 2)[..., None]
            low, high = (np.take_along_axis(table.cdf, indices + shift, axis=-1)[..., 0] for shift in (0, 1))
            scores[chunk] = self._interpolate_scores(low, high, positions - indices[..., 0])
        return np.nan_to_num(scores)

    def draw_values(self, theta: Array, probabilities: Array) -> Array:
        """The conditional quantiles at `probabilities` (point, sample, element)."""
        values = np.empty(probabilities.shape)
        for chunk in self._list_chunks(len(theta)):
            table = self._tabulate(theta[chunk])
            (count, size, edge_count), cdf = table.cdf.shape, np.nan_to_num(table.cdf)
            rows = np.arange(count * size).reshape(count, 1, size)
            flat, targets = (cdf + 2 * rows.mT).ravel(), probabilities[chunk] + 2 * rows
            indices = flat.searchsorted(targets).clip(rows * edge_count + 1, (rows + 1) * edge_count - 1)
            fractions = (targets - flat[indices - 1]) / (flat[indices] - flat[indices - 1] + 1e-300)
            values[chunk] = self._from_positions(
                table, indices - 1 - rows * edge_count + fractions.clip(0, 1 - 1e-9)
            )
        return values

    def _interpolate_scores(self, low: Array, high: Array, fractions: Array) -> Array:
        return self._to_scores(low + (high - low) * fractions)

    @staticmethod
    def _to_scores(probabilities: Array) -> Array:
        return np.asarray(special.ndtri(probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)))

    def _list_chunks(self, count: int) -> list[slice]:
        return list(iter_chunks(count, _CHUNK_ELEMENTS // (self.node_count * self.structure.block_size))) or [
            slice(0)
        ]
