"""Polynomial regression over θ of an expensive function, for work that needs thousands of posterior points."""

from collections.abc import Callable
from math import comb

import numpy as np

from truecurve.common.arrays import Array, compute_monomials
from truecurve.models.priors.prior import ParameterValues, get_batch_size, select_batch

_MAX_DEGREE, _MAX_TERMS = 5, 60
_SAMPLES_PER_TERM = 4  # of which one is held out
_MIN_SAVING = 4  # points per sample; a smaller batch is evaluated directly
_MAX_RADIUS = 4.0  # in sds beyond √d; a point outside it is evaluated directly
_TOLERANCE = 0.01  # the rms error at held-out points, in sds of that output over θ
_STRICT_TOLERANCE = 1e-6
_MIN_INTERPOLATED_ROWS, _MIN_INTERPOLATED_POINTS = 1000, 1000


def interpolate_row_sums(
    compute: Callable[[ParameterValues], Array], values: ParameterValues, row_count: int
) -> Array:
    """`compute(values)`, whose first axis is θ, for a function that makes a pass over the rows at each θ.

    Many rows confine θ to a region in which a polynomial matches the function almost to rounding error.
    """
    if row_count < _MIN_INTERPOLATED_ROWS or get_batch_size(values) < _MIN_INTERPOLATED_POINTS:
        return compute(values)
    points = np.column_stack(list(values.values()))
    if not np.isfinite(points).all():
        return compute(values)
    shape = compute(select_batch(values, slice(1))).shape[1:]

    def evaluate(batch: Array) -> Array:
        return compute(dict(zip(values, np.ascontiguousarray(batch.T), strict=True))).reshape(len(batch), -1)

    return interpolate_outputs(evaluate, points, is_strict=True).reshape(len(points), *shape)


def interpolate_outputs(evaluate: Callable[[Array], Array], points: Array, is_strict: bool = False) -> Array:
    """Approximate `evaluate(points)`, from (point, parameter) to (point, output), with fewer evaluations.

    A batch whose held-out error exceeds the tolerance is split in two, until it is evaluated directly. If
    `is_strict`, the tolerance is far smaller, and such a batch is evaluated directly at once.
    """
    varying = points[:, np.ptp(points, axis=0) > 0]
    dimension = varying.shape[1]
    degree = max(d for d in range(2, _MAX_DEGREE + 1) if d == 2 or comb(dimension + d, d) <= _MAX_TERMS)
    sample_count = _SAMPLES_PER_TERM * comb(dimension + degree, degree)
    if len(points) < _MIN_SAVING * sample_count or not dimension:
        return evaluate(points)
    scores = _whiten_points(varying)
    radii = np.linalg.norm(scores, axis=1)
    inner, outer = np.split(np.argsort(radii), [np.sum(radii < _MAX_RADIUS + np.sqrt(dimension))])
    # Sample the outer radii more densely, since a polynomial is least accurate there.
    samples = inner[((len(inner) - 1) * (1 - np.linspace(0, 1, sample_count) ** 2)).astype(int)]
    coefficients = _fit_polynomial(
        compute_monomials(scores[samples].T, degree), evaluate(points[samples]), is_strict
    )
    if coefficients is None and is_strict:
        return evaluate(points)
    if coefficients is None:
        indices = np.array_split(np.argsort(scores[:, 0]), 2)
        parts = [interpolate_outputs(evaluate, points[half]) for half in indices]
    else:
        indices, parts = [inner, outer], [compute_monomials(scores[inner].T, degree) @ coefficients]
        parts += [evaluate(points[outer])] if len(outer) else []
    return np.concatenate(parts)[np.argsort(np.concatenate(indices))]


def _whiten_points(points: Array) -> Array:
    """Scores on the principal axes, widest first, of the points that are not far outliers."""
    low, median, high = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
    scaled = (points - median) / np.where(high > low, high - low, np.ptp(points, axis=0))
    central = scaled[np.abs(scaled).max(axis=1) <= np.quantile(np.abs(scaled).max(axis=1), 0.99)]
    _, singular_values, axes = np.linalg.svd(central / np.sqrt(len(central)), full_matrices=False)
    return np.asarray(scaled @ axes.T / singular_values.clip(1e-12))


def _fit_polynomial(features: Array, outputs: Array, is_strict: bool) -> Array | None:
    """The coefficients, or None if they predict the held-out samples inaccurately."""
    if not np.isfinite(outputs).all():
        return None
    is_held_out = np.arange(len(features)) % _SAMPLES_PER_TERM == 1
    errors = features @ np.linalg.lstsq(features[~is_held_out], outputs[~is_held_out])[0] - outputs
    if is_strict:
        tolerances = _STRICT_TOLERANCE * outputs.std(axis=0) + 1e-13 * np.abs(outputs).max()
    else:
        tolerances = _TOLERANCE * outputs.std(axis=0) + 1e-10 * np.abs(outputs).max(axis=0)
    is_accurate = (np.sqrt(np.mean(errors[is_held_out] ** 2, axis=0)) <= tolerances).all()
    return np.asarray(np.linalg.lstsq(features, outputs)[0]) if is_accurate else None
