"""The predictive distribution of a count: a mixture over the posterior, with one mixture per point."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from truecurve.common.arrays import Array
from truecurve.inference.posterior.mixture import Mixture, generate_golden_scores
from truecurve.models.likelihoods.counts import CountLikelihood
from truecurve.models.priors.prior import ParameterValues

_MAX_COUNT = 2.0**52


@dataclass(frozen=True, eq=False, kw_only=True)
class CountMixture(Mixture):
    """`rates` is (point, component), and `sizes` is (point, 1). `means` and `variances` are those of the counts."""

    likelihood: CountLikelihood
    rates: Array
    sizes: Array
    values: ParameterValues

    @classmethod
    def from_curves(
        cls, likelihood: CountLikelihood, curves: Mixture, sizes: Array, values: ParameterValues
    ) -> Self:
        sizes = sizes[:, None]
        rates = np.minimum(likelihood.clip_rates(curves.means), _MAX_COUNT / sizes)
        variances = likelihood.compute_variance(rates, sizes, values)
        return cls(
            curves.weights,
            sizes * rates,
            variances,
            likelihood=likelihood,
            rates=rates,
            sizes=sizes,
            values=values,
        )

    def compute_robust_moments(self, min_sd: float) -> Array:
        return self.compute_moments()

    def convolve_gaussian(self, variances: Array | None) -> Self:
        """Add N(0, `variances`) to the rates."""
        if variances is None:
            return self
        curves = Mixture(
            self.weights, self.rates + np.sqrt(variances) * generate_golden_scores(len(self.weights))
        )
        return self.from_curves(self.likelihood, curves, self.sizes[:, 0], self.values)

    def compute_cdf(self, value: Array) -> Array:
        return self._compute_cdf_below(value + 1, slice(None))

    def compute_mass(self, low: Array, high: Array, probability: float) -> Array | float:
        return self.compute_cdf(high) - self.compute_cdf(low - 1)

    def compute_quantile(self, probability: float) -> Array:
        """The least count whose CDF reaches `probability`: a galloping search from a normal guess, then bisection."""
        mean, sd = self.compute_moments()
        guess = np.floor(np.maximum(mean + ndtri(probability) * sd, 0))
        low, high, step = (
            np.full(len(guess), -1.0),
            np.full(len(guess), np.inf),
            np.maximum(np.floor(sd / 8), 1),
        )
        while len(active := np.flatnonzero((high - low > 1) & (low < 2 * _MAX_COUNT))):
            is_reached = self._compute_cdf_below(guess[active] + 1, active) >= probability
            high[active[is_reached]], low[active[~is_reached]] = (
                guess[active[is_reached]],
                guess[active[~is_reached]],
            )
            middle = np.floor((low + high) / 2)
            guess, step = np.where(np.isinf(high), low + step, np.maximum(high - step, middle)), 2 * step
        return high

    def compute_normal_scores(self, observations: Array) -> Array:
        return self.likelihood.compute_normal_scores(observations, self.rates, self.sizes, self.values)

    def declare(self, pm: Any, share: Any) -> Any:
        values = {name: share(self.values[name]) for name in self.likelihood.parameters}
        distribution, arguments, keywords = self.likelihood.build_count_spec(
            pm, share(self.rates), share(self.sizes), values
        )
        return distribution("t", *arguments, **keywords)

    def _compute_cdf_below(self, counts: Array, points: slice | Array) -> Array:
        cdfs = self.likelihood.compute_cdf_below(
            counts[:, None], self.rates[points], self.sizes[points], self.values
        )
        return np.asarray(cdfs @ self.weights)
