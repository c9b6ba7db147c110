"""O(rows) linear algebra for serially correlated noise, with uneven or repeated x.

Σ = ((1 - f) I + f C) / β, where C = exp(-|Δx| / length) and f is the correlated fraction. With the rows sorted by
x, let D subtract from each row φ times the previous row, where φ is their entry of C. Then T = βDΣDᵀ is tridiagonal.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from truecurve.common.arguments import check_array_size
from truecurve.common.arrays import Array, iter_chunks
from truecurve.models.likelihoods.correlated_fraction import compute_correlated_fraction
from truecurve.models.likelihoods.distributions import GAUSSIAN
from truecurve.models.likelihoods.gram import Gram
from truecurve.models.likelihoods.likelihood import NoiseCovariance
from truecurve.models.likelihoods.series_gram import GramFunction, SeriesGram
from truecurve.models.likelihoods.tridiagonal import TridiagonalLDL, shift_left
from truecurve.models.priors.prior import ParameterValues, as_columns, select_batch

_MAX_LOG_DECAY = 21.0  # of a row's weight in a prediction, beyond which the row is omitted
_MIN_COMPILED_CELLS = 15_000  # rows x columns, above which the speed-up exceeds the time to load the kernel
_JITTER = 1e-10  # added to 1 - f; keeps Σ invertible where x repeats


def compute_series_bands(values: ParameterValues, features: Any, xp: Any) -> tuple[Any, Any, Any]:
    """Return φ, and T's diagonal and subdiagonal. `features` are each row's gap, and 1 if it has a predecessor."""
    log_phi, fraction = -features[0] / values["correlation_length"], compute_correlated_fraction(values)
    phi, nugget = features[1] * xp.exp(log_phi), 1 - fraction + _JITTER
    innovation = 1 - phi * phi  # its variance
    return phi, 2 * nugget + (fraction - nugget) * innovation, -nugget * phi


@dataclass(frozen=True, eq=False)
class SeriesCovariance(NoiseCovariance):
    """The covariance of `Correlated`. Internal arrays have shape (columns, values, rows), sorted by x."""

    @cached_property
    def row_order(self) -> Array:
        return np.argsort(self.rows.x.values, kind="stable")

    @cached_property
    def features(self) -> Array:
        x = self._sorted_x
        return np.array([np.diff(x, prepend=x[0]), np.arange(len(x)) > 0])

    def compute_log_density(self, residuals: Array, values: ParameterValues) -> Array:
        phi, ldl = self._factorize(values)
        differences = _difference_rows(residuals[None, :, self.row_order], phi)
        squares, beta = np.sum(differences * ldl.solve(differences), axis=(0, 2)), values["beta"]
        return np.asarray((len(self.rows) * np.log(beta / (2 * np.pi)) - ldl.log_det - beta * squares) / 2)

    def compute_loo_log_density(self, residuals: Array, values: ParameterValues) -> Array:
        logp = np.empty_like(residuals)
        for chunk in iter_chunks(len(residuals), 2**18 // len(self.rows)):
            solved, diagonal = self.apply_precision(residuals[chunk, :, None], select_batch(values, chunk))
            logp[chunk] = (
                GAUSSIAN.compute_log_density(solved[..., 0] / np.sqrt(diagonal)) + np.log(diagonal) / 2
            )
        return logp

    def whiten(self, matrix: Array, values: ParameterValues) -> Array:
        """Return the standardized innovations: each row conditional on the preceding rows."""
        phi, ldl = self._factorize(values)
        whitened = self._unsort_rows(ldl.whiten(_difference_rows(self._sort_rows(matrix), phi)))[0]
        return np.asarray(whitened * np.sqrt(values["beta"]))

    def apply_precision(self, matrix: Array, values: ParameterValues) -> tuple[Array, Array]:
        (phi, ldl), beta = self._factorize(values), values["beta"][:, None]
        diagonal = self._unsort_rows(_compute_precision_bands(phi, ldl)[0][None])[..., 0]
        solved = self._unsort_rows(_apply_precision(self._sort_rows(matrix), phi, ldl))
        return beta[..., None] * solved, beta * diagonal

    def compute_grams(self, matrices: Array, values: ParameterValues) -> tuple[Array, Array]:
        length, beta = values["correlation_length"], values["beta"]
        grams, log_dets = self._bind_matrices(matrices)(length, compute_correlated_fraction(values))
        return grams * beta[:, None, None], log_dets - len(self.rows) * np.log(beta)

    def build_gram(self, matrix: Array) -> Gram:
        compute_gram, min_gap = self._bind_matrices(matrix[None]), self.features[0, 1:].min(initial=np.inf)
        return SeriesGram(compute_gram, self.likelihood.parameters, min_gap, *matrix.shape)

    def select_conditioning_rows(self, x: Array, values: ParameterValues) -> Array:
        """A row's weight decays by the product of the multipliers of L between it and the point. They are largest at
        the longest length and the smallest fraction."""
        extremes = {
            "correlation_length": np.max(values["correlation_length"], keepdims=True),
            "correlated_share": np.min(compute_correlated_fraction(values), keepdims=True),
        }
        multipliers = np.abs(self._factorize(extremes)[1].multipliers[0])
        decays = np.cumsum(-np.log(multipliers.clip(np.exp(-2 * _MAX_LOG_DECAY), 1)))
        after = np.searchsorted(self._sorted_x, x, side="right")
        edges = (
            np.searchsorted(decays, decays[np.maximum(after - 1, 0)] - _MAX_LOG_DECAY).clip(1) - 1,
            np.searchsorted(decays, decays[np.minimum(after, len(decays) - 1)] + _MAX_LOG_DECAY) + 1,
        )
        # Count the intervals that cover each row, by a cumulative sum over their endpoints.
        starts, ends = (np.bincount(edge.clip(max=len(decays)), minlength=len(decays) + 1) for edge in edges)
        is_selected = np.cumsum(starts - ends)[:-1] > 0
        is_selected[[0, -1]] = True  # so that the selection is never empty
        return np.asarray(self.row_order[is_selected])

    def predict_noise(
        self, matrix: Array, values: ParameterValues, x: Array, sigma: Array
    ) -> tuple[Array, Array]:
        """The correlated component e is Markov, so a new point depends only on e at the two adjacent rows.

        At the rows, e has the mean r - (1 - f)Pr and the covariance (1 - f)I - (1 - f)²P, where P = (βΣ)⁻¹.
        """
        (phi, ldl), batch, sorted_x = self._factorize(values), as_columns(values), self._sorted_x
        fraction = compute_correlated_fraction(batch)
        nugget, columns = 1 - fraction + _JITTER, self._sort_rows(matrix)
        smoothed = columns - nugget * _apply_precision(columns, phi, ldl)
        diagonal, upper = _compute_precision_bands(phi, ldl)
        after = np.searchsorted(sorted_x, x, side="right")
        left, right = np.maximum(after - 1, 0), np.minimum(after, len(sorted_x) - 1)
        gaps = (
            np.where(after > 0, x - sorted_x[left], np.inf),
            np.where(after < len(sorted_x), sorted_x[right] - x, np.inf),
        )
        a, b, bridge_variance = _compute_bridge(
            gaps[0] / batch["correlation_length"], gaps[1] / batch["correlation_length"]
        )
        row_variance = nugget * (a**2 + b**2) - nugget**2 * (
            a**2 * diagonal[:, left] + 2 * a * b * upper[:, left] + b**2 * diagonal[:, right]
        )
        variance = (nugget + fraction * bridge_variance + np.maximum(row_variance, 0)) / batch["beta"]
        return np.moveaxis(a * smoothed[..., left] + b * smoothed[..., right], 0, -1), np.sqrt(variance).T

    def declare_observed(self, pm: Any, curve: Any, values: ParameterValues, **options: Any) -> Any:
        x, fraction = self.rows.x.values, compute_correlated_fraction(values)
        check_array_size("The plain model's covariance", 8 * len(x) ** 2, "Use sample() with plain=False.")
        correlation = pm.math.exp(-pm.Data("distance", np.abs(x - x[:, None])) / values["correlation_length"])
        unit_cov = (1 - fraction + _JITTER) * pm.math.eye(len(x)) + fraction * correlation
        return pm.MvNormal("t", curve, cov=unit_cov / values["beta"], observed=self.rows.t, **options)

    @property
    def _sorted_x(self) -> Array:
        return np.asarray(self.rows.x.values[self.row_order])

    def _bind_matrices(self, matrices: Array) -> GramFunction:
        """Select LAPACK or the compiled kernel for `matrices` (one or values, rows, columns), and sort their rows."""
        if matrices.size >= _MIN_COMPILED_CELLS:
            return partial(self._compute_compiled_gram, matrices.take(self.row_order, axis=1))
        return partial(self._compute_gram, self._sort_rows(matrices))

    def _compute_gram(self, columns: Array, length: Array, fraction: Array) -> tuple[Array, Array]:
        """Return MᵀΣ⁻¹M and log det Σ at β = 1."""
        phi, ldl = self._factorize({"correlation_length": length, "correlated_share": fraction})
        differences = _difference_rows(columns, phi)
        return differences.transpose(1, 0, 2) @ ldl.solve(differences).transpose(1, 2, 0), ldl.log_det

    def _compute_compiled_gram(self, matrices: Array, length: Array, fraction: Array) -> tuple[Array, Array]:
        """As `_compute_gram`, for sorted `matrices` (one or values, rows, columns)."""
        from truecurve.models.likelihoods.series_kernel import whiten_series

        features, indices = self._distinct_features
        values = as_columns({"correlation_length": length, "correlated_share": fraction})
        whitened = np.empty((len(length), *matrices.shape[1:]))
        log_dets = whiten_series(
            matrices, np.array(compute_series_bands(values, features, np)), indices, whitened
        )
        return whitened.mT @ whitened, log_dets

    @cached_property
    def _distinct_features(self) -> tuple[Array, Array]:
        """The distinct columns of `features`, of which a regular series has few, and each row's index in them."""
        _, first, indices = np.unique(
            np.where(self.features[1], self.features[0], -1), return_index=True, return_inverse=True
        )
        return self.features[:, first], indices

    def _factorize(self, values: ParameterValues) -> tuple[Array, TridiagonalLDL]:
        phi, diagonal, subdiagonal = compute_series_bands(as_columns(values), self.features, np)
        # fmax replaces NaN, which would reach the other matrices of the batch.
        return np.fmax(phi, 0, out=phi), TridiagonalLDL.from_bands(diagonal, subdiagonal)

    def _sort_rows(self, matrix: Array) -> Array:
        """Convert (rows, columns) or (values, rows, columns) to the internal layout."""
        return np.ascontiguousarray(
            np.moveaxis(matrix.reshape(-1, *matrix.shape[-2:])[:, self.row_order], -1, 0)
        )

    def _unsort_rows(self, columns: Array) -> Array:
        return np.moveaxis(columns[..., np.argsort(self.row_order)], 0, -1)


