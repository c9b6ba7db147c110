"""Linear read-outs of a posterior: the curve, its derivative and its integral."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from truecurve.common.arguments import validate_fraction
from truecurve.common.arrays import Array, make_read_only
from truecurve.common.report import Printable, Report, build_data_frame
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.results.intervals import build_dense_grid, compute_intervals, sample_max_deviations
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.data.columns import as_sigma
from truecurve.models.data.covariates import SIZE_NAMES, as_covariate, collect_covariates
from truecurve.models.likelihoods.counts import CountLikelihood

if TYPE_CHECKING:
    import pandas as pd


_MAX_ROWS = 21


@dataclass(frozen=True, eq=False, repr=False)
class Readout(Printable):
    """The posterior of a quantity that is linear in the weights, at each of `points`.

    `mean` and `sd` have one value per point. `outside` marks the points beyond the data's range.
    From least squares they are estimates with standard errors and confidence intervals. A MAP estimate has
    neither: its `sd` is NaN.
    """

    posterior: PosteriorDistribution
    title: str
    functional: LinearFunctional
    points: Array
    mean: Array
    sd: Array
    outside: Array

    def interval(self, probability: float = 0.95) -> tuple[Array, Array]:
        """The pointwise central credible interval (low, high)."""
        return self._compute_interval(probability, None)

    def simultaneous(self, probability: float = 0.95) -> tuple[Array, Array]:
        """A band (low, high) that contains the whole function with the given `probability`.

        It is mean ± k·sd of the noise-free quantity, and is valid over the range of the data and of
        `points`. k comes from 8,000 posterior curves, or all the draws of a sampled fit.
        """
        deviations = sample_max_deviations(
            self.posterior, self.functional, build_dense_grid(self.posterior, self.points)
        )
        margin = np.quantile(deviations, validate_fraction("probability", probability)) * self._noise_free_sd
        band = self._noise_free_mean + np.array([-margin, margin])
        low, high = band.clip(*self.posterior.link.curve_range) if self.functional == "value" else band
        return low, high

    def table(self, probability: float = 0.95) -> "pd.DataFrame":
        """A row per point, with the interval at this probability."""
        return build_data_frame(
            [*self._get_x_columns(), *self._get_value_columns(probability), ("outside data", self.outside)]
        )

    def plot(
        self, *, ax: Any = None, probability: float = 0.95, label: str | None = None, color: Any = None
    ) -> Any:
        """Draw the noise-free mean and its interval against x, and return the axes."""
        from truecurve.inference.plotting.drawing import plot_band

        if self.points.ndim > 1:
            raise ValueError("Only a read-out along one column of x can be drawn. Use .table().")
        order, domain = np.argsort(self.points), self.posterior.model.design.domain
        band = np.array(Readout.interval(self, probability))[:, order] if self._has_interval else None
        x, mean = self.points[order], self._noise_free_mean[order]
        return plot_band(
            ax, domain, x, mean, band, probability=probability, title=self.title, label=label, color=color
        )

    @property
    def remarks(self) -> tuple[str, ...]:
        count = np.count_nonzero(self.outside)
        return (
            (f"{count:,} point(s) lie outside the data's range, where the model is extrapolated.",)
            if count
            else ()
        )

    def build_report(self, probability: float = 0.95) -> Report:
        count = len(self.mean)
        if count <= _MAX_ROWS:
            return Report(self.title, (), self.table(probability), self.remarks)
        table = self._select_points(np.linspace(0, count - 1, _MAX_ROWS).astype(int)).table(probability)
        return Report(
            self.title, (f"Showing {_MAX_ROWS} of {count:,} points; .table() has all.",), table, self.remarks
        )

    @property
    def _has_interval(self) -> bool:
        return self.posterior.has_uncertainty

    @property
    def _noise_free_mean(self) -> Array:
        return self.mean

    @property
    def _noise_free_sd(self) -> Array:
        return self.sd

    def _select_points(self, indices: Array) -> Readout:
        per_point: dict[str, Any] = {
            name: value[indices] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **per_point)

    def _get_x_columns(self) -> list[tuple[str, Any]]:
        axis = self.posterior.model.axis
        if axis.column_count > 1:
            return list(zip(axis.names, self.points.T, strict=True))
        return [(axis.names[0], axis.to_input_type(self.points))]

    def _get_value_columns(self, probability: float) -> list[tuple[str, Any]]:
        if not self._has_interval:
            return [("mean", self.mean)]
        return [
            ("mean", self.mean),
            ("sd", self.sd),
            *_label_bounds("", probability, self.interval(probability)),
        ]

    def _compute_interval(self, probability: float, sigma: Array | None) -> tuple[Array, Array]:
        bounds = compute_intervals(
            self.posterior,
            self.functional,
            self.points,
            (self._noise_free_mean, self._noise_free_sd),
            validate_fraction("probability", probability),
            sigma,
        )
        return bounds[0], bounds[1]


@dataclass(frozen=True, eq=False, repr=False)
class Integral(Readout):
    """The posterior of the area under the curve, for each pair of limits."""

    def simultaneous(self, probability: float = 0.95) -> tuple[Array, Array]:
        raise ValueError("An integral is not a curve, so it has no band. Use .interval().")

    def _get_x_columns(self) -> list[tuple[str, Any]]:
        return [
            (name, self.posterior.model.axis.to_input_type(limits))
            for name, limits in zip(("from", "to"), self.points.T, strict=True)
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(Readout):
    """The predictive distribution: `mean` is m(x), `sd` is s(x), and `curve_sd` excludes the noise.

    Under correlated noise `mean` is conditioned on nearby residuals, and `curve_mean` is not; otherwise
    they are equal. For counts, `mean` is the expected count and `curve_mean` the rate or the probability, and
    `interval` holds at least its probability, with whole numbers as ends. `noise` describes the noise assumed at
    the new points.
    """

    curve_mean: Array
    curve_sd: Array
    sigma: Array
    noise: str

    def interval(self, probability: float = 0.95) -> tuple[Array, Array]:
        """The central interval (low, high) for a new observation at each point."""
        return self._compute_interval(probability, self.sigma)

    def curve_interval(self, probability: float = 0.95) -> tuple[Array, Array]:
        """The central credible interval (low, high) for the curve itself at each point."""
        return super().interval(probability)

    @property
    def remarks(self) -> tuple[str, ...]:
        return (f"Noise assumed: {self.noise}.", *super().remarks)

    @property
    def _noise_free_mean(self) -> Array:
        return self.curve_mean

    @property
    def _noise_free_sd(self) -> Array:
        return self.curve_sd

    def _get_value_columns(self, probability: float) -> list[tuple[str, Any]]:
        moments = [("mean", self.mean), ("sd", self.sd)]
        observation = _label_bounds("new observation ", probability, self.interval(probability))
        if not self._has_interval:
            return moments + observation
        curve = _label_bounds("curve ", probability, self.curve_interval(probability))
        if self.posterior.model.noise.uses_residuals:
            moments.append(("curve mean", self.curve_mean))
        return [*moments, ("curve sd", self.curve_sd), *observation, *curve]


def build_readout[T: Readout](
    cls: type[T], posterior: PosteriorDistribution, title: str, functional: LinearFunctional, points: Array
) -> T:
    mean, sd = posterior.compute_moments(functional, points)
    reported_sd = sd if posterior.has_uncertainty else make_read_only(np.full(len(sd), np.nan))
    return cls(posterior, title, functional, points, mean, reported_sd, posterior.data.is_outside(points))


def build_prediction(
    posterior: PosteriorDistribution, points: Array, sigma: Any = None, **sizes: Any
) -> Prediction:
    """The predictive distribution at `points`, which are already parsed by the model's axis."""
    sigmas, noise = resolve_sigma(posterior, sigma, len(points), **sizes)
    curve_mean, curve_sd = posterior.compute_moments("value", points)
    mean, sd = map(
        make_read_only, posterior.compute_predictive_moments(points, sigmas, (curve_mean, curve_sd))
    )
    title, outside = f"Prediction of {posterior.data.sample_rows.t_name}", posterior.data.is_outside(points)
    return Prediction(
        posterior,
        title,
        "value",
        points,
        mean,
        sd,
        outside,
        curve_mean=curve_mean,
        curve_sd=curve_sd,
        sigma=sigmas,
        noise=noise,
    )


