"""Limits on the number of knots that `Spline()` selects."""

import numpy as np
import pytest
from helpers.spline_problems import PEAK_T, PEAK_X
from support import assert_same_posterior, make_sine_data

import truecurve as tc
from truecurve.models.data.rows import as_rows
from truecurve.models.summary import summarize_data

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")


def test_explicit_prior_uses_thirty_knots():
    models = (tc.CurveModel(basis, alpha=0.3) for basis in (tc.Spline(), tc.Spline(30)))
    assert_same_posterior(*(tc.analytic(model, PEAK_X, PEAK_T) for model in models), PEAK_X)


def test_random_walk_adds_knots_only_under_independent_noise():
    random_walk = np.random.default_rng(0).normal(size=200).cumsum()
    for noise, expect_refinement in ((None, True), (tc.Correlated(), False)):
        data = summarize_data(tc.CurveModel(tc.Spline(), noise=noise), as_rows(range(200), random_walk))
        assert (len(data.model.design.domain.knots) > 30) == expect_refinement


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "sigma"), [(tc.Varying(), None), (tc.Scatter(), 0.05)], ids=str)
def test_noise_model_limits_knot_count(noise, sigma):
    x = np.linspace(0, 1, 2000)
    t = np.sin(600 * x) + np.random.default_rng(0).normal(0, 0.1, len(x))
    data = summarize_data(tc.CurveModel(tc.Spline(), noise=noise), as_rows(x, t, sigma))
    assert (
        len(data.model.design.domain.knots)
        <= 120
        < len(tc.analytic(tc.CurveModel(tc.Spline()), x, t).weights)
    )


@pytest.mark.parametrize("row_count", [8, 20, 45])
def test_row_count_limits_least_squares_knot_count(row_count):
    fit = tc.maximum_likelihood(tc.CurveModel(tc.Spline()), *make_sine_data(row_count))
    assert row_count / 4 < len(fit.labels) <= row_count / 2
