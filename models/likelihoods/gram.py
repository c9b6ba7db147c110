"""MᵀΣ⁻¹M and log det Σ, for one matrix M and many values of the likelihood's parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.models.priors.prior import ParameterValues, get_batch_size, select_batch

_MAX_CACHED_PRODUCTS = 2**24  # rows x columns²


class Gram(ABC):
    @abstractmethod
    def __call__(self, values: ParameterValues) -> tuple[Array, Array]: ...

    @property
    @abstractmethod
    def cost(self) -> float:
        """The approximate time for one set of values, in microseconds."""

    def tabulate(self) -> Gram:
        """Return an equivalent Gram, with any precomputation that speeds up many evaluations."""
        return self

    @property
    def graph_inputs(self) -> dict[str, Array]:
        """The inputs of `Likelihood.build_reduced_logp`, if this Gram reduces the rows to arrays of a fixed size."""
        return {}


@dataclass(frozen=True, eq=False)
class IndependentGram(Gram):
    compute_scales: Callable[[ParameterValues], Array]
    matrix: Array

    def __call__(self, values: ParameterValues) -> tuple[Array, Array]:
        (row_count, width), batch_size = self.matrix.shape, get_batch_size(values)
        grams, log_dets = np.empty((batch_size, width, width)), np.empty(batch_size)
        for chunk in iter_chunks(batch_size, max(2**17 // row_count, 8)):
            precision = np.broadcast_to(
                self.compute_scales(select_batch(values, chunk)) ** -2.0, (len(grams[chunk]), row_count)
            )
            log_dets[chunk] = -np.log(precision).sum(axis=1)
            if row_count * width**2 > _MAX_CACHED_PRODUCTS:
                grams[chunk] = [self.matrix.T * row @ self.matrix for row in precision]
            else:
                grams[chunk] = (precision @ self._products).reshape(-1, width, width)
        return grams, log_dets

    @property
    def cost(self) -> float:
        row_count, width = self.matrix.shape
        return float(row_count * (0.02 + width**2 / 2e4))

    @cached_property
    def _products(self) -> Array:
        return np.asarray(self.matrix[:, :, None] * self.matrix[:, None, :]).reshape(len(self.matrix), -1)
