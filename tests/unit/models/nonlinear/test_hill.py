"""The Hill curve, with controls at dose 0."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import truecurve as tc

NAMES = ["bottom", "top", "ec50", "slope"]
DOSES = np.repeat([0, 1e-3, 0.01, 0.1, 0.3, 1, 3, 10, 1000], 2)
MODEL = tc.CurveModel(tc.Hill())


def evaluate_hill(dose, bottom, top, ec50, slope):
    return bottom + (top - bottom) * dose**slope / (ec50**slope + dose**slope)


NOISE = np.random.default_rng(0).normal(0, 2, len(DOSES))
RESPONSES = evaluate_hill(DOSES, 95, 5, 0.5, 1.5) + NOISE


@pytest.fixture(scope="module")
def estimate():
    return tc.maximum_likelihood(MODEL, DOSES, RESPONSES)


@pytest.fixture(scope="module")
def posterior():
    return tc.analytic(MODEL, DOSES, RESPONSES)


def test_least_squares_matches_scipy(estimate):
    expected, covariance = optimize.curve_fit(evaluate_hill, DOSES, RESPONSES, [95, 5, 0.5, 1.5], ftol=1e-14)
    table = estimate.summary()
    assert list(table.index) == [*NAMES, "noise_sd"]
    assert_allclose(table.estimate[NAMES], expected, rtol=1e-6)
    assert_allclose(table.sd[NAMES], np.sqrt(np.diag(covariance)), rtol=1e-4)


def test_posterior_is_equivariant_to_dose_unit_and_response_origin(posterior):
    expected, actual = posterior.summary(), tc.analytic(MODEL, 1e-12 * DOSES, RESPONSES + 1e6).summary()
    converted = (actual.estimate[NAMES] - [1e6, 1e6, 0, 0]) / [1, 1, 1e-12, 1]
    assert_allclose((converted - expected.estimate[NAMES]) / expected.sd[NAMES], 0, atol=0.01)


def test_derivative_and_integral_match_numerical_values(estimate):
    parameters, doses = estimate.summary().estimate[NAMES].to_numpy(), np.array([1e-3, 0.5, 100])
    slopes = evaluate_hill(doses + 1e-20j, *parameters).imag / 1e-20
    assert_allclose(estimate.derivative([0, *doses]).mean, [0, *slopes])
    assert_allclose(estimate.integral(0, 5).mean, integrate.quad(evaluate_hill, 0, 5, tuple(parameters))[0])


def test_unbounded_derivative_at_dose_zero_is_nan():
    fit = tc.maximum_likelihood(MODEL, DOSES, evaluate_hill(DOSES, 0, 100, 0.5, 0.6) + NOISE)
    assert np.isnan(fit.derivative([0, 1]).mean).tolist() == [True, False]


def test_inversion_recovers_a_dose_far_below_the_highest(posterior):
    reading = evaluate_hill(0.2, *posterior.summary().estimate[NAMES])
    (solution,) = posterior.invert([reading]).solutions
    assert solution.x == pytest.approx(0.2, rel=0.01)
    assert 0.1 < solution.low < solution.high < 0.3


def test_plot_shows_dose_zero_and_resolves_every_decade(estimate):
    ax = estimate.plot(ax=Figure().subplots())
    grid = ax.lines[0].get_xdata()
    assert ax.get_xscale() == "symlog"
    assert ax.get_xlim()[0] < grid[0] == 0
    assert np.histogram(grid, np.logspace(-3, 3, 7))[0].min() > 20


def test_fit_survives_saving(posterior, tmp_path):
    posterior.save(tmp_path / "fit.nc")
    loaded = tc.load(tmp_path / "fit.nc")
    assert loaded.model.axis == posterior.model.axis
    assert loaded.summary().equals(posterior.summary())


def test_negative_dose_is_rejected(estimate):
    with pytest.raises(ValueError, match="dose of 0 or more; got -1"):
        tc.analytic(MODEL, DOSES - 1, RESPONSES)
    with pytest.raises(ValueError, match="dose of 0 or more; got -1"):
        _ = estimate.predict([-1]).mean


@pytest.mark.parametrize("slope", [0, -1, tc.Uniform(-1, 1)])
def test_nonpositive_slope_is_rejected(slope):
    with pytest.raises(ValueError, match="slope"):
        tc.Hill(slope=slope)


@pytest.mark.parametrize("other", [tc.Hill(), tc.Polynomial(1)])
def test_second_constant_is_rejected(other):
    with pytest.raises(ValueError, match="already include a constant"):
        tc.analytic(tc.CurveModel(tc.Hill() + other), DOSES, RESPONSES)
