"""The base class of likelihoods for counts, whose mean is a row's size (exposure or trials) times the curve."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from truecurve.common.arrays import EPS, Array, create_jitter_generator
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.likelihood import Likelihood, LikelihoodContext, RowLikelihood
from truecurve.models.likelihoods.linearization import FittedCurve, Linearization, build_working_rows
from truecurve.models.likelihoods.links import IDENTITY, LINKS, LOG, TINY, Link
from truecurve.models.priors.prior import ParameterValues, as_columns

MAX_COUNT = 1e10  # above it, the rounding error of a log probability exceeds 1e-4
_LINK_PRIOR_SD = 1.5  # the initial scale of the default prior, in logs or log odds
_MAX_LINK_STEP = 4.0
_OPTIMIZER_FLOOR = 1e-4  # counts


@dataclass(frozen=True)
class CountLikelihood(Likelihood):
    """`rates` are values of the curve, and `sizes` exposures or trials. `values` broadcast against both."""

    link: str | None = None

    link_names: ClassVar[tuple[str, ...]]  # the first is the default for a linear basis
    size_name: ClassVar[str]
    max_rate: ClassVar[float]

    depends_on_curve = True
    is_discrete = True
    has_level = False
    needs_linearization = True
    max_knots = 160  # reserves part of the limit of 200 weights for other terms
    max_design_elements = 40_000_000

    def __post_init__(self) -> None:
        if self.link not in (None, *self.link_names):
            choices = ", ".join(map(repr, self.link_names))
            raise ValueError(
                f"The link of {type(self).__name__} must be one of {choices}; got {self.link!r}."
            )

    @abstractmethod
    def compute_variance(self, rates: Array, sizes: Array, values: ParameterValues) -> Array: ...

    @abstractmethod
    def compute_cdf(self, counts: Array, rates: Array, sizes: Array, values: ParameterValues) -> Array:
        """P(count ≤ `counts`), for `counts` of 0 or more."""

    @abstractmethod
    def compute_log_masses(self, t: Array, eta: Array, sizes: Array, values: ParameterValues) -> Array:
        """log p(t), without `compute_log_constants`."""

    @abstractmethod
    def compute_log_constants(self, t: Array, sizes: Array) -> Array:
        """The part of log p(t) that depends on no parameter."""

    @abstractmethod
    def build_count_spec(self, pm: Any, rates: Any, sizes: Any, values: ParameterValues) -> Any:
        """PyMC's distribution, its arguments and its keywords."""

    def pool_values(self, sizes: Array, values: ParameterValues) -> ParameterValues:
        """The parameters of the total of several counts at one rate."""
        return values

    @property
    def link_function(self) -> Link:
        return LINKS[self.link or self.link_names[0]]

    @property
    def covariate_names(self) -> tuple[str, ...]:
        return (self.size_name,)

    @property
    def has_bounded_predictor(self) -> bool:
        return self.link_function is IDENTITY

    @property
    def graph_family(self) -> Likelihood:
        return type(self)(link=self.link)

    def describe(self) -> str:
        return f"{type(self).__name__}, with the {self.link_function.name} link"

    def select_link(self, is_linear: bool) -> Self:
        return replace(self, link=self.link or (self.link_names[0] if is_linear else IDENTITY.name))

    def bind(self, context: LikelihoodContext) -> Likelihood:
        self.check_sigma(context, is_required=False)
        return self

    def bind_rows(self, rows: Rows) -> CountRows:
        return CountRows(self, rows)

    def check_rows(self, rows: Rows) -> None:
        super().check_rows(rows)
        requirement = (
            f"must hold counts under {type(self).__name__}(): whole numbers from 0 to {MAX_COUNT:.0e}"
        )
        advice = f" For rates or proportions, pass the counts as t, with {self.size_name}=."
        rows.check_t((rows.t < 0) | (rows.t > MAX_COUNT), requirement)
        rows.check_t(rows.t != np.rint(rows.t), requirement, advice)
        rows.check_t(
            rows.t > self.max_rate * self.get_row_inputs(rows),
            f"must not exceed {self.size_name}",
            f" Pass each row's total as {self.size_name}=; it is 1 if omitted.",
        )

    def get_row_inputs(self, rows: Rows) -> Array:
        return np.asarray((rows.covariates or {}).get(self.size_name, np.ones(len(rows))))

    def get_observed_curve(self, rows: Rows) -> Array:
        return np.asarray(rows.t / self.get_row_inputs(rows))

    def compute_prior_sd(self, rows: Rows) -> float:
        """Under the identity link, the rms of the observed rates, or a tenth of the range of a probability."""
        if self.link_function is not IDENTITY:
            return _LINK_PRIOR_SD
        sizes = self.get_row_inputs(rows)
        return float(
            min(np.sqrt((rows.t @ (rows.t / sizes) + 1 / sizes.mean()) / sizes.sum()), self.max_rate / 10)
        )

    def clip_rates(self, rates: Array) -> Array:
        """Under the identity link, the curve may leave the valid range away from the rows."""
        return np.asarray(np.clip(rates, TINY, self.max_rate))

    def compute_scale_at(
        self, values: ParameterValues, x: Array, sigma: Array, curve: Array | None = None
    ) -> Array:
        assert curve is not None
        return np.sqrt(self.compute_variance(self.clip_rates(curve), sigma[:, None], values))

    def compute_cdf_below(self, counts: Array, rates: Array, sizes: Array, values: ParameterValues) -> Array:
        """P(count < `counts`)."""
        return np.where(counts > 0, self.compute_cdf(np.maximum(counts - 1, 0), rates, sizes, values), 0.0)

    def compute_normal_scores(
        self, counts: Array, rates: Array, sizes: Array, values: ParameterValues
    ) -> Array:
        """Randomized quantile residuals (Dunn and Smyth 1996), with a fixed seed."""
        low, high = (
            self.compute_cdf_below(counts, rates, sizes, values),
            self.compute_cdf(counts, rates, sizes, values),
        )
        fractions = create_jitter_generator().random(np.shape(high))
        return np.asarray(special.ndtri((low + fractions * (high - low)).clip(1e-16, 1 - 1e-16)))

    def build_pymc_spec(self, pm: Any, eta: Any, values: ParameterValues, inputs: dict[str, Any]) -> Any:
        return self.build_count_spec(
            pm, self.link_function.invert(eta, pm.math), inputs[self.size_name], values
        )

    def relax_bounds(self, eta: Any, inputs: dict[str, Any], xp: Any) -> tuple[Any, Any]:
        """Beyond a bound, a row that lies on it has the log density size (d - d² / 2 floor) at the distance d."""
        if not self.has_bounded_predictor:
            return eta, 0.0
        clipped, sizes = xp.clip(eta, 0.0, min(self.max_rate, 1 / TINY)), inputs[self.size_name]
        distances = xp.abs(eta - clipped)
        return clipped, (sizes * distances * (1 - distances * sizes.sum() / (2 * _OPTIMIZER_FLOOR))).sum()


