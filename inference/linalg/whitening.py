"""Coordinates z, with c = c₀ + Cz, in which the posterior at one α and β is N(0, I)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truecurve.common.arrays import Array, compute_euclidean_norms, multiply_matrices
from truecurve.common.schema import stored
from truecurve.inference.linalg.generalized_svd import (
    MAX_CANCELLATION,
    GeneralizedSVD,
    LeastSquaresBlock,
    compute_gsvd,
    solve_scalar_problems,
)
from truecurve.models.data.reduction import Reduction, compute_r_factor
from truecurve.models.numeric_model import NumericModel

_RANK_TOLERANCE = 1e-10  # a singular value below this fraction of the largest is treated as zero
_COUPLING_TOLERANCE = 1e-13  # the fraction of a column's norm that is attributed to rounding


@stored(
    "Whitening",
    "centre",
    "root",
    "log_det",
    "data",
    "prior",
    "spectrum",
    "model",
    "reduction",
    "alpha",
    "beta",
    "is_penalized",
    "coupled_prior",
)
@dataclass(frozen=True, eq=False)
class Whitening(GeneralizedSVD):
    """The likelihood and the prior at reference precisions α₀ and β₀, as functions of z.

    With a = α/α₀ and b = β/β₀, b multiplies the data terms of the spectrum, and a the prior terms where
    `is_penalized`. `coupled_prior` holds the other prior rows, which α does not scale and are not diagonal.
    """

    model: NumericModel
    reduction: Reduction
    alpha: float
    beta: float
    is_penalized: Array
    coupled_prior: LeastSquaresBlock

    @property
    def weight_map(self) -> tuple[Array, Array]:
        """w₀ and W in w = w₀ + Wz. The rows of an explicit prior give them without the cancellation in TC."""
        prior, to_weights = self.model.weight_prior, self.model.design.weight_transform
        if prior.sd is None:
            return to_weights @ self.centre, multiply_matrices(to_weights, self.root)
        prior_sd = prior.sd / np.sqrt(self.alpha)
        is_accurate = np.abs(to_weights) @ np.abs(self.centre) <= MAX_CANCELLATION * np.abs(prior_sd)
        mean = np.where(
            is_accurate, to_weights @ self.centre, prior.target * prior.sd - prior_sd * self.prior.residual
        )
        return mean, prior_sd[:, None] * self.prior.rows

    @cached_property
    def precision_terms(self) -> Array:
        """The coefficients of b, a and 1 in the precision of each z, as (z, 3)."""
        return self._stack_by_factor(self.spectrum.s**2, self.spectrum.p**2)

    @cached_property
    def information_terms(self) -> Array:
        """The coefficients of b, a and 1 in precision · mean, as (z, 3)."""
        return self._stack_by_factor(self.spectrum.s * self.spectrum.rho, self.spectrum.p * self.spectrum.pi)

    @cached_property
    def residual_terms(self) -> Array:
        """The coefficients of ab and b in each z's minimum sum of squares / variance, as (2, z). No terms cancel."""
        squares = (self.spectrum.rho * self.spectrum.p - self.spectrum.pi * self.spectrum.s) ** 2
        return self._stack_by_factor(squares, squares)[:, 1:].T

    def _stack_by_factor(self, data: Array, prior: Array) -> Array:
        return np.array([data, self.is_penalized * prior, ~self.is_penalized * prior]).T

    @property
    def irreducible_squares(self) -> float:
        """β₀ times the squared residuals that no choice of weights can remove."""
        return self.beta * (
            self.reduction.residual_norm**2 + self.reduction.row_count * self.model.level.variance_floor
        )

    def whiten_offsets(self, c_offset: Array, w_offset: Array) -> Array:
        """z from c - c₀ and w - w₀, along the last axis.

        Under an explicit prior, C⁻¹ can amplify rounding error without bound. Instead the data rows act on c and
        the prior rows on w, where each is accurate; stacked, those rows have orthonormal columns.
        """
        prior = self.model.weight_prior
        if prior.is_default:
            return np.asarray(c_offset @ np.linalg.inv(self.root).T)
        z = c_offset @ (np.sqrt(self.beta) * self.reduction.design_factor.T @ self.data.rows)
        return np.asarray(
            z if prior.sd is None else z + np.sqrt(self.alpha) * (w_offset / prior.sd) @ self.prior.rows
        )


