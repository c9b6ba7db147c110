"""Likelihoods for counts of events."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arrays import EPS, Array
from truecurve.common.schema import stored
from truecurve.models.likelihoods.counts import CountLikelihood
from truecurve.models.likelihoods.likelihood import Likelihood, LikelihoodContext
from truecurve.models.likelihoods.links import TINY
from truecurve.models.priors.positive import Gamma, validate_scale_spec
from truecurve.models.priors.prior import (
    FreeParameter,
    ParameterValues,
    as_parameter,
    describe_parameter,
)

_DISPERSION_PRIOR = Gamma(0.5, 0.1)  # half-normal on √dispersion, the rate's coefficient of variation


@stored("Poisson", "link")
@dataclass(frozen=True)
class Poisson(CountLikelihood):
    """t ~ Poisson(exposure · curve). Pass `exposure=` beside x and t; it is 1 if omitted.

    :param link: "log" or "identity". The default is log for a linear basis, and identity with a nonlinear term.
    """

    link_names = "log", "identity"
    size_name = "exposure"
    max_rate = np.inf
    misfit_advice = "Use noise=NegativeBinomial()."

    def compute_variance(self, rates: Array, sizes: Array, values: ParameterValues) -> Array:
        return np.asarray(sizes * rates)

    def compute_cdf(self, counts: Array, rates: Array, sizes: Array, values: ParameterValues) -> Array:
        return np.asarray(special.gammaincc(counts + 1, sizes * rates))

    def compute_log_masses(self, t: Array, eta: Array, sizes: Array, values: ParameterValues) -> Array:
        return np.asarray(
            t * self.link_function.compute_log_curve(eta) - sizes * self.link_function.invert(eta)
        )

    def compute_log_constants(self, t: Array, sizes: Array) -> Array:
        return np.asarray(t * np.log(sizes) - special.gammaln(t + 1))

    def build_count_spec(self, pm: Any, rates: Any, sizes: Any, values: ParameterValues) -> Any:
        return pm.Poisson, (sizes * rates + TINY,), {}


@stored("NegativeBinomial", "link", "dispersion")
@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Overdispersed counts, with the mean m = exposure · curve and the variance m + dispersion · m².

    :param link: As for `Poisson`.
    :param dispersion: A number or a prior. The default is Gamma(0.5, 0.1). It is statsmodels' alpha, and the
        reciprocal of PyMC's.
    """

    dispersion: Any = None

    misfit_advice = "Check the rows, and leave dispersion out to infer it."

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(dispersion=validate_scale_spec("dispersion", self.dispersion))

    def describe(self) -> str:
        return (
            f"{super().describe()}; {describe_parameter('dispersion', self.dispersion or _DISPERSION_PRIOR)}"
        )

    def bind(self, context: LikelihoodContext) -> Likelihood:
        self.check_sigma(context, is_required=False)
        return replace(self, dispersion=self.dispersion or _DISPERSION_PRIOR)

    @property
    def parameters(self) -> dict[str, float | FreeParameter]:
        return {"dispersion": as_parameter("dispersion", self.dispersion or _DISPERSION_PRIOR)}

    def compute_variance(self, rates: Array, sizes: Array, values: ParameterValues) -> Array:
        return np.asarray(sizes * rates * (1 + values["dispersion"] * sizes * rates))

    def compute_cdf(self, counts: Array, rates: Array, sizes: Array, values: ParameterValues) -> Array:
        odds = values["dispersion"] * sizes * rates
        return np.asarray(special.betaincc(counts + 1, 1 / values["dispersion"], odds / (1 + odds)))

    def compute_log_masses(self, t: Array, eta: Array, sizes: Array, values: ParameterValues) -> Array:
        """With r = 1 / dispersion, log Γ(t + r) / (Γ(r) rᵗ) is computed once for each distinct t."""
        dispersion, (counts, indices) = values["dispersion"], np.unique(t, return_inverse=True)
        positive = np.maximum(counts, 1)
        log_ratios = (
            special.gammaln(positive)
            - special.betaln(positive, 1 / dispersion)
            + positive * np.log(dispersion)
        )
        log_odds = np.log1p(dispersion * sizes * self.link_function.invert(eta))
        return np.asarray(
            (log_ratios * (counts > 0))[..., indices]
            + t * self.link_function.compute_log_curve(eta)
            - (t + 1 / dispersion) * log_odds
        )

    def estimate_rounding_error(self, values: ParameterValues) -> Array | float:
        """PyMC takes a difference of log Γ(1 / dispersion)."""
        return np.asarray(16 * EPS * np.abs(special.gammaln(1 / values["dispersion"])))

    def pool_values(self, sizes: Array, values: ParameterValues) -> ParameterValues:
        """The total has the right mean and variance, and the right distribution if the exposures are equal."""
        return values | {"dispersion": values["dispersion"] * (sizes @ sizes) / sizes.sum() ** 2}

    def build_count_spec(self, pm: Any, rates: Any, sizes: Any, values: ParameterValues) -> Any:
        return pm.NegativeBinomial, (), {"mu": sizes * rates + TINY**0.1, "alpha": 1 / values["dispersion"]}