@dataclass(frozen=True, eq=False)
class CountRows(RowLikelihood):
    """Its log densities are NaN where the curve leaves the valid range."""

    likelihood: CountLikelihood

    @cached_property
    def sizes(self) -> Array:
        return self.likelihood.get_row_inputs(self.rows)

    @property
    def graph_inputs(self) -> dict[str, Array]:
        return {self.likelihood.size_name: self.sizes}

    def compute_log_density(self, curve: Array, values: ParameterValues) -> Array:
        return np.asarray(self._compute_log_masses(curve, values).sum(axis=-1) + self._log_constants.sum())

    def compute_pointwise_log_density(self, curve: Array, values: ParameterValues) -> Array:
        return np.asarray(self._compute_log_masses(curve, values) + self._log_constants)

    def estimate_rounding_error(self, values: ParameterValues) -> Array | float:
        trials = self.sizes * np.isfinite(self.likelihood.max_rate)
        magnitude = np.sum(np.abs(self._log_constants) + special.gammaln(1 + trials))
        return np.asarray(
            16 * EPS * magnitude + len(self.rows) * self.likelihood.estimate_rounding_error(values)
        )

    def compute_normal_scores(self, curve: Array, values: ParameterValues) -> Array:
        rates = self.likelihood.clip_rates(self.likelihood.link_function.invert(curve))
        return self.likelihood.compute_normal_scores(self.rows.t, rates, self.sizes, values)

    def compute_information(self, curve: Array, values: ParameterValues) -> Array:
        return self._compute_scores(curve, as_columns(values), 1.0)[1]

    def start_linearization(self) -> Linearization:
        """At each row's own smoothed rate, or under the identity link at the overall rate."""
        link, t, is_bounded = (
            self.likelihood.link_function,
            self.rows.t,
            np.isfinite(self.likelihood.max_rate),
        )
        if link is IDENTITY:
            eta = np.full(len(t), (t.sum() + 0.5) / (self.sizes.sum() + is_bounded))
        else:
            eta = link.apply((t + 0.5) / (self.sizes + is_bounded))
        return self._linearize_at(eta, self.likelihood.get_typical_values(), 1.0)

    def linearize(
        self, previous: Linearization, fitted: FittedCurve, values: ParameterValues, floor: float
    ) -> Linearization:
        eta = fitted("value", self.x)
        if self.likelihood.link_function is LOG:  # a step towards a high rate overshoots exponentially
            eta = np.minimum(eta, previous.expansion.max() + _MAX_LINK_STEP)
        return self._linearize_at(eta, values, floor)

    def clip_curve(self, curve: Array) -> Array:
        return self._clip_to_floor(curve, 0.1)

    def _linearize_at(self, eta: Array, values: ParameterValues, floor: float) -> Linearization:
        rows = build_working_rows(self.rows, eta, *self._compute_scores(eta, values, floor))
        return Linearization(rows, eta, is_clipped=bool((self._clip_to_floor(eta, floor) != eta).any()))

    def _compute_scores(self, eta: Array, values: ParameterValues, floor: float) -> tuple[Array, Array]:
        """∂ log p / ∂η and the Fisher information."""
        link = self.likelihood.link_function
        rates = link.invert(self._clip_to_floor(eta, floor)).clip(
            TINY**0.5, self.likelihood.max_rate * (1 - 1e-15)
        )
        slopes = self.sizes * link.compute_slope(link.apply(rates))
        ratios = slopes / self.likelihood.compute_variance(rates, self.sizes, values)
        return ratios * (self.rows.t - self.sizes * link.invert(eta)), ratios * slopes

    def _clip_to_floor(self, eta: Array, floor: float) -> Array:
        """Keep a bounded predictor `floor` counts, in total, from its bounds."""
        if not self.likelihood.has_bounded_predictor:
            return eta
        margin = floor / (self.sizes.sum() * (1 + 2 * np.isfinite(self.likelihood.max_rate)))
        return np.asarray(eta.clip(margin, self.likelihood.max_rate - margin))

    @np.errstate(invalid="ignore")
    def _compute_log_masses(self, curve: Array, values: ParameterValues) -> Array:
        return self.likelihood.compute_log_masses(
            self.rows.t, self.baseline + curve, self.sizes, as_columns(values)
        )

    @cached_property
    def _log_constants(self) -> Array:
        return self.likelihood.compute_log_constants(self.rows.t, self.sizes)
