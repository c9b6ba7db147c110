"""Functions that solve a differential equation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import truecurve as tc
from truecurve.models.nonlinear.cost import run_guarded
from truecurve.models.nonlinear.surrogate import interpolate_outputs

TIMES = np.linspace(0, 10, 20)
NOISE = np.random.default_rng(0).normal(0, 0.05, 20)


def solve_logistic(t, rate, capacity, initial):
    def compute_slope(_, y):
        return rate * y * (1 - y / capacity)

    return integrate.solve_ivp(compute_slope, (0, t[-1]), [initial], t_eval=t, rtol=1e-6).y[0]


def solve_decay(t, rate):
    return integrate.odeint(lambda y, _: -rate * y, [1.0], t)[:, 0]


GROWTH = solve_logistic(TIMES, 0.8, 10, 0.5) + NOISE


def test_least_squares_takes_at_most_three_times_scipys_solves():
    calls = []

    def solve_counted(t, rate, capacity, initial):
        calls.append(rate)
        return solve_logistic(t, rate, capacity, initial)

    popt, pcov = optimize.curve_fit(solve_counted, TIMES, GROWTH, [1, 8, 0.4])
    scipy_count = len(calls)
    table = tc.fit_curve(solve_counted, TIMES, GROWTH, [1, 8, 0.4], method="lm").summary()
    assert len(calls) - scipy_count <= 3 * scipy_count
    assert_allclose(table.estimate[:3], popt, rtol=1e-5)
    assert_allclose(table.sd[:3], np.sqrt(np.diag(pcov)), rtol=1e-3)


def test_prediction_solves_at_unsorted_and_later_times():
    fit = tc.fit_curve(solve_logistic, TIMES, GROWTH, [1, 8, 0.4], method="lm")
    (rate, capacity, initial), times = fit.summary().estimate[:3], np.array([14.0, 0.2, 5.0])
    expected = capacity / (1 + (capacity / initial - 1) * np.exp(-rate * times))
    assert_allclose(fit.predict(times).mean, expected, rtol=1e-4)


def test_prediction_before_initial_time_is_rejected():
    fit = tc.fit_curve(solve_logistic, TIMES, GROWTH, [1, 8, 0.4], method="lm")
    with pytest.raises(ValueError, match="cannot be evaluated at x = -1"):
        fit.predict([-1.0])


def test_exhausted_maxfev_is_an_error():
    with pytest.raises(RuntimeError, match="larger maxfev"):
        tc.fit_curve(solve_logistic, TIMES, GROWTH, [3, 1, 4], method="lm", maxfev=2)


@pytest.mark.slow
def test_nonlinear_with_linear_parameter_matches_scipy():
    def solve_scaled(t, height, rate):
        return height * solve_decay(t, rate)

    y, model = (
        3 * np.exp(-TIMES / 2) + NOISE,
        tc.CurveModel(tc.Nonlinear(solve_scaled, rate=tc.LogUniform(0.01, 10))),
    )
    table = tc.maximum_likelihood(model, TIMES, y).summary()
    assert_allclose(table.estimate[:2], optimize.curve_fit(solve_scaled, TIMES, y)[0], rtol=1e-4)


def test_posterior_matches_quadrature_of_closed_form():
    y, rates = np.exp(-TIMES / 2) + NOISE, np.linspace(0.2, 1, 8001)
    residuals = (y - np.exp(-rates[:, None] * TIMES)) / 0.05
    cdf = integrate.cumulative_trapezoid(
        stats.cauchy.pdf(rates, 0.4, 0.4) * np.exp(-np.sum(residuals**2, axis=1) / 2), initial=0
    )
    expected = np.interp([0.025, 0.5, 0.975], cdf / cdf[-1], rates)
    fit = tc.fit_curve(solve_decay, TIMES, y, 0.4, 0.05, True)
    row = fit.summary().loc["rate"]
    assert_allclose([row.low, row.estimate, row.high], expected, atol=4 * fit.error * row.sd)


def test_stiff_evaluation_stops_at_call_limit():
    assert not run_guarded(lambda: solve_logistic(TIMES, 1e9, 10, 0.5), 10_000).size


@pytest.mark.parametrize(("compute", "max_count"), [(np.exp, 1000), (np.sign, np.inf)])
def test_surrogate_is_accurate_for_smooth_and_discontinuous_outputs(compute, max_count):
    points, counts = 0.1 * np.random.default_rng(0).standard_t(8, (8000, 2)), []

    def evaluate(batch):
        counts.append(len(batch))
        return compute(batch)

    levels, expected = [0.025, 0.3, 0.975], compute(points)
    actual = np.quantile(interpolate_outputs(evaluate, points), levels, axis=0)
    assert_allclose(actual, np.quantile(expected, levels, axis=0), atol=0.01 * expected.std())
    assert sum(counts) < max_count
