"""The candidate components that are identifiable from the data and cheap enough to fit."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.results.residual_tests import MIN_TEST_ROWS
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.fourier import Fourier
from truecurve.models.bases.polynomial import Polynomial
from truecurve.models.bases.spline import Spline
from truecurve.models.data.axis import Axis
from truecurve.models.data.domain import Domain
from truecurve.models.data.rows import Rows, RowSource
from truecurve.models.likelihoods.correlated import Correlated
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.likelihoods.varying import Varying

type FourierSequence = tuple[Fourier, ...]  # one period, with increasing harmonic counts

_CALENDAR_PERIODS = ("1D", "7D", "365.25D")
_DECIMAL_YEAR_RANGE = (1000, 2200)  # numeric x in this range may be decimal years
HARMONIC_COUNTS = (1, 2, 3, 4, 6, 8, 12)
MIN_CYCLES = 1.9  # 2, less a tolerance for unequal months. With fewer, a season is confounded with the trend
_MIN_ROWS_PER_HARMONIC = 5  # two per weight, and one for the trend
_GAP_TOLERANCE_FACTOR = 1.02  # allows for months and quarters of unequal length
_UNIFORM_GAP_RATIO = 0.85  # of the gaps' lowest decile to their lower quartile
_MIN_LOG_X_RATIO = 10  # of max x to min x; below it, a spline in x can represent the curvature of log x
_MIN_SPLINE_X_COUNT = 4  # distinct x
# These noise models store every row. Each is tried up to the row count at which a fit takes seconds.
_MAX_ROWS_BY_NOISE: dict[Likelihood, int] = {Varying(): 100_000, Correlated(): 20_000}


@dataclass(frozen=True, eq=False)
class CandidateSpace:
    source: RowSource
    domain: Domain
    row_count: int
    intercept: bool

    @property
    def trends(self) -> list[Basis]:
        """The candidate trends, in order of increasing flexibility."""
        constant = [Polynomial(0)] if self.intercept else []
        spline = (
            [Spline(intercept=self.intercept)]
            if len(self.domain.representative_x) >= _MIN_SPLINE_X_COUNT
            else []
        )
        return [*constant, Polynomial(1, intercept=self.intercept), *spline]

    @property
    def is_log_x_eligible(self) -> bool:
        low, high = float(self.domain.low), float(self.domain.high)
        return self.intercept and self.domain.axis.kind == "numbers" and 0 < _MIN_LOG_X_RATIO * low <= high

    @property
    def min_period(self) -> float:
        """The Nyquist period of evenly spaced x. Uneven x has no exact aliases, and resolves half of that."""
        decile, quartile = self._gap_quantiles
        return float(2 * quartile if decile >= _UNIFORM_GAP_RATIO * quartile else quartile)

    def build_calendar_sequences(self) -> list[FourierSequence]:
        """Return a sequence for each of day, week and year that x spans twice and samples twice per cycle."""
        low, high = float(self.domain.low), float(self.domain.high)
        periods: tuple[Any, ...] = _CALENDAR_PERIODS
        if self.domain.axis.kind == "numbers":
            periods = (1.0,) if _DECIMAL_YEAR_RANGE[0] <= low and high <= _DECIMAL_YEAR_RANGE[1] else ()
        return [
            self.build_fourier_sequence(period)
            for period in periods
            if self._compute_max_harmonics(period)
            and high - low + self._typical_gap >= MIN_CYCLES * self._convert_period(period)
        ]

    def build_fourier_sequence(self, period: Any) -> FourierSequence:
        max_harmonics = max(self._compute_max_harmonics(period), 1)
        harmonic_counts = sorted({min(count, max_harmonics) for count in HARMONIC_COUNTS})
        return tuple(Fourier(count, period, intercept=self.intercept) for count in harmonic_counts)

    def select_noise_models(self) -> tuple[list[Likelihood], list[str]]:
        """Return the noise models to try besides independent noise, and a note on each that is skipped."""
        if not isinstance(self.source, Rows):
            return [], ["Varying and correlated noise were not tried: they need every row in memory."]
        if self.row_count < MIN_TEST_ROWS:
            return [], [
                f"Varying and correlated noise were not tried: they need at least {MIN_TEST_ROWS} rows."
            ]
        return [noise for noise, max_rows in _MAX_ROWS_BY_NOISE.items() if self.row_count <= max_rows], [
            f"{type(noise).__name__} noise was not tried: past {max_rows:,} rows it is slow."
            for noise, max_rows in _MAX_ROWS_BY_NOISE.items()
            if self.row_count > max_rows
        ]

    def _convert_period(self, period: Any) -> float:
        return self.domain.axis.convert_length("period", Fourier(1, period).period)

    def _compute_max_harmonics(self, period: Any) -> int:
        return int(
            min(
                _GAP_TOLERANCE_FACTOR * self._convert_period(period) / (2 * self._typical_gap),
                self.row_count / _MIN_ROWS_PER_HARMONIC,
            )
        )

    @property
    def _typical_gap(self) -> float:
        """The lower quartile of the gaps between distinct x, which ignores breaks such as weekends."""
        return float(self._gap_quantiles[1])

    @cached_property
    def _gap_quantiles(self) -> Array:
        return np.asarray(np.min(self.source.map(partial(_compute_gap_quantiles, self.domain.axis)), axis=0))


def _compute_gap_quantiles(axis: Axis, rows: Rows) -> Array:
    """Return the lowest decile and the lower quartile of the gaps between distinct x."""
    gaps = np.diff(np.unique(axis.to_numbers(rows.x))) if len(rows) else np.empty(0)
    return np.quantile(gaps, [0.1, 0.25]) if len(gaps) else np.full(2, np.inf)
