"""Candidate seasons whose periods are estimated from the rows."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.selection.automatic.candidate_space import (
    HARMONIC_COUNTS,
    MIN_CYCLES,
    CandidateSpace,
    FourierSequence,
)
from truecurve.inference.selection.automatic.periodogram import (
    HarmonicRegression,
    PeriodicComponent,
    detect_components,
)
from truecurve.models.data.axis import Axis
from truecurve.models.data.rows import Rows
from truecurve.models.data.sample import sample_index_pairs

_MAX_ROWS = 20_000  # Larger data are subsampled at random, which keeps their frequency range.
_MAX_FREQUENCY = 2**19  # cycles over the data
_MAX_CYCLES_PER_ROW = 16
_FREQUENCY_RESOLUTION = (
    0.25  # a difference in cycles over the data that acts as a drift in amplitude or phase
)
_MIN_DISTINCT_X = 10


@dataclass(frozen=True)
class Cycle:
    """`log_occam_factor` turns the evidence at the estimated period into the evidence integrated over it."""

    fourier_sequence: FourierSequence
    relative_error: float
    log_occam_factor: float

    @property
    def period(self) -> Any:
        return self.fourier_sequence[0].period


def detect_cycles(space: CandidateSpace, calendar_sequences: list[FourierSequence]) -> list[Cycle]:
    """Return the periodogram's cycles, except those indistinguishable from a calendar period."""
    axis, low, high = space.domain.axis, float(space.domain.low), float(space.domain.high)
    span = high - low
    max_frequency = min(span / space.min_period, _MAX_CYCLES_PER_ROW * space.row_count, _MAX_FREQUENCY)
    if len(space.domain.representative_x) < _MIN_DISTINCT_X or max_frequency <= MIN_CYCLES:
        return []
    x, t, sigma = np.hstack(space.source.map(partial(_sample_rows, axis, _MAX_ROWS / space.row_count)))
    if not np.ptp(t):
        return []
    regression = HarmonicRegression(
        (x - low) / span - 0.5, (t - t.mean()) / np.ptp(t), sigma.min() / sigma, MIN_CYCLES, max_frequency
    )
    known_frequencies = np.array(
        [span / axis.convert_length("period", sequence[0].period) for sequence in calendar_sequences]
    )
    return [
        _build_cycle(space, regression, component, span)
        for component in detect_components(regression, HARMONIC_COUNTS[-1])
        if np.all(
            np.abs(known_frequencies - component.frequency)
            > max(3 * component.standard_error, _FREQUENCY_RESOLUTION)
        )
    ]


def _sample_rows(axis: Axis, fraction: float, rows: Rows) -> Array:
    indices = sample_index_pairs(len(rows), fraction, seed=len(rows))
    x = axis.to_numbers(rows.x) if len(rows) else np.empty(0)
    return np.array([x[indices], rows.t[indices], rows.noise_scale[indices]])


def _build_cycle(
    space: CandidateSpace, regression: HarmonicRegression, component: PeriodicComponent, span: float
) -> Cycle:
    relative_error = component.standard_error / component.frequency
    period = _round_period(span / component.frequency, relative_error / 2)
    # Just below the Nyquist frequency a sinusoid fits noise as a drift in amplitude, which extrapolates badly.
    if span / space.min_period - component.frequency < min(
        3 * component.standard_error, _FREQUENCY_RESOLUTION
    ):
        period = _round_period(space.min_period, 1e-9)
    is_number = space.domain.axis.kind == "numbers"
    sequence = space.build_fourier_sequence(
        period if is_number else f"{np.format_float_positional(period, trim='-')}D"
    )
    sequence = (
        tuple(season for season in sequence if season.harmonics >= max(component.harmonics)) or sequence[-1:]
    )
    log_width = np.log(np.sqrt(2 * np.pi) * component.standard_error)
    return Cycle(
        sequence, relative_error, log_width + regression.compute_log_prior_density(component.frequency)
    )


def _round_period(period: float, relative_tolerance: float) -> float:
    """Return the shortest decimal within `relative_tolerance` of `period`."""
    roundings = (float(f"{period:.{digit_count}g}") for digit_count in range(1, 18))
    return next(rounded for rounded in roundings if abs(rounded - period) <= relative_tolerance * period)
