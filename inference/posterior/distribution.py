"""The posterior of the curve and the noise as a mixture: the base of all summaries and predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truecurve.common.arrays import Array, iter_chunks, make_read_only, resample_systematic
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.posterior.count_mixture import CountMixture
from truecurve.inference.posterior.mixture import Mixture, generate_golden_scores
from truecurve.inference.posterior.response import evaluate_response
from truecurve.models.bases.extrapolation import SplineExtrapolationPrior
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.bound import BoundModel
from truecurve.models.likelihoods.counts import CountLikelihood
from truecurve.models.likelihoods.links import IDENTITY, Link
from truecurve.models.nonlinear.weight_map import to_term_weights
from truecurve.models.priors.prior import ParameterValues, select_batch
from truecurve.models.summary import DataSummary


@dataclass(frozen=True, eq=False)
class CurveSamples:
    """Posterior samples of the curve: for each, a row of term weights, θ and a mixture weight."""

    compute_weights: Callable[[], Array]
    term_weights: Array
    values: ParameterValues
    mixture_weights: Array


@dataclass(frozen=True, eq=False)
class PosteriorDistribution(ABC):
    """`w` and `c` are the moments of the weights in the user's and the working coordinates.

    Each mixture component has a mixture weight, and `values` of α, β and the other parameters.
    """

    data: DataSummary
    w: Moments
    c: Moments
    mixture_weights: Array
    values: ParameterValues

    @abstractmethod
    def compute_marginals(self, functional: LinearFunctional, points: Array) -> Mixture:
        """The marginal of the curve's value, slope or area at each point, without noise or extrapolation."""

    @abstractmethod
    def draw_samples(self, count: int, resolve_parameters: bool = True) -> CurveSamples:
        """`count` quasi-random samples, or the stored samples if the posterior consists of samples.

        With `resolve_parameters=False`, θ takes only as many distinct values as the curves need.
        """

    @abstractmethod
    def compute_weight_quantiles(self, probabilities: Array) -> Array:
        """Quantiles of the user's weights, as (probability, weight)."""

    @property
    def model(self) -> BoundModel:
        return self.data.model

    @property
    def quantile_tolerance(self) -> float:
        """The accuracy, in sds, to which an interval's endpoints are computed."""
        return 1e-7

    @property
    def has_uncertainty(self) -> bool:
        """Whether the curve has a posterior sd or a standard error."""
        return True

    @property
    def compressed(self) -> PosteriorDistribution:
        """The same posterior with as few components as smooth expectations need."""
        return self

    @property
    def link(self) -> Link:
        """From a read-out to the predictor. One term of a sum is read out on the link's scale."""
        return self.model.noise.link_function if self.model.design.selected_part is None else IDENTITY

    def evaluate_curves(
        self, functional: LinearFunctional, points: Array, c: Array, values: ParameterValues
    ) -> Array:
        """As (point, sample). Under a link, this includes a draw of a spline's extrapolation error."""

        def evaluate(functional: LinearFunctional, points: Array) -> Array:
            curves = self.model.predictor.evaluate(functional, points, c, values)
            if (
                self.link is IDENTITY
                or not (variance := self._compute_tail_variance(functional, points)).any()
            ):
                return curves
            signs = np.where(points < self.data.low, -1, 1) if functional == "slope" else 1
            return np.asarray(
                curves
                + np.outer(
                    signs * np.sqrt(variance), generate_golden_scores(len(c)) / np.sqrt(values["alpha"])
                )
            )

        return evaluate_response(self.link, self.model.design, evaluate, functional, points)

    def compute_extrapolation_variance(self, functional: LinearFunctional, points: Array) -> Array | None:
        """A spline's extra variance beyond its domain, as (point, component); None if all points are inside."""
        variance = self._compute_tail_variance(functional, points)
        return variance[:, None] / self.values["alpha"] if variance.any() and self.link is IDENTITY else None

    def _compute_tail_variance(self, functional: LinearFunctional, points: Array) -> Array:
        """The extrapolation variance at α = 1."""
        variances = (prior.compute_variance(functional, points) for prior in self._tail_priors)
        return sum(variances, np.zeros(len(points)))

    @cached_property
    def _tail_priors(self) -> list[SplineExtrapolationPrior]:
        return self.model.build_extrapolation_priors(self.data.x_range) if self.has_uncertainty else []

    def compute_moments(self, functional: LinearFunctional, points: Array) -> tuple[Array, Array]:
        """The mean a·c̄ and the sd ‖aC‖ for each point's design row a, including extrapolation variance."""
        is_linked = self.link is not IDENTITY
        moments = (
            None
            if is_linked
            else self.model.predictor.project_moments(functional, points, self.c.mean, self.c.root)
        )
        if moments is None:
            chunks = [
                self._compute_nonlinear_moments(functional, points[chunk])
                for chunk in self.compressed.list_chunks(len(points))
            ]
            moments = np.concatenate(chunks, axis=1)
        mean, variance = moments
        if (
            self._tail_priors
            and not is_linked
            and (unit_variance := self._compute_tail_variance(functional, points)).any()
        ):
            variance += unit_variance * (self.mixture_weights @ (1 / self.values["alpha"]))
        return make_read_only(mean), make_read_only(np.sqrt(variance))

    def compute_row_moments(self, x: Array) -> tuple[Array, Array]:
        """The curve's moments at rows, to compare with their noise. Their error may be a small fraction of the sd."""
        if x is self.data.sample_rows.x.values:
            return self._retained_row_moments
        return self._thin_components(len(x)).compute_moments("value", x)

    @cached_property
    def _retained_row_moments(self) -> tuple[Array, Array]:
        """The residual checks and the goodness of fit both need them."""
        x = self.data.sample_rows.x.values
        return self._thin_components(len(x)).compute_moments("value", x)

    def _thin_components(self, row_count: int) -> PosteriorDistribution:
        return self

    def _compute_nonlinear_moments(self, functional: LinearFunctional, points: Array) -> tuple[Array, Array]:
        """The mean and the variance, from the marginals, since the curve is not linear in c."""
        mean, sd = self.compressed.compute_marginals(functional, points).compute_robust_moments(
            self._get_robust_sd_threshold(functional)
        )
        return mean, sd**2

    def _get_robust_sd_threshold(self, functional: LinearFunctional) -> float:
        """The range of t, in the functional's units. Under a g-prior, a larger sd may come from curves that are huge
        only where there are no rows."""
        if self.link is not IDENTITY:
            return 0.0
        if self.model.design.inner_product is None:
            return np.inf
        power = {"value": 0, "slope": -1, "area": 1}[functional]
        return float(np.ptp(self.data.sample_rows.t) * np.max(self.data.high - self.data.low) ** power)

    def compute_quantiles(
        self, functional: LinearFunctional, points: Array, probabilities: tuple[float, ...]
    ) -> Array:
        """Quantiles of `compute_marginals`, as (probability, point)."""
        mixture = self.compute_marginals(functional, points)
        return np.array([mixture.compute_quantile(probability) for probability in probabilities])

    def compute_noise_scale(self, points: Array, sigma: Array) -> Array:
        """The noise scale at `points` with error bars `sigma`; broadcasts to (point, component)."""
        return self.model.noise.compute_scale_at(self.values, points, sigma, self.get_noise_curves(points))

    def get_noise_curves(self, points: Array) -> Array | None:
        """Each component's curve as (point, component), if the noise depends on it."""
        return self.compute_marginals("value", points).means if self.model.noise.depends_on_curve else None

    def compute_rms_noise(self, points: Array, sigma: Array) -> Array:
        """The posterior root mean square of the noise scale at each point."""
        if self.model.noise.is_uniform:
            return np.asarray(sigma * np.sqrt(self.mixture_weights @ (1 / self.values["beta"])))
        posterior = self.compressed
        slices = posterior.list_chunks(len(points))
        return np.sqrt(
            np.concatenate(
                [
                    posterior.compute_noise_scale(points[s], sigma[s]) ** 2 @ posterior.mixture_weights
                    for s in slices
                ]
            )
        )

    def compute_predictive(self, points: Array, sigma: Array) -> Mixture:
        """The posterior predictive at each point, without extrapolation variance."""
        posterior = self.compressed
        return posterior.compute_marginals("value", points).with_noise(
            posterior.compute_noise_scale(points, sigma), self.model.noise.distribution
        )

    def compute_forecast(self, points: Array, sigma: Array) -> Mixture:
        """The posterior predictive, including extrapolation variance."""
        return self.compute_predictive(points, sigma).convolve_gaussian(
            self.compressed.compute_extrapolation_variance("value", points)
        )

    def compute_forecast_quantiles(
        self, points: Array, sigma: Array, probabilities: tuple[float, ...]
    ) -> Array:
        """Quantiles of `compute_forecast`, as (probability, point)."""
        mixture = self.compute_forecast(points, sigma)
        return np.array([mixture.compute_quantile(probability) for probability in probabilities])

    def add_noise(self, curve: Mixture, c: Array, points: Array, sigma: Array) -> Mixture:
        """The predictive given each component's `curve`. `c` holds one row of working weights for each."""
        noise = self.model.noise
        if isinstance(noise, CountLikelihood):
            return CountMixture.from_curves(noise, curve, sigma, self.values)
        if not noise.uses_residuals:
            return curve.with_noise(
                noise.compute_scale_at(self.values, points, sigma, curve.means), noise.distribution
            )
        rows = self.data.all_rows[
            noise.build_covariance(self.data.all_rows).select_conditioning_rows(points, self.values)
        ]
        shift, scale = np.empty((2, len(points), len(c)))
        covariance, weights = noise.build_covariance(rows), to_term_weights(self.model.design, c, self.values)
        standardize = self.model.predictor.build_standardizer(
            "value", rows.x.values, rows.t, rows.noise_scale
        )
        for chunk in iter_chunks(len(c), 2**16 // max(len(rows), len(points))):
            residuals = -standardize(weights[chunk], select_batch(self.values, chunk))
            chunk_shift, scale[:, chunk] = covariance.predict_noise(
                residuals[..., None], select_batch(self.values, chunk), points, sigma
            )
            shift[:, chunk] = np.asarray(chunk_shift)[..., 0].T
        return replace(curve, means=curve.means + shift).with_noise(scale, noise.distribution)

    def compute_predictive_moments(
        self, points: Array, sigma: Array, curve: tuple[Array, Array]
    ) -> tuple[Array, Array]:
        """The mean and the sd of a new observation, given those of the curve."""
        if not (self.model.noise.uses_residuals or self.model.noise.is_discrete) or not len(points):
            return curve[0], self.compute_predictive_sd(points, sigma, curve[1])
        forecasts = (
            self.compute_forecast(points[chunk], sigma[chunk])
            for chunk in self.compressed.list_chunks(len(points))
        )
        mean, sd = np.hstack(
            [mixture.compute_robust_moments(self._get_robust_sd_threshold("value")) for mixture in forecasts]
        )
        return mean, sd

    def compute_predictive_sd(self, points: Array, sigma: Array, curve_sd: Array) -> Array:
        return np.asarray(
            np.sqrt(
                curve_sd**2
                + self.model.noise.distribution.variance * self.compute_rms_noise(points, sigma) ** 2
            )
        )

    def compute_parameter_quantiles(
        self, quantity: Callable[[ParameterValues], Array], probabilities: Array
    ) -> Array:
        """Quantiles, as (probability, quantity), of a function from `values` to (quantity, component)."""
        return np.asarray(np.quantile(quantity(self.values), probabilities, axis=1))

    def compute_geometric_mean(self, name: str) -> float:
        values = self.values[name]
        return float(
            values[0] if (values == values[0]).all() else np.exp(self.mixture_weights @ np.log(values))
        )

    def list_chunks(self, count: int) -> list[slice]:
        """Split `count` points into slices whose mixtures fit in the CPU cache."""
        # Where predictions use the residuals, each slice costs a pass over the rows.
        max_cells = 2**22 if self.model.noise.uses_residuals else 2**16
        return list(iter_chunks(count, min(8192, max_cells // len(self.mixture_weights)))) or [slice(0)]

    def resample_components(self, count: int) -> Array:
        """`count` component indices, by systematic resampling."""
        return resample_systematic(self.mixture_weights, count)
