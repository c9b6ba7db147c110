"""Knot selection for a spline: 30 uniform knots, unless the evidence clearly favours another layout.

A residual test decides whether more knots could help. It tests all scales at once, since a high-frequency
component gains nothing from the first few doublings. Knots are adapted to the curvature only after a doubling
has improved the score, which a single outlier does not cause.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from truecurve.common.arguments import MAX_WEIGHTS
from truecurve.common.arrays import Array
from truecurve.models.bases.spline import DEFAULT_KNOT_COUNT, build_even_knots
from truecurve.models.data.domain import Domain
from truecurve.models.data.rows import RowSource
from truecurve.models.knots.evaluation import KnotEvaluation, has_residual_pattern
from truecurve.models.knots.layouts import adapt_knots_to_curvature, adapt_knots_to_x, resample_knots
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.scan import RowConverter

MAX_KNOTS = 960  # 30 doubled five times; a fit is cubic in the knot count, and takes seconds at this limit
_MIN_ROWS_PER_KNOT = 2  # distinct x values; with fewer, the curve is indistinguishable from noise
_MIN_DENSITY_RATIO = 3.0  # quantile knots are tried if they are locally this much denser than uniform
_MIN_LOG_EVIDENCE_GAIN = 2.0  # required of each doubling, and of adapting to x
_ADAPTED_KNOT_PENALTY = 0.25  # log evidence per knot adapted to t: twice the gain on pure noise
_MAX_RELOCATIONS = 6  # consecutive; each roughly halves the spacing at a sharp peak
_MAX_RELOCATED_KNOTS = 240  # above this count, relocation must also halve the count


@dataclass(frozen=True, eq=False)
class _KnotCandidate:
    evaluation: KnotEvaluation
    is_adapted_to_x: bool = False
    is_adapted_to_t: bool = False

    @property
    def knot_count(self) -> int:
        return len(self.evaluation.knots)

    @property
    def score(self) -> float:
        penalty = (
            _MIN_LOG_EVIDENCE_GAIN * (np.log2(self.knot_count) + self.is_adapted_to_x)
            + self.is_adapted_to_t * _ADAPTED_KNOT_PENALTY * self.knot_count
        )
        return float(self.evaluation.penalized_fit.log_evidence - penalty)


@dataclass(frozen=True, eq=False)
class KnotSearch:
    """`evaluate_domain` scans the rows with the design that is built from a domain."""

    evaluate_domain: Callable[[Domain], KnotEvaluation]
    domain: Domain
    convert_rows: RowConverter
    source: RowSource

    def select_knots(self, intercept: bool, noise: Likelihood | None, row_count: int) -> KnotEvaluation:
        max_knots = MAX_KNOTS
        if noise is not None:
            # The noise model stores the design matrix; reserve half of its size limit for the other terms.
            memory_limit = max(noise.max_design_elements // (2 * row_count), DEFAULT_KNOT_COUNT)
            max_knots = min(max_knots, noise.max_knots, memory_limit)
        uniform_knots = build_even_knots(
            self.domain.basis_domain, intercept, min(DEFAULT_KNOT_COUNT, max_knots)
        )
        initial = self._select_initial(uniform_knots)
        other_column_count = initial.evaluation.design.size - initial.knot_count
        max_knots = min(
            max_knots,
            (len(self.domain.representative_x) - other_column_count) // _MIN_ROWS_PER_KNOT,
            MAX_WEIGHTS - other_column_count,
        )
        best = current = initial
        while current.knot_count < max_knots and not current.evaluation.has_negligible_residuals:
            has_improved = current is best and current is not initial
            if not has_improved and not has_residual_pattern(
                current.evaluation, self.convert_rows, self.source, max_knots
            ):
                break
            knots = resample_knots(current.evaluation.knots, min(2 * current.knot_count, max_knots))
            current = replace(current, evaluation=self._evaluate_knots(knots))
            if current.score > best.score:
                best = current = self._relocate_knots(current)
        return best.evaluation

    def coarsen_to_full_rank(self, evaluation: KnotEvaluation) -> KnotEvaluation:
        """Remove knots until the design has full rank and two rows per weight, or only two knots remain."""
        while len(evaluation.knots) > 2:
            design, reduction = evaluation.design, evaluation.scan_result.reduction
            has_enough_rows = reduction.row_count >= _MIN_ROWS_PER_KNOT * design.size
            if has_enough_rows and reduction.has_full_rank(np.arange(design.size), design.rounding_errors):
                break
            evaluation = self._evaluate_knots(
                resample_knots(evaluation.knots, 2 * len(evaluation.knots) // 3)
            )
        return evaluation

    def _select_initial(self, uniform_knots: Array) -> _KnotCandidate:
        uniform = _KnotCandidate(self._evaluate_knots(uniform_knots))
        quantile_knots = adapt_knots_to_x(uniform_knots, self._basis_x)
        other_column_count = uniform.evaluation.design.size - uniform.knot_count
        residual_dof = uniform.evaluation.scan_result.reduction.row_count - other_column_count
        uniform_spacing = uniform_knots[1] - uniform_knots[0]
        if residual_dof <= 2 or _MIN_DENSITY_RATIO * np.diff(quantile_knots).min() >= uniform_spacing:
            return uniform
        adapted = _KnotCandidate(self._evaluate_knots(quantile_knots), is_adapted_to_x=True)
        return max(uniform, adapted, key=lambda candidate: candidate.score)

    def _relocate_knots(self, current: _KnotCandidate) -> _KnotCandidate:
        for _ in range(_MAX_RELOCATIONS):
            knots, second_differences = (
                current.evaluation.knots,
                current.evaluation.penalized_fit.second_differences,
            )
            knot_counts = {
                max(current.knot_count // 2, DEFAULT_KNOT_COUNT),
                *([current.knot_count] if current.knot_count <= _MAX_RELOCATED_KNOTS else []),
            }
            layouts = [
                adapt_knots_to_curvature(knots, second_differences, self._basis_x, count)
                for count in sorted(knot_counts)
            ]
            relocated = max(
                (_KnotCandidate(self._evaluate_knots(layout), is_adapted_to_t=True) for layout in layouts),
                key=lambda candidate: candidate.score,
            )
            if relocated.score < current.score + _MIN_LOG_EVIDENCE_GAIN:
                break
            current = relocated
        return current

    def _evaluate_knots(self, knots: Array) -> KnotEvaluation:
        return self.evaluate_domain(replace(self.domain, knots=knots))

    @property
    def _basis_x(self) -> Array:
        return self.domain.basis_domain.representative_x
