"""The rows of a group's summary, as functions of its point."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.groups.model import GroupedModel
from truecurve.models.nonlinear.quantities import TermQuantities
from truecurve.models.priors.prior import ParameterValues


@dataclass(frozen=True, eq=False)
class GroupQuantities:
    """The weights, the nonlinear parameters, those of the noise and the prior, and the terms' derived quantities."""

    grouped: GroupedModel

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self._evaluate_by_name(np.zeros((1, len(self.grouped.names)))))

    @cached_property
    def is_shared(self) -> Array:
        """A derived quantity is shared if NaN in the other parameters does not reach it."""
        grouped = self.grouped
        columns = np.where(grouped.is_shared, 1.0, np.nan)[None]
        values = grouped.model.space.add_fixed(
            dict(zip(grouped.model.free_parameters, columns.T[grouped.weight_count :], strict=True)), (1,)
        )
        derived = self._derived.evaluate(self._derived.by_name, columns[:, : grouped.weight_count], values)
        by_name = dict(zip(grouped.names, columns.T, strict=True)) | derived
        return np.array([not np.isnan(by_name.get(name, 1.0)).any() for name in self.names])

    def evaluate(self, points: Array, masses: Array | None = None) -> Array:
        """As (quantity, point). An angle is within π of its mean under `masses`."""
        return np.array(list(self._evaluate_by_name(points, masses).values()))

    def list_keys(self, is_selected: Array | bool = True) -> list[tuple[Any, str]]:
        """(None, name) for the shared quantities, and then (label, name) for those of each group."""
        names = np.array(self.names)
        shared, local = (names[mask & is_selected].tolist() for mask in (self.is_shared, ~self.is_shared))
        return [*product([None], shared), *product(self.grouped.labels, local)]

    def qualify_names(self, is_selected: Array | bool = True) -> list[str]:
        """The keys as text, as in "ec50[A]"."""
        return [name if label is None else f"{name}[{label}]" for label, name in self.list_keys(is_selected)]

    def flatten(self, table: Array, is_selected: Array | bool = True) -> Array:
        """From (group, quantity, ...) to the order of `qualify_names`."""
        return np.concatenate(
            [table[0, self.is_shared & is_selected], *table[:, ~self.is_shared & is_selected]]
        )

    @cached_property
    def _derived(self) -> TermQuantities:
        return TermQuantities.from_design(self.grouped.model.design, [*self.grouped.names, "noise_sd"])

    @np.errstate(all="ignore")
    def _evaluate_by_name(self, points: Array, masses: Array | None = None) -> ParameterValues:
        grouped, model = self.grouped, self.grouped.model
        values, weights = (
            grouped.to_values(points),
            grouped.to_term_weights(points) @ model.design.weight_transform.T,
        )
        keys = dict(zip(grouped.names[grouped.weight_count :], model.free_parameters, strict=True))
        by_name = dict(zip(model.design.labels, weights.T, strict=True))
        by_name |= {name: values[key] for name, key in keys.items() if key in model.curve_parameters}
        by_name |= {"noise_sd": values["beta"] ** -0.5} if model.noise.has_level else {}
        by_name |= {
            name: values[key] ** (-0.5 if key in model.precisions else 1)
            for name, key in keys.items()
            if name not in by_name
        }
        return by_name | self._derived.evaluate(self._derived.by_name, weights, values, masses)
