"""The noise sd as a function of x, as a read-out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from truecurve.common.arguments import validate_fraction
from truecurve.common.arrays import Array, iter_chunks, make_read_only
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.posterior.point_estimate import NEEDS_POSTERIOR, PointEstimate
from truecurve.inference.results.readout import Readout, resolve_sigma


@dataclass(frozen=True, eq=False, repr=False)
class NoiseSd(Readout):
    """The posterior of the noise sd (Student-t's scale) at each point, for points with the error bars `sigma`."""

    sigma: Array

    def simultaneous(self, probability: float = 0.95) -> tuple[Array, Array]:
        raise ValueError("The noise sd has no simultaneous band. Use .interval().")

    def _compute_interval(self, probability: float, sigma: Array | None) -> tuple[Array, Array]:
        if isinstance(self.posterior, PointEstimate):
            raise ValueError(f"An interval for the noise {NEEDS_POSTERIOR}")
        tail, noise = (1 - validate_fraction("probability", probability)) / 2, self.posterior.model.noise
        levels = np.array([tail, 1 - tail])
        if noise.is_uniform:
            low, high = (
                self.posterior.compute_parameter_quantiles(
                    lambda values: values["beta"][None] ** -0.5, levels
                )
                * self.sigma
            )
            return low, high

        def get_bounds(block: slice) -> Array:
            curves = self.posterior.get_noise_curves(self.points[block])
            return self.posterior.compute_parameter_quantiles(
                lambda values: noise.compute_scale_at(values, self.points[block], self.sigma[block], curves),
                levels,
            )

        low, high = np.concatenate([get_bounds(block) for block in iter_chunks(len(self.points), 64)], axis=1)
        return low, high

    @property
    def _has_interval(self) -> bool:
        return not isinstance(self.posterior, PointEstimate)


def compute_noise_sd(posterior: PosteriorDistribution, points: Array, sigma: Any) -> NoiseSd:
    sigmas, moments = resolve_sigma(posterior, sigma, len(points))[0], np.empty((2, len(points)))
    for block in posterior.list_chunks(len(points)):
        scale = posterior.compute_noise_scale(points[block], sigmas[block])
        moments[0, block] = scale @ posterior.mixture_weights
        moments[1, block] = np.sqrt((scale - moments[0, block, None]) ** 2 @ posterior.mixture_weights)
    if isinstance(posterior, PointEstimate):
        moments[1] = np.nan
    title = f"Noise {posterior.model.noise.distribution.scale_label} of {posterior.data.sample_rows.t_name}"
    mean, sd = make_read_only(moments)
    return NoiseSd(
        posterior, title, "value", points, mean, sd, posterior.data.is_outside(points), sigma=sigmas
    )