def _difference_rows(columns: Array, phi: Array) -> Array:
    """Apply D to each column."""
    differences = np.empty(np.broadcast_shapes(columns.shape, phi.shape))
    differences[..., 0] = 0
    np.multiply(phi[..., 1:], columns[..., :-1], out=differences[..., 1:])
    return np.asarray(np.subtract(columns, differences, out=differences))


def _apply_precision(columns: Array, phi: Array, ldl: TridiagonalLDL) -> Array:
    """Apply P = DᵀT⁻¹D to each column."""
    solved = ldl.solve(_difference_rows(columns, phi))
    solved[..., :-1] -= phi[:, 1:] * solved[..., 1:]
    return solved


def _compute_precision_bands(phi: Array, ldl: TridiagonalLDL) -> tuple[Array, Array]:
    """Return P[n, n] and P[n, n + 1]."""
    (band0, band1, band2), next_phi = ldl.inverse_bands, shift_left(phi)
    diagonal = band0 - 2 * next_phi * band1 + next_phi**2 * shift_left(band0)
    correction = shift_left(next_phi) * (band2 - next_phi * shift_left(band1))
    return diagonal, band1 - next_phi * shift_left(band0) - correction


def _compute_bridge(before: Array, after: Array) -> tuple[Array, Array, Array]:
    """Return an Ornstein-Uhlenbeck bridge's two endpoint weights and variance, for gaps in correlation lengths."""
    var_before, var_after, var_total = (-np.expm1(-2 * gap) for gap in (before, after, before + after))
    return (
        np.exp(-before) * var_after / var_total,
        np.exp(-after) * var_before / var_total,
        var_before * var_after / var_total,
    )
