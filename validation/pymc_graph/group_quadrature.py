"""Integrates out a variable whose elements are independent given θ, such as the effects of a mixed model.

The gradient with respect to one element depends on no other. So one evaluation gives every element's slope at one of
its nodes, and its log density is the integral of those slopes.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.validation.pymc_graph.conditional_tables import ConditionalTable, TabulatedBlock
from truecurve.validation.pymc_graph.structure import ModelStructure
from truecurve.validation.pymc_graph.two_stage import TwoStageEvaluator

_SINH_SCALE = 4.0
_STEP, _RADIUS = 0.75, 11  # nodes lie at the mode + sd · 4 sinh(k · step / 4), for |k| ≤ radius
_STENCIL = np.array([11, -93, 802, 802, -93, 11]) / 1440  # a step's integral, to sixth order
_UPSAMPLING = 6
_MIN_LOG_DENSITY = -40.0
_MAX_NEWTON_STEPS, _TOLERANCE, _DIFFERENCE_STEP = 40, 0.02, 1e-3  # the last two are in sds
_TYPICAL_NEWTON_EVALUATIONS, _NODE_COST = 10, 0.02
_INDEPENDENCE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class QuadratureBlock(TabulatedBlock):
    gradient: TwoStageEvaluator
    step: float = _STEP
    radius: int = _RADIUS

    method = "a grid"

    @classmethod
    def from_structure(cls, structure: ModelStructure) -> Self | None:
        """None unless the elements are independent: the half that each index bit selects must not affect the rest."""
        gradient, size = (
            TwoStageEvaluator.from_outputs(structure, structure.block_gradients),
            structure.block_size,
        )
        generator = np.random.default_rng(0)
        is_moved = np.arange(size) >> np.arange(max(size - 1, 1).bit_length())[:, None] & 1 > 0
        is_moved = np.vstack([np.zeros(size, bool), is_moved, ~is_moved])
        values = np.where(is_moved, generator.uniform(-0.9, 0.9, size), generator.uniform(-0.9, 0.9, size))
        slopes = gradient.evaluate(generator.uniform(0.2, 0.8, (2, structure.theta_size)), values)
        is_same = np.abs(slopes - slopes[:, :1]) <= _INDEPENDENCE_TOLERANCE * np.abs(slopes[:, :1])
        return cls(structure, gradient) if (is_same | is_moved).all() else None

    @property
    def description(self) -> str:
        return f"Independent given the rest, and each integrated on {self.node_count} nodes"

    @property
    def cost(self) -> float:
        return (self.node_count + _TYPICAL_NEWTON_EVALUATIONS) * (
            self.gradient.second_stage.cost + _NODE_COST * self.structure.block_size
        )

    @property
    def node_count(self) -> int:
        return 2 * self.radius + 1

    def refine(self) -> Self:
        return replace(self, step=0.55 * self.step, radius=2 * self.radius)

    def measure_error(self, theta: Array) -> Array:
        """Against a finer rule. The slopes must also integrate to the model's log density, or it has jumps."""
        finer = self.refine()
        centres, scales, log_densities = finer._evaluate(theta)
        indices = np.random.default_rng(0).integers(-5, 6, centres.shape) + finer.radius
        expected = np.take_along_axis(log_densities, indices[..., None], axis=-1).sum(axis=(1, 2))
        actual, at_centres = (
            self.structure.log_density(np.hstack([theta, values]))[:, 0]
            for values in (centres + scales * finer._offsets[indices], centres)
        )
        mismatch = np.abs(actual - at_centres - expected).max() / np.sqrt(self.structure.block_size)
        return np.asarray(
            self.compute_log_density(theta)
            - finer.compute_log_density(theta)
            + mismatch * (-1) ** np.arange(len(theta))
        )

    @cached_property
    def _offsets(self) -> Array:
        """The nodes, in sds."""
        return np.asarray(
            _SINH_SCALE * np.sinh(np.arange(-self.radius, self.radius + 1) * self.step / _SINH_SCALE)
        )

    @cached_property
    def _widths(self) -> Array:
        return np.asarray(self.step * np.hypot(1, self._offsets / _SINH_SCALE))

    def _integrate(self, theta: Array) -> Array:
        centres, scales, log_densities = self._evaluate(theta)
        log_masses = np.log(np.exp(log_densities) @ self._widths * scales).sum(axis=1)
        return np.asarray(self.structure.log_density(np.hstack([theta, centres]))[:, 0] + log_masses)

    def _evaluate(self, theta: Array) -> tuple[Array, Array, Array]:
        """Each element's mode and sd; and its log density relative to the mode's, as (point, element, node)."""
        (centres, scales), offsets = self._find_modes(theta), self._offsets
        slopes = (
            self.gradient.evaluate(theta, centres[:, None] + scales[:, None] * offsets[:, None]).mT
            * scales[..., None]
        )
        excess = (
            np.nan_to_num(np.where(np.isnan(slopes), -np.inf * offsets, slopes)).clip(-1e100, 1e100) + offsets
        ) * self._widths
        trapezoids, refined = (
            (excess[..., 1:] + excess[..., :-1]) / 2,
            excess @ _build_stencil_matrix(self.node_count),
        )
        limits = (
            np.abs(trapezoids) / 2 + 0.1
        )  # in a steep tail, the stencil's negative weights would reverse the sign
        steps = trapezoids + (refined - trapezoids).clip(-limits, limits)
        left, right = (
            -steps[..., : self.radius][..., ::-1].cumsum(axis=-1)[..., ::-1],
            steps[..., self.radius :].cumsum(axis=-1),
        )
        log_densities = np.concatenate([left, np.zeros((*centres.shape, 1)), right], axis=-1) - offsets**2 / 2
        return centres, scales, np.maximum(log_densities, _MIN_LOG_DENSITY)

    def _find_modes(self, theta: Array) -> tuple[Array, Array]:
        """Newton's method on every element at once. A step that leaves the bracket of the mode bisects it instead."""
        shape = len(theta), self.structure.block_size
        centres, scales, radii = np.zeros(shape), np.ones(shape), np.full(shape, 2.0)
        lows, highs, active = np.full(shape, -np.inf), np.full(shape, np.inf), np.arange(len(theta))
        for _ in range(_MAX_NEWTON_STEPS):
            values, differences = centres[active], _DIFFERENCE_STEP * scales[active]
            slopes, shifted = self.gradient.evaluate(
                theta[active], np.stack([values, values + differences], axis=1)
            ).transpose(1, 0, 2)
            curvatures = (slopes - shifted) / differences
            lows[active], highs[active] = (
                np.where(slopes > 0, values, lows[active]),
                np.where(slopes < 0, values, highs[active]),
            )
            is_concave = (curvatures > 0) & (curvatures < np.inf)
            scales[active] = np.where(is_concave, curvatures**-0.5, scales[active])
            steps = np.where(is_concave, slopes / curvatures, np.sign(slopes) * np.inf)
            targets = values + np.nan_to_num(steps.clip(-radii[active], radii[active]))
            radii[active] *= np.where(np.abs(steps) > radii[active], 4, 1)
            is_inside = (targets >= lows[active]) & (targets <= highs[active])
            centres[active] = np.where(is_inside, targets, (lows[active] + highs[active]) / 2)
            if not len(active := active[(np.abs(steps) > _TOLERANCE * scales[active]).any(axis=1)]):
                break
        return centres, scales

    def _tabulate(self, theta: Array) -> ConditionalTable:
        centres, scales, log_densities = self._evaluate(theta)
        masses = np.exp((log_densities + np.log(self._widths)) @ _build_upsampling_matrix(self.node_count))
        cdf = np.pad(masses.cumsum(axis=-1), ((0, 0), (0, 0), (1, 0)))
        return ConditionalTable(cdf / cdf[..., -1:], centres, scales)

    def _to_positions(self, table: ConditionalTable, values: Array, generator: np.random.Generator) -> Array:
        offsets = (values - table.centres) / table.scales
        return np.asarray(
            (_SINH_SCALE * np.arcsinh(offsets / _SINH_SCALE) / self.step + self.radius) * _UPSAMPLING
        )

    def _from_positions(self, table: ConditionalTable, positions: Array) -> Array:
        offsets = _SINH_SCALE * np.sinh((positions / _UPSAMPLING - self.radius) * self.step / _SINH_SCALE)
        return np.asarray(table.centres[:, None] + table.scales[:, None] * offsets)

    def _interpolate_scores(self, low: Array, high: Array, fractions: Array) -> Array:
        return np.asarray(self._to_scores(low) * (1 - fractions) + self._to_scores(high) * fractions)


@cache
def _build_stencil_matrix(node_count: int) -> Array:
    """As (node, step). The nodes are repeated past each end."""
    matrix = np.zeros((node_count, node_count - 1))
    for offset, weight in enumerate(_STENCIL, -2):
        np.add.at(
            matrix,
            ((np.arange(node_count - 1) + offset).clip(0, node_count - 1), np.arange(node_count - 1)),
            weight,
        )
    return matrix


@cache
def _build_upsampling_matrix(node_count: int) -> Array:
    """Cubic interpolation from the nodes to the midpoints of finer cells, as (node, cell)."""
    positions = (np.arange((node_count - 1) * _UPSAMPLING) + 0.5) / _UPSAMPLING
    matrix, first = (
        np.zeros((node_count, len(positions))),
        (positions.astype(int) - 1).clip(0, node_count - 4),
    )
    for node in range(4):
        factors = [(positions - first - other) / (node - other) for other in range(4) if other != node]
        matrix[first + node, np.arange(len(positions))] = np.prod(factors, axis=0)
    return matrix
