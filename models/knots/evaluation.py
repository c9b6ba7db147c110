"""Evaluation of one knot layout, assuming independent noise."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from truecurve.common.arrays import EPS, Array, compute_euclidean_norms, iter_chunks
from truecurve.models.bases.design import Design
from truecurve.models.bases.spline import SecondDifferenceTerm
from truecurve.models.data.reduction import QR_ROUNDING_TOLERANCE, compute_r_factor
from truecurve.models.data.rows import Rows, RowSource
from truecurve.models.scan import RowConverter, ScanResult

_SIGNIFICANCE_LEVEL = 0.005  # of the test at each scale. A false positive costs only time
_RESIDUAL_TOLERANCE = 1e-7  # relative to the variation of t; smaller residuals need no more knots
# Values of d²β/α for the largest singular value d: from a straight line to unpenalized least squares.
_SIGNAL_TO_NOISE_GRID = np.exp(np.arange(-8, 60, 0.25))
_CHUNK_SIZE = 2**15


@dataclass(frozen=True, eq=False)
class PenalizedSplineFit:
    """The fit at the α and β that maximize the evidence.

    `log_evidence` is up to a constant, with a flat prior on all weights but the second differences.
    """

    log_evidence: float
    second_differences: Array  # up to a scale factor


@dataclass(frozen=True, eq=False)
class KnotEvaluation:
    """A scan of the rows with a design whose domain specifies the knots."""

    design: Design
    scan_result: ScanResult

    @property
    def knots(self) -> Array:
        assert self.design.domain.knots is not None
        return self.design.domain.knots

    @property
    def has_negligible_residuals(self) -> bool:
        reduction = self.scan_result.reduction
        t = reduction.r_factor[:, -1]
        return bool(
            reduction.residual_norm
            <= max(
                _RESIDUAL_TOLERANCE * compute_euclidean_norms(t[1:]),
                QR_ROUNDING_TOLERANCE * compute_euclidean_norms(t),
            )
        )

    @cached_property
    def penalized_fit(self) -> PenalizedSplineFit:
        """The fit that maximizes -½ Σ log v_j - (n/2) log(Σ y_j²/v_j + residual_norm²) over β/α.

        Here v_j = 1 + d_j² β/α, d_j are the singular values of the penalized columns with the others
        projected out, and y_j are the projections of t on the left singular vectors.
        """
        reduction, columns = self.scan_result.reduction, np.arange(self.design.size)
        splines = [
            (term.knots is self.knots, columns[column_slice])
            for term, column_slice in zip(self.design.terms, self.design.slices, strict=True)
            if isinstance(term, SecondDifferenceTerm)
        ]
        penalized = np.concatenate(
            [indices for _, indices in sorted(splines, key=lambda spline: not spline[0])]
        )
        unpenalized = np.setdiff1d(columns, penalized)
        r_factor = compute_r_factor(reduction.r_factor[:, [*unpenalized, *penalized, -1]])
        r_factor = r_factor[len(unpenalized) :, len(unpenalized) :]
        u, singular_values, vt = np.linalg.svd(r_factor[:-1, :-1])
        if not ((scale := compute_euclidean_norms(r_factor[:, -1])) and singular_values[0]):
            return PenalizedSplineFit(0.0, np.ones(len(self.knots)))
        projections, singular_values = r_factor[:-1, -1] @ u / scale, singular_values / singular_values[0]
        variances = 1 + np.outer(_SIGNAL_TO_NOISE_GRID, singular_values**2)
        residual_sums = (projections**2 / variances).sum(axis=1) + (r_factor[-1, -1] / scale) ** 2 + EPS**2
        dof = reduction.row_count - len(unpenalized)
        log_evidences = -(np.log(variances).sum(axis=1) + dof * np.log(residual_sums)) / 2
        best_index = np.argmax(log_evidences)
        penalized_weights = projections * singular_values / variances[best_index] @ vt
        return PenalizedSplineFit(float(log_evidences[best_index]), penalized_weights[: len(self.knots)])


def has_residual_pattern(
    evaluation: KnotEvaluation, convert_rows: RowConverter, source: RowSource, max_knots: int
) -> bool:
    """Whether the mean least-squares residual differs between bins of x, by an F test at each scale.

    Bin widths range from half the current knot spacing down to half the spacing of `max_knots` knots.
    """
    design, reduction, knots = evaluation.design, evaluation.scan_result.reduction, evaluation.knots
    scale_count = 1 + int(np.ceil(np.log2(max_knots / len(knots))))
    bin_block = partial(
        _bin_residuals,
        design,
        reduction.solve_least_squares(),
        knots,
        (len(knots) - 1) * 2**scale_count,
        convert_rows,
    )
    sums, weights, squares = np.sum(source.map(bin_block), axis=0)
    for _ in range(scale_count):
        is_occupied = weights > 0
        r_squared = np.sum(sums[is_occupied] ** 2 / weights[is_occupied]) / squares.sum()
        between_dof, within_dof = is_occupied.sum() - len(knots), reduction.row_count - is_occupied.sum()
        if (
            min(between_dof, within_dof) > 0
            and special.betaincc(between_dof / 2, within_dof / 2, min(r_squared, 1)) < _SIGNIFICANCE_LEVEL
        ):
            return True
        sums, weights = sums[::2] + sums[1::2], weights[::2] + weights[1::2]
    return False


def _bin_residuals(
    design: Design, c: Array, knots: Array, bin_count: int, convert_rows: RowConverter, block: Rows
) -> Array:
    """Return Σ r/σ², Σ 1/σ² and Σ r²/σ² in each of `bin_count` bins that subdivide the knot intervals."""
    totals, converted = np.zeros((3, bin_count)), convert_rows(block) if len(block) else block
    for chunk in iter_chunks(len(converted), _CHUNK_SIZE):
        rows = converted[chunk]
        position = np.interp(
            design.domain.axis.to_basis(rows.x.values), knots, np.linspace(0, bin_count, len(knots))
        )
        bin_indices = np.minimum(position.astype(np.intp), bin_count - 1)
        residuals, precision = rows.t - design.compute_curve(rows.x.values, c), rows.noise_scale**-2.0
        for total, values in zip(
            totals, (precision * residuals, precision, precision * residuals**2), strict=True
        ):
            total += np.bincount(bin_indices, values, bin_count)
    return totals
