"""Fits a transport map to weighted points, which are columns (d, n)."""

import numpy as np

from truecurve.common.arrays import EPS, Array
from truecurve.inference.integration.transport import (
    SCALE_INPUT_LIMIT,
    TransportMap,
    compute_quadratic_terms,
    count_quadratic_terms,
)

SHRINKAGE_PSEUDOCOUNT = 8  # weight of the previous covariance, so that a new component cannot collapse
VARIANCE_INFLATION = (
    6  # a fit to n effective points has its variance increased by a fraction of about this / n
)
MIN_POINTS_PER_TERM = 3  # with fewer effective points, the map stays affine
MIN_COEFFICIENT_Z = 2.5  # in standard errors
SCORING_STEPS = 6
JITTER = 1e-9


def refit_transport_map(
    previous: TransportMap, points: Array, weights: Array, region_sds: Array | None
) -> TransportMap:
    """Return the transport map that best fits the weighted points.

    If `region_sds`, the sds of the search region, is not None, also try several orderings of the variables.
    """
    weights = weights / weights.sum()
    d, ess = len(points), 1 / (weights @ weights)
    centre = points @ weights
    whitened = previous.inverse_root @ (points - centre[:, None])
    covariance = (ess * (whitened * weights) @ whitened.T + SHRINKAGE_PSEUDOCOUNT * np.eye(d)) / (
        ess + SHRINKAGE_PSEUDOCOUNT
    )
    root = previous.root @ np.linalg.cholesky(
        covariance * (1 + VARIANCE_INFLATION / (ess + VARIANCE_INFLATION / 2))
    )
    affine = TransportMap(centre, root)
    if d == 1 or ess < MIN_POINTS_PER_TERM * count_quadratic_terms(d):
        return affine
    if region_sds is None:
        return _fit_nonlinear_map(affine, points, weights)[1]
    # Each variable depends only on earlier ones, so try four orderings: the original, its reverse, the least
    # determined direction first, and the most curved direction last.
    scaled = root / region_sds[:, None]
    rotations = np.linalg.qr(scaled.T).Q, np.linalg.qr(scaled[::-1].T).Q, np.linalg.svd(scaled).Vh.T
    quadric_rotation = _find_quadric_rotation(affine.whiten_points(points), weights)
    fits = [
        _fit_nonlinear_map(TransportMap(centre, root @ rotation), points, weights)
        for rotation in (*rotations, quadric_rotation)
    ]
    return min(fits, key=lambda fit: fit[0])[1]


def _find_quadric_rotation(y: Array, weights: Array) -> Array:
    """Return a rotation whose last variable is, as nearly as possible, a quadratic function of the others.

    Canonical correlation finds the quadric nᵀy ≈ yᵀAy + c on which the points lie. It is a graph along any s
    with As = 0 and nᵀs ≠ 0, so s is the last axis.
    """
    d = len(y)
    first, second = np.triu_indices(d)
    products = y[first] * y[second]
    products -= (products @ weights)[:, None]
    weighted = products * weights
    cross_covariance = weighted @ y.T
    slopes = np.linalg.solve(weighted @ products.T + JITTER * np.eye(len(first)), cross_covariance)
    normal = np.linalg.eigh(cross_covariance.T @ slopes).eigenvectors[:, -1]
    quadric = np.zeros((d, d))
    quadric[first, second] = slopes @ normal
    quadric += quadric.T
    square = quadric @ quadric
    last_axis = np.linalg.solve(square + (1e-3 * np.trace(square) + JITTER) * np.eye(d), normal)
    return np.asarray(np.linalg.qr(np.column_stack([last_axis, np.eye(d)])).Q[:, ::-1])


def _fit_nonlinear_map(affine: TransportMap, points: Array, weights: Array) -> tuple[float, TransportMap]:
    """Add a quadratic shift and a log-linear scale to `affine`.

    Return the mean log Jacobian, which is lower for a better fit, and the map.
    """
    y = affine.whiten_points(points)
    shift_coefficients, squared_residuals = _fit_quadratic_shift(y, weights)
    clipped = y.clip(-SCALE_INPUT_LIMIT, SCALE_INPUT_LIMIT)
    slopes = np.zeros((len(y), len(y)))
    for _ in range(SCORING_STEPS):  # damped Fisher scoring; the information is 2I, since y is whitened
        scaled = squared_residuals * np.exp(-2 * slopes @ clipped)
        gradient = (scaled / (scaled @ weights)[:, None] - 1) * weights @ clipped.T
        slopes += np.tril(gradient, -1).clip(-1, 1) / 3
    intercepts = np.log(squared_residuals * np.exp(-2 * slopes @ clipped) @ weights) / 2
    mean_log_jacobian = float(np.sum(intercepts + slopes @ (clipped @ weights)))
    log_scale_coefficients = np.column_stack([intercepts, slopes])
    return mean_log_jacobian, TransportMap(
        affine.centre, affine.root, shift_coefficients, log_scale_coefficients
    )


def _fit_quadratic_shift(y: Array, weights: Array) -> tuple[Array, Array]:
    """Regress each y_k on the quadratic terms of y_<k. Return the coefficients and the squared residuals."""
    terms = compute_quadratic_terms(y[:-1])
    # The terms are nested, so one factorisation serves all d regressions.
    whitening = np.linalg.inv(np.linalg.cholesky(terms * weights @ terms.T + JITTER * np.eye(len(terms))))
    basis = whitening @ terms
    triangular_mask = [np.arange(len(terms)) < count_quadratic_terms(k) for k in range(len(y))]
    coefficients = y * weights @ basis.T * triangular_mask
    # Drop insignificant coefficients, whose noise degrades the fit in tails and in the neck of a funnel.
    variances = ((y - coefficients @ basis) * weights) ** 2 @ basis.T**2
    coefficients *= coefficients**2 > MIN_COEFFICIENT_Z**2 * variances
    parameter_ratio = np.count_nonzero(coefficients, axis=1)[:, None] * (weights @ weights)
    # Akaike's correction: in-sample residuals understate the prediction error.
    final_prediction_error = (1 + parameter_ratio) / (1 - parameter_ratio)
    return coefficients @ whitening, (y - coefficients @ basis) ** 2 * final_prediction_error + EPS
