"""Detection of sinusoids of unknown frequency, by iterative prewhitening of a least-squares periodogram.

x is scaled to [-1/2, 1/2], so a frequency counts cycles over the data, and independent frequencies are 1 apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize

from truecurve.common.arrays import Array
from truecurve.models.nonlinear.scans import FREQUENCY_OVERSAMPLING, compute_periodogram

_PEAK_COUNT = 3  # peaks refined per iteration, by absolute power and again by power relative to their band
_ALIAS_POWER_RATIO = 0.7  # Binning changes the power of equal peaks by up to this factor.
_MIN_SEPARATION = 0.5  # Closer frequencies are not resolved.
_MAX_HARMONIC_RATIO = 3  # of a harmonic's amplitude to its fundamental's
_MAX_SINUSOIDS = 12
_MAX_TREND_DEGREE = 12
_MAX_BAND_WIDTH = 50  # independent frequencies that estimate the local noise power
_MAX_FALSE_ALARM_PROBABILITY = 0.05  # A screen only: the evidence decides.
_MIN_RESIDUAL_DOF = 5
_MAX_STEP = 0.25  # of a frequency, in one Gauss-Newton iteration
_MAX_ITERATIONS = 8
_ROUNDING_TOLERANCE = 1e-10  # relative norm of residuals that are rounding error


class PeriodicComponent(NamedTuple):
    """A fundamental frequency, the multiples of it that were detected, and its standard error."""

    frequency: float
    harmonics: tuple[int, ...] = (1,)
    standard_error: float = _MAX_STEP


@dataclass(frozen=True, eq=False)
class HarmonicRegression:
    """Weighted least squares of t on a polynomial trend and on sinusoids between two frequencies."""

    x: Array
    t: Array
    weights: Array  # 1 / sigma
    min_frequency: float
    max_frequency: float
    degree: int = 1

    def build_columns(self, components: Sequence[PeriodicComponent]) -> Array:
        """Return the weighted design matrix: sines, then cosines, then the trend."""
        phases = (
            2
            * np.pi
            * np.outer(
                self.x, [k * component.frequency for component in components for k in component.harmonics]
            )
        )
        trend = np.polynomial.legendre.legvander(2 * self.x, self.degree)
        return np.asarray(np.hstack([np.sin(phases), np.cos(phases), trend]) * self.weights[:, None])

    def compute_log_prior_density(self, frequency: float) -> float:
        """The frequency is log-uniform over the range searched."""
        return float(-np.log(frequency * max(np.log(self.max_frequency / self.min_frequency), 1)))


def detect_components(regression: HarmonicRegression, max_harmonic: int) -> list[PeriodicComponent]:
    """Detect periodic components about a linear trend, then about a polynomial if BIC prefers one."""
    sinusoids = _extract_sinusoids(regression, [])
    if (degree := _select_degree(regression, sinusoids)) > 1:
        regression = replace(regression, degree=degree)
        sinusoids = _extract_sinusoids(regression, _refine_frequencies(regression, sinusoids))
    return _refine_frequencies(regression, _group_harmonics(sinusoids, max_harmonic))


def _extract_sinusoids(
    regression: HarmonicRegression, sinusoids: list[PeriodicComponent]
) -> list[PeriodicComponent]:
    while len(sinusoids) < _MAX_SINUSOIDS and (frequency := _find_next_frequency(regression, sinusoids)):
        extended = _refine_frequencies(regression, [*sinusoids, PeriodicComponent(frequency)])
        if np.any(np.diff(sorted(sinusoid.frequency for sinusoid in extended)) < _MIN_SEPARATION):
            break
        sinusoids = extended
    return sinusoids


def _select_degree(regression: HarmonicRegression, sinusoids: list[PeriodicComponent]) -> int:
    row_count, target = len(regression.x), regression.t * regression.weights
    max_degree = int(np.clip((row_count - 3 * len(sinusoids)) // 4, 1, _MAX_TREND_DEGREE))
    columns = replace(regression, degree=max_degree).build_columns(sinusoids)
    squares = np.linalg.qr(np.column_stack([columns, target]), mode="r")[:, -1] ** 2
    residual_sums = np.cumsum(squares[::-1])[:max_degree][::-1] + _ROUNDING_TOLERANCE**2 * squares.sum()
    return 1 + int(np.argmin(row_count * np.log(residual_sums) + np.arange(max_degree) * np.log(row_count)))


def _find_next_frequency(regression: HarmonicRegression, sinusoids: list[PeriodicComponent]) -> float | None:
    """Return the most probable residual periodogram peak that is significant against its neighbourhood."""
    target = regression.t * regression.weights
    vectors, singular_values, _ = np.linalg.svd(regression.build_columns(sinusoids), full_matrices=False)
    basis = vectors[:, singular_values > _ROUNDING_TOLERANCE * singular_values[0]]
    residuals, dof = target - basis @ (basis.T @ target), len(target) - basis.shape[1] - len(sinusoids) - 3
    if dof < _MIN_RESIDUAL_DOF or np.linalg.norm(residuals) <= _ROUNDING_TOLERANCE * np.linalg.norm(target):
        return None
    peaks = [
        _refine_peak(regression, basis, residuals, start) for start in _list_peaks(regression, residuals)
    ]
    # The negative log posterior. Its prior term selects the lowest of frequencies that alias each other.
    peaks.sort(
        key=lambda peak: dof * np.log(np.linalg.norm(peak[1]) + np.finfo(float).tiny) + np.log(peak[0])
    )
    for frequency, remainder in peaks:
        power = (residuals @ residuals - remainder @ remainder) / 2
        if _is_significant(regression, frequency, power, remainder, dof):
            return frequency
    return None


def _list_peaks(regression: HarmonicRegression, residuals: Array) -> list[float]:
    """Return approximate peak frequencies, from an FFT of the residuals binned along x."""
    x, values = regression.x + 0.5, residuals * regression.weights
    frequencies, amplitudes = compute_periodogram(
        x, values, 0.0, regression.max_frequency + 1 / FREQUENCY_OVERSAMPLING
    )
    power = amplitudes**2
    is_peak = (power >= np.roll(power, 1)) & (power >= np.append(power[1:], 0))
    peaks = np.flatnonzero(
        is_peak & (frequencies >= _get_lowest_frequency(regression) - 1 / FREQUENCY_OVERSAMPLING)
    )
    relative_power = power[peaks] / _compute_band_means(power)[peaks]
    strongest = [peaks[np.argsort(score)[-_PEAK_COUNT:]] for score in (power[peaks], relative_power)]
    lowest_alias = peaks[power[peaks] >= _ALIAS_POWER_RATIO * power[peaks].max(initial=0)][:1]
    return [float(frequencies[index]) for index in np.unique(np.concatenate([*strongest, lowest_alias]))]


def _compute_band_means(power: Array) -> Array:
    """Return the geometric mean power of each frequency's band: an octave, at most `_MAX_BAND_WIDTH`."""
    width = FREQUENCY_OVERSAMPLING * _MAX_BAND_WIDTH
    starts = np.array([0, width // 8, width // 4, width // 2, *range(width, len(power) - width // 2, width)])
    starts = starts[starts < len(power)]
    lengths = np.diff(starts, append=len(power))
    log_power = np.log(power + np.finfo(power.dtype).tiny)
    return np.repeat(np.exp(np.add.reduceat(log_power, starts) / lengths), lengths)


def _get_lowest_frequency(regression: HarmonicRegression) -> float:
    """A polynomial absorbs frequencies up to about half its degree."""
    return min(max(regression.min_frequency, regression.degree / 2), regression.max_frequency)


def _refine_peak(
    regression: HarmonicRegression, basis: Array, residuals: Array, start: float
) -> tuple[float, Array]:
    """Return the least-squares frequency near `start` and its residuals, with `basis` projected out.

    The columns of `basis` must be orthonormal.
    """

    def subtract_sinusoid(offset: float) -> Array:
        phases = 2 * np.pi * (start + offset) * regression.x
        columns = np.array([np.sin(phases), np.cos(phases)]) * regression.weights
        columns -= columns @ basis @ basis.T
        return np.asarray(residuals - np.linalg.lstsq(columns @ columns.T, columns @ residuals)[0] @ columns)

    bounds = np.clip([start - 0.5, start + 0.5], regression.min_frequency, regression.max_frequency) - start
    offset = optimize.minimize_scalar(
        lambda offset: np.sum(subtract_sinusoid(offset) ** 2), bounds=bounds, options={"xatol": 1e-3}
    ).x
    return start + offset, subtract_sinusoid(offset)


def _is_significant(
    regression: HarmonicRegression, frequency: float, power: float, residuals: Array, dof: int
) -> bool:
    """An F test of `power` against the median at neighbouring frequencies, which allows for coloured noise.

    The median of m exponential powers is ln 2 times their mean, and as precise as the mean of m / 2.
    """
    half_width = int(np.clip(frequency / 2, 3, _MAX_BAND_WIDTH / 2))
    neighbours = frequency + np.setdiff1d(np.arange(-half_width, half_width + 1), [0])
    neighbours = neighbours[(neighbours >= regression.degree / 2) & (neighbours <= regression.max_frequency)]
    if not len(neighbours):
        return False
    transform = np.exp(2j * np.pi * np.outer(neighbours, regression.x)) @ (residuals * regression.weights)
    noise_power = np.median(np.abs(transform) ** 2) / np.log(2) / np.mean(regression.weights**2) / dof
    sample_size = max(min(len(neighbours), dof / 2) / 2, 1)
    p_value = (sample_size * noise_power / (sample_size * noise_power + power)) ** sample_size
    trial_count = np.exp(-regression.compute_log_prior_density(frequency))
    return bool(p_value * trial_count < _MAX_FALSE_ALARM_PROBABILITY)


def _refine_frequencies(
    regression: HarmonicRegression, components: list[PeriodicComponent]
) -> list[PeriodicComponent]:
    """Minimize the residual sum over all frequencies by Gauss-Newton, and set their standard errors."""
    best, min_residual_sum = components, np.inf
    for _ in range(_MAX_ITERATIONS if components else 0):
        residuals, jacobian = _linearize_residuals(regression, components)
        if (residual_sum := float(residuals @ residuals)) >= min_residual_sum:
            break
        parameter_count = (
            regression.degree + 1 + sum(2 * len(component.harmonics) + 1 for component in components)
        )
        noise_sd = np.sqrt(residual_sum / max(len(residuals) - parameter_count, 1))
        inverse = np.linalg.pinv(jacobian)
        errors = np.clip(noise_sd * np.linalg.norm(inverse, axis=1), _ROUNDING_TOLERANCE, _MAX_STEP)
        best = [
            component._replace(standard_error=error)
            for component, error in zip(components, errors, strict=True)
        ]
        steps, min_residual_sum = np.clip(inverse @ residuals, -_MAX_STEP, _MAX_STEP), residual_sum
        if np.all(np.abs(steps) < 0.05 * errors):
            break
        frequencies = np.clip(
            steps + [component.frequency for component in best],
            regression.min_frequency,
            regression.max_frequency,
        )
        components = [
            component._replace(frequency=value) for component, value in zip(best, frequencies, strict=True)
        ]
    return best


def _linearize_residuals(
    regression: HarmonicRegression, components: list[PeriodicComponent]
) -> tuple[Array, Array]:
    """Return the residuals, and the Jacobian in the frequencies with the linear columns projected out."""
    columns, target = regression.build_columns(components), regression.t * regression.weights
    inverse = np.linalg.pinv(columns, rtol=_ROUNDING_TOLERANCE)
    coefficients = inverse @ target
    harmonics = np.concatenate([component.harmonics for component in components])
    sines, cosines = slice(len(harmonics)), slice(len(harmonics), 2 * len(harmonics))
    slopes = harmonics * (
        columns[:, cosines] * coefficients[sines] - columns[:, sines] * coefficients[cosines]
    )
    starts = np.cumsum([0, *(len(component.harmonics) for component in components[:-1])])
    jacobian = 2 * np.pi * regression.x[:, None] * np.add.reduceat(slopes, starts, axis=1)
    return target - columns @ coefficients, jacobian - columns @ (inverse @ jacobian)


def _group_harmonics(sinusoids: list[PeriodicComponent], max_harmonic: int) -> list[PeriodicComponent]:
    """Merge each sinusoid into the nearest lower one of which it is a harmonic."""
    components: list[PeriodicComponent] = []
    for sinusoid in sorted(sinusoids):
        for index, lower in reversed(list(enumerate(components))):
            multiple = round(sinusoid.frequency / lower.frequency)
            if 1 < multiple <= max_harmonic and _is_harmonic(sinusoid, lower, multiple):
                components[index] = lower._replace(harmonics=tuple(sorted({*lower.harmonics, multiple})))
                break
        else:
            components.append(sinusoid)
    return components


def _is_harmonic(sinusoid: PeriodicComponent, fundamental: PeriodicComponent, multiple: int) -> bool:
    """Whether `sinusoid` is harmonic number `multiple` of `fundamental`, within four standard errors.

    Amplitudes are compared through the standard errors, which are inversely proportional to them.
    """
    tolerance = min(
        4 * np.hypot(sinusoid.standard_error, multiple * fundamental.standard_error), _MIN_SEPARATION
    )
    is_multiple = abs(sinusoid.frequency - multiple * fundamental.frequency) < tolerance
    return is_multiple and fundamental.standard_error <= _MAX_HARMONIC_RATIO * sinusoid.standard_error
