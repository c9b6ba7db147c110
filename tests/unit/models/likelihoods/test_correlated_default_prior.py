"""The default prior of `Correlated()` on persistent and on independent noise."""

import numpy as np
import pytest
from scipy import stats
from studies.integration_accuracy import override_target_error
from studies.noise_processes import draw_random_walk

import truecurve as tc

X = np.linspace(0, 1, 200)
MODEL = tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated())


@pytest.fixture(autouse=True)
def _loosen_integration_target():
    with override_target_error(0.02):
        yield


@pytest.fixture(scope="module")
def random_walk():
    t = 1.7 * X + draw_random_walk(np.random.default_rng(0), X)
    with override_target_error(0.02):
        return t, tc.analytic(MODEL, X, t)


def test_random_walk_slope_sd_matches_mean_of_differences(random_walk):
    t, fit = random_walk
    assert fit.weight_sd[1] == pytest.approx(stats.sem(np.diff(t) / np.diff(X)), rel=0.25)


def test_summary_reports_correlated_share_of_random_walk(random_walk):
    assert random_walk[1].summary().estimate["correlated_share"] > 0.999


@pytest.mark.parametrize("seed", range(3))
def test_short_random_walk_interval_approximates_t_interval_of_differences(seed):
    """The t interval has exact coverage. The `persistence` benchmark measures that of the posterior interval."""
    x = np.linspace(0, 1, 40)
    t = 1.7 * x + draw_random_walk(np.random.default_rng(seed), x)
    expected_width = 2 * stats.t.ppf(0.975, 38) * stats.sem(np.diff(t) / np.diff(x))
    assert np.ptp(tc.analytic(MODEL, x, t).derivative(0.5).interval()) == pytest.approx(
        expected_width, rel=0.25
    )


def test_independent_noise_leaves_level_identified():
    """A large `length` at a moderate `share` acts as an offset, which would widen the interval to the noise sd."""
    t = X + np.random.default_rng(0).normal(size=200)
    low, high = tc.analytic(MODEL, X, t).predict(0.5).curve_interval()
    assert (high - low)[0] < 3 * 2 * 1.96 / np.sqrt(200)
