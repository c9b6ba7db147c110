"""A linear parameter takes a number, a prior or `Positive()`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import truecurve as tc

X = np.linspace(0, 10, 30)
NOISE_SD = 0.1
NOISE = np.random.default_rng(0).normal(0, NOISE_SD, len(X))
DECAY_T = 1 + 2 * np.exp(-X / 3) + NOISE
LEVELS = [0.5, 0.025, 0.975]


def evaluate_decay(x, constant, height, lifetime):
    return constant + height * np.exp(-x / lifetime)


def evaluate_peak(x, height, centre, width):
    return height * np.exp(-(((x - centre) / width) ** 2) / 2)


def fit_posterior(basis, t, x=X):
    return tc.analytic(tc.CurveModel(basis, noise_sd=NOISE_SD), x, t)


def get_quantiles(fit, name):
    return fit.summary().loc[name, ["estimate", "low", "high"]].to_numpy(float)


@pytest.mark.parametrize(
    ("basis", "name", "curve"),
    [
        (tc.Decay(height=2), "lifetime", lambda value: 2 * np.exp(-X / value)),
        (tc.Growth(height=2), "rate", lambda value: 2 * np.exp(value * X)),
        (tc.Peak(width=1, height=2), "centre", lambda value: evaluate_peak(X, 2, value, 1)),
        (tc.Logistic(width=1, height=2), "midpoint", lambda value: 2 * special.expit(X - value)),
        (tc.Saturation(height=2), "half", lambda value: 2 * X / (value + X)),
        (tc.PowerLaw(height=2), "exponent", lambda value: 2 * X**value),
        (tc.Sinusoid(sin=2, cos=0), "period", lambda value: 2 * np.sin(2 * np.pi * X / value)),
        (tc.Breakpoint(slope_change=2, line=False), "position", lambda value: 2 * (X - value).clip(0)),
    ],
)
def test_fixed_coefficient_matches_scipy(basis, name, curve):
    truth = 0.3 if name in ("rate", "exponent") else 3.0
    t = 1 + curve(truth) + NOISE
    expected = optimize.least_squares(lambda p: p[0] + curve(p[1]) - t, [1, truth], xtol=1e-14, ftol=1e-14).x
    estimates = tc.maximum_likelihood(tc.CurveModel(basis), X, t).summary().estimate
    assert_allclose(estimates[["constant", name]], expected, rtol=1e-6)


def test_normal_prior_on_height_gives_conjugate_posterior():
    column = np.exp(-X / 3)
    fit = fit_posterior(tc.Decay(3, height=tc.Normal(2.5, 0.2), intercept=False), DECAY_T - 1)
    precision = column @ column / NOISE_SD**2 + 0.2**-2
    mean = (column @ (DECAY_T - 1) / NOISE_SD**2 + 2.5 / 0.2**2) / precision
    sd = precision**-0.5
    assert_allclose(get_quantiles(fit, "height"), stats.norm(mean, sd).ppf(LEVELS), atol=0.01 * sd)


@pytest.mark.parametrize("height", [-0.5, 0.0, 0.1])
def test_positive_height_near_zero_is_truncated_normal(height):
    t, column = 1 + height * np.exp(-X / 3) + NOISE, np.exp(-X / 3) - np.exp(-X / 3).mean()
    precision = column @ column / NOISE_SD**2 + (column.std() / (10 * max(t.std(), NOISE_SD))) ** 2
    mean, sd = column @ t / NOISE_SD**2 / precision, precision**-0.5
    expected = stats.truncnorm(-mean / sd, np.inf, mean, sd)
    actual = get_quantiles(fit_posterior(tc.Decay(3, height=tc.Positive()), t), "height")
    assert_allclose(actual, expected.ppf(LEVELS), atol=0.02 * expected.std())


@pytest.mark.parametrize(
    ("term_type", "t"),
    [(tc.Decay, 100 * np.exp(-X / 60) + NOISE), (tc.PowerLaw, X**3 / 100 + NOISE)],
    ids=["lifetime of six windows", "power law"],
)
def test_positive_only_doubles_evidence_if_sign_is_determined(term_type, t):
    default, positive = (
        fit_posterior(term_type(height=height), t, 1e6 * X) for height in (None, tc.Positive())
    )
    assert positive.log_evidence - default.log_evidence == pytest.approx(np.log(2), abs=0.01)
    assert_allclose(
        get_quantiles(positive, "height"),
        get_quantiles(default, "height"),
        atol=0.03 * default.summary().sd["height"],
    )


def test_positive_does_not_shrink_coefficients_that_nearly_cancel():
    x = np.linspace(293, 303, len(X))
    t, matrix = 1000 - 3e5 / x + NOISE, np.column_stack([np.ones(len(x)), -1 / x])
    basis = tc.Nonlinear(lambda x, a, b: a - b / x, a=tc.Positive(), b=tc.Positive())
    table = fit_posterior(basis, t, x).summary().loc[["a", "b"]]
    sd = NOISE_SD * np.sqrt(np.diag(np.linalg.inv(matrix.T @ matrix)))
    assert_allclose((table.estimate - np.linalg.lstsq(matrix, t)[0]) / sd, 0, atol=0.02)
    assert_allclose(table.sd, sd, rtol=0.02)


@pytest.mark.parametrize("unit", [1.0, 1e-18, 1e18])
def test_inactive_bound_leaves_least_squares_unchanged(unit):
    expected, covariance = optimize.curve_fit(evaluate_decay, X, DECAY_T, [1, 2, 3], xtol=1e-14, ftol=1e-14)
    fit = tc.maximum_likelihood(tc.CurveModel(tc.Decay(height=tc.Positive())), X, unit * DECAY_T)
    table, units = fit.summary().loc[["constant", "height", "lifetime"]], [unit, unit, 1]
    assert_allclose(table.estimate / units, expected, rtol=1e-6)
    assert_allclose(table.sd / units, np.sqrt(np.diag(covariance)), rtol=1e-4)


def test_active_bound_gives_bounded_least_squares_and_a_warning():
    t = DECAY_T - 0.5 * np.exp(-X / 0.5)
    model = tc.CurveModel(tc.Decay(0.5, height=tc.Positive()) + tc.Decay())
    with pytest.warns(tc.ModelWarning, match="height_1 is at its bound of 0"):
        estimates = tc.maximum_likelihood(model, X, t).summary().estimate
    expected = optimize.curve_fit(evaluate_decay, X, t, [1, 2, 3], xtol=1e-14, ftol=1e-14)[0]
    assert_allclose(estimates[["constant", "height_2", "lifetime_2", "height_1"]], [*expected, 0], atol=1e-5)


@pytest.mark.filterwarnings("ignore:The data do not determine width")
def test_positive_peak_ignores_a_larger_dip():
    t = evaluate_peak(X, 1.5, 7, 0.6) - evaluate_peak(X, 3, 2, 0.4) + NOISE
    fit = tc.maximum_likelihood(tc.CurveModel(tc.Peak(height=tc.Positive(), intercept=False)), X, t)
    assert fit.summary().estimate["centre"] == pytest.approx(7, abs=0.15)


def test_positive_components_of_a_function_are_sorted():
    def two_decays(x, a, fast, b, slow):
        return a * np.exp(-x / fast) + b * np.exp(-x / slow)

    lifetime, t = tc.LogUniform(0.01, 100), two_decays(X, 8, 0.5, 3, 5) + NOISE
    basis = tc.Nonlinear(two_decays, a=tc.Positive(), b=tc.Positive(), fast=lifetime, slow=lifetime)
    estimates = tc.maximum_likelihood(tc.CurveModel(basis), X, t).summary().estimate
    expected = optimize.curve_fit(two_decays, X, t, [8, 0.5, 3, 5], xtol=1e-14, ftol=1e-14)[0]
    assert_allclose(estimates[["a", "fast", "b", "slow"]], expected, rtol=1e-6)


def test_derivative_and_integral_include_a_fixed_height():
    fit = tc.maximum_likelihood(tc.CurveModel(tc.Decay(height=2, intercept=False)), X, DECAY_T - 1)
    lifetime = fit.summary().estimate["lifetime"]
    assert_allclose(fit.derivative([0]).mean, -2 / lifetime)
    assert_allclose(fit.integral(0, 4).mean, -2 * lifetime * np.expm1(-4 / lifetime))


@pytest.mark.slow
def test_prior_draws_of_positive_height_are_half_normal_given_the_lifetime():
    model = tc.CurveModel(tc.Decay(tc.LogUniform(0.1, 100), height=tc.Positive()))
    values = tc.prior_predictive(model, X, DECAY_T, draws=500, seed=0).values
    sds = 10 * DECAY_T.std() / np.exp(-X / values["lifetime"][:, None]).std(axis=1)
    assert stats.kstest(values["height"] / sds, stats.halfnorm.cdf).pvalue > 1e-3


def test_fit_survives_saving_and_pickling(tmp_path):
    fit = fit_posterior(tc.Sinusoid(4, sin=tc.Positive(), cos=0), np.sin(np.pi * X / 2) + NOISE)
    fit.save(tmp_path / "fit.nc")
    for copy in (tc.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert repr(copy.model.basis) == "Sinusoid(period=4.0, sin=Positive(), cos=0.0)"
        assert copy.summary().equals(fit.summary())


@pytest.mark.parametrize(
    ("build_basis", "message"),
    [
        (lambda: tc.Decay(height="tall"), "height must be a number"),
        (lambda: tc.Decay(height=np.nan), "height must be a number"),
        (lambda: tc.Decay(height=tc.Flat()), "height needs a proper prior"),
        (lambda: tc.Decay(tc.Positive()), "lifetime is nonlinear"),
        (lambda: tc.Nonlinear(lambda x, k: np.exp(-k * x), k=tc.Positive()), "not linear in k"),
    ],
)
def test_invalid_setting_is_rejected(build_basis, message):
    with pytest.raises(ValueError, match=message):
        fit_posterior(build_basis(), DECAY_T)


def test_positive_needs_the_default_prior():
    with pytest.raises(ValueError, match="Positive\\(\\) truncates the default prior"):
        tc.analytic(tc.CurveModel(tc.Decay(height=tc.Positive()), alpha=1), X, DECAY_T)
