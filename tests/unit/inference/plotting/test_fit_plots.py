"""Figures of fits, residuals, comparisons and prior draws."""

import numpy as np
import pandas as pd
import pytest
from helpers.figures import render_legend
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc


def fit_line(x, t, **options):
    return tc.analytic(tc.CurveModel(tc.Polynomial(1), **options), x, t)


def find_lines(ax, values):
    return [line for line in ax.lines if np.array_equal(line.get_ydata(), values)]


@pytest.mark.slow
def test_textbook_figure_shows_mean_and_one_sd_band(exact, nuts):
    ax = nuts.plot(ax=exact.plot(probability=None), probability=None)
    grid, mean = ax.lines[0].get_data()
    prediction, edge = exact.predict(grid), ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(mean, prediction.mean)
    assert_allclose(
        [edge.min(), edge.max()],
        [(prediction.mean - prediction.sd).min(), (prediction.mean + prediction.sd).max()],
    )
    assert "NUTS: ±1 sd of a new observation" in render_legend(ax)


@pytest.mark.slow
def test_legend_labels_bands_and_extrapolation():
    dates, t = pd.date_range("2024-01-01", periods=30, tz="Europe/Paris"), make_sine_data(30)[1]
    fit = tc.analytic(tc.CurveModel(tc.Polynomial(3)), pd.Series(dates, name=r"$\broken{$"), t, sigma=0.3)
    text = render_legend(fit.plot(dates + pd.Timedelta("5D"), probability=0.9))
    for label in ("90% for a new observation", "90% for the curve", "outside the data", "data ± sigma"):
        assert label in text
    assert "95% range" in render_legend(fit.residuals.plot())


@pytest.mark.slow
def test_point_estimate_has_no_curve_band(textbook):
    for method in (tc.maximum_likelihood, tc.find_map):
        assert "for the curve" not in render_legend(method(*textbook).plot())


@pytest.mark.slow
def test_multicolumn_fit_plots_observed_against_fitted():
    x, t = make_sine_data(30)
    fit = tc.analytic(tc.CurveModel(tc.Linear()), np.column_stack([x, x**2]), t)
    assert "observed = fitted" in render_legend(fit.plot())


@pytest.mark.slow
def test_comparison_plot_shows_leave_one_out():
    x, t = make_sine_data(20)
    assert "leave-one-out" in render_legend(
        tc.compare([tc.CurveModel(tc.Polynomial(m)) for m in range(4)], x, t).plot()
    )


@pytest.mark.slow
def test_calibration_plot_shows_simultaneous_band(case_a):
    assert "simultaneous band" in render_legend(tc.calibrate(*case_a, runs=20, seed=0).plot())


@pytest.mark.slow
def test_prior_predictive_plot_shows_observation_band(case_a):
    assert "95% of prior observations" in render_legend(tc.prior_predictive(*case_a, seed=0).plot())


@pytest.mark.parametrize("sigma", [None, 0.3])
@pytest.mark.parametrize("kind", ["numbers", "dates", "zoned dates", "durations"])
@pytest.mark.parametrize(("shift", "expected_count"), [(0, 1), (5, 2)])
def test_equal_t_is_redrawn_only_at_different_x(kind, sigma, shift, expected_count):
    t = make_sine_data(20)[1]
    days = pd.to_timedelta(np.arange(25), unit="D")
    x = {
        "numbers": np.arange(25.0),
        "dates": pd.Timestamp("2024-01-01") + days,
        "zoned dates": pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + days,
        "durations": days,
    }[kind]
    model = tc.CurveModel(tc.Polynomial(3))
    ax = tc.analytic(model, x[:20], t, sigma=sigma).plot()
    tc.analytic(model, x[shift : shift + 20], t, sigma=sigma).plot(ax=ax)
    assert len(find_lines(ax, t)) == expected_count


@pytest.mark.slow
def test_overlaid_fits_draw_each_data_set_once():
    x, (first, second) = np.arange(20.0), np.random.default_rng(0).normal(size=(2, 20))
    ax = fit_line(x, first).plot(label="_control, $a$", color="green")
    fit_line(x, x + second).plot(ax=ax, label="treated")
    fit_line(x, first, noise_sd=2).plot(ax=ax, label="known noise")
    (control,), (treated,) = find_lines(ax, first), find_lines(ax, x + second)
    assert control.get_color() == ax.lines[0].get_color() == "green" != treated.get_color()
    assert control.get_marker() != treated.get_marker()
    for label in (r"_control, \$a\$ |", "treated: data", "known noise: 95% for a new observation"):
        assert label in render_legend(ax)
    assert render_legend(ax).count("95% for the curve") == 1


@pytest.fixture(scope="module")
def seasonal_fit():
    x = np.linspace(0, 4, 80)
    t = 3 * x + np.sin(2 * np.pi * x) + np.random.default_rng(0).normal(0, 0.05, 80)
    return x, tc.analytic(tc.CurveModel(tc.Polynomial(1) + tc.Fourier(1, 1)), x, t)


def test_term_plot_shows_selected_term(seasonal_fit):
    _, fit = seasonal_fit
    ax = fit.term(1).plot([5])
    grid, season = ax.lines[0].get_data()
    assert grid[-1] == 5
    assert_allclose(season, np.sin(2 * np.pi * grid), atol=0.05)
    assert "Fourier(1" in render_legend(ax)


def test_derivative_plot_shows_slope(seasonal_fit):
    x, fit = seasonal_fit
    grid, slope = fit.derivative(x[::-1]).plot(label="slope").lines[0].get_data()
    assert_allclose(slope, 3 + 2 * np.pi * np.cos(2 * np.pi * grid), atol=0.3)


def test_correlated_noise_is_drawn_separately_from_curve():
    x = np.arange(60.0)
    fit = fit_line(x, np.random.default_rng(0).normal(size=60).cumsum(), noise=tc.Correlated(5, 0.9))
    curve_line, mean_line = fit.plot().lines[:2]
    prediction = fit.predict(curve_line.get_xdata())
    assert_allclose(curve_line.get_ydata(), prediction.curve_mean)
    assert_allclose(mean_line.get_ydata(), prediction.mean)


def test_duration_axis_uses_suitable_unit():
    elapsed = pd.Series(pd.to_timedelta(np.arange(21), "h"), name="elapsed")
    ax = fit_line(elapsed, np.random.default_rng(0).normal(size=21)).plot([pd.Timedelta("30h")])
    render_legend(ax)
    assert ax.get_xlabel() == "elapsed, in hours"
    assert {"0", "10", "30"} <= {text.get_text() for text in ax.get_xticklabels()}
    curve, data = ax.lines
    assert curve.get_xdata().max() / data.get_xdata().max() == pytest.approx(1.5)
