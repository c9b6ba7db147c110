"""The likelihood base class, and its density and noise covariance on a given set of rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from truecurve.common.arguments import MAX_ARRAY_SIZE, MAX_WEIGHTS
from truecurve.common.arrays import Array
from truecurve.models.bases.design import Design
from truecurve.models.data.domain import Domain
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.distributions import GAUSSIAN, ResidualDistribution
from truecurve.models.likelihoods.gram import Gram, IndependentGram
from truecurve.models.likelihoods.linearization import FittedCurve, Linearization, build_working_rows
from truecurve.models.likelihoods.links import IDENTITY, Link
from truecurve.models.priors.level import NoiseLevel
from truecurve.models.priors.prior import FreeParameter, ParameterValues, as_columns, get_batch_size

_COVARIATE_REQUIREMENTS = {
    "exposure": "noise=Poisson() or noise=NegativeBinomial()",
    "trials": "noise=Binomial()",
    "sigma_x": "independent Gaussian noise, constant or set by sigma, and a model that was first fitted with sigma_x",
}


@dataclass(frozen=True)
class LikelihoodContext:
    """The properties of the data that `Likelihood.bind` may use."""

    base_likelihood: Likelihood  # the likelihood that `sigma` alone implies
    domain: Domain
    row_count: int
    t_scale: float  # S, the scale of t, in t's units
    rows: Rows | None = None  # all of the rows, or a sample
    has_spline: bool = False
    design: Design | None = None


@dataclass(frozen=True)
class Likelihood(ABC):
    """A residual, divided by its row's sigma if any, is a draw from `distribution` times a scale.

    The scale is `compute_scale`, a function of β and `parameters`, times `compute_curve_factor`.
    `xp` is NumPy or PyTensor; `values` are columns with one row per draw, or PyTensor scalars.
    """

    is_independent = True
    is_discrete = False
    max_knots = MAX_WEIGHTS  # for `Spline()`, whose knot search assumes independent noise
    max_design_elements = MAX_ARRAY_SIZE  # rows x weights, if all rows must be in memory
    trend_prior_scale = 1.0  # multiplies the default prior sd of the unpenalized polynomial weights
    needs_linearization = False  # whether its Gaussian approximation comes from `RowLikelihood.linearize`

    @abstractmethod
    def describe(self) -> str: ...

    def select_link(self, is_linear: bool) -> Self:
        """Return this likelihood with its default link resolved, for a basis that is linear or not."""
        return self

    def check_rows(self, rows: Rows) -> None:
        """Raise ValueError if the rows have a covariate that it does not use, or an impossible t."""
        for name in (rows.covariates or {}).keys() - self.covariate_names:
            raise ValueError(
                f"{name} needs {_COVARIATE_REQUIREMENTS[name]}; this model has {self.describe()} noise."
            )

    def bind(self, context: LikelihoodContext) -> Likelihood:
        """Return this likelihood with its data-dependent defaults resolved."""
        return self

    def bind_rows(self, rows: Rows) -> RowLikelihood:
        """Return the likelihood of the curve on `rows`, whose x must be numeric."""
        return RowLikelihood(self, rows)

    def build_covariance(self, rows: Rows) -> NoiseCovariance:
        """Return the noise covariance of `rows`, excluding the curve factor."""
        return NoiseCovariance(self, rows)

    def build_default_level(self, sd: float) -> NoiseLevel | None:
        """The prior of β for t of this `sd`; None for the usual default."""
        return None

    @property
    def misfit_advice(self) -> str:
        """For residuals that are too wide or uneven; empty if the general advice applies."""
        return ""

    def compute_prior_sd(self, rows: Rows) -> float | None:
        """The scale of the default prior on the predictor; None for the sd of t."""
        return None

    def without_priors(self) -> Likelihood:
        """This likelihood with the parameters fixed that maximum likelihood does not estimate."""
        return self

    def refine(self) -> Likelihood:
        """This likelihood with a finer quadrature in each row, or itself if it is exact."""
        return self

    @property
    def link_function(self) -> Link:
        """Maps the curve to the predictor η, which is what a `RowLikelihood` takes as its `curve`."""
        return IDENTITY

    @property
    def covariate_names(self) -> tuple[str, ...]:
        return ()

    @property
    def has_bounded_predictor(self) -> bool:
        """Whether the likelihood is 0 for some finite η."""
        return False

    @property
    def has_row_factors(self) -> bool:
        """Whether each row depends on the predictor at one x only."""
        return True

    @property
    def has_free_scale(self) -> bool:
        """Whether maximum likelihood estimates a factor on every row's sd."""
        return False

    @property
    def distribution(self) -> ResidualDistribution:
        return GAUSSIAN

    @property
    def parameters(self) -> dict[str, float | FreeParameter]:
        """The likelihood's parameters other than β."""
        return {}

    def report_free_parameters(self, values: ParameterValues) -> ParameterValues:
        """Return the values of the free parameters, keyed by their names in a summary."""
        return {
            name: values[name] for name, spec in self.parameters.items() if isinstance(spec, FreeParameter)
        }

    @property
    def has_sigma(self) -> bool:
        """Whether the rows have error bars."""
        return False

    @property
    def has_level(self) -> bool:
        """Whether β is a parameter. It is fixed at 1 if sigma sets the absolute noise scale."""
        return True

    @property
    def uses_residuals(self) -> bool:
        """Whether the noise at new points is correlated with the residuals."""
        return not self.is_independent

    @property
    def is_uniform(self) -> bool:
        """Whether the scale is β^-½ everywhere."""
        return type(self).compute_scale is Likelihood.compute_scale and not self.depends_on_curve

    @property
    def depends_on_curve(self) -> bool:
        return type(self).compute_curve_factor is not Likelihood.compute_curve_factor

    @property
    def is_conjugate(self) -> bool:
        """Whether the weights' posterior given θ is Gaussian."""
        return self.distribution == GAUSSIAN and not self.depends_on_curve

    @property
    def graph_type(self) -> type[Likelihood]:
        """The class whose static methods declare this likelihood in the preconditioned model."""
        return type(self)

    @property
    def graph_family(self) -> Likelihood | None:
        """Outside the location-scale family: a copy with no numbers, whose `build_pymc_spec` declares t."""
        return None

    def build_pymc_spec(self, pm: Any, eta: Any, values: ParameterValues, inputs: dict[str, Any]) -> Any:
        """The distribution of t, its arguments and its keywords, from `RowLikelihood.graph_inputs`."""
        raise NotImplementedError

    def relax_bounds(self, eta: Any, inputs: dict[str, Any], xp: Any) -> tuple[Any, Any]:
        """For an optimizer: η clipped to its bounds, and a stiff penalty for the difference."""
        return eta, 0.0

    def estimate_rounding_error(self, values: ParameterValues) -> Array | float:
        """Of one row's log density in PyMC, if its parameters cause cancellation."""
        return 0.0

    def get_row_inputs(self, rows: Rows) -> Array:
        """What a prediction needs of each row besides x, and takes as `sigma`: its error bar, exposure or trials."""
        return rows.noise_scale

    def get_observed_curve(self, rows: Rows) -> Array:
        """t on the scale of the curve."""
        return rows.t

    def compute_features(self, x: Array, sigma: Array) -> Array:
        """Return the per-point inputs of `compute_scale`, of shape (features, points)."""
        return np.empty((0, len(sigma)))

    @staticmethod
    def compute_scale(values: ParameterValues, features: Any, xp: Any) -> Any:
        return 1 / xp.sqrt(values["beta"])

    @staticmethod
    def compute_curve_factor(curve: Any, values: ParameterValues, xp: Any) -> Any:
        """Return the multiplier of the scale of independent noise at these curve values."""
        return 1.0

    @staticmethod
    def build_joint_logp(residuals: Any, values: ParameterValues, features: Any) -> Any:
        """Return the residuals' PyTensor log density, for noise that is neither independent nor reducible."""
        raise NotImplementedError

    @staticmethod
    def build_reduced_logp(vector: Any, values: ParameterValues, data: Any) -> Any:
        """Return the PyTensor log density of the residuals M · `vector`, from the `graph_inputs` of M's Gram."""
        raise NotImplementedError

    def compute_replicate_correlation(self, values: ParameterValues) -> Array | float:
        """Return the noise correlation of two observations at the same x."""
        return 0.0

    def compute_scale_at(
        self, values: ParameterValues, x: Array, sigma: Array, curve: Array | None = None
    ) -> Array:
        """Return the scale in t's units, for 1-D `values`. It broadcasts to `curve`: (points, values)."""
        columns = as_columns(values)
        scale = self.compute_scale(columns, self.compute_features(x, sigma), np)
        if curve is not None:
            scale = scale * self.compute_curve_factor(curve.T, columns, np)
        return np.asarray(sigma[:, None] * scale.T)

    def get_typical_values(self) -> ParameterValues:
        """β = 1, and the prior medians of `parameters`."""
        return {"beta": 1.0} | {
            name: parameter.prior.compute_quantile(np.array(0.5))
            if isinstance(parameter, FreeParameter)
            else parameter
            for name, parameter in self.parameters.items()
        }

    def compute_typical_factor(self, curve: Array) -> Array | float:
        return np.asarray(self.compute_curve_factor(curve, self.get_typical_values(), np))

    def check_sigma(self, context: LikelihoodContext, is_required: bool) -> None:
        if not context.base_likelihood.is_independent:
            problem = "cannot be combined with a covariance matrix as sigma"
        elif context.base_likelihood.has_sigma != is_required:
            problem = (
                "needs an error bar for each row: give sigma"
                if is_required
                else "infers the noise sd: leave sigma out"
            )
        else:
            return
        raise ValueError(f"{type(self).__name__}() {problem}. A model has one kind of noise.")


