"""Sampler coordinates for correlated noise at any length, from one row gap to the random-walk limit.

They only reparameterize the posterior, so their approximations affect efficiency and not the draws'
distribution. `xp` is NumPy or PyTensor.
"""

from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.likelihoods.correlated_fraction import compute_correlated_fraction
from truecurve.models.priors.prior import ParameterValues


def compute_median_gap(distinct_x: Array) -> float:
    return float(np.median(np.diff(distinct_x)))


def compute_log_semivariance(values: ParameterValues, gap: Any, xp: Any) -> Any:
    """log(1 - f exp(-gap / length)): the semivariance of adjacent rows at β = 1.

    The data determine semivariance / β far better than they determine β.
    """
    fraction = compute_correlated_fraction(values)
    return xp.log(1 - fraction - fraction * xp.expm1(-gap / values["correlation_length"]))


def compute_column_moments(x: Array, columns: Array) -> Array:
    """For each column a at sorted x: Σa², a(low)² + a(high)², ∫a² and ∫a′², of shape (4, columns)."""
    gaps, squares = np.diff(x), columns**2
    roughness = (gaps > 0) / np.where(gaps > 0, gaps, 1) @ np.diff(columns, axis=0) ** 2
    integral = gaps @ (squares[1:] + squares[:-1]) / 2
    moments = np.array([squares.sum(axis=0), squares[0] + squares[-1], integral, roughness])
    return np.asarray(np.maximum(moments, 1e-100))


def compute_column_precision(values: ParameterValues, moments: Any, xp: Any) -> Any:
    """Approximately aᵀΣ⁻¹a at β = 1, for each column a of `compute_column_moments`.

    For the continuous correlated part alone, 2aᵀC⁻¹a = a(low)² + a(high)² + ∫a² / length + length ∫a′².
    """
    fraction, length = compute_correlated_fraction(values), values["correlation_length"]
    independent_variance = 1 / moments[0]
    correlated_variance = 2 / (moments[1] + moments[2] / length + moments[3] * length)
    discrete_variance = xp.sqrt(independent_variance**2 + correlated_variance**2)
    return 1 / ((1 - fraction) * independent_variance + fraction * discrete_variance)
