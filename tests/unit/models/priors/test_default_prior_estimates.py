"""Under the default prior, unpenalized weights and their sds match least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from studies.default_prior import compute_interval_width_ratio
from support import make_sine_data

import truecurve as tc

CONSTANT, LINE = tc.CurveModel(tc.Polynomial(0)), tc.CurveModel(tc.Polynomial(1))


@pytest.mark.parametrize(
    ("options", "sigma"),
    [
        ({}, 0.05),
        ({"beta": 400}, None),
        ({"noise_sd": 0.05}, None),
        ({"noise_sd": 0.5, "relative_sigma": True}, 0.1),
        ({"noise_sd": tc.Normal(0.05, 0.0005)}, None),
        ({"beta": tc.Gamma(2000, 5)}, None),
    ],
    ids=str,
)
def test_sd_of_mean_of_two_rows_follows_noise_sd(options, sigma):
    fit = tc.analytic(tc.CurveModel(tc.Polynomial(0), **options), [0, 1], [9.810, 9.812], sigma=sigma)
    assert fit.weight_sd[0] == pytest.approx(0.05 / np.sqrt(2), rel=0.015)


def test_sigma_sets_prior_scale_for_single_row():
    assert tc.analytic(CONSTANT, [0], [9.81], sigma=0.05).weight_sd[0] == pytest.approx(0.05, rel=0.01)


def test_sigma_sets_prior_scale_for_nearly_constant_t():
    fit = tc.analytic(LINE, [0, 1, 2], [10.01, 10.00, 10.02], sigma=0.1)
    assert fit.weight_sd[1] == pytest.approx(0.1 / np.sqrt(2), rel=0.02)


def make_random_columns(generator):
    return generator.normal(size=(100, 30))


def make_collinear_columns(generator):
    return generator.normal(size=(100, 1)) + 1e-3 * generator.normal(size=(100, 2))


@pytest.mark.parametrize(
    ("basis", "make_x", "curve"),
    [
        (tc.Fourier(20, 1), lambda _: np.arange(100) / 100, lambda x: np.sin(40 * np.pi * x)),
        (tc.Linear(), make_random_columns, lambda x: x[:, 3]),
        (tc.Linear(), make_collinear_columns, lambda x: 1e3 * (x[:, 0] - x[:, 1])),
        (tc.Polynomial(2), lambda generator: generator.exponential(size=100), lambda x: x**2 - 3 * x),
        (
            tc.Polynomial(2, intercept=False),
            lambda generator: generator.uniform(50, 51, 100),
            lambda x: x * (x - 50.5) / 5,
        ),
        (
            tc.Function(lambda x: np.exp(-x[:, None] / [1, 1.2])),
            lambda generator: generator.uniform(0, 5, 100),
            lambda x: 30 * (np.exp(-x) - np.exp(-x / 1.2)),
        ),
    ],
    ids=["Fourier", "Linear", "parallel columns", "quadratic", "through the origin", "Function"],
)
def test_unpenalized_weights_match_least_squares(basis, make_x, curve):
    generator = np.random.default_rng(0)
    x = make_x(generator)
    t, phi = curve(x) + generator.normal(0, 0.5, 100), basis.design_matrix(x)
    weights, (residual_ss,), *_ = np.linalg.lstsq(phi, t)
    standard_errors = np.sqrt(residual_ss / (100 - len(weights)) * np.diag(np.linalg.inv(phi.T @ phi)))
    fit = tc.analytic(tc.CurveModel(basis), x, t)
    assert np.abs((fit.weights - weights) / standard_errors).max() < 0.1
    assert_allclose(fit.weight_sd, standard_errors, rtol=0.03)
    assert fit.alpha is None


@pytest.mark.parametrize(("row_count", "max_ratio"), [(4, 1.25), (5, 1.12), (10, 1.03)])
def test_slope_interval_width_is_close_to_t_interval(row_count, max_ratio):
    assert all(1 < compute_interval_width_ratio(row_count, seed) < max_ratio for seed in range(5))


def test_underdetermined_columns_are_penalized_and_reported():
    generator = np.random.default_rng(0)
    fit = tc.analytic(tc.CurveModel(tc.Linear()), generator.normal(size=(20, 30)), generator.normal(size=20))
    assert fit.alpha > 0
    assert "do not determine x1" in " ".join(str(fit).split())


def test_partially_observed_period_has_bounded_predictive_sd():
    x, t = make_sine_data(60)
    fit = tc.analytic(tc.CurveModel(tc.Fourier(6, 4)), x, t)
    assert fit.predict([2.5]).sd[0] < 20


@pytest.mark.parametrize(
    ("basis", "offset"), [(tc.Polynomial(1), 0), (tc.Spline(), 0), (tc.Polynomial(1), 1e7)], ids=str
)
def test_noise_sd_is_estimated_near_rounding_error_of_t(basis, offset):
    x, noise = np.linspace(0, 86_400, 200), np.random.default_rng(0).normal(0, 1e-6, 200)
    assert tc.analytic(tc.CurveModel(basis), x, offset + x + noise).beta ** -0.5 == pytest.approx(
        noise.std(), rel=0.03
    )


@pytest.mark.parametrize("basis", [tc.Polynomial(5), tc.Spline(12), tc.Radial(6), tc.Linear()], ids=str)
@pytest.mark.parametrize(
    ("x_scale", "x_origin", "t_scale", "t_origin"),
    [(1e-9, 0, 1e9, 0), (1e9, 1e12, 1e-9, 1e-6), (-3, 2000, -7, 300)],
)
def test_posterior_is_equivariant_to_affine_transforms(basis, x_scale, x_origin, t_scale, t_origin):
    (x, t), grid = make_sine_data(25), np.linspace(-0.2, 1.2, 9)
    original = tc.analytic(tc.CurveModel(basis), x, t)
    transformed = tc.analytic(tc.CurveModel(basis), x_origin + x_scale * x, t_origin + t_scale * t)
    expected, actual = original.predict(grid), transformed.predict(x_origin + x_scale * grid)
    assert np.abs(((actual.mean - t_origin) / t_scale - expected.mean) / expected.curve_sd).max() < 1e-6
    assert_allclose(actual.sd, abs(t_scale) * expected.sd, rtol=1e-6)
    assert transformed.log_evidence + 25 * np.log(abs(t_scale)) == pytest.approx(
        original.log_evidence, abs=1e-6
    )