@dataclass(frozen=True, eq=False)
class RowLikelihood:
    """p(t | curve, θ) on `rows`, in t's units.

    `curve` is the predictor at `x`, as (θ, point), and `values` are 1-D arrays. This class is the location-scale
    family. A likelihood of another family overrides its methods.
    """

    likelihood: Likelihood
    rows: Rows
    baseline: Array | float = 0.0  # is added to every `curve` of a density. One near t avoids cancellation

    @cached_property
    def covariance(self) -> NoiseCovariance:
        return self.likelihood.build_covariance(self.rows)

    @property
    def x(self) -> Array:
        """The points at which the likelihood needs the predictor."""
        return self.rows.x.values

    @property
    def graph_inputs(self) -> dict[str, Array]:
        """The arrays that `Likelihood.build_pymc_spec` needs."""
        return {}

    def compute_log_density(self, curve: Array, values: ParameterValues) -> Array:
        """Return the joint log density of the rows."""
        residuals, log_scales = self._standardize(curve, values)
        return np.asarray(self.covariance.compute_log_density(residuals, values) - log_scales.sum(axis=-1))

    def compute_pointwise_log_density(self, curve: Array, values: ParameterValues) -> Array:
        """Return log p(t_n | the other rows, curve, θ), of shape (θ, row)."""
        residuals, log_scales = self._standardize(curve, values)
        return np.asarray(self.covariance.compute_loo_log_density(residuals, values) - log_scales)

    def estimate_rounding_error(self, values: ParameterValues) -> Array | float:
        """Of the joint log density, beyond that of the residuals."""
        return 0.0

    def compute_normal_scores(self, curve: Array, values: ParameterValues) -> Array:
        """Φ⁻¹ of each t's CDF, for one curve and scalar `values`."""
        residuals = self._standardize(curve, values)[0] / np.ravel(self.covariance.compute_scales(values))
        return self.likelihood.distribution.to_normal_scores(residuals)

    def compute_information(self, curve: Array, values: ParameterValues) -> Array:
        """Each row's Fisher information about its predictor, ignoring that in the scale."""
        scales = self.covariance.compute_scales(values) * np.exp(self._standardize(curve, values)[1])
        return np.asarray(self.likelihood.distribution.fisher_information / scales**2 + 0 * curve)

    def start_linearization(self) -> Linearization:
        """Working rows that need no fitted curve."""
        return Linearization(self.rows, self.rows.t)

    def estimate_values(self, curve: Array) -> ParameterValues:
        """Rough values of any parameters whose prior median may be far from their estimate."""
        return {}

    def clip_curve(self, curve: Array) -> Array:
        """The nearest predictor at which the likelihood is not 0."""
        return curve

    def linearize(
        self, previous: Linearization, fitted: FittedCurve, values: ParameterValues, floor: float
    ) -> Linearization:
        """Expand about `fitted`, at scalar `values`. A bound is relaxed within `floor` counts of it."""
        curve = fitted("value", self.x)
        weights = (
            self.compute_working_weights(curve, values["beta"]) * values["beta"] / self.rows.noise_scale**2
        )
        return Linearization(
            build_working_rows(self.rows, curve, weights * (self.rows.t - curve), weights), curve
        )

    def compute_residuals(self, curve: Array) -> Array:
        """Return the residuals of one curve, normalized to the scale β^-½."""
        return np.asarray(
            (self.rows.t - curve) / (self.rows.noise_scale * self.likelihood.compute_typical_factor(curve))
        )

    def compute_working_weights(self, curve: Array, beta: float) -> Array:
        """Return the row precision factors of the Gaussian (IRLS) approximation at `curve`."""
        weights = self.likelihood.distribution.compute_irls_weights(beta * self.compute_residuals(curve) ** 2)
        return np.asarray(weights / self.likelihood.compute_typical_factor(curve) ** 2)

    def declare(self, pm: Any, curve: Any, values: ParameterValues, **options: Any) -> Any:
        """Declare the observed variable "t" of the plain PyMC model."""
        if not (family := self.likelihood.graph_family):
            return self.covariance.declare_observed(pm, curve, values, **options)
        inputs = {
            name: pm.Data(name, np.array(array), dims="row" if name in family.covariate_names else None)
            for name, array in self.graph_inputs.items()
        }
        distribution, arguments, keywords = family.build_pymc_spec(pm, curve, values, inputs)
        shape = curve.shape if family.has_row_factors else self.rows.t.shape
        return distribution("t", *arguments, **keywords, observed=self.rows.t, shape=shape, **options)

    def _standardize(self, curve: Array, values: ParameterValues) -> tuple[Array, Array]:
        """Return the residuals divided by sigma and the curve factor, and the logs of those divisors."""
        residuals = self._deviations - curve
        if self.likelihood.depends_on_curve:
            factors = self.likelihood.compute_curve_factor(self.baseline + curve, as_columns(values), np)
            return residuals / (self.rows.noise_scale * factors), self._log_sigma + np.log(factors)
        if self.rows.sigma is not None:
            residuals /= self.rows.sigma
        return residuals, self._log_sigma

    @cached_property
    def _deviations(self) -> Array:
        return np.asarray(self.rows.t - self.baseline)

    @cached_property
    def _log_sigma(self) -> Array:
        return np.zeros(1) if self.rows.sigma is None else np.log(self.rows.sigma)


