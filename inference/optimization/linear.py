"""Linear least squares, with standard errors."""

import math

import numpy as np
from scipy.linalg import solve_triangular

from truecurve.common.arrays import Array, compute_euclidean_norms
from truecurve.common.double_double import two_product, two_sum
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.posterior.point_estimate import PointEstimate
from truecurve.models.data.reduction import EXACT_FIT_TOLERANCE
from truecurve.models.likelihoods.distributions import GAUSSIAN, ResidualDistribution, UnitStudentT
from truecurve.models.summary import DataSummary


def compute_linear_estimate(data: DataSummary) -> PointEstimate:
    model, reduction, size = data.model, data.reduction, data.model.design.size
    if not reduction.has_full_rank(np.arange(size), model.design.rounding_errors):
        raise ValueError(
            f"The maximum-likelihood weights are not unique: {reduction.row_count:,} row(s) at these x do not "
            f"determine {size} weights. Use fewer weights, or a prior with analytic()."
        )
    r_inverse = solve_triangular(reduction.design_factor, np.eye(size))
    c_estimate = solve_triangular(reduction.design_factor, reduction.projected_t)
    weights = model.design.weight_transform @ c_estimate
    # If only a sample of the rows is stored, rounding error is far below the standard errors.
    if data.is_complete and model.noise.is_independent:
        weights = weights + _compute_refinement(data, weights, r_inverse)
    tolerance = EXACT_FIT_TOLERANCE * compute_euclidean_norms(reduction.r_factor[:, -1])
    beta, sd, distribution = estimate_noise(data, size, reduction.residual_norm, tolerance)
    root = sd * r_inverse
    w, c = Moments(weights, model.design.weight_transform @ root), Moments(c_estimate, root)
    return PointEstimate.from_values(data, w, c, {"alpha": 0.0, "beta": beta}, distribution)


def estimate_noise(
    data: DataSummary, parameter_count: int, residual_norm: float, tolerance: float | Array
) -> tuple[float, float, ResidualDistribution | None]:
    """β_ML, the root of the unbiased variance, and the errors' distribution (None for an exact fit)."""
    if not data.model.noise.has_level:
        return 1.0, 1.0, GAUSSIAN
    dof = data.reduction.row_count - parameter_count
    if not dof or residual_norm <= tolerance:
        return math.inf, 0.0, None
    return data.reduction.row_count / residual_norm**2, residual_norm / math.sqrt(dof), UnitStudentT(dof)


def _compute_refinement(data: DataSummary, weights: Array, r_inverse: Array) -> Array:
    """One Newton step, with Φ, r = t - Φw and Φᵀr in double-double, to recover the digits lost in w = Tc."""
    design, rows = data.model.design, data.sample_rows
    with np.errstate(over="ignore", invalid="ignore"):
        phi, phi_error = design.compute_basis(rows.x.values), design.compute_basis_error(rows.x.values)
        terms, errors = two_product(phi, -weights)
        residual, residual_error = rows.t, errors.sum(axis=1) - phi_error @ weights
        for term in terms.T:
            residual, rounding = two_sum(residual, term)
            residual_error = residual_error + rounding
        residual, residual_error = two_sum(residual, residual_error)
        residual, rounding = two_product(residual, rows.noise_scale**-2.0)
        residual_error = residual_error * rows.noise_scale**-2.0 + rounding
        terms, errors = two_product(phi, residual[:, None])
        corrections = errors.sum(axis=0) + residual @ phi_error + residual_error @ phi
        if not (np.isfinite(terms).all() and np.isfinite(corrections).all()):
            return np.zeros_like(weights)
    gradient = np.array(
        [
            math.fsum([*column.tolist(), correction])
            for column, correction in zip(terms.T, corrections, strict=True)
        ]
    )
    # If float64 weights cannot represent the curve (a cubic in timestamps), the step is rounding error.
    error_bound = np.abs(r_inverse.T) @ np.abs(design.weight_transform.T) @ np.abs(gradient)
    if compute_euclidean_norms(error_bound) > compute_euclidean_norms(data.reduction.r_factor[:, -1]):
        return np.zeros_like(weights)
    return np.asarray(
        design.weight_transform @ (r_inverse @ (r_inverse.T @ (design.weight_transform.T @ gradient)))
    )
