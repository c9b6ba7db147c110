"""Residual diagnostics, which check the model against the data. A Verdict checks only the sampler."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truecurve.common.arrays import Array, compute_weighted_quantiles, create_jitter_generator
from truecurve.common.report import ModelWarning, Printable, Report, emit_warning
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.results import residual_tests
from truecurve.inference.results.likelihood_advice import describe_small_counts, suggest_curve_noise
from truecurve.models.bound import BoundModel
from truecurve.models.data.reduction import EXACT_FIT_TOLERANCE
from truecurve.models.data.rows import Rows
from truecurve.models.data.sample import RowSample, concatenate_samples
from truecurve.models.likelihoods.distributions import GAUSSIAN
from truecurve.models.likelihoods.varying import RoundedVarying
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.summary import DataSummary


@dataclass(frozen=True, eq=False, repr=False)
class Residuals(Printable):
    """Residuals as normal `scores`, in order of `position`: x, or the fitted value if x has several columns.

    `findings` maps each kind of misfit found ("trend", "spread", "outliers", "serial", "level", "counts") to a
    message. The false-positive rate for data drawn from the model is below 5%.
    """

    data: DataSummary
    position: Array
    scores: Array
    findings: dict[str, str]

    @property
    def notes(self) -> tuple[str, ...]:
        """The findings, as they appear under a fit or a verdict."""
        return tuple(f"Model check: {finding}" for finding in self.findings.values())

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the scores along x, and return the axes."""
        from truecurve.inference.plotting.figures import plot_residuals

        return plot_residuals(
            self.data.model.design.domain, self.position, self.scores, list(self.findings), ax
        )

    def warn(self) -> None:
        if self.findings:
            emit_warning(
                "The residuals contradict the model. " + " ".join(self.findings.values()), ModelWarning
            )

    def build_report(self) -> Report:
        title = (
            "The residuals contradict the model."
            if self.findings
            else "The residuals do not contradict the model."
        )
        return Report(
            f"{title} ({len(self.scores):,} of {self.data.reduction.row_count:,} rows checked)",
            tuple(self.findings.values()),
        )


def check_residuals(posterior: PosteriorDistribution) -> Residuals:
    """Studentize the residuals, r / (σ√(1 - h)) with h the leverage, and test them.

    The outlier test covers every row. The other tests use the stored sample.
    """
    data, distribution = posterior.data, posterior.model.noise.distribution
    if data.full_rows is not None and not posterior.model.noise.is_independent:
        data = replace(data, sample=RowSample(data.full_rows, np.arange(len(data.full_rows))))
    checked, in_sample, input_indices = data.sample, slice(len(data.sample)), data.sample.input_indices
    if not data.is_complete:
        candidates = data.outlier_candidates
        candidates = candidates[~np.isin(candidates.row_indices, checked.row_indices, assume_unique=True)]
        checked = concatenate_samples([checked, candidates])
        input_indices = np.concatenate([input_indices, candidates.input_indices])
    rows = checked.rows
    curve, curve_sd = posterior.compute_row_moments(rows.x.values)
    position = rows.x.values if rows.x.values.ndim == 1 else curve
    order = np.argsort(position[in_sample], kind="stable")
    tolerance = max(EXACT_FIT_TOLERANCE * np.abs(rows.t).max(), np.sqrt(posterior.model.level.variance_floor))
    if np.abs(posterior.model.noise.get_observed_curve(rows) - curve).max() <= tolerance or np.isinf(
        posterior.values["beta"][0]
    ):
        return Residuals(data, position[order], np.zeros(len(order)), {})
    standardized, leverage = _standardize_residuals(posterior, rows, curve, curve_sd)
    if distribution == GAUSSIAN:
        scores = standardized / np.sqrt(np.maximum(1 - leverage, 0.1))
    else:
        standardized = scores = distribution.to_normal_scores(standardized)
    # The residuals' degrees of freedom. A MAP estimate has no leverages.
    dof = len(order) - (leverage[in_sample].sum() or posterior.model.design.size)
    findings = dict(residual_tests.check_noise_level(data, standardized[in_sample]))
    if distribution != GAUSSIAN:
        findings |= residual_tests.check_resolution(
            data, posterior.compute_rms_noise(rows.x.values, rows.noise_scale)
        )
    if len(order) >= residual_tests.MIN_TEST_ROWS and dof > 3:
        curve_advice = suggest_curve_noise(data.model, rows.t, curve)
        findings |= residual_tests.check_outliers(data, input_indices, position, scores, dof)
        findings = (
            dict(
                residual_tests.check_trend_and_spread(
                    data.model, position[order], scores[order], dof, curve_advice
                )
            )
            | findings
        )
        findings |= residual_tests.check_autocorrelation(
            data.model, *_build_series(data, position[in_sample], scores[in_sample], order)
        )
        if finding := describe_small_counts(data.model, rows.t, curve):
            findings = {"counts": finding} | findings
    return Residuals(data, position[order], scores[order], findings)