@dataclass(frozen=True, eq=False)
class NoiseCovariance:
    """The noise covariance Σ of `rows`. It is diagonal here; correlated noise overrides the methods.

    `values` are 1-D arrays over draws or nodes. Residuals and matrices are already divided by sigma.
    """

    likelihood: Likelihood
    rows: Rows

    @cached_property
    def features(self) -> Array:
        return self.likelihood.compute_features(self.rows.x.values, self.rows.noise_scale)

    @property
    def row_order(self) -> Array | slice:
        """The row order that the preconditioned PyMC model requires."""
        return slice(None)

    def compute_scales(self, values: ParameterValues) -> Array:
        """Return the noise scales, which broadcast to (values, rows)."""
        return np.asarray(self.likelihood.compute_scale(as_columns(values), self.features, np))

    def compute_log_density(self, residuals: Array, values: ParameterValues) -> Array:
        """Return the joint log density of `residuals`, which has shape (values, rows)."""
        scale = self.compute_scales(values)
        log_scales = np.log(scale).sum(axis=-1) * (residuals.shape[-1] / scale.shape[-1])
        return np.asarray(self.likelihood.distribution.sum_log_density(residuals / scale) - log_scales)

    def compute_loo_log_density(self, residuals: Array, values: ParameterValues) -> Array:
        """Return the log density of each residual, conditional on the others."""
        scale = self.compute_scales(values)
        return np.asarray(self.likelihood.distribution.compute_log_density(residuals / scale) - np.log(scale))

    def whiten(self, matrix: Array, values: ParameterValues) -> Array:
        """Return Σ^-½ M for one set of `values`, with rows in their original order."""
        return np.asarray(matrix / self.compute_scales(values).T)

    def apply_precision(self, matrix: Array, values: ParameterValues) -> tuple[Array, Array]:
        """Return Σ⁻¹M, of shape (values, rows, columns), and the diagonal of Σ⁻¹."""
        precision = np.broadcast_to(
            self.compute_scales(values) ** -2.0, (get_batch_size(values), len(self.rows))
        )
        return precision[..., None] * matrix, precision

    def compute_grams(self, matrices: Array, values: ParameterValues) -> tuple[Array, Array]:
        """Return MᵀΣ⁻¹M and log det Σ, with a matrix M (rows, columns) for each of `values`."""
        log_normalizer = self.compute_log_density(np.zeros(matrices.shape[:2]), values)
        grams = matrices.mT @ self.apply_precision(matrices, values)[0]
        return grams, -2 * log_normalizer - len(self.rows) * np.log(2 * np.pi)

    def build_gram(self, matrix: Array) -> Gram:
        return IndependentGram(self.compute_scales, matrix)

    def select_conditioning_rows(self, x: Array, values: ParameterValues) -> Array:
        """Return the indices of the rows that `predict_noise` needs at `x`."""
        return np.arange(len(self.rows))

    def predict_noise(
        self, matrix: Array, values: ParameterValues, x: Array, sigma: Array
    ) -> tuple[Array | float, Array]:
        """Return the noise's conditional mean at `x` given residuals `matrix`, as (values, points, columns),
        and its conditional scale in t's units, which broadcasts to (points, values)."""
        return 0.0, self.likelihood.compute_scale_at(values, x, sigma)

    def declare_observed(self, pm: Any, curve: Any, values: ParameterValues, **options: Any) -> Any:
        """Declare the observed variable "t" of the plain PyMC model."""
        sigma = 1.0 if self.rows.sigma is None else pm.Data("sigma", np.array(self.rows.sigma), dims="row")
        features = pm.Data("noise_features", self.features) if len(self.features) else None
        distribution, scale = (
            self.likelihood.distribution,
            sigma * self.likelihood.compute_scale(values, features, pm.math),
        )
        if self.likelihood.depends_on_curve:
            scale = scale * self.likelihood.compute_curve_factor(curve, values, pm.math)
        return distribution.declare(
            pm, "t", curve, scale, distribution.parameters, observed=self.rows.t, shape=curve.shape, **options
        )
