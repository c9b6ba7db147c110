"""Power and null distribution of the tests of distribution shape."""

import numpy as np
import pytest
from helpers.diagnoses import join_diagnosis
from helpers.normal_chains import draw_chains
from numpy.testing import assert_allclose
from studies.verdict_rates import NON_GAUSSIAN_TRANSFORMS, SKEWED_TRANSFORM_NAMES, validate_non_gaussian_draws

from truecurve.validation.hypothesis_tests.distribution_shape import ShapeStatistics
from truecurve.validation.hypothesis_tests.statistics import MomentStatistics

pytestmark = pytest.mark.statistical


@pytest.mark.slow
@pytest.mark.parametrize("shape", NON_GAUSSIAN_TRANSFORMS)
def test_wrong_shape_with_correct_mean_and_covariance_disagrees(shape):
    z = draw_chains(shape=(4, 10_000, 3))
    z[..., 0] = NON_GAUSSIAN_TRANSFORMS[shape](z)
    assert_allclose(np.cov(z.reshape(-1, 3).T), np.eye(3), atol=0.03)
    assert_allclose(z.mean(axis=(0, 1)), 0, atol=0.02)
    assert {
        validate_non_gaussian_draws(shape, size, seed).verdict for size in (3, 10) for seed in range(3)
    } == {"disagrees"}


@pytest.mark.parametrize("shape", SKEWED_TRANSFORM_NAMES[:2])
def test_skew_in_random_direction_disagrees(shape):
    for seed in range(5):
        assert "skewed" in join_diagnosis(validate_non_gaussian_draws(shape, 5, seed, is_rotated=True))


def test_shape_statistics_are_standard_normal_for_correct_draws():
    scores = np.random.default_rng(0).standard_normal((2000, 2, 1000))
    shapes = ShapeStatistics.from_scores(scores, MomentStatistics.from_scores(scores))
    # The statistics use the minimum of five noisy ESS estimates, which is conservative.
    assert 0.85 < shapes.skew_z.std() < 1.03
    assert np.all((shapes.cdf_z.std(axis=0) > 0.85) & (shapes.cdf_z.std(axis=0) < 1.05))
