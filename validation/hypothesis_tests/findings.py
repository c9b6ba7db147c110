"""Diagnostic messages that describe the errors of a set of draws in terms of the model's variables."""

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.validation.hypothesis_tests.distribution_shape import (
    CDF_PROBABILITIES,
    CDF_THRESHOLDS,
    ShapeStatistics,
)
from truecurve.validation.hypothesis_tests.joint import RadialStatistics
from truecurve.validation.hypothesis_tests.statistics import MomentStatistics
from truecurve.validation.scores.scores import ModeAssignments, ScoreGroup, Scores

_MAX_INFORMATIVE_MEAN = (
    2.0  # beyond this mean score, the draws are in a far tail, where their sd is uninformative
)
_GROSS_MEAN, _GROSS_SD_RATIO = 0.5, 1.5  # errors above these are reported even before convergence
_GROSS_CDF = 0.25  # the same threshold for a CDF, in normal scores
_MIN_UNVISITED_MASS = 0.005  # the smallest posterior mass of a tail that is reported as unvisited
_MIN_EXPECTED_DRAWS = 20  # the smallest expected number of draws in such a tail
_MIN_MODE_ENTRIES = 20  # fewer transitions into a mode cannot estimate its mass


def describe_mean_error(group: ScoreGroup, errors: MomentStatistics, index: int) -> str:
    """Describe the error of the quantity's mean, and that of its normal scores if the first does not explain it."""
    name, location, score_error = group.names[index], group.qualifiers[index], errors.mean[index]
    value_error, _ = _compute_standardized_moments(group, index)
    if _explains_score_error(value_error, score_error):
        return f"The mean of {name} is {format_mean_error(value_error)}{location}."
    finding = f"The normal scores of {name}{location} have a mean of {score_error:.2g} instead of 0"
    return (
        f"{finding}; the mean of {name} itself is {format_mean_error(value_error)}."
        if np.isfinite(value_error)
        else f"{finding}."
    )


def describe_sd_error(group: ScoreGroup, errors: MomentStatistics, index: int) -> str:
    """Like `describe_mean_error`, for the sd. Return "" if the mean error is too large to estimate the sd."""
    if (
        abs(errors.mean[index]) > _MAX_INFORMATIVE_MEAN
        and abs(errors.mean[index]) ** 2 > errors.variance[index]
    ):
        return ""
    name, location, score_sd = group.names[index], group.qualifiers[index], np.sqrt(errors.variance[index])
    _, value_variance = _compute_standardized_moments(group, index)
    if _explains_score_error(np.sqrt(value_variance) - 1, score_sd - 1):
        return f"The sd of {name} is {format_sd_error(value_variance)}{location}."
    finding = f"The normal scores of {name}{location} have an sd of {score_sd:.3g} instead of 1"
    return (
        f"{finding}; the sd of {name} itself is {format_sd_error(value_variance)}."
        if np.isfinite(value_variance)
        else f"{finding}."
    )


@np.errstate(all="ignore")
def _compute_standardized_moments(group: ScoreGroup, index: int) -> tuple[float, float]:
    """Return the mean and variance of (draw - posterior mean) / posterior sd, or NaN if that sd is not finite."""
    if not np.isfinite(group.sd[index]):
        return np.nan, np.nan
    standardized = (group.values[index] - group.mean[index]) / group.sd[index]
    return float(standardized.mean()), float(standardized.var(ddof=1))


def _explains_score_error(value_error: float, score_error: float) -> bool:
    """Whether `value_error` has the sign of `score_error`, and at least half its magnitude."""
    return bool(np.isfinite(value_error) and value_error * np.sign(score_error) >= abs(score_error) / 2)


def describe_skewness_error(group: ScoreGroup, errors: MomentStatistics, index: int) -> str:
    if not _is_standardized(errors.mean[index], errors.variance[index]):
        return ""
    skewness = np.mean((group.scores[index] - errors.mean[index]) ** 3) / errors.variance[index] ** 1.5
    return (
        f"The draws of {group.names[index]}{group.qualifiers[index]} are skewed too far to the "
        f"{'right' if skewness > 0 else 'left'}: their normal scores have a skewness of {skewness:.2g}."
    )


def describe_cdf_error(group: ScoreGroup, shapes: ShapeStatistics, index: int) -> str:
    """Describe the largest error of the CDF, as a probability of the nearer tail."""
    worst = int(np.argmax(np.abs(shapes.cdf_z[index])))
    observed, expected, side = shapes.ecdf[index, worst], CDF_PROBABILITIES[worst], "below"
    if observed in (0, 1):
        return ""  # reported by `describe_unvisited_tail`
    if expected > 0.5:
        observed, expected, side = 1 - observed, 1 - expected, "above"
    prefix = f"{observed:.1%} of the draws of {group.names[index]}{group.qualifiers[index]} lie {side}"
    table = _sort_by_value(group, index)
    if table is None:
        return f"{prefix} a quantile that should leave {expected:.1%} there."
    threshold = _format_value(np.interp(CDF_THRESHOLDS[worst], table[1], table[0]), table[0])
    return f"{prefix} {threshold}, where the posterior has {expected:.1%}."


