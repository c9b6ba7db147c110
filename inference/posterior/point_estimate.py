"""A point estimate behind the interface of a posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from truecurve.common.arrays import Array, compute_euclidean_norms
from truecurve.common.schema import stored
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.posterior.distribution import CurveSamples, PosteriorDistribution
from truecurve.inference.posterior.mixture import Mixture
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.likelihoods.distributions import ResidualDistribution
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.summary import DataSummary

NEEDS_POSTERIOR = "needs a posterior, which a point estimate lacks. Use analytic() or sample()."
_DELTA_STEP = 1e-4  # standard errors


@stored("PointEstimate", "data", "w", "c", "mixture_weights", "values", "distribution")
@dataclass(frozen=True, eq=False)
class PointEstimate(PosteriorDistribution):
    """A single curve. Any standard errors are in the covariance roots, and errors follow `distribution`.

    The predictive is the plug-in one: the estimated curve plus noise.
    """

    distribution: ResidualDistribution | None

    @classmethod
    def from_values(
        cls,
        data: DataSummary,
        w: Moments,
        c: Moments,
        values: dict[str, float],
        distribution: ResidualDistribution | None,
    ) -> Self:
        return cls(
            data, w, c, np.ones(1), {name: np.array([value]) for name, value in values.items()}, distribution
        )

    @property
    def has_uncertainty(self) -> bool:
        return self.distribution is not None

    def compute_marginals(self, functional: LinearFunctional, points: Array) -> Mixture:
        if self.distribution is None:
            raise ValueError(f"An interval for the curve {NEEDS_POSTERIOR}")
        mean, sd = self.compute_moments(functional, points)
        return Mixture(self.mixture_weights, mean[:, None], sd[:, None] ** 2, self.distribution)

    def compute_predictive(self, points: Array, sigma: Array) -> Mixture:
        curve = Mixture(self.mixture_weights, self.compute_moments("value", points)[0][:, None])
        return self.add_noise(curve, self.c.mean[None], points, sigma)

    def compute_predictive_sd(self, points: Array, sigma: Array, curve_sd: Array) -> Array:
        return super().compute_predictive_sd(points, sigma, np.zeros(len(points)))

    def get_noise_curves(self, points: Array) -> Array | None:
        return (
            self.compute_moments("value", points)[0][:, None] if self.model.noise.depends_on_curve else None
        )

    def draw_samples(self, count: int, resolve_parameters: bool = True) -> CurveSamples:
        raise ValueError(f"A simultaneous band {NEEDS_POSTERIOR}")

    def compute_weight_quantiles(self, probabilities: Array) -> Array:
        raise ValueError(f"A quantile {NEEDS_POSTERIOR}")

    @property
    def parameter_roots(self) -> ParameterValues:
        """The covariance root's row for each parameter, besides the weights, that has a standard error."""
        return {}

    def propagate_errors(self, quantity: Callable[[Array, ParameterValues], Array]) -> tuple[Array, Array]:
        """Estimates and standard errors by the delta method, with central differences along the roots' columns.

        `quantity` takes the steps (point, column) and the values there, and returns (quantity, point).
        """
        (step_sizes, steps, values), count = self._stencil, self.c.root.shape[1]
        results = quantity(steps, values)
        return results[:, 0], compute_euclidean_norms(
            (results[:, 1 : count + 1] - results[:, count + 1 :]) / (2 * step_sizes)
        )

    @cached_property
    def _stencil(self) -> tuple[Array, Array, ParameterValues]:
        count = self.c.root.shape[1]
        step_sizes, zero = np.full(count, _DELTA_STEP), np.zeros(count)
        for name, root in self.parameter_roots.items():  # an undetermined parameter has a huge standard error
            scale = self.model.free_parameters[name].get_local_scale(self.values[name])
            with np.errstate(over="ignore"):
                step_sizes = np.minimum(step_sizes, _DELTA_STEP * scale / (np.abs(root) + 1e-300))
        steps = np.vstack([zero, np.diag(step_sizes), -np.diag(step_sizes)])
        values = {
            name: value + steps @ self.parameter_roots.get(name, zero) for name, value in self.values.items()
        }
        return step_sizes, steps, values

    def _compute_nonlinear_moments(self, functional: LinearFunctional, points: Array) -> tuple[Array, Array]:
        mean = self.evaluate_curves(functional, points, self.c.mean[None], self.values)[:, 0]
        return mean, np.zeros(len(points))
