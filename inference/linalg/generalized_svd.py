"""Generalized SVD of the data and prior rows: coordinates in which their Gram matrices are diagonal and sum to I."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from truecurve.common.arrays import Array, multiply_matrices
from truecurve.common.schema import stored

MAX_CANCELLATION = 1e4
_MAX_RESCALING_PASSES = 8
_MIN_SVD_SIZE = 24  # weights; with fewer, any method takes well under a millisecond
_MAX_SD_RATIO = 1e7  # prior sd / posterior sd; keeps rounding error below about 1e-8 posterior sd


@stored("LeastSquaresBlock", "rows", "residual")
@dataclass(frozen=True, eq=False)
class LeastSquaresBlock:
    """A term ‖residual - rows · z‖² of minus twice the log posterior."""

    rows: Array
    residual: Array

    def __getitem__(self, indices: slice | Array) -> Self:
        return type(self)(self.rows[indices], self.residual[indices])

    def reparameterize(self, centre: Array, root: Array) -> Self:
        """The same term as a function of z', where z = centre + root · z'."""
        return type(self)(multiply_matrices(self.rows, root), self.residual - self.rows @ centre)


@stored("Spectrum", "s", "p", "rho", "pi", "constant", "residual_squares")
@dataclass(frozen=True, eq=False)
class Spectrum:
    """Σ_j (ρ_j - s_j z_j)² + (π_j - p_j z_j)² + `constant`, with s_j² + p_j² = 1: data terms, then prior terms."""

    s: Array
    p: Array
    rho: Array
    pi: Array
    constant: float
    residual_squares: float = 0.0  # the part of the data term that does not depend on z

    def concatenate(self, other: Spectrum, residual_squares: float) -> Spectrum:
        s, p, rho, pi = (
            np.append(getattr(self, name), getattr(other, name)) for name in ("s", "p", "rho", "pi")
        )
        return Spectrum(s, p, rho, pi, self.constant + other.constant, residual_squares)


@dataclass(frozen=True, eq=False)
class GeneralizedSVD:
    """Coordinates z, with c = centre + root · z, and both blocks as functions of them."""

    centre: Array
    root: Array
    log_det: float  # log |det root|
    data: LeastSquaresBlock
    prior: LeastSquaresBlock
    spectrum: Spectrum


def compute_gsvd(data: LeastSquaresBlock, prior: LeastSquaresBlock, diagonal: bool) -> GeneralizedSVD:
    """Factor the stacked rows as QR̃, so that root = R̃⁻¹. The data's rows are square.

    A CS decomposition of Q then rotates z so that both blocks are diagonal. If `diagonal` is false that is
    skipped, and the spectrum is valid only for the sum of the two blocks.
    """
    size, prior_size = len(data.rows), len(prior.rows)
    if not size:
        empty = np.empty(0)
        return GeneralizedSVD(
            empty, data.rows, 0.0, data, prior, Spectrum(empty, empty, empty, empty, constant=0.0)
        )
    if diagonal and prior_size == size >= _MIN_SVD_SIZE and (gsvd := _compute_gsvd_by_svd(data, prior)):
        return gsvd
    stack = np.zeros((2 * size, size + 1))
    stack[: size + prior_size] = np.block([[block.rows, block.residual[:, None]] for block in (data, prior)])
    matrix, target = stack[:, :-1], stack[:, -1]
    q, root, log_det = _compute_sorted_qr(matrix, complete=diagonal)
    stacked, centre = _whiten_rows(matrix, target, q[:, :size], root)
    if diagonal:
        (u_data, u_prior), angles, (rotation, _) = linalg.cossin(q, p=size, q=size, separate=True)
        root, stacked = root @ rotation.T, LeastSquaresBlock(stacked.rows @ rotation.T, stacked.residual)
        rho, pi = stacked.residual[:size] @ u_data, stacked.residual[size:] @ u_prior
        spectrum = Spectrum(np.cos(angles), np.sin(angles), rho, pi, constant=0.0)
    else:
        zero = np.zeros(size)
        spectrum = Spectrum(zero + 1, zero, zero, zero, constant=float(stacked.residual @ stacked.residual))
    return GeneralizedSVD(centre, root, log_det, stacked[:size], stacked[size : size + prior_size], spectrum)


def solve_scalar_problems(slope: Array, observed: Array, prior_mean: Array) -> tuple[Array, Array, Spectrum]:
    """The mean, the sd and the spectrum of each v in (observed - slope · v)² + (prior_mean - v)²."""
    sd = 1 / np.hypot(slope, 1)
    s, innovation = slope * sd, (observed - slope * prior_mean) * sd
    spectrum = Spectrum(s, sd, innovation * sd, -innovation * s, constant=0.0)
    return (s * observed + sd * prior_mean) * sd, sd, spectrum


def _compute_gsvd_by_svd(data: LeastSquaresBlock, prior: LeastSquaresBlock) -> GeneralizedSVD | None:
    """Whiten the prior and diagonalize the data by one SVD, ten times faster than a CS decomposition.

    The rounding error is normwise, not row-wise, so return None if the sd ratio exceeds `_MAX_SD_RATIO`.
    """
    scales = np.diag(prior.rows)
    if np.tril(prior.rows, -1).any() or not scales.all():
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        prior_root = linalg.lapack.dtrtri(prior.rows)[0]
        if (
            not linalg.norm(np.linalg.norm(data.rows, axis=0) @ np.abs(prior_root), check_finite=False)
            < _MAX_SD_RATIO
        ):
            return None
    left_vectors, singular_values, rotation = np.linalg.svd(multiply_matrices(data.rows, prior_root))
    mean, sd, spectrum = solve_scalar_problems(
        singular_values, data.residual @ left_vectors, rotation @ prior.residual
    )
    centre, root = prior_root @ (mean @ rotation), multiply_matrices(prior_root, rotation.T * sd)
    return GeneralizedSVD(
        centre,
        root,
        log_det=float(np.log(sd).sum() - np.log(np.abs(scales)).sum()),
        data=LeastSquaresBlock(left_vectors * spectrum.s, left_vectors @ spectrum.rho),
        prior=LeastSquaresBlock(rotation.T * spectrum.p, spectrum.pi @ rotation),
        spectrum=spectrum,
    )


def _compute_sorted_qr(matrix: Array, complete: bool) -> tuple[Array, Array, float]:
    """Q, R̃⁻¹ and log |det R̃⁻¹|.

    Row sorting with column pivoting is row-wise backward stable (Cox and Higham 1998). That suffices only
    if the coordinates have similar posterior sds. Otherwise, as with fewer rows than weights, the columns
    are rescaled and factored again.
    """
    size, column_scales = matrix.shape[1], np.ones(matrix.shape[1])
    for _ in range(_MAX_RESCALING_PASSES):
        scaled = matrix * column_scales
        order = np.argsort(-np.abs(scaled).max(axis=1), kind="stable")
        q, r, pivots = linalg.qr(scaled[order], mode="full" if complete else "economic", pivoting=True)
        root = np.empty((size, size))
        root[pivots] = linalg.solve_triangular(r[:size], np.eye(size))
        log_det = float(np.log(column_scales).sum() - np.log(np.abs(np.diag(r))).sum())
        sd, root = np.abs(root).max(axis=1), column_scales[:, None] * root
        if sd.max() <= MAX_CANCELLATION * sd.min():
            break
        column_scales = column_scales * 2.0 ** np.frexp(sd)[1]
    return q[np.argsort(order)], root, log_det


def _whiten_rows(matrix: Array, target: Array, q: Array, root: Array) -> tuple[LeastSquaresBlock, Array]:
    """The stacked rows as functions of z, and c₀.

    Each row is computed by direct multiplication, which is valid for any c₀ and C. It is taken from Q only
    under catastrophic cancellation, as for the prior on the powers of a timestamp.
    """
    projection = q.T @ target
    centre, q_norms = root @ projection, np.abs(q).max(axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        bounds = np.abs(matrix) @ np.abs(np.column_stack([root, centre]))
        is_row_accurate = bounds[:, :-1].max(axis=1) <= np.maximum(1, MAX_CANCELLATION * q_norms)
        is_residual_accurate = bounds[:, -1] <= np.maximum(
            np.abs(target).max(), MAX_CANCELLATION**1.5 * q_norms
        )
        rows = np.where(is_row_accurate[:, None], matrix @ root, q)
        residual = target - np.where(is_residual_accurate, matrix @ centre, q @ projection)
    return LeastSquaresBlock(rows, residual), centre