def describe_unvisited_tail(group: ScoreGroup) -> str:
    """Describe the largest tail of any parameter that contains no draw, if many draws were expected in it."""
    flat = group.scores.reshape(len(group.names), -1)
    tail_masses = special.ndtr([flat.min(axis=1), -flat.max(axis=1)])
    tail_index, index = (int(i) for i in np.unravel_index(np.argmax(tail_masses), tail_masses.shape))
    mass = tail_masses[tail_index, index]
    if mass < max(_MIN_UNVISITED_MASS, _MIN_EXPECTED_DRAWS / flat.shape[1]):
        return ""
    name, table = group.names[index], _sort_by_value(group, index)
    if table is None:
        tail = f"{'lowest' if tail_index == 0 else 'highest'} {_format_percent(mass)}"
        return f"The draws of {name} never reach the {tail} of its posterior, given the other unknowns."
    side, value = ("below", table[0][0]) if tail_index == 0 else ("above", table[0][-1])
    limit = _format_value(value, table[0])
    return f"The draws never go {side} {name} = {limit}, where the posterior has {_format_percent(mass)}."


def describe_gross_errors(
    scores: Scores, errors: dict[str, MomentStatistics], shapes: dict[str, ShapeStatistics]
) -> list[str]:
    """Describe the errors that are large enough to report whether or not the chains have converged."""
    messages = []
    for key, group in scores.groups.items():
        means, log_ratios = np.abs(errors[key].mean), np.abs(np.log(errors[key].variance + 1e-300)) / 2
        if means.max() > _GROSS_MEAN:
            messages.append(describe_mean_error(group, errors[key], int(means.argmax())))
        if log_ratios.max() > np.log(_GROSS_SD_RATIO):
            messages.append(describe_sd_error(group, errors[key], int(log_ratios.argmax())))
        if messages:
            break
    if not messages and "joint" in errors and np.abs(errors["joint"].mean).max() > _GROSS_MEAN:
        messages.append(describe_joint_mean_error(scores, errors["joint"]))
    group, shape = scores.groups["parameters"], shapes["parameters"]
    messages.append(describe_unvisited_tail(group))
    index = int(np.argmax(np.abs(shape.ecdf - CDF_PROBABILITIES).max(axis=1)))
    worst = int(np.argmax(np.abs(shape.cdf_z[index])))
    if (
        not any(messages)
        and abs(special.ndtri(shape.ecdf[index, worst]) - CDF_THRESHOLDS[worst]) > _GROSS_CDF
    ):
        messages.append(describe_cdf_error(group, shape, index))
    return [message for message in messages if message]


def describe_poor_mode_mixing(modes: ModeAssignments | None) -> list[str]:
    """Describe the modes, if the chains have too few transitions between them to estimate their masses."""
    if modes is None:
        return []
    entry_counts = np.sum(modes.membership[..., 1:] & ~modes.membership[..., :-1], axis=(1, 2))
    if entry_counts.min() >= _MIN_MODE_ENTRIES:
        return []
    behaviour = (
        f"reach one of them only {entry_counts.min()} time(s)"
        if entry_counts.any()
        else "never cross between them"
    )
    summary = (
        f"The posterior has {len(entry_counts)} modes, and the chains {behaviour}, "
        "so their masses cannot be checked."
    )
    return [
        summary,
        *(describe_mode_mass_error(modes, index) for index in np.argsort(modes.membership.sum(axis=(1, 2)))),
    ]


def describe_mode_mass_error(modes: ModeAssignments, index: int) -> str:
    observed, mode_label = modes.membership[index].mean(), f"mode near {modes.labels[index]}"
    if not observed:
        percent = _format_percent(modes.masses[index])
        return f"The draws never visit the {mode_label}, where the posterior has {percent}."
    return f"The {mode_label} has {observed:.1%} of the draws and {modes.masses[index]:.1%} of the posterior."


def describe_joint_mean_error(scores: Scores, errors: MomentStatistics) -> str:
    distance, direction = np.linalg.norm(errors.mean), _describe_direction(errors.mean, scores)
    return f"Taken together, the means of the normal scores are {distance:.2g} sd off{direction}."


