"""The maximum-likelihood estimate of a global fit, with standard errors by the delta method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from truecurve.common.arrays import EPS, Array, compute_euclidean_norms
from truecurve.common.schema import stored
from truecurve.inference.groups.distribution import GroupedDistribution, JointFunction
from truecurve.inference.groups.search import find_grouped_mode
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.optimization.nonlinear import LinearizedEstimate
from truecurve.models.groups.model import GroupedModel
from truecurve.models.likelihoods.distributions import GAUSSIAN, ResidualDistribution, UnitStudentT
from truecurve.models.priors.level import NoiseLevel

_DELTA_STEP = 1e-4  # standard errors, or units of a coordinate of θ if that is less


@stored("GroupedEstimate", "grouped", "points", "roots", "distribution")
@dataclass(frozen=True, eq=False)
class GroupedEstimate(GroupedDistribution):
    """`points` and `roots` are as in `GroupedMode`, and standardized errors follow `distribution`."""

    points: Array
    roots: Array
    distribution: ResidualDistribution

    @classmethod
    def from_model(cls, grouped: GroupedModel) -> Self:
        model, noise = grouped.model, grouped.model.noise
        if model.stated.noise is not None and not noise.needs_linearization:
            raise ValueError(f"{model.stated.noise} has no least-squares solution. Use analytic().")
        count = np.sum(grouped.is_shared & grouped.is_curve_entry) + len(grouped) * np.sum(~grouped.is_shared)
        is_scaled, dof = noise.has_level or noise.has_free_scale, int(len(grouped.rows) - count)
        if dof < is_scaled:
            raise ValueError(
                f"{len(grouped.rows):,} rows do not determine {count:,} parameters and the noise. "
                "Share more, or use analytic()."
            )
        points, roots, _, chi_squared = find_grouped_mode(grouped)
        if not is_scaled:
            return cls(grouped, points, roots, GAUSSIAN)
        chi_squared = max(
            chi_squared,
            (EPS * float(compute_euclidean_norms(grouped.rows.whiten(grouped.rows.t)))) ** 2
            * noise.has_level,
        )
        if noise.has_level:
            grouped = replace(
                grouped, model=replace(model, level=NoiseLevel(len(grouped.rows) / chi_squared, ""))
            )
        return cls(
            grouped,
            points,
            roots * np.where(grouped.is_curve_entry, np.sqrt(chi_squared / dof), 1),
            UnitStudentT(dof),
        )

    def compute_quantiles(self, probabilities: Array) -> Array:
        estimates, sds = np.stack(
            [
                self._propagate_errors(self._evaluate_quantities, [index])
                for index in range(len(self.grouped))
            ],
            axis=1,
        )
        return np.asarray(
            estimates[..., None] + sds[..., None] * self.distribution.compute_quantile(probabilities)
        )

    def summarize(self, levels: Array) -> Array:
        return np.array(
            [
                self._summarize(self._evaluate_quantities, [index], levels)
                for index in range(len(self.grouped))
            ]
        )

    def summarize_function(self, function: JointFunction, indices: Sequence[int], levels: Array) -> Array:
        return self._summarize(lambda points: function(points)[None], indices, levels)

    def select_group(self, index: int, is_rough: bool = False) -> LinearizedEstimate:
        grouped, point, root, size = (
            self.grouped,
            self.points[index],
            self.roots[index],
            self.grouped.weight_count,
        )
        c = Moments(grouped.to_term_weights(point), grouped.weight_map.matrix @ root[:size])
        roots = {
            key: np.diff(parameter.to_value(coordinate + np.array([-1e-5, 1e-5]))) / 2e-5 * row
            for (key, parameter), coordinate, row in zip(
                grouped.model.free_parameters.items(), point[size:], root[size:], strict=True
            )
        }
        w = c.transform(np.zeros(size), grouped.model.design.weight_transform)
        values = grouped.to_values(point[None]) | {"alpha": np.zeros(1)}
        return LinearizedEstimate(
            grouped.summarize_group(index), w, c, np.ones(1), values, self.distribution, roots, ""
        )

    def _evaluate_quantities(self, points: Array) -> Array:
        return self.quantities.evaluate(points[0])

    def _summarize(self, function: JointFunction, indices: Sequence[int], levels: Array) -> Array:
        estimates, sds = self._propagate_errors(function, indices)
        sds = np.where(sds, sds, np.nan)
        return np.column_stack(
            [
                estimates,
                sds,
                estimates[:, None] + np.outer(sds, self.distribution.compute_quantile(levels[1:3])),
            ]
        )

    @np.errstate(all="ignore")
    def _propagate_errors(self, function: JointFunction, indices: Sequence[int]) -> Array:
        """Estimates and standard errors of `function`'s rows, by differences along the columns of the joint root."""
        is_shared, roots = self.grouped.is_shared, self.roots[list(indices)]
        local = np.einsum("gh,gec->ghce", np.eye(len(roots)), roots[..., ~is_shared]).reshape(
            len(roots), -1, len(is_shared)
        )
        directions = np.hstack([roots[..., is_shared].mT, local])
        sizes = _DELTA_STEP / np.abs(directions[..., self.grouped.weight_count :]).max(axis=(0, 2), initial=1)
        steps = directions * sizes[:, None]
        results = function(
            self.points[list(indices), None]
            + np.hstack([np.zeros((len(roots), 1, len(is_shared))), steps, -steps])
        )
        forward, backward = np.split(results[:, 1:], 2, axis=1)
        return np.array([results[:, 0], compute_euclidean_norms((forward - backward) / (2 * sizes))])
