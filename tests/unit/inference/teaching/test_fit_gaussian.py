"""`fit_gaussian`."""

import pytest
from helpers.gaussian_data import VALUES
from scipy import stats

import truecurve as tc


@pytest.fixture(scope="module")
def fit():
    return tc.fit_gaussian(VALUES, prior=tc.Normal(1, 2), beta=0.25)


@pytest.mark.slow
def test_point_estimates_match_hand_calculation(fit):
    assert (fit.mean, fit.variance, fit.unbiased_variance) == (5, 4, 32 / 7)


@pytest.mark.slow
def test_posterior_matches_conjugate_formula(fit):
    assert fit.posterior.weights[0] == pytest.approx((1 / 4 + 10) / (1 / 4 + 2))
    assert fit.posterior.covariance[0, 0] == pytest.approx(1 / (1 / 4 + 2))


@pytest.mark.slow
def test_pymc_log_density_matches_scipy(fit):
    expected = stats.norm(1, 2).logpdf(3) + stats.norm(3, 2).logpdf(VALUES).sum()
    assert fit.to_pymc().compile_logp(mode="FAST_COMPILE")({"w": [3.0]}) == pytest.approx(expected)


def test_equal_values_have_zero_variance():
    constant_fit = tc.fit_gaussian([0.1] * 3)
    assert (constant_fit.mean, constant_fit.variance) == (0.1, 0)


def test_unbiased_variance_of_single_value_raises():
    with pytest.raises(ValueError, match="needs two"):
        _ = tc.fit_gaussian([3.0]).unbiased_variance
