"""The hypothesis tests of a verdict, and their weighted Bonferroni correction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.validation.hypothesis_tests import findings
from truecurve.validation.hypothesis_tests.chains import estimate_autocorrelation_times
from truecurve.validation.hypothesis_tests.distribution_shape import ShapeStatistics
from truecurve.validation.hypothesis_tests.joint import JointScoreTests, RadialStatistics
from truecurve.validation.hypothesis_tests.statistics import (
    MomentStatistics,
    adjust_ess,
    compute_binomial_z,
    compute_two_sided_p,
)
from truecurve.validation.scores.scores import ModeAssignments, Scores

# Bonferroni weights: fractions of the significance level. An error in an unknown direction is hardest to detect.
_JOINT_MEANS_WEIGHT, _JOINT_COVARIANCE_WEIGHT, _JOINT_SKEWNESS_WEIGHT = 0.40, 0.26, 0.02
_VARIANCE_WEIGHT, _TAILS_WEIGHT = 0.04, 0.03
_NOISE_WEIGHT, _MODES_WEIGHT = 0.03, 0.005
_MARGINAL_WEIGHTS = {"mean": 0.075, "sd": 0.075, "skewness": 0.015, "CDF": 0.02}  # split among the groups
_GROUP_TITLES = {
    "parameters": "each parameter",
    "curve": "the curve along x",
    "predictive": "the predictive along x",
    "deterministics": "each deterministic",
    "density": "the log density",
}


@dataclass(frozen=True)
class Check:
    """The result of one test. `p` is adjusted for multiple testing, so it is compared with the overall level."""

    name: str
    p: float
    finding: str


@dataclass(frozen=True)
class _RawTest:
    """A test before the multiple-testing adjustment. `weight` is its Bonferroni weight."""

    name: str
    p: float
    weight: float
    describe_failure: Callable[[], str]

    def to_check(self, level: float) -> Check:
        """Adjust the p-value. The finding can cost more than the test, so it is built only on rejection."""
        p = float(np.minimum(self.p / self.weight, 1))
        return Check(self.name, p, "" if p >= level else self.describe_failure())


def run_checks(
    scores: Scores, errors: dict[str, MomentStatistics], shapes: dict[str, ShapeStatistics], level: float
) -> tuple[Check, ...]:
    tests = [
        test for key in scores.groups for test in _run_marginal_tests(scores, key, errors[key], shapes[key])
    ]
    if scores.joint is not None:
        tests += _run_joint_tests(scores.joint, scores, errors["joint"])
    if scores.modes is not None:
        tests.append(_test_mode_masses(scores.modes, scores.reference_error_sd))
    if scores.noise is not None:
        tests.append(_test_predictive_noise(scores.noise))
    return tuple(test.to_check(level) for test in tests)


def get_bonferroni_weight(statistic: str, scores: Scores, group_name: str) -> float:
    """Return the fraction of the level for one quantity's `statistic`: "mean", "sd", "skewness" or "CDF"."""
    return _MARGINAL_WEIGHTS[statistic] / len(scores.groups) / len(scores.groups[group_name].names)


def _run_marginal_tests(
    scores: Scores, group_name: str, errors: MomentStatistics, shapes: ShapeStatistics
) -> Iterator[_RawTest]:
    group = scores.groups[group_name]

    def build_test(statistic: str, p: Array, z: Array, describe: Callable[[int], str]) -> _RawTest:
        worst = int(np.lexsort((-np.abs(z), p))[0])
        name = f"{statistic} of {_GROUP_TITLES.get(group_name, group_name)}"
        return _RawTest(
            name, p[worst], get_bonferroni_weight(statistic, scores, group_name), partial(describe, worst)
        )

    yield build_test(
        "mean", errors.mean_p, errors.mean_z, partial(findings.describe_mean_error, group, errors)
    )
    yield build_test("sd", errors.sd_p, errors.sd_z, partial(findings.describe_sd_error, group, errors))
    yield build_test(
        "skewness", shapes.skew_p, shapes.skew_z, partial(findings.describe_skewness_error, group, errors)
    )
    max_cdf_z = np.abs(shapes.cdf_z).max(axis=1)
    # An error in the mean or sd also shifts the CDF, so report the CDF only if its z is the largest.
    is_informative = max_cdf_z > np.maximum(np.abs(errors.mean_z), np.abs(errors.sd_z))
    yield build_test(
        "CDF",
        shapes.cdf_p,
        max_cdf_z,
        lambda index: findings.describe_cdf_error(group, shapes, index) if is_informative[index] else "",
    )


