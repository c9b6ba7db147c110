"""Summary tables of many curves at once, from their least-squares optima."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.batch.least_squares import BatchOptima, BatchProjection, ScaledCurves
from truecurve.inference.results.parameters import get_summary_levels
from truecurve.models.bound import BoundModel
from truecurve.models.nonlinear.curves import get_parameter_labels
from truecurve.models.nonlinear.quantities import TermQuantities

_DELTA_STEP = 1e-3  # relative to a parameter's standard error
_LEAST_SQUARES_ERROR = 2e-3  # in standard errors, from the tolerance of the last step


@dataclass(frozen=True, eq=False)
class BatchSummarizer:
    """Its tables are (curve, name, column), with the names and the columns of `Fit.summary`."""

    solver: BatchProjection
    probability: float

    @property
    def model(self) -> BoundModel:
        return self.solver.projection.model

    @cached_property
    def levels(self) -> Array:
        return get_summary_levels(self.probability)

    @cached_property
    def parameter_names(self) -> list[str]:
        labels = get_parameter_labels(self.model.design)
        return [*self.model.design.labels, *(labels[key] for key in self.model.curve_parameters)]

    @cached_property
    def quantities(self) -> TermQuantities:
        return TermQuantities.from_design(self.model.design, [*self.parameter_names, "noise_sd"])

    @property
    def names(self) -> tuple[str, ...]:
        return *self.parameter_names, *["noise_sd"] * self.model.noise.has_level, *self.quantities.by_name

    def evaluate(self, parameters: Array, origin: Array | None = None) -> Array:
        """The user's parameters and then the derived quantities, along the last axis. Angles are near `origin`."""
        size, flat = self.model.design.size, parameters.reshape(-1, parameters.shape[-1])
        weights, values = (
            flat[:, :size] @ self.model.design.weight_transform.T,
            self.solver.projection.to_values(flat[:, size:]),
        )
        columns = [*weights.T, *(values[key] for key in self.model.curve_parameters)]
        columns += self.quantities.evaluate_complex(self.quantities.by_name, weights, values).values()
        results = np.empty((len(columns), *parameters.shape[:-1]))
        for index, column in enumerate(columns):
            column = column.reshape(parameters.shape[:-1])
            if column.dtype.kind == "c":
                centre = 0 if origin is None else origin[..., index]
                column = centre + np.angle(column * np.exp(-1j * centre))
            results[index] = column
        return np.moveaxis(results, 0, -1)

    @np.errstate(all="ignore")
    def summarize(self, curves: ScaledCurves, optima: BatchOptima) -> tuple[Array, Array]:
        """The table, with standard errors by the delta method; and each curve's error, in sds."""
        row_counts, has_level = curves.row_counts, self.model.noise.has_level
        dof, estimates = row_counts - optima.parameters.shape[1], self.evaluate(optima.parameters)
        noise_sds = np.sqrt(optima.rss / dof) if has_level else np.ones(len(dof))
        steps = optima.roots.mT * (_DELTA_STEP * noise_sds)[:, None, None]
        differences = self.evaluate(optima.parameters[:, None] + steps, estimates[:, None]) - self.evaluate(
            optima.parameters[:, None] - steps, estimates[:, None]
        )
        sds = np.sqrt(np.einsum("npq,npq->nq", differences, differences)) / (2 * _DELTA_STEP)
        distinct_dof, indices = np.unique(dof, return_inverse=True)
        margins = (
            sds
            * special.stdtrit(distinct_dof if has_level else np.inf + distinct_dof, self.levels[2])[
                indices, None
            ]
        )
        table = np.stack([estimates, sds, estimates - margins, estimates + margins], axis=-1)
        noise = np.sqrt(optima.rss / row_counts)[:, None] * [1, np.nan, np.nan, np.nan]
        return self.insert_noise(table, noise), np.where(
            np.isfinite(sds).all(axis=1), _LEAST_SQUARES_ERROR, np.inf
        )

    def insert_noise(self, table: Array, noise: Array) -> Array:
        return (
            np.insert(table, len(self.parameter_names), noise, axis=1)
            if self.model.noise.has_level
            else table
        )
