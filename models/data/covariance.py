"""Validates a 2-D `sigma`, the covariance of t, and splits it into sds and a correlation matrix."""

from typing import Any

import numpy as np

from truecurve.common.arguments import validate_integer
from truecurve.common.arrays import Array
from truecurve.models.data.columns import check_finite, read_column

MAX_COVARIANCE_ROWS = 5_000


def is_covariance_matrix(sigma: Any) -> bool:
    """Whether `sigma` has more than one column. A single column holds per-row sds."""
    if isinstance(sigma, list | tuple):
        return bool(sigma) and np.size(sigma[0]) > 1
    return len(getattr(sigma, "shape", ())) == 2 and sigma.shape[1] > 1


def check_covariance_size(row_count: int) -> None:
    validate_integer("The number of rows under a covariance matrix", row_count, 0, MAX_COVARIANCE_ROWS)


def read_covariance(sigma: Any, row_count: int) -> Array:
    """Return the matrix with any mask, without checking its values."""
    check_covariance_size(row_count)
    column = read_column("sigma", sigma)
    matrix = column.values
    if matrix.shape != (row_count, row_count) or matrix.dtype.kind != "f" or column.unit:
        raise ValueError(
            "A 2-D sigma is the covariance of t: plain numbers, in t's unit squared, "
            f"of shape {(row_count, row_count)}; got shape {matrix.shape}."
        )
    return matrix


def split_covariance(sigma: Any, matrix: Array, is_omitted: Array) -> tuple[Array, Array]:
    """Validate `matrix`, read from `sigma`. Omitted rows and their columns become those of the identity."""
    if is_omitted.any():
        matrix = np.ma.where(is_omitted | is_omitted[..., None], np.eye(len(matrix)), matrix)
    matrix = check_finite("sigma", sigma, matrix)
    if not (np.diag(matrix) > 0).all():
        raise ValueError(
            f"The covariance sigma needs a positive variance at row {np.argmin(np.diag(matrix))} (counting from 0)."
        )
    sd = np.sqrt(np.diag(matrix))
    correlation = matrix / sd / sd[:, None]
    if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-6):
        raise ValueError("The covariance sigma must be symmetric.")
    correlation = (correlation + correlation.T) / 2
    try:
        min_pivot = float(np.diag(np.linalg.cholesky(correlation)).min())
    except np.linalg.LinAlgError:
        min_pivot = 0.0
    if min_pivot < 1e-7:  # the square root of a correlation's rounding error
        raise ValueError(
            "The covariance sigma must be positive definite, but some combination of the rows has no variance."
        )
    return sd, correlation