def describe_covariance_error(joint: Array, scores: Scores) -> str:
    eigenvalues, eigenvectors = np.linalg.eigh(np.cov(joint.reshape(len(joint), -1)))
    worst = int(np.argmax(np.abs(np.log(np.maximum(eigenvalues, 1e-300)))))
    direction = _describe_direction(eigenvectors[:, worst], scores)
    finding = (
        f"In the worst direction{direction}, the sd of the normal scores is "
        f"{format_sd_error(eigenvalues[worst])}."
    )
    if scores.loadings is None or len(scores.loadings) != len(joint):
        return finding
    group, exact = scores.groups["parameters"], scores.loadings @ scores.loadings.T
    sampled = np.corrcoef(group.scores[: len(exact)].reshape(len(exact), -1))
    i, j = np.unravel_index(np.argmax(np.abs(sampled - exact)), exact.shape)
    if abs(sampled[i, j] - exact[i, j]) > 0.15:
        pair = f"{group.names[i]} and {group.names[j]}"
        finding += (
            f" The correlation of the normal scores of {pair} is {sampled[i, j]:.2f}, not {exact[i, j]:.2f}."
        )
    return finding


def describe_variance_error(errors: MomentStatistics) -> str:
    """Describe the mean variance over all directions. Return "" if errors of the means explain the rejection."""
    variance = errors.variance.mean()
    if np.mean(errors.mean**2) > abs(variance - 1):
        return ""
    return f"On average over all directions, the sd of the normal scores is {format_sd_error(variance)}."


def describe_joint_skewness_error(errors: MomentStatistics) -> str:
    if not all(map(_is_standardized, errors.mean, errors.variance, strict=True)):
        return ""
    return "Taken together, the draws are skewed: their third moments are wrong."


def describe_tail_error(radial: RadialStatistics, qualifier: str) -> str:
    if not _is_standardized(0, radial.variance):
        return ""
    is_heavy = radial.kurtosis_z > 0
    finding = f"The tails are too {'heavy' if is_heavy else 'light'}{qualifier}"
    is_informative = radial.tail_fraction > 0.0015 if is_heavy else radial.tail_fraction < 0.0005
    return (
        f"{finding}: {radial.tail_fraction:.2%} of the draws lie where 0.10% should."
        if is_informative
        else f"{finding}."
    )


def format_mean_error(mean: float) -> str:
    return f"{abs(mean):.{2 if abs(mean) < 99 else 4}g} sd too {'high' if mean > 0 else 'low'}"


def format_sd_error(variance: float) -> str:
    sd_ratio = np.sqrt(max(variance, 0.0))
    if not 0.1 < sd_ratio < 2:
        return f"{sd_ratio:.3g} times what it should be"
    return f"{100 * abs(sd_ratio - 1):.2g}% too {'large' if sd_ratio > 1 else 'small'}"


def _is_standardized(mean: float, variance: float) -> bool:
    """Whether `mean` ≈ 0 and `variance` ≈ 1. Otherwise, errors in higher moments do not imply a wrong shape."""
    return abs(mean) < 0.15 and 0.85 < variance < 1.2


def _describe_direction(vector: Array, scores: Scores) -> str:
    """Name the parameter that is most correlated with the direction `vector` of the joint scores."""
    group, unit = scores.groups["parameters"], vector / (np.linalg.norm(vector) or 1.0)
    if scores.loadings is not None:
        correlations = np.abs(scores.loadings @ unit)
    else:
        assert scores.joint is not None
        projection = np.tensordot(unit, scores.joint, 1).ravel()
        flat = group.scores.reshape(len(group.names), -1)
        correlations = np.abs(flat @ (projection - projection.mean())) / (
            flat.std(axis=1) * projection.std() * len(projection) + 1e-300
        )
    name = group.names[int(np.argmax(correlations))]
    return f" (most like {name})" if correlations.max() > 0.3 else " (a combination of the parameters)"


def _sort_by_value(group: ScoreGroup, index: int) -> tuple[Array, Array] | None:
    """Return a quantity's sorted values and their scores, or None if the scores also depend on other parameters."""
    values = group.values[index].ravel()
    order = np.argsort(values)
    scores = group.scores[index].ravel()[order]
    return (values[order], scores) if (np.diff(scores) > -1e-6).all() else None


def _format_value(value: float, sorted_values: Array) -> str:
    """Format `value` with enough significant digits to resolve the range of `sorted_values`."""
    width = sorted_values[-1] - sorted_values[0]
    return f"{value:.{min(3 + int(np.log10(1 + abs(value) / (width or np.inf))), 17)}g}"


def _format_percent(fraction: float) -> str:
    return f"{100 * fraction:.2g}%" if fraction < 0.99 else "99% or more"
