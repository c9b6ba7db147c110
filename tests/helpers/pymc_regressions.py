"""Models and data for tests of `analytic_from_pymc`."""

import numpy as np
import pymc as pm
from scipy import stats
from support import make_sine_data

GROUPS, X = np.arange(72) % 24, np.random.default_rng(1).normal(size=72)


class ConjugateRegression:
    """w ~ N(0, 9σ²) and σ² ~ InverseGamma, whose posterior is known in closed form."""

    def __init__(self, unit=1.0, rows=9):
        x, t = make_sine_data(rows)
        design, self.t = np.column_stack([np.ones(rows), x, x**2]), unit * t
        with pm.Model(coords={"power": ["one", "x", "square"]}) as self.model:
            variance = pm.InverseGamma("variance", 2.5, 0.7 * unit**2)
            sigma = pm.Deterministic("sigma", variance**0.5)
            w = pm.Normal("w", 0, 3 * sigma, dims="power")
            pm.Deterministic("at_one", w.sum())
            pm.Deterministic("ratio", w[1] / w[2])
            pm.Normal("t", design @ w, sigma, observed=pm.Data("held", self.t))
        self.unscaled_covariance = np.linalg.inv(np.eye(3) / 9 + design.T @ design)
        self.mean = self.unscaled_covariance @ design.T @ self.t
        self.variance = stats.invgamma(
            2.5 + rows / 2, scale=0.7 * unit**2 + self.t @ (self.t - design @ self.mean) / 2
        )
        shape = 0.7 / 2.5 * (np.eye(rows) + 9 * design @ design.T)
        self.log_evidence = stats.multivariate_t(shape=shape, df=5).logpdf(t) - rows * np.log(unit)

    def compute_marginal(self, direction):
        shape, scale = self.variance.args[0], self.variance.kwds["scale"]
        return stats.t(
            2 * shape,
            direction @ self.mean,
            np.sqrt(scale / shape * direction @ self.unscaled_covariance @ direction),
        )

    def draw_posterior(self, length=2000):
        generator = np.random.default_rng(0)
        variance = self.variance.rvs((4, length, 1), random_state=generator)
        deviations = generator.multivariate_normal(np.zeros(3), self.unscaled_covariance, (4, length))
        return np.dstack([variance, self.mean + np.sqrt(variance) * deviations])
