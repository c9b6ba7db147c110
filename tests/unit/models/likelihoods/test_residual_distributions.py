"""The distribution of a single residual, against mpmath."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from truecurve.models.likelihoods.distributions import GAUSSIAN, UnitStudentT


@pytest.mark.parametrize("dof", [4.0, 2.5])
def test_student_cdf_is_accurate_in_far_tail(dof):
    scores = -np.geomspace(1e-3, 1e30, 40)
    with mpmath.workdps(40):
        expected = [
            float(mpmath.betainc(dof / 2, 0.5, 0, dof / (dof + mpmath.mpf(score) ** 2), True) / 2)
            for score in scores
        ]
    assert_allclose(UnitStudentT(dof).compute_cdf(scores), expected, rtol=1e-12)
    assert_allclose(UnitStudentT(dof).compute_cdf(-scores), 1 - np.array(expected), rtol=1e-12)
    assert_allclose(UnitStudentT(dof).compute_cdf(np.array([-np.inf, 0, np.inf])), [0, 0.5, 1])


@pytest.mark.parametrize("distribution", [GAUSSIAN, UnitStudentT(4.0), UnitStudentT(0.7)], ids=str)
def test_summed_log_density_equals_sum_of_log_densities(distribution):
    scores = 5 * np.random.default_rng(0).normal(size=(3, 17))
    assert_allclose(
        distribution.sum_log_density(scores), distribution.compute_log_density(scores).sum(axis=1)
    )
