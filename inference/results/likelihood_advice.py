"""Detects data that Gaussian noise of one sd does not suit, and names the likelihood that does."""

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bound import BoundModel

_MAX_SMALL_MEAN = 10.0  # of the quarter of the rows with the lowest fitted counts
_MIN_DISPERSION, _MIN_OVERDISPERSION, _MAX_DISPERSION = 0.5, 2.0, 10.0  # residual variance / mean
_MIN_COUNT_POWER, _MIN_PROPORTIONAL_POWER = 0.3, 0.65  # of the curve, in the noise sd
_MIN_CURVE_RATIO = 1.5
_BIN_COUNT = 4


def describe_small_counts(model: BoundModel, t: Array, curve: Array) -> str:
    """A finding, if a Gaussian fit has 0s and 1s, or small counts with about a Poisson variance. Otherwise ""."""
    if not (_is_plain_gaussian(model) and _holds_counts(t)):
        return ""
    if t.max() == 1:
        return (
            "Counts: t holds only 0 and 1, which Gaussian noise fits with bias. "
            "Use noise=Binomial(), or Poisson() for rare events."
        )
    dispersion = np.sum((t - curve) ** 2) / t.sum()
    if (
        np.sort(curve)[: len(t) // 4].mean() > _MAX_SMALL_MEAN
        or not _MIN_DISPERSION < dispersion < _MAX_DISPERSION
    ):
        return ""
    name = "Poisson" if dispersion < _MIN_OVERDISPERSION else "NegativeBinomial"
    return (
        f"Counts: t looks like small counts, which Gaussian noise fits with bias, with or without square-root error "
        f"bars. Use noise={name}(), or Binomial() with trials= for successes."
    )


def suggest_curve_noise(model: BoundModel, t: Array, curve: Array) -> str:
    """Advice if the residuals' sd grows as a power of the curve, in a Gaussian fit with no error bars. Otherwise ""."""
    if not _is_plain_gaussian(model) or model.noise.has_sigma:
        return ""
    bins = np.array_split(np.argsort(np.abs(curve)), _BIN_COUNT)
    levels, sds = np.log(
        [[np.abs(curve[rows]).mean(), np.abs(t - curve)[rows].mean()] for rows in bins] + np.array(1e-300)
    ).T
    if (
        np.ptp(levels) < np.log(_MIN_CURVE_RATIO)
        or (power := np.polyfit(levels, sds, 1)[0]) < _MIN_COUNT_POWER
    ):
        return ""
    if _holds_counts(t):
        name = "Poisson" if power < _MIN_PROPORTIONAL_POWER else "NegativeBinomial"
        return f"They grow with the curve: for counts, use noise={name}()."
    has_floor = power < _MIN_PROPORTIONAL_POWER or (t * np.sign(t.sum()) <= 0).any()
    return f"They grow with the curve: use noise=Proportional({'additive=True' * bool(has_floor)})."


def _is_plain_gaussian(model: BoundModel) -> bool:
    return model.stated.noise is None and model.noise.is_conjugate and model.noise.is_independent


def _holds_counts(t: Array) -> bool:
    return bool(t.min() >= 0 and t.any() and (t == np.rint(t)).all())
