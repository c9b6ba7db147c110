"""Gaussian noise with a known covariance matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.distributions import GAUSSIAN
from truecurve.models.likelihoods.gaussian import ErrorBars
from truecurve.models.likelihoods.likelihood import NoiseCovariance
from truecurve.models.priors.prior import ParameterValues


@stored("KnownCovariance", "is_relative")
@dataclass(frozen=True)
class KnownCovariance(ErrorBars):
    """A 2-D `sigma`: error bars and their correlation. Noise at new points is independent of the data."""

    is_independent = False
    uses_residuals = False

    def describe(self) -> str:
        return f"Gaussian, with a covariance {'in proportion to' if self.is_relative else 'set by'} the matrix sigma"

    def build_covariance(self, rows: Rows) -> NoiseCovariance:
        return NoiseCovariance(self, rows) if rows.correlation is None else _DenseCovariance(self, rows)


@dataclass(frozen=True, eq=False)
class _DenseCovariance(NoiseCovariance):
    @cached_property
    def _chol(self) -> Array:
        return np.asarray(linalg.cholesky(self.rows.correlation, lower=True))

    @cached_property
    def _inverse(self) -> Array:
        return np.asarray(self.rows.decorrelation.T @ self.rows.decorrelation)

    def compute_log_density(self, residuals: Array, values: ParameterValues) -> Array:
        scores = linalg.solve_triangular(self._chol, residuals.T, lower=True).T
        return np.asarray(super().compute_log_density(scores, values) - np.log(np.diag(self._chol)).sum())

    def compute_loo_log_density(self, residuals: Array, values: ParameterValues) -> Array:
        (solved,), (diagonal,) = self.apply_precision(residuals.T, {"beta": np.ones(1)})
        scale = self.compute_scales(values) / np.sqrt(diagonal)
        return np.asarray(GAUSSIAN.compute_log_density(solved.T / diagonal / scale) - np.log(scale))

    def whiten(self, matrix: Array, values: ParameterValues) -> Array:
        return super().whiten(linalg.solve_triangular(self._chol, matrix, lower=True), values)

    def apply_precision(self, matrix: Array, values: ParameterValues) -> tuple[Array, Array]:
        inverse, beta = self._inverse, values["beta"][:, None]
        return beta[..., None] * np.tensordot(matrix, inverse, (-2, 0)).mT, beta * np.diag(inverse)

    def declare_observed(self, pm: Any, curve: Any, values: ParameterValues, **options: Any) -> Any:
        chol = pm.Data("sigma_root", self.rows.noise_scale[:, None] * self._chol) / pm.math.sqrt(
            values["beta"]
        )
        return pm.MvNormal("t", curve, chol=chol, observed=self.rows.t, **options)
