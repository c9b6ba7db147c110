"""Fits and predictions with per-row `sigma`."""

import numpy as np
import pytest
from helpers.flat_prior_line import FLAT_LINE
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc

X, T = make_sine_data(30)
SIGMA = np.linspace(0.1, 0.6, 30)


@pytest.mark.slow
@pytest.mark.parametrize("is_relative", [False, True])
def test_covariance_is_invariant_to_sigma_scale_only_if_relative(is_relative):
    model = tc.CurveModel(tc.Polynomial(3), relative_sigma=is_relative)
    exact, rescaled = (tc.analytic(model, X, T, sigma=sigma) for sigma in (SIGMA, 10 * SIGMA))
    assert np.allclose(rescaled.covariance, exact.covariance, rtol=1e-6) == is_relative


@pytest.mark.slow
@pytest.mark.parametrize("is_relative", [False, True])
def test_update_requires_sigma(is_relative):
    exact = tc.analytic(tc.CurveModel(tc.Polynomial(3), relative_sigma=is_relative), X, T, sigma=SIGMA)
    with pytest.raises(ValueError, match="give sigma"):
        exact.update(X, T)


def test_prediction_reports_and_applies_assumed_noise():
    exact = tc.analytic(FLAT_LINE, [0, 1, 2, 3], [0, 1, 2.5, 3], sigma=[1, 1, 7, 7])
    default, explicit = exact.predict([1]), exact.predict([1, 1], sigma=[2, 3])
    assert default.noise.startswith("sd 5, from the root mean square")
    assert default.noise in str(default)
    assert_allclose(default.sd**2 - default.curve_sd**2, 25)
    assert_allclose(explicit.sd**2 - explicit.curve_sd**2, [4, 9])
