"""NUTS, `analytic` and `find_map` under Student-t noise, against grid integrals and each other."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.flat_prior_line import FLAT_LINE
from helpers.rounded_readings import MODEL, READINGS, X
from numpy.testing import assert_allclose
from oracles.reference_data import load_reference_table
from scipy import optimize, stats
from support import assert_nuts_agrees, make_sine_data, requires_reference_data

import truecurve as tc

pytestmark = pytest.mark.statistical
ROBUST_LINE = replace(FLAT_LINE, noise=tc.StudentT(4))


def assert_matches_grid_integral(x, t, sigma):
    nuts, mode = (
        tc.sample(ROBUST_LINE, x, t, sigma=sigma, seed=0),
        tc.find_map(ROBUST_LINE, x, t, sigma=sigma),
    )

    def compute_log_density(coefficients):
        return stats.t.logpdf((t - coefficients[..., :1] - coefficients[..., 1:] * x) / sigma, 4).sum(axis=-1)

    axes = [
        np.linspace(mean - 15 * sd, mean + 15 * sd, 401)
        for mean, sd in zip(nuts.weights, nuts.weight_sd, strict=True)
    ]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    grid_weights = np.exp(compute_log_density(grid) - compute_log_density(grid).max())
    mean, sd = (
        np.average(grid, 0, grid_weights),
        np.sqrt(np.diag(np.cov(grid.T, aweights=grid_weights, ddof=0))),
    )
    assert np.abs((nuts.weights - mean) / sd).max() < 4 / np.sqrt(nuts.diagnostics.ess)
    assert_allclose(nuts.weight_sd, sd, rtol=0.08)
    exact = tc.analytic(ROBUST_LINE, x, t, sigma=sigma)
    tolerance = 3 * exact.error + 0.003
    assert exact.error < 0.003
    assert np.abs((exact.weights - mean) / sd).max() < tolerance
    assert_allclose(exact.weight_sd, sd, rtol=tolerance)
    expected_mode = optimize.minimize(
        lambda coefficients: -compute_log_density(coefficients),
        mean,
        method="Nelder-Mead",
        options={"xatol": 1e-9, "fatol": 1e-13},
    ).x
    assert np.abs((mode.weights - expected_mode) / sd).max() < 1e-5
    return nuts, mode


@pytest.mark.slow
@requires_reference_data
def test_student_t_fit_matches_hogg_bovy_lang_results():
    x, t, sigma = load_reference_table("classic/hogg2010.csv")[["x", "y", "sigma_y"]].to_numpy(float).T
    inlier_fit = tc.analytic(FLAT_LINE, x[4:], t[4:], sigma=sigma[4:])
    assert_allclose(
        [*inlier_fit.weights, *inlier_fit.weight_sd], [34.0477, 2.23992, 18.2462, 0.10778], rtol=5e-6
    )
    assert tc.analytic(FLAT_LINE, x, t, sigma=sigma).weights[1] == pytest.approx(1.08, abs=0.005)
    nuts, _ = assert_matches_grid_integral(x, t, sigma)
    for model in (ROBUST_LINE, tc.CurveModel(tc.Polynomial(1), noise=tc.StudentT(4))):
        assert_nuts_agrees(model, x, t, sigma)
    assert nuts.weights[1] == pytest.approx(2.16, abs=0.015)
    assert set(np.argsort(nuts.outlier_weights())[:3]) == {1, 2, 3}


@pytest.fixture(scope="module")
def outlier_data():
    x, sigma = np.arange(20.0), np.linspace(0.5, 1.5, 20)
    t = 3 + 2 * x + np.random.default_rng(0).normal(0, sigma)
    t[[4, 17]] += [40, -60]
    return x, t, sigma


@pytest.mark.slow
def test_student_t_sample_and_mode_downweight_outliers(outlier_data):
    nuts, mode = assert_matches_grid_integral(*outlier_data)
    for fit in (nuts, mode):
        assert list(np.flatnonzero(fit.outlier_weights() < 0.05)) == [4, 17]
    assert tc.validate(nuts).verdict == "inconclusive"
    (solution,) = nuts.invert([23.2, 22.9, 80.0], sigma=1).solutions
    assert solution.low < 10 < solution.high < 12
    low, high = mode.predict([5], sigma=2).interval(0.9)
    assert high[0] - low[0] == pytest.approx(4 * stats.t.ppf(0.95, 4))


@pytest.mark.slow
def test_student_t_reference_downweights_outliers_and_nuts_agrees(outlier_data):
    x, t, sigma = outlier_data
    exact = tc.analytic(ROBUST_LINE, x, t, sigma=sigma)
    assert list(np.flatnonzero(exact.outlier_weights() < 0.05)) == [4, 17]
    assert_nuts_agrees(ROBUST_LINE, x, t, sigma)


@pytest.mark.slow
@pytest.mark.parametrize("row_count", [30, 20_000])
def test_student_t_fit_is_robust_to_outlier(row_count):
    x = np.linspace(0, 1, row_count)
    t = 1 + 2 * x + np.random.default_rng(0).normal(0, 0.1, row_count)
    t[7] = 1e5
    model = tc.CurveModel(tc.Polynomial(1), noise=tc.StudentT())
    nuts = tc.sample(model, x, t, draws=500, seed=0)
    assert nuts.run.audit.passed
    assert np.abs((nuts.weights - [1, 2]) / nuts.weight_sd).max() < 4
    assert np.abs((tc.find_map(model, x, t).weights - nuts.weights) / nuts.weight_sd).max() < 0.5
    assert nuts.weight_sd[1] < 1 / np.sqrt(row_count)


@pytest.mark.slow
@pytest.mark.parametrize(("degree", "row_count"), [(0, 8), (3, 25), (9, 60)])
def test_nuts_agrees_under_student_t_noise(degree, row_count):
    x, t = make_sine_data(row_count)
    t[3] += 5
    assert_nuts_agrees(tc.CurveModel(tc.Polynomial(degree), noise=tc.StudentT(4)), x, t)


@pytest.mark.slow
def test_validate_detects_wrong_degrees_of_freedom():
    x, t = make_sine_data(25)
    t[3] += 5
    nuts = tc.sample(tc.CurveModel(tc.Polynomial(3), noise=tc.StudentT(6)), x, t, seed=0)
    assert (
        tc.validate(nuts, tc.analytic(tc.CurveModel(tc.Polynomial(3), noise=tc.StudentT(4)), x, t)).verdict
        == "disagrees"
    )


@pytest.mark.slow
def test_unvisited_mode_is_reported_and_verdict_is_inconclusive():
    t = np.repeat([-5.0, 5.0], 10) + np.tile(np.linspace(-0.1, 0.1, 10), 2)
    problem = tc.CurveModel(tc.Polynomial(0), noise=tc.StudentT(2), noise_sd=0.1), np.arange(20), t
    exact = tc.analytic(*problem)
    assert "2 modes, holding 50%, 50%" in str(exact)
    with pytest.warns(tc.SamplingWarning, match="other modes, which hold about 50%"):
        nuts = tc.sample(*problem, seed=0)
    assert tc.validate(nuts, exact).verdict == "inconclusive"


def test_nuts_agrees_on_rounded_data():
    assert assert_nuts_agrees(MODEL, X, READINGS).weight_sd[0] > 0.08
