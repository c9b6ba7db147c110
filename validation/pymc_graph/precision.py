"""The Gaussian block's gradient b(θ) at a centre, and its precision Q(θ) by finite differences of gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.linalg.sparse import EliminationPlan, color_columns
from truecurve.validation.pymc_graph.two_stage import TwoStageEvaluator

DIFFERENCE_STEP = 2.0**100  # the gradient is linear, so any step is exact; this one dominates b in any units
MIN_CORRELATION = 1e-20  # a smaller correlation is rounding error in b


@dataclass(frozen=True, eq=False)
class QuadraticCoefficients:
    """`evaluate` maps θ (point, unknown) to b followed by the entries of Q, with shape (entry, point).

    `cost` is in µs per point.
    """

    evaluate: Callable[[Array], Array]
    cost: float


@dataclass(frozen=True, eq=False)
class PrecisionProbes:
    """The sparsity pattern of Q, and finite-difference directions that recover all of its entries."""

    pattern: Array

    @classmethod
    def from_gradient(cls, gradient: TwoStageEvaluator, thetas: Array) -> PrecisionProbes:
        """Detect the entries of Q that are nonzero at any row of `thetas`."""
        size = gradient.second_stage.output_size
        pattern = np.eye(size, dtype=bool)
        for theta in thetas:
            gradients = gradient.evaluate(theta[None], DIFFERENCE_STEP * np.eye(size + 1, size, -1))[0]
            magnitudes = np.abs(gradients[1:] - gradients[0])
            scale = np.sqrt(magnitudes.diagonal())
            pattern |= magnitudes > MIN_CORRELATION * scale * scale[:, None]
        return cls(pattern | pattern.T)

    def extend_pattern(self, gradient: TwoStageEvaluator, thetas: Array) -> PrecisionProbes:
        pattern = self.pattern | self.from_gradient(gradient, thetas).pattern
        return self if np.array_equal(pattern, self.pattern) else PrecisionProbes(pattern)

    @cached_property
    def plan(self) -> EliminationPlan:
        return EliminationPlan(self.pattern)

    @cached_property
    def directions(self) -> Array:
        is_stored = np.zeros_like(self.pattern)
        is_stored[self.plan.rows, self.plan.columns] = True
        return color_columns(is_stored & self.pattern, self.pattern)

    def measure_coefficients(self, gradient: Callable[[Array], Array], centre: Array) -> Array:
        """Return b and Q as (entry, point). `gradient` maps w (sample, weight) to (point, sample, weight)."""
        gradients = gradient(np.vstack([centre, centre + DIFFERENCE_STEP * self.directions])).T
        rows, columns = self.plan.rows, self.plan.columns
        column_colors = np.nonzero(self.directions.T)[1]
        entries = (gradients[rows, 0] - gradients[rows, 1 + column_colors[columns]]) / DIFFERENCE_STEP
        return np.vstack([gradients[:, 0], np.where(self.pattern[rows, columns, None], entries, 0)])

    def build_direct_coefficients(self, gradient: TwoStageEvaluator, centre: Array) -> QuadraticCoefficients:
        """Return coefficients that take finite differences at every θ, which is valid for any model."""
        return QuadraticCoefficients(
            lambda theta: self.measure_coefficients(partial(gradient.evaluate, theta), centre),
            gradient.first_stage.cost + gradient.second_stage.cost * (1 + len(self.directions)),
        )
