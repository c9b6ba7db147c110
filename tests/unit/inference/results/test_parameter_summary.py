"""Named parameters, derived quantities, R² and χ², for curves that are linear in their weights."""

import numpy as np
import pytest
from scipy import stats

import truecurve as tc

X = np.linspace(1, 9, 12)
SIGMA = np.linspace(0.2, 0.5, 12)
T = 3 - 0.7 * X + SIGMA * np.random.default_rng(3).standard_normal(12)
REGRESSION = stats.linregress(X, T)
FLAT_PRIOR_LINE = tc.CurveModel(tc.Polynomial(1), prior=tc.Flat(), noise_sd=tc.LogUniform(1e-6, 1e6))


@pytest.mark.parametrize("method", [tc.analytic, tc.maximum_likelihood])
def test_line_summary_matches_linregress(method):
    fit = method(FLAT_PRIOR_LINE, X, T)
    table = fit.summary(0.9)
    assert list(table.index) == ["constant", "x", "noise_sd"]
    assert list(table.columns) == ["estimate", "sd", "low", "high"]
    expected = stats.t(10, REGRESSION.slope, REGRESSION.stderr).ppf([0.5, 0.05, 0.95])
    np.testing.assert_allclose(
        table.loc["x", ["estimate", "low", "high"]], expected, atol=1e-5 * REGRESSION.stderr
    )
    assert fit.r_squared == table.attrs["r_squared"] == pytest.approx(REGRESSION.rvalue**2, rel=1e-9)
    assert fit.reduced_chi_squared is None


def test_noise_sd_summary_matches_chi_squared_interval():
    residual_ss = np.sum((T - REGRESSION.intercept - REGRESSION.slope * X) ** 2)
    expected = np.sqrt(residual_ss / stats.chi2(10).ppf([0.5, 0.975, 0.025]))
    fit = tc.analytic(FLAT_PRIOR_LINE, X, T)
    np.testing.assert_allclose(
        fit.summary().loc["noise_sd", ["estimate", "low", "high"]], expected, rtol=2e-3
    )
    variance = fit.derived(lambda noise_sd: noise_sd**2).iloc[0]
    np.testing.assert_allclose(variance[["estimate", "low", "high"]], expected**2, rtol=4e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        FLAT_PRIOR_LINE,
        tc.CurveModel(tc.Polynomial(1), noise=tc.StudentT()),
        tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated()),
    ],
    ids=["plain", "Student-t", "correlated"],
)
def test_derived_and_summary_intervals_match_curve_readouts(model):
    fit = tc.analytic(model, X, T)
    row, curve = fit.derived(lambda constant, x: constant + 11 * x).iloc[0], fit.predict(11)
    np.testing.assert_allclose(
        [row.low, row.high], np.ravel(curve.curve_interval()), atol=0.03 * curve.curve_sd[0]
    )
    slope = fit.summary().loc["x"]
    np.testing.assert_allclose(
        [slope.low, slope.high], np.ravel(fit.derivative(2).interval()), atol=0.01 * slope.sd
    )


def test_derived_ratio_of_least_squares_fit_uses_delta_method():
    fit = tc.maximum_likelihood(FLAT_PRIOR_LINE, X, T)
    (intercept, slope), row = fit.weights, fit.derived(lambda constant, x: -constant / x).iloc[0]
    gradient = np.array([-1 / slope, intercept / slope**2])
    assert (row.estimate, row.sd) == pytest.approx(
        (-intercept / slope, np.sqrt(gradient @ fit.covariance @ gradient)), rel=1e-6
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_chi_squared_and_r_squared_are_weighted_by_sigma(intercept):
    fit = tc.maximum_likelihood(tc.CurveModel(tc.Polynomial(2, intercept=intercept)), X, T, sigma=SIGMA)
    chi_squared = np.sum(((T - fit.predict(X).mean) / SIGMA) ** 2)
    assert fit.reduced_chi_squared == pytest.approx(chi_squared / (12 - len(fit.weights)))
    assert fit.r_squared == pytest.approx(
        1 - chi_squared / np.sum(((T - np.average(T, weights=SIGMA**-2)) / SIGMA) ** 2)
    )
    assert "noise_sd" not in fit.summary().index


@pytest.fixture(scope="module")
def quadratic_fit():
    return tc.analytic(tc.CurveModel(tc.Polynomial(2)), X, T)


@pytest.mark.parametrize(
    "function", [lambda x_2: x_2, lambda **parameters: parameters["x^2"]], ids=["identifier", "label"]
)
def test_derived_accepts_labels_with_special_characters(quadratic_fit, function):
    expected, central = quadratic_fit.summary().loc["x^2"], quadratic_fit.summary(0.682689).loc["x^2"]
    expected["sd"] = (central.high - central.low) / 2
    np.testing.assert_allclose(quadratic_fit.derived(function).iloc[0], expected, atol=0.01 * expected.sd)


def test_derived_rejects_unknown_parameter(quadratic_fit):
    with pytest.raises(ValueError, match=r"no parameter slope.*constant, x, x_2, noise_sd"):
        quadratic_fit.derived(lambda slope: slope)


def test_derived_rejects_non_finite_values(quadratic_fit):
    estimate = quadratic_fit.summary().estimate["x^2"]
    with pytest.raises(ValueError, match="missing or infinite"):
        quadratic_fit.derived(lambda x_2: np.log(x_2 - estimate))


def test_derived_rejects_reduction_over_samples(quadratic_fit):
    with pytest.raises(ValueError, match="one for each"):
        quadratic_fit.derived(lambda x: x.mean())
