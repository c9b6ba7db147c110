"""θ: the parameters of a model besides its weights, and their unconstrained coordinates."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.priors.prior import FreeParameter, ParameterValues

type Parameters = dict[str, float | FreeParameter]


@dataclass(frozen=True, eq=False)
class ParameterSpace:
    """Named parameters, each fixed at a number or free under a prior.

    A point holds the free parameters' coordinates along its last axis. Any leading axes are batch axes.

    :param ordered_names: Sets of exchangeable parameters, each constrained to ascending order.
    :param compute_log_prior_ratios: For each parameter whose prior depends on others, its log density minus
        that of its `Prior`.
    """

    parameters: Parameters
    ordered_names: tuple[tuple[str, ...], ...] = ()
    compute_log_prior_ratios: Callable[[ParameterValues], dict[str, Array]] | None = None

    @classmethod
    def from_parts(cls, *parts: Parameters, ordered_names: tuple[tuple[str, ...], ...] = ()) -> Self:
        check_unique(name for part in parts for name in part)
        return cls({name: value for part in parts for name, value in part.items()}, ordered_names)

    @cached_property
    def free(self) -> dict[str, FreeParameter]:
        return {name: value for name, value in self.parameters.items() if isinstance(value, FreeParameter)}

    def to_values(self, points: Array) -> ParameterValues:
        """Return the value of every parameter at each point."""
        values = {name: self.free[name].to_value(column) for name, column in self._split(points).items()}
        return self.add_fixed(values, points.shape[:-1])

    def to_coordinates(self, values: ParameterValues) -> Array:
        """The inverse of `to_values`."""
        columns = [parameter.to_coordinate(values[name]) for name, parameter in self.free.items()]
        return (
            np.stack(columns, axis=-1) if columns else np.empty((*np.shape(next(iter(values.values()))), 0))
        )

    def add_fixed(self, values: ParameterValues, batch_shape: tuple[int, ...]) -> ParameterValues:
        """Return `values` plus each fixed parameter broadcast to `batch_shape`."""
        fixed = {name: value for name, value in self.parameters.items() if name not in self.free}
        return {name: np.full(batch_shape, value) for name, value in fixed.items()} | values

    def compute_log_prior(self, points: Array) -> Array:
        """log p(θ), as a density of the coordinates. An ordering of k parameters multiplies it by k!."""
        columns, log_prior = self._split(points), np.zeros(points.shape[:-1])
        for name, column in columns.items():
            log_prior += self.free[name].compute_log_density(column)
        if self.compute_log_prior_ratios:
            log_prior = sum(self.compute_log_prior_ratios(self.to_values(points)).values(), log_prior)
        if not self.ordered_names:
            return log_prior
        log_orderings = sum(math.lgamma(len(names) + 1) for names in self.ordered_names)
        return np.where(is_ordered(columns, self.ordered_names), log_prior + log_orderings, -np.inf)

    def _split(self, points: Array) -> ParameterValues:
        return dict(zip(self.free, np.moveaxis(points, -1, 0), strict=True))


def is_ordered(values: ParameterValues, ordered_names: Sequence[Sequence[str]]) -> Array:
    """For each batch element, whether every set of names has ascending values."""
    ascending = [
        (np.diff([values[name] for name in names], axis=0) >= 0).all(axis=0) for names in ordered_names
    ]
    return np.asarray(np.all(ascending, axis=0))


def check_unique(names: Iterable[str]) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"Two parameters of this model are named {duplicates[0]}: one of the curve, and one of another term, "
            "the noise or the prior. Rename it in your function."
        )
