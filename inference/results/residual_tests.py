"""Tests of standardized residuals. Each yields (kind of misfit, message with a suggested fix)."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.models.bound import BoundModel
from truecurve.models.likelihoods.resolution import estimate_resolution
from truecurve.models.summary import DataSummary

type Findings = Iterator[tuple[str, str]]

SIGNIFICANCE = 0.006  # for each of the five kinds of finding
MIN_TEST_ROWS = 8
# Minimum effect sizes: with many rows, a significant misfit may not affect any interval noticeably.
_MIN_LEVEL_RATIO, _MIN_SPREAD_RATIO, _MIN_CORRELATION = 1.05, 1.15, 0.05
_MIN_SCALE_STEPS = 0.1  # in units of the resolution of t
_NEIGHBOURS = 2  # on each side of an outlier candidate
_MIN_NEIGHBOUR_SCORE = 2.0  # robust sds; a median neighbour beyond this indicates a trend, not an outlier


def check_noise_level(data: DataSummary, residuals: Array) -> Findings:
    """χ² test of a fixed noise level: Σr²/σ² lies between χ² with N - K and with N degrees of freedom."""
    model = data.model
    is_estimated = model.noise.has_level and not model.has_priors
    if is_estimated or {"beta", "scatter", "dispersion", "cv"} & model.free_parameters.keys():
        return
    chi_squared, count = float(residuals @ residuals), len(residuals)
    dof = count * (1 - model.design.size / data.reduction.row_count)
    is_too_large = special.chdtrc(count, chi_squared) < SIGNIFICANCE / 2
    if not is_too_large and not (dof >= 1 and special.chdtr(dof, chi_squared) < SIGNIFICANCE / 2):
        return
    ratio = np.sqrt(chi_squared / (count if is_too_large else dof))
    if model.noise.is_discrete:
        if is_too_large and ratio > _MIN_LEVEL_RATIO:
            yield (
                "level",
                f"Overdispersion: the residuals are {ratio:.3g} times as wide as the likelihood allows, "
                f"so intervals are too narrow. {model.noise.misfit_advice}",
            )
        return
    if model.noise.needs_linearization:
        advice = model.noise.misfit_advice[0].lower() + model.noise.misfit_advice[1:-1]
    elif model.noise.has_level:
        advice = f"leave {'beta' if model.stated.noise_sd is None else 'noise_sd'} out to infer it"
    elif "scatter" in model.noise.parameters:
        advice = "leave Scatter's sd out to infer it"
    else:
        advice = "set relative_sigma=True to scale the error bars"
        if is_too_large and model.stated.noise is None and model.noise.is_independent:
            advice += ", or noise=Scatter() to add to them"
    if not 1 / _MIN_LEVEL_RATIO < ratio < _MIN_LEVEL_RATIO:
        yield "level", f"Noise level: the residuals are {ratio:.3g} times the stated noise; {advice}."


def check_resolution(data: DataSummary, scales: Array) -> Findings:
    """Report if a user's prior has let the `scales` of heavy-tailed noise collapse onto ties in rounded t."""
    model = data.model
    if "beta" not in model.free_parameters or model.stated.user_level is None:
        return
    resolution = estimate_resolution(data.sample_rows.t)
    if (scale := np.median(scales)) < _MIN_SCALE_STEPS * resolution:
        name = "beta" if model.stated.noise_sd is None else "noise_sd"
        yield (
            "level",
            f"Noise level: t is rounded to steps of {resolution:.4g}, but the noise scale is {scale:.3g}, so "
            f"intervals are too narrow. Leave {name} out: the default prior allows for the rounding.",
        )


def check_outliers(
    data: DataSummary, row_indices: Array, position: Array, scores: Array, dof: float
) -> Findings:
    """Test each externally studentized residual by Student's t, with Bonferroni's correction.

    If the neighbours of the largest deviate in the same direction, report a trend instead of outliers.
    """
    count = len(data.sample)
    squares = scores**2 / np.mean(scores[:count] ** 2)
    loo_variances = np.where(np.arange(len(scores)) < count, (count - squares) / (count - 1), 1.0)
    limit = special.stdtrit(dof - 1, SIGNIFICANCE / (2 * data.reduction.row_count))
    is_outlier = (squares > limit**2 * loo_variances) & (np.abs(scores) > 2)
    if not is_outlier.any():
        return
    worst, axis = int(np.argmax(np.abs(scores))), data.model.axis
    location = (
        f"{axis.names[0]} = {axis.format_value(position[worst])}"
        if axis.column_count == 1
        else f"a fitted {position[worst]:.4g}"
    )
    if axis.column_count == 1 and _is_feature(position, scores, worst):
        yield (
            "trend",
            f"Trend: the curve misses a feature near {location}, where neighbouring points deviate together. "
            + _suggest_basis(data.model),
        )
        return
    if row_indices[worst] >= 0:
        location += f" (row {row_indices[worst]}, counting from 0)"
    total = f"{is_outlier.sum()}" if data.is_complete else f"at least {is_outlier.sum()}"
    advice = _suggest_noise_model(
        data.model, "StudentT", "Check them, or lower its dof.", "Check them, or use"
    )
    yield "outliers", f"Outliers: {total} point(s) lie far from the curve, the worst at {location}. {advice}"