def resolve_sigma(
    posterior: PosteriorDistribution, sigma: Any, count: int, **sizes: Any
) -> tuple[Array, str]:
    """The error bars, exposures or trials of `count` new points, and a description of the noise assumed there."""
    noise, rms_sigma = posterior.model.noise, posterior.data.reduction.rms_sigma
    if sigma is not None and not noise.has_sigma:
        raise ValueError("This fit had no error bars, so new points have none either. Leave sigma out.")
    for name in collect_covariates(**sizes).keys() - noise.covariate_names:
        raise ValueError(f"This fit has {noise.describe()} noise, which takes no {name}.")
    if isinstance(noise, CountLikelihood):
        size, description = sizes.get(noise.size_name), noise.describe().partition(";")[0]
        suffix = f"{noise.size_name} = 1" if size is None else f"the {noise.size_name} given"
        return make_read_only(
            np.array(as_covariate(noise.size_name, 1 if size is None else size, count))
        ), f"{description}, and {suffix}"
    sigmas = (
        np.broadcast_to(rms_sigma, count)
        if sigma is None
        else make_read_only(as_sigma(sigma, count, posterior.model.t_unit).copy())
    )
    source = (
        ", from the root mean square of the data's error bars" if noise.has_sigma and sigma is None else ""
    )
    if not noise.is_uniform:
        return sigmas, f"that of .noise_sd() at each point{source}"
    name, level = noise.distribution.scale_label, posterior.compute_rms_noise(np.empty(1), np.ones(1))[0]
    if sigma is None:
        suffix = ", before conditioning on nearby residuals" if noise.uses_residuals else ""
        return sigmas, f"{name} {level * rms_sigma:.4g}{source}{suffix}"
    factor = f" {level:.4g} times" if noise.has_level else ""
    return sigmas, f"{name}{factor} the sigma given"


def get_typical_sizes(posterior: PosteriorDistribution) -> dict[str, float]:
    """The median exposure or trials by that name, if the rows have either."""
    covariates = posterior.data.sample_rows.covariates or {}
    return {
        name: float(np.quantile(covariates[name], 0.5, method="lower"))
        for name in covariates.keys() & SIZE_NAMES
    }


def _label_bounds(prefix: str, probability: float, interval: tuple[Array, Array]) -> list[tuple[str, Any]]:
    return [
        (f"{prefix}{100 * probability:g}% {side}", bound)
        for side, bound in zip(("low", "high"), interval, strict=True)
    ]
