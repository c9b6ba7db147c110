"""`invert`: solutions for x at an observed t, and their intervals."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.flat_prior_line import FLAT_LINE
from numpy.testing import assert_allclose
from scipy import stats

import truecurve as tc

PARABOLA_X = np.linspace(-2, 2, 41)


def test_logarithm_is_inverted_within_its_domain():
    x = np.geomspace(0.1, 100, 12)
    fit = tc.analytic(
        tc.CurveModel(tc.Function(np.log, intercept=True), prior=tc.Flat(), beta=400), x, 1 + np.log(x)
    )
    assert fit.invert(2).solutions[0].x == pytest.approx(np.e)


def test_line_inversion_matches_fieller_interval():
    x = np.arange(8.0)
    t, readings = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.5, 8), np.array([7.9, 8.6, 8.2])
    (solution,) = (
        tc.analytic(replace(FLAT_LINE, beta=tc.Gamma(1e-12, 1e-12)), x, t).invert(readings).solutions
    )
    (slope, intercept), (residual_ss,), *_ = np.polyfit(x, t, 1, full=True)
    variance = (residual_ss + 2 * readings.var(ddof=1)) / 8
    assert solution.x == pytest.approx((readings.mean() - intercept) / slope)
    for bound in (solution.low, solution.high):
        sd = np.sqrt(variance * (1 / 3 + 1 / 8 + (bound - 3.5) ** 2 / 42))
        assert abs(readings.mean() - intercept - slope * bound) / sd == pytest.approx(
            stats.t.ppf(0.975, 8), rel=1e-4
        )


@pytest.fixture(scope="module")
def parabola_fit():
    return tc.analytic(tc.CurveModel(tc.Polynomial(2), prior=tc.Flat(), beta=1e8), PARABOLA_X, PARABOLA_X**2)


def test_all_solutions_are_returned(parabola_fit):
    assert_allclose([solution.x for solution in parabola_fit.invert(1.0).solutions], [-1, 1])


def test_within_sets_search_range(parabola_fit):
    assert_allclose([solution.x for solution in parabola_fit.invert(9.0, within=(0, 5)).solutions], [3])


def test_reading_within_noise_of_extremum_has_solution(parabola_fit):
    assert abs(parabola_fit.invert(-1e-4).solutions[0].x) < 1e-3


def test_reading_outside_curve_range_has_no_solution(parabola_fit):
    for reading in (-1, 9):
        assert parabola_fit.invert(reading).solutions == ()
    assert "No solution" in str(parabola_fit.invert(-1))


def test_unbounded_interval_is_flagged():
    fit = tc.analytic(replace(FLAT_LINE, beta=1), PARABOLA_X, 0.01 * PARABOLA_X)
    assert fit.invert(0).solutions[0].cut_off


def test_inconsistent_replicates_are_rejected(parabola_fit):
    with pytest.raises(ValueError, match="not replicates"):
        parabola_fit.invert([1, 3])
