"""Verdicts on draws with the wrong skewness, quantiles or scale."""

import numpy as np
import pytest
from helpers.diagnoses import join_diagnosis
from helpers.normal_chains import STANDARD_NORMAL, draw_chains
from scipy import special, stats
from studies.verdict_rates import NON_GAUSSIAN_TRANSFORMS, draw_rotation

import truecurve as tc


def test_joint_skewness_test_rejects_in_forty_dimensions():
    """The dimension exceeds the limit for testing every triple of scores."""
    z = draw_chains(shape=(4, 2000, 40))
    z[..., 0] = stats.expon.ppf(special.ndtr(z[..., 0])) - 1
    rotated = z @ draw_rotation(np.random.default_rng(1), 40)
    tests = tc.validate(rotated, tc.Exact(np.zeros(40), np.eye(40))).tests.set_index("test")
    assert tests.result["skewness, jointly"] == "rejects"


@pytest.mark.parametrize(("sign", "side"), [(1, "right"), (-1, "left")])
def test_diagnosis_names_skew_direction(sign, side):
    z = draw_chains()
    z[..., 1] = sign * NON_GAUSSIAN_TRANSFORMS["Beta(1, 3)"](z[..., 1:])
    assert f"The draws of tau are skewed too far to the {side}" in join_diagnosis(
        tc.validate(z, STANDARD_NORMAL)
    )


def test_quantile_outside_margin_is_inconclusive_without_rejection():
    z = draw_chains(shape=(4, 4000, 2))
    z[..., 1] = np.clip(z[..., 1], -1.65, None)
    verdict = tc.validate(z, STANDARD_NORMAL, level=1e-300)
    assert verdict.verdict == "inconclusive"
    assert verdict.errors["parameters"].mean_bound.max() < 0.1
    assert verdict.errors["parameters"].sd_bound.max() < 0.1
    assert verdict.shapes["parameters"].quantile_bound[1] == pytest.approx(1.96 - 1.65, abs=0.001)


@pytest.mark.parametrize("scale", [1e-120, 1e-9, 1e9, 1e120])
def test_wrong_scale_of_any_magnitude_disagrees(scale):
    assert tc.validate(scale * draw_chains(), STANDARD_NORMAL).verdict == "disagrees"


def test_two_point_distribution_disagrees():
    draws = np.random.default_rng(0).permutation(np.repeat([-1.0, 1.0], 2000)).reshape(4, 1000)
    assert tc.validate(draws, tc.Exact(0, 1)).verdict == "disagrees"