def _standardize_residuals(
    posterior: PosteriorDistribution, rows: Rows, curve: Array, curve_sd: Array
) -> tuple[Array, Array]:
    """The standardized residuals and the leverages. Correlated rows are whitened at typical parameter values."""
    noise, x = posterior.model.noise, rows.x.values
    if noise.graph_family:
        return _compute_quantile_residuals(posterior, rows), np.zeros(len(rows))
    if noise.is_independent:
        sd = posterior.compute_rms_noise(x, rows.noise_scale)
        residuals = rows.t - curve + _draw_rounding_errors(posterior.model, len(rows))
        return residuals / sd, np.minimum((curve_sd / sd) ** 2, 1)
    typical = _compute_typical_values(posterior, ("beta", *noise.parameters))
    design = posterior.model.design
    columns = (
        np.column_stack([rows.t - curve, design.compute_columns(x) @ posterior.c.root])
        / rows.noise_scale[:, None]
    )
    whitened = noise.build_covariance(rows).whiten(columns, typical)
    return whitened[:, 0], np.minimum(np.sum(whitened[:, 1:] ** 2, axis=1), 1)


@np.errstate(divide="ignore")
def _compute_quantile_residuals(posterior: PosteriorDistribution, rows: Rows) -> Array:
    """At the mean curve and the median parameters. They are randomized for counts."""
    likelihood, weights = posterior.model.noise.bind_rows(rows), posterior.mixture_weights
    curve = posterior.compute_row_moments(likelihood.x)[0].clip(*posterior.link.curve_range)
    names = "beta", *posterior.model.noise.parameters
    medians = {
        name: compute_weighted_quantiles(posterior.values[name], weights, np.array(0.5)) for name in names
    }
    return likelihood.compute_normal_scores(posterior.link.apply(curve), medians)


def _compute_typical_values(posterior: PosteriorDistribution, names: tuple[str, ...]) -> ParameterValues:
    """Geometric means over the central fifth of the least determined parameter.

    The means over the whole posterior can lie off a curved ridge, where the noise fits the rows badly.
    """
    logs = np.log([posterior.values[name] for name in names])
    widest = logs[
        np.argmax((logs - (logs @ posterior.mixture_weights)[:, None]) ** 2 @ posterior.mixture_weights)
    ]
    order = np.argsort(widest)
    first, last = np.searchsorted(np.cumsum(posterior.mixture_weights[order]), [0.4, 0.6])
    central = order[first : last + 1]
    means = np.exp(np.average(logs[:, central], axis=1, weights=posterior.mixture_weights[central]))
    return dict(zip(names, means[:, None], strict=True))


def _draw_rounding_errors(model: BoundModel, row_count: int) -> Array | float:
    """Seeded uniform errors with the rounding sd that the noise includes, so that ties do not look too regular."""
    if not isinstance(model.noise, RoundedVarying):
        return 0.0
    half_step = model.noise.min_sd * np.sqrt(3)
    return np.asarray(create_jitter_generator().uniform(-half_step, half_step, row_count))


def _build_series(data: DataSummary, position: Array, scores: Array, order: Array) -> tuple[Array, Array]:
    """The series to test, and a mask of adjacent pairs. A sample of a long sorted series has isolated pairs."""
    if data.model.axis.column_count > 1 or (
        not data.is_complete and np.mean(np.abs(np.diff(order)) == 1) > 0.9
    ):
        return scores, np.diff(data.sample.row_indices) == 1
    series = _merge_ties(position[order], scores[order])
    return series, np.ones(len(series) - 1, bool)


def _merge_ties(position: Array, scores: Array) -> Array:
    """One score per distinct x, since the order of tied rows is arbitrary."""
    starts = np.flatnonzero(np.diff(position, prepend=-np.inf))
    return np.asarray(np.add.reduceat(scores, starts) / np.sqrt(np.diff(starts, append=len(scores))))
