"""Gaussian noise on every row, with one dense Cholesky factorization for each θ."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from truecurve.common.arguments import validate_integer
from truecurve.common.arrays import Array, iter_chunks
from truecurve.inference.integration.density import Density
from truecurve.inference.latent.loo_estimate import LooEstimate
from truecurve.inference.latent.model import CurveLatentModel
from truecurve.inference.latent.quadrature import IntegralQuadrature, SampledQuadrature
from truecurve.inference.linalg.batched_gaussian import IndexedGaussian
from truecurve.inference.linalg.dense import DenseGaussians
from truecurve.inference.linalg.whitening import Whitening, build_whitening
from truecurve.models.data.reduction import Reduction, compute_r_factor
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.gaussian import ConstantNoise
from truecurve.models.likelihoods.likelihood import Likelihood, NoiseCovariance
from truecurve.models.priors.prior import ParameterValues, get_batch_size, select_batch
from truecurve.models.summary import DataSummary

MAX_INTEGRATED_WEIGHTS = 300  # the cost per θ is cubic in the number of weights


class DenseModel(CurveLatentModel):
    """The residuals, divided by their error bars, are y - Az."""

    rows: Rows

    @cached_property
    def noise(self) -> NoiseCovariance:
        return self.model.noise.build_covariance(self.rows)

    @property
    def has_leading_scale(self) -> bool:
        """Whether the first coordinate of θ is β, and the noise covariance is I / β."""
        return self._has_uniform_noise and next(iter(self.model.free_parameters), "") == "beta"

    @property
    def _has_uniform_noise(self) -> bool:
        """Whether Σ is I / β."""
        return (
            type(self.model.noise).compute_scale is Likelihood.compute_scale
            and self.model.noise.is_independent
        )

    @abstractmethod
    def compute_log_evidence(self, values: ParameterValues) -> Array:
        """log p(t | θ)."""

    @abstractmethod
    def compute_conditional(self, values: ParameterValues) -> DenseGaussians: ...

    @abstractmethod
    def build_density(self) -> Density:
        """p(t, θ), over the coordinates of θ."""

    @abstractmethod
    def build_matrix(self, values: ParameterValues) -> Array:
        """[A | y], with a leading axis for θ if it depends on θ."""

    def integrate(self) -> SampledQuadrature:
        subject = "The number of weights in analytic() with this model"
        validate_integer(subject, self.model.design.size, 0, MAX_INTEGRATED_WEIGHTS)
        return IntegralQuadrature.from_density(self.build_density())

    def compute_log_density(self, points: Array) -> Array:
        """log p(t, θ), at the coordinates of θ."""
        return np.asarray(
            self.compute_log_evidence(self.to_values(points)) + self.model.space.compute_log_prior(points)
        )

    def estimate_leave_one_out(
        self, data: DataSummary, conditional: IndexedGaussian, values: ParameterValues, mixture_weights: Array
    ) -> LooEstimate:
        """The rows have precision Q = Σ⁻¹ - Σ⁻¹AVAᵀΣ⁻¹. Row n given the rest has variance 1/Q_nn and residual
        (Qy)_n / Q_nn."""
        indices, log_ratios = data.sample.row_indices, np.empty((len(mixture_weights), len(data.sample_rows)))
        for chunk in iter_chunks(
            len(mixture_weights), 2**19 // (len(self.rows) * (self.model.design.size + 1))
        ):
            batch = select_batch(values, chunk)
            solved, diagonal = self.noise.apply_precision(self.build_matrix(batch), batch)
            mean, variance = conditional.select_batch(chunk).project_moments(solved[:, indices, :-1])
            precision = np.maximum(diagonal[:, indices] - variance.T, 1e-300)
            log_ratios[chunk] = (
                (solved[:, indices, -1] - mean.T) ** 2 / precision - np.log(precision / (2 * np.pi))
            ) / 2
        return LooEstimate.from_log_ratios(
            (log_ratios + np.log(data.sample_rows.noise_scale)).T, mixture_weights
        )

    def compute_whitening(self, values: ParameterValues) -> Whitening:
        """Coordinates in which the weights' posterior is N(0, I) at one θ."""
        model, rows = replace(self.model, noise=ConstantNoise()), self.rows
        batch = {name: np.atleast_1d(value) for name, value in values.items()}
        columns, offset = model.predictor.build_design("value", rows.x.values, batch)
        matrix = np.column_stack([columns.reshape(columns.shape[-2:]), rows.t - offset.ravel()])
        matrix = matrix / rows.noise_scale[:, None]
        alpha, beta = float(values["alpha"]), float(values["beta"])
        whitened = self.noise.whiten(matrix, batch) / np.sqrt(beta)  # β is applied again below
        return build_whitening(model, Reduction(compute_r_factor(whitened), len(rows)), alpha, beta)

    def _compute_prior_gram(self, values: ParameterValues) -> Array:
        """The prior's contribution to the Gram matrix of [A | y], at each θ."""
        factors = np.column_stack([values["alpha"], np.ones(get_batch_size(values))])
        return np.tensordot(factors, self._prior_grams, 1)

    def _extract_log_evidence(self, lower: Array, log_det: Array, values: ParameterValues) -> Array:
        """log p(t | θ), from log det Σ and the augmented Cholesky factor, whose last entry is the residual norm."""
        diagonal = np.diagonal(lower, axis1=1, axis2=2)
        squares = diagonal[:, -1] ** 2 + values["beta"] * len(self.rows) * self.model.level.variance_floor
        log_density = (
            self.model.weight_prior.is_penalized.sum() * np.log(values["alpha"]) - log_det - squares
        ) / 2
        return np.asarray(log_density - np.log(diagonal[:, :-1]).sum(axis=1) + self._log_normalizer)

    @cached_property
    def _prior_grams(self) -> Array:
        """The Gram matrices of the penalized and the unpenalized prior rows."""
        matrix = np.column_stack([self.prior.rows, self.prior.residual])
        is_penalized = self.model.weight_prior.is_penalized
        return np.array([matrix[mask].T @ matrix[mask] for mask in (is_penalized, ~is_penalized)])

    @cached_property
    def _log_normalizer(self) -> float:
        prior = self.model.weight_prior
        log_constant = (self.model.design.size - len(prior.matrix) - len(self.rows)) * np.log(2 * np.pi) / 2
        return float(log_constant - np.log(self.rows.noise_scale).sum() + prior.log_det + self.log_volume)
