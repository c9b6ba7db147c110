"""A bound model of several curves, and the coordinates in which they share parameters."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bound import BoundModel
from truecurve.models.data.rows import Rows
from truecurve.models.groups.labels import to_stored_label
from truecurve.models.nonlinear.curves import get_parameter_labels
from truecurve.models.parameters import is_ordered
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.scan import scan_rows
from truecurve.models.summary import DataSummary


class WeightMap(NamedTuple):
    """Term weights = origin + matrix · y. The prior of y is N(0, 1), or N(0, 1/α) where it is penalized."""

    origin: Array
    matrix: Array


@stored("GroupedModel", "model", "rows", "codes", "labels", "shared")
@dataclass(frozen=True, eq=False)
class GroupedModel:
    """Each group has its own copy of the weights and the nonlinear parameters of `model` that are not `shared`.

    A group's point holds the standardized weights y, and then the coordinates of θ. The shared weights depend
    only on the entries of y with the same indices.

    :param codes: The group index of each row.
    """

    model: BoundModel
    rows: Rows
    codes: Array
    labels: tuple[Any, ...]
    shared: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def materialize(self) -> GroupedModel:
        return replace(self, labels=tuple(map(to_stored_label, self.labels)))

    @property
    def weight_count(self) -> int:
        return self.model.design.size

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name in a summary of each entry of a point."""
        names = get_parameter_labels(self.model.design) | {"beta": "noise_sd", "alpha": "weight_sd"}
        return *self.model.design.labels, *(names.get(key, key) for key in self.model.free_parameters)

    @cached_property
    def is_curve_entry(self) -> Array:
        """Whether the curve depends on each entry of a point. The others belong to the noise or the prior."""
        is_in_curve = [key in self.model.curve_parameters for key in self.model.free_parameters]
        return np.array([True] * self.weight_count + is_in_curve, bool)

    @cached_property
    def is_shared(self) -> Array:
        return np.asarray(np.isin(self.names, self.shared) | ~self.is_curve_entry)

    @cached_property
    def local_weights(self) -> Array:
        """Indices in a point."""
        return np.flatnonzero(~self.is_shared[: self.weight_count])

    @cached_property
    def local_parameters(self) -> Array:
        """The indices in a point of the nonlinear parameters that are not shared."""
        return self.weight_count + np.flatnonzero(~self.is_shared[self.weight_count :])

    @cached_property
    def row_indices(self) -> list[Array]:
        return np.split(np.argsort(self.codes, kind="stable"), np.bincount(self.codes).cumsum()[:-1])

    @cached_property
    def blocks(self) -> list[tuple[Array, Array]]:
        """Sets of groups with the same x: their indices, and their rows as (group, row)."""
        members: dict[bytes, list[int]] = {}
        for index, rows in enumerate(self.row_indices):
            members.setdefault(self.rows.x.values[rows].tobytes(), []).append(index)
        return [
            (np.array(each), np.array([self.row_indices[index] for index in each]))
            for each in members.values()
        ]

    @cached_property
    def weight_map(self) -> WeightMap:
        """A shared weight keeps its marginal prior, and replaces the standardized weight of the same index."""
        prior, size = self.model.weight_prior, self.weight_count
        inverse = np.eye(size) if prior.is_flat else np.linalg.inv(prior.matrix)
        mixing, shared = np.eye(size), np.flatnonzero(self.is_shared[:size])[::-1]
        if len(shared):
            basis, factor = np.linalg.qr((self.model.design.weight_transform @ inverse)[shared].T)
            mixing[shared] = (basis * np.sign(np.diag(factor))).T
        return WeightMap(
            np.zeros(size) if prior.is_flat else inverse @ prior.target, inverse @ np.linalg.inv(mixing)
        )

    @property
    def coordinate_labels(self) -> list[Any]:
        """For xarray, which needs one type."""
        return list(
            self.labels
            if all(isinstance(label, int | float) for label in self.labels)
            else map(str, self.labels)
        )

    def get_index(self, label: Any) -> int:
        if (index := self._indices.get(label, self._indices.get(to_stored_label(label)))) is None:
            raise ValueError(f"This fit has no group {label!r}; its first is {self.labels[0]!r}.")
        return index

    @cached_property
    def _indices(self) -> dict[Any, int]:
        return {label: index for index, label in enumerate(self.labels)}

    def select_rows(self, index: int) -> Rows:
        """Their `input_indices` are those of the user's input, for messages."""
        indices = self.row_indices[index]
        before = self._input_indices[indices] - np.arange(len(indices))
        return replace(self.rows[indices], omitted_count=0, omitted_before=before)

    @cached_property
    def _input_indices(self) -> Array:
        return self.rows.input_indices

    def summarize_group(self, index: int) -> DataSummary:
        rows = replace(self.select_rows(index), omitted_before=None)
        scan = scan_rows(self.model.design, lambda block: block, rows, len(rows))
        data = DataSummary(**vars(scan), model=self.model, is_prebound=True)
        return data if data.is_complete else replace(data, full_rows=rows)

    def to_values(self, points: Array) -> ParameterValues:
        return self.model.space.to_values(points[..., self.weight_count :])

    def to_term_weights(self, points: Array) -> Array:
        return np.asarray(
            self.weight_map.origin + points[..., : self.weight_count] @ self.weight_map.matrix.T
        )

    def to_points(self, columns: Array) -> Array:
        """From the parameters of `names`, in the user's units, along the last axis."""
        (origin, matrix), size = self.weight_map, self.weight_count
        y = (self.model.design.to_working_weights(columns[..., :size]) - origin) @ np.linalg.inv(matrix).T
        coordinates = [
            parameter.to_coordinate(columns[..., index] ** (-2.0 if key in self.model.precisions else 1))
            for index, (key, parameter) in enumerate(self.model.free_parameters.items(), size)
        ]
        return np.stack([*np.moveaxis(y, -1, 0), *coordinates], axis=-1)

    def compute_curves(self, x: Array, points: Array) -> Array:
        """The predictor at `points` (point, entry), as (point, x)."""
        return self.model.predictor.evaluate(
            "value", x, self.to_term_weights(points), self.to_values(points)
        ).T

    def compute_precisions(self, values: ParameterValues) -> Array:
        """The prior precision of each entry of y, along a new last axis."""
        prior = self.model.weight_prior
        if prior.is_flat:
            return np.zeros((*np.shape(values["alpha"]), self.weight_count))
        return np.where(prior.is_penalized, values["alpha"][..., None], 1.0)

    def compute_weight_log_prior(self, y: Array, values: ParameterValues, indices: Array) -> Array:
        """Of the entries `indices`, which `y` holds."""
        if self.model.weight_prior.is_flat:
            return np.zeros(y.shape[:-1])
        precisions = self.compute_precisions(values)[..., indices]
        return np.asarray(
            np.log(precisions / (2 * np.pi)).sum(axis=-1) / 2 - np.vecdot(precisions * y, y) / 2
        )

    def compute_parameter_log_prior(self, points: Array, indices: Array) -> Array:
        """Of the entries `indices` of θ."""
        parameters = list(self.model.free_parameters.values())
        densities = (
            parameters[index - self.weight_count].compute_log_density(points[..., index]) for index in indices
        )
        return sum(densities, np.zeros(points.shape[:-1]))

    def is_ordered(self, values: ParameterValues) -> Array:
        """Whether repeated terms are in ascending order, as the prior requires of every group."""
        return is_ordered(values, self.model.space.ordered_names)

    @cached_property
    def log_order_probability(self) -> float:
        """Of that order: Π (G mᵢ)! / (mᵢ!)^G / (s + G Σmᵢ)!, with runs of mᵢ local terms between s shared ones."""
        shared_keys = dict(zip(self.model.free_parameters, self.is_shared[self.weight_count :], strict=True))
        total, count = 0.0, len(self)
        for keys in self.model.space.ordered_names:
            runs = np.diff(np.flatnonzero([True, *(shared_keys[key] for key in keys), True])) - 1
            total += sum(math.lgamma(count * run + 1) - count * math.lgamma(run + 1) for run in runs)
            total -= math.lgamma(len(runs) + count * runs.sum())
        return total
