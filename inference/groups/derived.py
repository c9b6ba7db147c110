"""A user's function of the parameters of several groups."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.groups.distribution import GroupedDistribution
from truecurve.inference.results.elementwise import apply_elementwise
from truecurve.inference.results.parameters import match_arguments
from truecurve.models.groups.model import GroupedModel


@dataclass(frozen=True, eq=False)
class GroupValues(Mapping[Any, Any]):
    """One parameter's value in each group, by label."""

    grouped: GroupedModel
    get_value: Callable[[int], Any]

    def __getitem__(self, label: Any) -> Any:
        return self.get_value(self.grouped.get_index(label))

    def __iter__(self) -> Iterator[Any]:
        return iter(self.grouped.labels)

    def __len__(self) -> int:
        return len(self.grouped)


def summarize_joint_function(
    distribution: GroupedDistribution, function: Callable[..., Any], levels: Array
) -> Array:
    """A first call, at the estimates, finds the groups that `function` reads. Only those are sampled."""
    grouped, quantities = distribution.grouped, distribution.quantities
    names = match_arguments(function, list(quantities.names), ())
    positions = {argument: quantities.names.index(name) for argument, name in names.items()}
    estimates = distribution.compute_quantiles(np.array([0.5]))[..., 0]
    used: dict[int, None] = {}

    def call(get_value: Callable[[int, int], Any], first: int) -> Any:
        return function(
            **{
                argument: get_value(first, position)
                if quantities.is_shared[position]
                else GroupValues(grouped, lambda index, position=position: get_value(index, position))  # type: ignore[misc]
                for argument, position in positions.items()
            }
        )

    def record_use(index: int, position: int) -> Any:
        used[index] = None
        return estimates[index, position]

    def summarize(indices: list[int]) -> Array:
        def evaluate(points: Array) -> Array:
            tables = dict(zip(indices, map(quantities.evaluate, points), strict=True))
            columns = {
                f"{index} {position}": tables[index][position]
                for index in indices
                for position in positions.values()
            }
            return apply_elementwise(
                lambda **values: call(lambda index, position: values[f"{index} {position}"], indices[0]),
                columns,
            )

        return distribution.summarize_function(evaluate, indices, levels)

    with np.errstate(all="ignore"), suppress(ArithmeticError):
        try:
            call(record_use, 0)
        except TypeError as error:
            raise ValueError(
                f'A parameter that is not shared is a mapping by group, as in ec50["A"]: {error}.'
            ) from error
    with suppress(KeyError):  # a branch of the function reads another group
        return summarize(list(used) or [0])
    return summarize(list(range(len(grouped))))
