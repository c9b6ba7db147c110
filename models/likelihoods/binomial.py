"""The likelihood for successes out of a number of trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.likelihoods.counts import CountLikelihood
from truecurve.models.likelihoods.links import to_open_interval
from truecurve.models.priors.prior import ParameterValues


@stored("Binomial", "link")
@dataclass(frozen=True)
class Binomial(CountLikelihood):
    """t ~ Binomial(trials, curve), so the curve is a probability. Pass `trials=` beside x and t; it is 1 if omitted.

    :param link: "logit", "probit", "cloglog" or "identity". The default is logit for a linear basis, and identity
        with a nonlinear term.
    """

    link_names = "logit", "probit", "cloglog", "identity"
    size_name = "trials"
    max_rate = 1.0
    misfit_advice = (
        "The trials of a row may not be independent. "
        "Fit t / trials under Gaussian noise, or a beta-binomial model in PyMC."
    )

    def compute_variance(self, rates: Array, sizes: Array, values: ParameterValues) -> Array:
        return np.asarray(sizes * rates * (1 - rates))

    def compute_cdf(self, counts: Array, rates: Array, sizes: Array, values: ParameterValues) -> Array:
        return np.where(
            counts < sizes, special.betaincc(counts + 1, np.maximum(sizes - counts, 1), rates), 1.0
        )

    def compute_log_masses(self, t: Array, eta: Array, sizes: Array, values: ParameterValues) -> Array:
        link = self.link_function
        if link.name == "logit":  # the natural parameter, which needs one logarithm
            return np.asarray(t * eta + sizes * link.compute_log_complement(eta))
        return np.asarray(t * link.compute_log_curve(eta) + (sizes - t) * link.compute_log_complement(eta))

    def compute_log_constants(self, t: Array, sizes: Array) -> Array:
        return np.asarray(-np.log1p(sizes) - special.betaln(t + 1, sizes - t + 1))

    def build_count_spec(self, pm: Any, rates: Any, sizes: Any, values: ParameterValues) -> Any:
        return pm.Binomial, (sizes.astype("int64"), to_open_interval(rates)), {}