def check_trend_and_spread(
    model: BoundModel, position: Array, scores: Array, dof: float, curve_advice: str = ""
) -> Findings:
    """One-way ANOVA over bins of `position`: of `scores` for a trend, and of √|scores| for unequal variance."""
    count = len(scores)
    p_value = min(_run_anova(position, scores, bins, count) for bins in (4, min(count // 4, 16)))
    if p_value < SIGNIFICANCE / 2:
        yield (
            "trend",
            f"Trend: the residuals run above and below the curve in stretches. {_suggest_basis(model)}",
        )
    magnitudes = np.sqrt(np.abs(scores))  # nearly normal, and robust to one outlier
    p_value = min(_run_anova(position, magnitudes, bins, dof) for bins in (2, min(count // 4, 6)))
    if p_value < SIGNIFICANCE / 2:
        starts, lengths = _split_bins(position, min(count // 4, 6))
        rms = np.sqrt(np.add.reduceat(scores**2, starts) / lengths)
        if (ratio := rms.max() / max(rms.min(), 1e-12)) > _MIN_SPREAD_RATIO:
            advice = (
                _suggest_noise_model(model, "Varying", "Give it more cosines.")
                if model.axis.column_count == 1
                else "Give sigma, or transform t."
            )
            if curve_advice:
                advice = f"{curve_advice} Otherwise, {advice[0].lower()}{advice[1:]}"
            yield (
                "spread",
                f"Uneven spread: the residuals are {ratio:.2g} times as wide in one region as in another, so "
                f"intervals are too narrow there. {advice}",
            )


def check_autocorrelation(model: BoundModel, scores: Array, is_adjacent: Array) -> Findings:
    """Test the lag-1 autocorrelation of `scores`, over the pairs that `is_adjacent` selects."""
    products = (scores[:-1] * scores[1:])[is_adjacent]
    if len(products) < MIN_TEST_ROWS - 1 or not scores.any():
        return
    correlation = products.mean() / np.mean(scores**2)
    if correlation > _MIN_CORRELATION and special.ndtr(-correlation * np.sqrt(len(products))) < SIGNIFICANCE:
        fallback = f"They are smoother than it allows. {_suggest_basis(model)}"
        advice = (
            _suggest_noise_model(model, "Correlated", fallback)
            if model.axis.column_count == 1
            else "Give their covariance as a 2-D sigma."
        )
        yield (
            "serial",
            f"Serial correlation: neighbouring residuals correlate at {correlation:.2f}, so the rows are not "
            f"independent and intervals, forecasts above all, are too narrow. {advice}",
        )


def _suggest_noise_model(model: BoundModel, class_name: str, fallback: str, prefix: str = "Use") -> str:
    """Suggest the noise model `class_name`, or `fallback` if the model already uses it."""
    current = model.stated.noise
    if model.noise.misfit_advice:
        return _suggest_basis(model) if class_name == "Correlated" else model.noise.misfit_advice
    if type(current).__name__ == class_name:
        return f"The noise is {class_name} already. {fallback}"
    replaced = [] if current is None else [f"{type(current).__name__}()"]
    if model.noise.has_sigma and (class_name != "StudentT" or not model.noise.is_independent):
        replaced.append("sigma")
    suffix = f" in place of {' and '.join(replaced)}, if this misfit matters more" if replaced else ""
    return f"{prefix} noise={class_name}(){suffix}."


def _suggest_basis(model: BoundModel) -> str:
    if model.axis.column_count > 1:
        return "Give x more columns, such as squares or products."
    if any(label.startswith("bend ") for label in model.design.labels):
        return "Give Spline(knots=...) more knots, or a list of them; or add Fourier(...) for a season."
    return "Use a more flexible basis, such as Spline()."


def _is_feature(position: Array, scores: Array, worst: int) -> bool:
    order = np.argsort(position, kind="stable")
    rank = int(np.flatnonzero(order == worst)[0])
    neighbours = np.concatenate(
        [order[max(rank - _NEIGHBOURS, 0) : rank], order[rank + 1 : rank + 1 + _NEIGHBOURS]]
    )
    robust_sd = np.median(np.abs(scores - np.median(scores))) / special.ndtri(0.75)
    return bool(np.median(scores[neighbours]) * np.sign(scores[worst]) > _MIN_NEIGHBOUR_SCORE * robust_sd)


def _run_anova(position: Array, values: Array, bins: int, dof: float) -> float:
    """The p-value of the between-bin fraction of variance, treating `values` as `dof` independent values."""
    starts, sizes = _split_bins(position, bins)
    centered = values - values.sum() / len(values)
    if not 2 <= len(starts) < dof or not (total := centered @ centered):
        return 1.0
    explained = np.add.reduceat(centered, starts) ** 2 @ (1 / sizes) / total
    return float(special.betaincc((len(starts) - 1) / 2, (dof - len(starts)) / 2, min(explained, 1.0)))


def _split_bins(position: Array, bins: int) -> tuple[Array, Array]:
    """The start indices and lengths of nearly equal bins of sorted `position`. Ties share a bin."""
    starts = position.searchsorted(position[np.arange(bins) * len(position) // bins])
    edges = np.array([*dict.fromkeys(starts.tolist()), len(position)])
    return edges[:-1], edges[1:] - edges[:-1]