def build_whitening(model: NumericModel, reduction: Reduction, alpha: float, beta: float) -> Whitening:
    """If α or β is free, diagonalize the data and prior blocks, so that other values cost O(weights)."""
    weight_prior, diagonal = model.weight_prior, bool(model.free_parameters)
    root_precision = np.where(weight_prior.is_penalized, np.sqrt(alpha), 1.0)
    data = LeastSquaresBlock(np.sqrt(beta) * reduction.design_factor, np.sqrt(beta) * reduction.projected_t)
    prior = LeastSquaresBlock(
        root_precision[:, None] * weight_prior.matrix, root_precision * weight_prior.target
    )
    if weight_prior.is_penalized.all():  # also with no weights
        gsvd, is_penalized, coupled = (
            compute_gsvd(data, prior, diagonal),
            np.ones(model.design.size, bool),
            prior[:0],
        )
    else:
        gsvd, is_penalized, coupled = _compute_partial_gsvd(data, prior, weight_prior.is_penalized, diagonal)
    return Whitening(
        **vars(gsvd),
        model=model,
        reduction=reduction,
        alpha=alpha,
        beta=beta,
        is_penalized=is_penalized,
        coupled_prior=coupled,
    )


def _compute_partial_gsvd(
    data: LeastSquaresBlock, prior: LeastSquaresBlock, is_penalized: Array, diagonal: bool
) -> tuple[GeneralizedSVD, Array, LeastSquaresBlock]:
    """Return the GSVD, the mask of penalized z, and the coupled prior rows, if α does not scale every prior row.

    Three blocks are simultaneously diagonal only if the fixed rows decouple from the others. Those of a default
    prior do, on the data that set it: each is then a scalar problem, as is any direction in the data's null
    space. The remaining directions go through the GSVD, and any fixed rows among them are returned as coupled.
    """
    fixed, identity = prior[~is_penalized], np.eye(len(is_penalized))
    # The fixed rows are the identity on `fixed_basis`, and zero on `null_basis`.
    fixed_basis = identity[:, ~is_penalized] @ np.linalg.inv(fixed.rows[:, ~is_penalized])
    null_basis = identity[:, is_penalized] - fixed_basis @ fixed.rows[:, is_penalized]
    u, singular_values, vt = np.linalg.svd(data.rows @ fixed_basis, full_matrices=False)
    fixed_basis, fixed = fixed_basis @ vt.T, LeastSquaresBlock(vt @ fixed.rows, vt @ fixed.residual)
    is_null = singular_values <= _RANK_TOLERANCE * singular_values[0]
    singular_values[is_null], u[:, is_null] = 0.0, 0.0
    tolerance = _COUPLING_TOLERANCE * compute_euclidean_norms(data.rows, axis=0) @ np.abs(null_basis)
    is_decoupled = (np.abs(u.T @ data.rows @ null_basis) <= tolerance).all(axis=1)
    u, gsvd_basis = u[:, is_decoupled], np.column_stack([fixed_basis[:, ~is_decoupled], null_basis])

    remaining = np.column_stack([multiply_matrices(data.rows, gsvd_basis), data.residual])
    r_factor = compute_r_factor(remaining - u @ (u.T @ remaining))
    penalized = LeastSquaresBlock(
        multiply_matrices(prior.rows[is_penalized], gsvd_basis), prior.residual[is_penalized]
    )
    inner = compute_gsvd(LeastSquaresBlock(r_factor[:-1, :-1], r_factor[:-1, -1]), penalized, diagonal)
    mean, sd, scalar_spectrum = solve_scalar_problems(
        singular_values[is_decoupled], data.residual @ u, fixed.residual[is_decoupled]
    )

    centre = fixed_basis[:, is_decoupled] @ mean + gsvd_basis @ inner.centre
    root = np.column_stack([fixed_basis[:, is_decoupled] * sd, multiply_matrices(gsvd_basis, inner.root)])
    log_det = np.log(sd).sum() + inner.log_det - np.linalg.slogdet(fixed.rows[:, ~is_penalized])[1]
    spectrum = scalar_spectrum.concatenate(inner.spectrum, residual_squares=float(r_factor[-1, -1] ** 2))
    gsvd = GeneralizedSVD(
        centre, root, log_det, data.reparameterize(centre, root), prior.reparameterize(centre, root), spectrum
    )
    return gsvd, np.arange(len(is_penalized)) >= len(sd), fixed[~is_decoupled].reparameterize(centre, root)
