"""QR reduction of the rows to a small R factor, a sufficient statistic for the Gaussian likelihood."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Protocol, Self

import numpy as np
from scipy.linalg import blas, lapack, lstsq, solve_triangular

from truecurve.common.arrays import CHUNK_SIZE, EPS, Array, compute_euclidean_norms, iter_chunks
from truecurve.common.schema import stored
from truecurve.models.data.banded import MIN_ROWS_PER_COLUMN, BandedDesign, reduce_banded_rows
from truecurve.models.data.rows import Rows

QR_ROUNDING_TOLERANCE = 64 * EPS  # relative to a column's norm; smaller norms are rounding error
EXACT_FIT_TOLERANCE = 8 * EPS  # relative to t; smaller residuals indicate an exact fit
_QR_BLOCK_ELEMENTS = 2**16  # per QR call, unless that is fewer rows than one chunk
_MIN_BANDED_ROWS = 2048  # from this row count, the banded reduction is faster for any knot count


class ReducibleDesign(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def banded(self) -> BandedDesign | None: ...

    def compute_columns(self, x: Array, out: Array | None = None) -> Array: ...


@stored("Reduction", "r_factor", "row_count", "sum_log_sigma", "sum_squared_sigma")
@dataclass(frozen=True, eq=False)
class Reduction:
    """The R factor of a QR of [B | t] / σ, so that Σ((t - Bc) / σ)² = ‖y - Rc‖² + residual_norm².

    ΦᵀΦ is never formed, since that would square the condition number.
    """

    r_factor: Array
    row_count: int
    sum_log_sigma: float = 0.0  # Σ log σ
    sum_squared_sigma: float = 0.0  # Σ σ², or 0 without error bars

    @property
    def design_factor(self) -> Array:
        """R, the leading block of `r_factor`."""
        return self.r_factor[:-1, :-1]

    @property
    def projected_t(self) -> Array:
        """y = Qᵀ(t / σ)."""
        return self.r_factor[:-1, -1]

    @property
    def residual_norm(self) -> float:
        return abs(float(self.r_factor[-1, -1]))

    @property
    def has_sigma(self) -> bool:
        return self.sum_squared_sigma > 0

    @property
    def rms_sigma(self) -> float:
        """The root mean square of the error bars, or 1 without them."""
        return float(np.sqrt(self.sum_squared_sigma / self.row_count)) or 1.0

    @property
    def ones_column_norm(self) -> float:
        """The approximate norm of a column of ones divided by σ."""
        return float(np.sqrt(self.row_count) * np.exp(-self.sum_log_sigma / self.row_count))

    def select_leading_columns(self, column_count: int) -> Self:
        """Return the reduction of the same rows for the first `column_count` columns of the design."""
        r_factor = self.r_factor[: column_count + 1, [*range(column_count), -1]]
        r_factor[-1, -1] = compute_euclidean_norms(self.r_factor[column_count:, -1])
        return replace(self, r_factor=r_factor)

    def solve_least_squares(self) -> Array:
        """Return a least-squares solution c, which need not be unique."""
        column_norms = np.maximum(compute_euclidean_norms(self.design_factor, axis=0), 1e-300)
        result = lstsq(
            self.design_factor / column_norms,
            self.projected_t,
            cond=QR_ROUNDING_TOLERANCE * len(column_norms),
            lapack_driver="gelsy",
        )
        return np.asarray(result[0] / column_norms)

    def has_full_rank(self, column_indices: list[int] | Array, rounding_errors: Array) -> bool:
        """Whether the selected columns are linearly independent by more than their `rounding_errors`."""
        columns = self.design_factor[:, column_indices]
        tolerances = (
            QR_ROUNDING_TOLERANCE * compute_euclidean_norms(columns, axis=0)
            + self.ones_column_norm * rounding_errors[column_indices]
        )
        if len(tolerances) > self.row_count or not tolerances.all():
            return False
        return bool((np.linalg.svd(columns / tolerances, compute_uv=False) > 1).all())


def reduce_rows(design: ReducibleDesign, x: Array, rows: Rows) -> tuple[Reduction, Array]:
    """Return the reduction of one or more `rows`, with `x` as floats, and the outlier candidates' indices.

    The candidates are the row with the largest local residual in each chunk or spline segment, and all rows
    of one with fewer than `MIN_ROWS_PER_COLUMN` rows per column.
    """
    if rows.correlation is not None:
        return _reduce_correlated(design, x, rows), np.arange(0)
    if len(rows) >= _MIN_BANDED_ROWS and (banded := design.banded):
        block, outlier_candidates = reduce_banded_rows(banded, x, rows)
        r_factor = compute_r_factor(block)
    else:
        r_factor, outlier_candidates = _reduce_dense(design, x, rows)
    if not np.abs(r_factor).max() < 1e150:
        raise ValueError("x or t is too large for float64 arithmetic (past about 1e150). Use larger units.")
    sigma_sums = () if rows.sigma is None else (float(np.log(rows.sigma).sum()), float(np.sum(rows.sigma**2)))
    return Reduction(r_factor, len(rows), *sigma_sums), outlier_candidates


def _reduce_dense(design: ReducibleDesign, x: Array, rows: Rows) -> tuple[Array, Array]:
    width = design.size + 1
    chunk_size, r_factors, candidates = (
        max(CHUNK_SIZE, _QR_BLOCK_ELEMENTS // width, MIN_ROWS_PER_COLUMN * width),
        [],
        [],
    )
    for chunk in iter_chunks(len(rows), chunk_size):
        row_count = len(x[chunk])
        # With a zero square on top, the last Householder vector is proportional to the residuals.
        padding = width if row_count >= MIN_ROWS_PER_COLUMN * width else 0
        block = np.empty((padding + row_count, width), order="F")
        block[:padding], block[padding:, -1] = 0.0, rows.t[chunk]
        design.compute_columns(x[chunk], out=block[padding:, :-1])
        if rows.sigma is not None:
            block[padding:] /= rows.sigma[chunk, None]
        r_factors.append(compute_r_factor(block))
        candidates.append(
            [chunk.start + blas.idamax(block[padding:, -1])]
            if padding
            else chunk.start + np.arange(row_count)
        )
        if len(r_factors) * width > chunk_size:
            r_factors = [compute_r_factor(np.vstack(r_factors))]
    r_factor = compute_r_factor(np.vstack(r_factors)) if len(r_factors) > 1 else r_factors[0]
    return r_factor, np.concatenate(candidates)


def _reduce_correlated(design: ReducibleDesign, x: Array, rows: Rows) -> Reduction:
    """Whiten by the Cholesky factor L of the correlation: the rows of L⁻¹[B | t] / σ are independent."""
    cholesky_factor, sigma = np.linalg.cholesky(np.asarray(rows.correlation)), rows.noise_scale
    block = solve_triangular(
        cholesky_factor, np.column_stack([design.compute_columns(x), rows.t]) / sigma[:, None], lower=True
    )
    return Reduction(
        compute_r_factor(block),
        len(rows),
        float(np.log(sigma * np.diag(cholesky_factor)).sum()),
        float(sigma @ sigma),
    )


def merge_reductions(reductions: Iterable[Reduction]) -> Reduction:
    """Return the reduction of the concatenated rows of all `reductions`."""
    parts = list(reductions)
    if len(parts) == 1:
        return parts[0]
    return Reduction(
        compute_r_factor(np.vstack([part.r_factor for part in parts])),
        sum(part.row_count for part in parts),
        sum(part.sum_log_sigma for part in parts),
        sum(part.sum_squared_sigma for part in parts),
    )


def compute_r_factor(block: Array) -> Array:
    """Return the square R factor of a Householder QR. `block` is overwritten."""
    row_count, column_count = block.shape
    if min(row_count, column_count) > 48:  # LAPACK's recursive routine is faster only on wide blocks
        factored = lapack.dgeqrt(32, block, overwrite_a=True)[0]
    else:
        factored = lapack.dgeqrf(block, overwrite_a=True)[0]
    r_factor = np.zeros((column_count, column_count))
    np.copyto(r_factor[:row_count], factored[:column_count], where=_get_upper_mask(column_count)[:row_count])
    return r_factor


@lru_cache(maxsize=8)
def _get_upper_mask(size: int) -> Array:
    return np.triu(np.ones((size, size), bool))
