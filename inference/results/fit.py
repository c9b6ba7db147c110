"""The base classes of all fits and of those with a posterior distribution."""

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from truecurve.common.arrays import Array, make_read_only
from truecurve.common.report import Printable, Report, build_data_frame
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.results.covariance import (
    compute_parameter_correlation,
    compute_parameter_covariance,
    compute_weight_moments,
)
from truecurve.inference.results.goodness_of_fit import GoodnessOfFit, compute_goodness_of_fit
from truecurve.inference.results.identifiability import check_identifiability
from truecurve.inference.results.inversion import Inversion, invert_readings
from truecurve.inference.results.noise_sd import compute_noise_sd
from truecurve.inference.results.parameters import summarize_derived, summarize_parameters
from truecurve.inference.results.printing import (
    describe_noise_range,
    format_parameter_table,
    get_noise_level_label,
    hide_internal_names,
    is_internal,
    list_table_notes,
)
from truecurve.inference.results.readout import Integral, Prediction, Readout, build_prediction, build_readout
from truecurve.inference.results.residuals import Residuals, check_residuals
from truecurve.inference.results.terms import FittedTerm
from truecurve.models.bound import BoundModel
from truecurve.models.data.labels import check_same_labels
from truecurve.models.likelihoods.distributions import GAUSSIAN

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Printable):
    """A curve fitted to data. It is immutable."""

    posterior: PosteriorDistribution

    @property
    def model(self) -> BoundModel:
        """The model with this fit's range, knots and scales frozen."""
        return self.posterior.model

    @property
    def rows(self) -> int:
        """The number of rows fitted."""
        return self.posterior.data.reduction.row_count

    @property
    def omitted_row_count(self) -> int:
        """The number of rows left out, by a mask on x, t or sigma, or by sigma=inf. `rows` excludes them."""
        return self.posterior.data.omitted_count

    @property
    def labels(self) -> tuple[str, ...]:
        """The name of each weight."""
        return self.model.design.labels

    @property
    def weights(self) -> Array:
        """The estimate, or the posterior mean, in the user's own units and basis."""
        return self.posterior.w.mean

    @property
    def alpha(self) -> float | None:
        """α as given or estimated, or its posterior geometric mean. None if the default prior has no α."""
        return self.posterior.compute_geometric_mean("alpha") if self.model.weight_prior.has_alpha else None

    @property
    def beta(self) -> float:
        """β as given or estimated, or its posterior geometric mean."""
        return self.posterior.compute_geometric_mean("beta")

    @property
    def noise_variance(self) -> float:
        """The mean of 1/β."""
        return float(self.posterior.mixture_weights @ (1 / self.posterior.values["beta"]))

    @cached_property
    def residuals(self) -> Residuals:
        """Residual diagnostics of the model: `.findings` and `.plot()`."""
        return check_residuals(self.posterior)

    @property
    def r_squared(self) -> float:
        """The fraction of the variance of t that the fitted curve explains, weighted by any error bars."""
        return self._goodness_of_fit.r_squared

    @property
    def reduced_chi_squared(self) -> float | None:
        """Σ(residual / sigma)² per degree of freedom. None without error bars, or with no degree of freedom."""
        return self._goodness_of_fit.reduced_chi_squared

    @cached_property
    def _goodness_of_fit(self) -> GoodnessOfFit:
        return compute_goodness_of_fit(self.posterior)

    @limit_blas_threads
    def summary(self, probability: float = 0.95) -> "pd.DataFrame":
        """A row for each parameter, by name: its `estimate`, `sd`, and interval from `low` to `high`.

        The last rows are the nonlinear terms' derived quantities, such as a peak's `area` and `fwhm`.
        A posterior's estimate is its median. With nonlinear terms, its `sd` is half the width of the central 68.3%
        interval, since heavy tails can dominate the second moment.
        Least squares gives standard errors and confidence intervals, and a MAP estimate neither.
        `.attrs` holds `r_squared` and `reduced_chi_squared`.
        """
        table = summarize_parameters(self.posterior, probability)
        table.attrs = {"r_squared": self.r_squared, "reduced_chi_squared": self.reduced_chi_squared}
        return table

    @limit_blas_threads
    def derived(self, function: Callable[..., Any], probability: float = 0.95) -> "pd.DataFrame":
        """A row in the format of `summary`, for a function of the parameters that its arguments name.

        For example `lambda lifetime: lifetime * np.log(2)`. In a name, an underscore replaces any non-word
        character, as in `x_2` for "x^2". After least squares the interval uses the delta method. A posterior's `sd` is
        half the width of the central 68.3% interval.
        """
        return summarize_derived(self.posterior, function, probability)

    @limit_blas_threads
    def parameter_covariance(self) -> "pd.DataFrame":
        """The covariance of each of the model's parameters that has an `sd` in `summary`, by name, with those sds.

        It omits derived quantities, such as a peak's `area`, which would make it singular.
        For a posterior with nonlinear terms, the correlations are those of the parameters' normal scores.
        """
        return compute_parameter_covariance(self.posterior)

    @limit_blas_threads
    def parameter_correlation(self) -> "pd.DataFrame":
        """`parameter_covariance` divided by sdᵢ sdⱼ. The row and column of a fixed parameter are NaN."""
        return compute_parameter_correlation(self.posterior)

    def predict(self, x: Any, *, sigma: Any = None, exposure: Any = None, trials: Any = None) -> Prediction:
        """m(x) and s²(x) = 1/β + φ(x)ᵀSφ(x).

        After a fit with error bars, `sigma` gives those of the new points. The default is the root mean
        square of the data's. After a fit to counts, `exposure` or `trials` gives those of the new points, by default 1.
        """
        check_same_labels(x=x, sigma=sigma, exposure=exposure, trials=trials)
        return build_prediction(self.posterior, self._parse_x(x), sigma, exposure=exposure, trials=trials)

    def derivative(self, x: Any) -> Readout:
        """The slope of the curve, per unit of x, or per day where x holds dates or durations."""
        self._check_single_column("A derivative")
        unit = "unit of " + self.model.axis.names[0] if self.model.axis.kind == "numbers" else "day"
        return build_readout(
            Readout, self.posterior, f"Slope of {self._t_name}, per {unit}", "slope", self._parse_x(x)
        )

    def integral(self, low: Any, high: Any) -> Integral:
        """The area under the curve from each `low` to each `high`. Dates and durations count in days."""
        self._check_single_column("An integral")
        check_same_labels(low=low, high=high)
        limits = np.column_stack(np.broadcast_arrays(self._parse_x(low), self._parse_x(high)))
        suffix = "" if self.model.axis.kind == "numbers" else ", over days"
        return build_readout(Integral, self.posterior, f"Integral of {self._t_name}{suffix}", "area", limits)

    def noise_sd(self, x: Any, *, sigma: Any = None) -> Readout:
        """The noise sd at each x, with `.interval()` and `.plot()`. `sigma` is as in `predict`."""
        return compute_noise_sd(self.posterior, self._parse_x(x), sigma)

    def term(self, index: int) -> FittedTerm:
        """The term at `index` (from 0) of a sum of bases, with its own read-outs. Term 0 has the intercept."""
        return FittedTerm.from_fit(self, index)

    def outlier_weights(self, x: Any = None, t: Any = None, *, sigma: Any = None) -> Array:
        """Under Student-t noise, each row's posterior mean of (ν + 1) / (ν + r²). Near 0 marks an outlier.

        There is one weight per input row, and it is NaN for a row that was left out.
        A sampled fit of more than 10,000 rows stores only a subset, so pass the rows as `x` and `t`.
        """
        if (distribution := self.model.noise.distribution) == GAUSSIAN:
            raise ValueError(
                f"Outlier weights need noise=StudentT(); this fit has {self.model.noise.describe()} noise."
            )
        posterior = self.posterior.compressed
        rows = posterior.data.resolve_rows(x, t, sigma)
        weights = np.empty(len(rows))
        for block in posterior.list_chunks(len(rows)):
            mixture = posterior.compute_predictive(rows.x.values[block], rows.noise_scale[block])
            weights[block] = (
                distribution.compute_irls_weights(
                    (rows.t[block, None] - mixture.means) ** 2 / mixture.variances
                )
                @ mixture.weights
            )
        return rows.align_with_input(weights)

    def plot(
        self,
        x: Any = None,
        *,
        ax: Any = None,
        probability: float | None = 0.95,
        label: str | None = None,
        color: Any = None,
    ) -> Any:
        """Draw the data, m(x) and its bands, and return the axes.

        `x` extends the curve to other points. `probability=None` draws ±1 sd, as the textbook does.
        `label` and `color` distinguish fits on the same axes. Data already plotted are not drawn again.
        """
        from truecurve.inference.plotting.figures import plot_fit

        return plot_fit(self.posterior, self._title, x, ax, probability, label, color)

    @limit_blas_threads
    def plot_pairs(self, parameters: Sequence[str] | None = None) -> Any:
        """Draw a corner plot of up to 16 `parameters`, named as in `summary`, and return the figure.

        The default is every parameter that is not fixed. Each pair has its 68% and 95% regions: those of highest
        posterior density or, after least squares, joint confidence ellipses. A MAP estimate has neither.
        """
        from truecurve.inference.plotting.pairs import plot_pairs

        return plot_pairs(self.posterior, self._title, parameters)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NetCDF file that `truecurve.load` and ArviZ open."""
        from truecurve.inference.results.saving import write_fit

        data = self.posterior.data
        state = {"data": data, "probes": data.probe_columns, "weights": self.weights}
        write_fit(path, state | self._get_state(), self._get_arviz_groups())

    def build_report(self) -> Report:
        axis, lines = self.model.axis, [hide_internal_names(line) for line in self._build_summary_lines()]
        title = f"{self._title}: {self._t_name} against {', '.join(axis.names)}, {self.model.basis}"
        if knots := self.model.describe_knots():
            lines.append(f"Knots: {knots}")
        if equations := self.model.predictor.describe_terms():
            lines = [*equations, *lines, self._goodness_of_fit.describe()]
            table = self.summary().dropna(axis="columns", how="all").reset_index()
            table = table.rename(columns={"low": "95% low", "high": "95% high"})
        else:
            table = build_data_frame([("weight", self.labels), *self._get_weight_columns()])
        lines += [*describe_noise_range(self.posterior), *list_table_notes(self.model)]
        table = format_parameter_table(table, self.posterior)
        title += f", {self.rows:,} rows"
        if self.omitted_row_count:
            title += f" ({self.omitted_row_count:,} more left out)"
        return Report(title, tuple(lines), table, tuple(self._collect_notes()))

    @property
    @abstractmethod
    def _title(self) -> str:
        """The name of the fitting method."""

    @abstractmethod
    def _get_state(self) -> dict[str, Any]:
        """The "kind" of the fit, and the state to save in addition to the data."""

    @abstractmethod
    def _get_weight_columns(self) -> list[tuple[str, Any]]: ...

    def _get_arviz_groups(self) -> dict[str, Any]:
        return {}

    def _build_summary_lines(self) -> list[str]:
        lines = [f"Prior: {self.model.weight_prior.description}", f"Noise: {self.model.describe_noise()}"]
        names = [name for name in self.model.free_parameters if not is_internal(self.model, name)]
        # With nonlinear terms, the table lists these parameters.
        inferred = [] if self.model.predictor.describe_terms() else list(map(self._format_inferred, names))
        return [*lines, "Inferred: " + ", ".join(inferred)] if inferred else lines

    def _format_inferred(self, name: str) -> str:
        if name == "beta":
            return f"{get_noise_level_label(self.model)} = {self.beta**-0.5:.4g} (beta = {self.beta:.4g})"
        if name == "base_share":
            fraction = self.model.noise.report_free_parameters(self.posterior.values)["correlated_share"]
            return f"correlated_share = {self.posterior.mixture_weights @ fraction:.4g}"
        return (
            f"{name} = "
            f"{self.alpha if name == 'alpha' else self.posterior.mixture_weights @ self.posterior.values[name]:.4g}"
        )

    def _collect_notes(self) -> list[str]:
        return []

    @property
    def _t_name(self) -> str:
        return self.posterior.data.sample_rows.t_name

    def _parse_x(self, x: Any) -> Array:
        return make_read_only(self.model.axis.parse_x(x).copy())

    def _check_single_column(self, action: str) -> None:
        if self.model.axis.column_count > 1:
            raise ValueError(f"{action} needs one column of x; this fit has {self.model.axis.column_count}.")


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Fit):
    """A fit that holds the posterior distribution of the curve."""

    @cached_property
    def _weight_moments(self) -> Moments:
        return compute_weight_moments(self.posterior)

    @property
    def weights(self) -> Array:
        """The posterior mean, in the user's own units and basis.

        With nonlinear terms, heavy tails can dominate the moments. Then this is the median, and `weight_sd` and
        `covariance` are as in `parameter_covariance`.
        """
        return self._weight_moments.mean

    @cached_property
    def covariance(self) -> Array:
        """The covariance of the weights. `parameter_covariance` includes the other parameters."""
        return make_read_only(self.weight_root @ self.weight_root.T)

    @property
    def weight_root(self) -> Array:
        """A matrix L with LLᵀ the covariance. It represents low-variance directions more accurately."""
        return self._weight_moments.root

    @property
    def weight_sd(self) -> Array:
        """Each weight's posterior sd."""
        return self._weight_moments.sd

    def invert(
        self,
        readings: Any,
        *,
        sigma: Any = None,
        exposure: Any = None,
        trials: Any = None,
        probability: float = 0.95,
        within: Any = None,
    ) -> Inversion:
        """Inverse prediction: estimate x from replicate `readings` of t at one unknown x.

        The search covers the data's range, or `within=(low, high)`. After a fit with error bars,
        `sigma` gives those of the readings, and after a fit to counts, so does `exposure` or `trials`.
        """
        self._check_single_column("Inverse prediction")
        check_same_labels(readings=readings, sigma=sigma)
        return invert_readings(
            self.posterior, readings, sigma, probability, within, exposure=exposure, trials=trials
        )

    def _get_weight_columns(self) -> list[tuple[str, Any]]:
        return [("mean", self.weights), ("sd", self.weight_sd)]

    def _collect_notes(self) -> list[str]:
        return [*check_identifiability(self.posterior), *self.residuals.notes]