def _run_joint_tests(joint_scores: Array, scores: Scores, errors: MomentStatistics) -> Iterator[_RawTest]:
    joint = JointScoreTests.from_scores(joint_scores, errors, scores.dependence)
    yield _RawTest(
        "means, jointly",
        joint.compute_means_p(),
        _JOINT_MEANS_WEIGHT,
        partial(findings.describe_joint_mean_error, scores, errors),
    )
    radial = joint.compute_radial_statistics()
    yield _RawTest(
        "overall spread",
        radial.variance_p,
        _VARIANCE_WEIGHT,
        partial(findings.describe_variance_error, errors),
    )
    yield _RawTest(
        "tails", radial.kurtosis_p, _TAILS_WEIGHT, partial(findings.describe_tail_error, radial, "")
    )
    if len(joint_scores) == 1:
        return
    describe = partial(findings.describe_covariance_error, joint_scores, scores)
    yield _RawTest(
        "spreads and correlations", joint.compute_covariance_p(), _JOINT_COVARIANCE_WEIGHT, describe
    )
    yield _RawTest(
        "skewness, jointly",
        joint.compute_skewness_p(),
        _JOINT_SKEWNESS_WEIGHT,
        partial(findings.describe_joint_skewness_error, errors),
    )
    directional = joint.compute_heaviest_tail_statistics()
    describe = partial(findings.describe_tail_error, directional, " in one direction")
    yield _RawTest("tails, in the worst direction", directional.kurtosis_p, _TAILS_WEIGHT, describe)


def _test_mode_masses(modes: ModeAssignments, reference_error_sd: float) -> _RawTest:
    membership = modes.membership.reshape(len(modes.masses), -1)
    observed = membership.mean(axis=1)
    autocorrelation = estimate_autocorrelation_times(membership - observed[:, None])
    z = compute_binomial_z(
        observed, modes.masses, adjust_ess(membership.shape[1] / autocorrelation.time, reference_error_sd)
    )
    p = compute_two_sided_p(z, autocorrelation.dof)
    describe = partial(findings.describe_mode_mass_error, modes, int(p.argmin()))
    return _RawTest("share of each mode", p.min(), _MODES_WEIGHT / len(p), describe)


def _test_predictive_noise(noise: Array) -> _RawTest:
    radial, mean = RadialStatistics.from_squared_radii(noise**2, 1, independent=True), noise.mean()
    if radial.variance < 1e-6:
        variance_finding = "The predictive draws have no noise."
    else:
        variance_finding = (
            "In normal scores, the sd of the predictive noise is "
            f"{findings.format_sd_error(radial.variance)}."
        )
    p_by_finding = {
        variance_finding: radial.variance_p,
        f"In normal scores, the mean of the predictive noise is {findings.format_mean_error(mean)}.": float(
            2 * special.ndtr(-abs(mean) * np.sqrt(noise.size))
        ),
    }
    if abs(radial.variance - 1) < 0.2:
        p_by_finding["The predictive noise is not Gaussian: its tails are wrong."] = radial.kurtosis_p
    finding = min(p_by_finding, key=p_by_finding.__getitem__)
    return _RawTest("predictive noise", p_by_finding[finding], _NOISE_WEIGHT / 3, lambda: finding)
