"""The corner plot, and the table of correlations."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path
from numpy.testing import assert_allclose
from scipy import optimize, stats

import truecurve as tc

LINE, DECAY = tc.CurveModel(tc.Polynomial(1)), tc.CurveModel(tc.Polynomial(0) + tc.Decay())
X = np.linspace(0, 5, 12)
NOISE = np.random.default_rng(0).normal(0, 1, 12)
T = 1 + 0.5 * X + 0.2 * NOISE


def get_x_labels(figure):
    return [ax.get_xlabel() for ax in figure.axes if ax.get_xlabel()]


@pytest.mark.parametrize(("method", "tolerance"), [(tc.maximum_likelihood, 1e-5), (tc.analytic, 0.01)])
def test_correlation_matches_curve_fit(method, tolerance):
    t = 1 + 3 * np.exp(-X) + 0.01 * NOISE
    covariance = optimize.curve_fit(lambda x, a, b, c: a + b * np.exp(-x / c), X, t)[1]
    names, sd = ["constant", "height", "lifetime"], np.sqrt(np.diag(covariance))
    actual = method(DECAY, X, t).parameter_correlation().loc[names, names]
    assert_allclose(actual, covariance / sd / sd[:, None], atol=tolerance)


def test_fixed_parameter_has_no_correlation_and_no_panel():
    fit = tc.analytic(tc.CurveModel(tc.Polynomial(1), noise_sd=0.2), X, T)
    table = fit.parameter_correlation()
    assert table.index.equals(fit.parameter_covariance().index)
    assert table["noise_sd"].isna().all()
    assert get_x_labels(fit.plot_pairs()) == ["constant", "x"]


@pytest.mark.parametrize("sigma", [None, 0.2])
def test_ellipses_are_joint_confidence_regions(sigma):
    fit = tc.maximum_likelihood(LINE, X, T, sigma=sigma)
    phi = np.column_stack([np.ones(12), X])
    weights, (squared_residual,) = np.linalg.lstsq(phi, T)[:2]
    variance, distribution = (
        (sigma**2, stats.chi2(2)) if sigma else (squared_residual / 10, stats.f(2, 10, scale=2))
    )
    for ellipse, probability in zip(fit.plot_pairs().axes[1].patches, [0.95, 0.68], strict=True):
        distances = np.sum(((ellipse.get_xy() - weights) @ phi.T) ** 2, axis=1) / variance
        assert_allclose(distances, distribution.ppf(probability), rtol=1e-8)


@pytest.mark.parametrize("offset", [0, 1000], ids=["moderate correlation", "thin ridge"])
def test_posterior_regions_hold_stated_probability(offset):
    fit = tc.analytic(LINE, X + offset, T, sigma=0.2)
    samples = np.random.default_rng(1).multivariate_normal(fit.weights, fit.covariance, 20_000)
    for region, probability in zip(fit.plot_pairs().axes[1].collections, [0.95, 0.68], strict=True):
        polygons = region.get_paths()[0].to_polygons()
        is_inside = np.any([Path(polygon).contains_points(samples) for polygon in polygons], axis=0)
        assert is_inside.mean() == pytest.approx(probability, abs=0.015)


@pytest.mark.slow
def test_heavy_tails_leave_central_interval_visible():
    with pytest.warns(tc.ModelWarning, match="do not determine lifetime"):
        fit = tc.analytic(DECAY, X, 1 + 3 * np.exp(-X / 4) + 0.25 * NOISE)
    height_ax, _, lifetime_ax = fit.plot_pairs(["height", "lifetime"]).axes
    assert np.ptp(height_ax.get_xlim()) < 18 * fit.summary().sd["height"]
    assert "off the axis" in height_ax.get_title()
    assert lifetime_ax.get_xscale() == "log"


def test_grid_parameter_has_no_gaps_in_histogram():
    x = np.linspace(0, 1, 30)
    t = np.sin(6 * x) + np.random.default_rng(0).normal(0, 0.2, 30)
    (ax,) = tc.analytic(tc.CurveModel(tc.Polynomial(9)), x, t).plot_pairs("weight_sd").axes
    assert (ax.patches[0].get_data().values[3:-3] > 0).all()


def test_selected_parameters_keep_given_order():
    assert get_x_labels(tc.analytic(LINE, X, T).plot_pairs(["noise_sd", "x"])) == ["noise_sd", "x"]


def test_column_name_is_not_mathtext():
    figure = tc.maximum_likelihood(LINE, pd.Series(X, name="$a_$"), T).plot_pairs()
    figure.canvas.draw()
    assert get_x_labels(figure) == ["constant", r"\$a_\$"]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (None, "1 to 16 parameters; got 2"),
        ([], "got 0"),
        (["slope"], "no free parameter 'slope'.*'constant'"),
    ],
)
def test_invalid_selection_raises(parameters, message):
    with pytest.raises(ValueError, match=message):
        tc.analytic(tc.CurveModel(tc.Spline(20)), X, T).plot_pairs(parameters)


@pytest.mark.slow
@pytest.mark.parametrize("method_name", ["plot_pairs", "parameter_correlation"])
def test_mode_raises(textbook, method_name):
    with pytest.raises(ValueError, match=r"no standard errors.*analytic\(\)"):
        getattr(tc.find_map(*textbook), method_name)()


@pytest.mark.slow
def test_sampled_fit_has_lower_triangle_of_panels(nuts):
    assert len(nuts.plot_pairs(nuts.labels[:3]).axes) == 6
