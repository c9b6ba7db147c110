"""Model selection by `auto`. benchmarks/automatic.py has the same studies at full size."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles.reference_data import load_classic_problem
from studies.model_selection import evaluate_cycle, make_dates, simulate_cooling, simulate_revenue
from studies.noise_processes import draw_ar1_noise
from support import requires_reference_data

import truecurve as tc
from truecurve.inference.selection.automatic.search import compute_laplace_log_evidence

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
HOURS = make_dates(500, "h")
EVEN_X, LOG_SPACED_X = np.linspace(0, 1, 100), np.geomspace(0.01, 100, 60)


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def test_seasonal_revenue_forecast_covers_truth(generator):
    x, t, future_x, truth = simulate_revenue(generator)
    forecast = tc.auto(x, t).best.predict(future_x)
    low, high = forecast.interval()
    assert 0.93 * truth < low < truth < high < 1.07 * truth


def test_cooling_forecast_decreases_and_covers_truth(generator):
    x, t, future_x, truth = simulate_cooling(generator)
    forecast = tc.auto(x, t).best.predict(future_x)
    low, high = forecast.interval()
    assert low < truth < high
    assert forecast.mean < t[-1]


@pytest.mark.parametrize(
    ("x", "curve", "noise_sd", "expected_name"),
    [
        (EVEN_X, 0 * EVEN_X, 1, "Polynomial(0)"),
        (EVEN_X, 2 * EVEN_X, 0, "Polynomial(1)"),
        (EVEN_X[:3], EVEN_X[:3], 1e-4, "Polynomial(1)"),
        (EVEN_X, np.sin(6 * EVEN_X), 0.1, "Spline()"),
        (LOG_SPACED_X, np.log(LOG_SPACED_X), 0.1, "Polynomial(1), log_x=True"),
        (EVEN_X, 20 * EVEN_X, 0.1 * 20**EVEN_X, "Polynomial(1), noise=Varying(cosines=4)"),
        (2000 + 8 * EVEN_X, np.sin(16 * np.pi * EVEN_X), 0.3, "Polynomial(0) + Fourier(1, period=1.0)"),
        (HOURS - HOURS[0], evaluate_cycle(HOURS, 0.5), 1, "Polynomial(0) + Fourier(2, period='1D')"),
        (
            HOURS,
            evaluate_cycle(HOURS, 1) + 5 * evaluate_cycle(HOURS, 7),
            1,
            "Polynomial(0) + Fourier(1, period='1D') + Fourier(1, period='7D')",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_selects_true_model_and_code_reproduces_evidence(generator, x, curve, noise_sd, expected_name):
    t = generator.normal(curve, noise_sd)
    choice = tc.auto(x, t)
    assert choice.names[0] == expected_name
    assert choice.probabilities.argmax() == 0
    assert tc.analytic(eval(choice.code), x, t).log_evidence == pytest.approx(
        choice.log_evidence[0], abs=1e-6
    )


@pytest.fixture(scope="module")
def correlated_choice():
    x = np.arange(200.0)
    return tc.auto(x, x / 10 + draw_ar1_noise(np.random.default_rng(0), 200))


def test_correlated_noise_is_selected_instead_of_flexible_trend(correlated_choice):
    assert repr(correlated_choice).startswith(
        "Chosen: tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated())\nTrend: a line."
    )


def test_repr_reports_evidence_gain_of_correlated_noise(correlated_choice):
    independent_log_evidence = max(
        fit.log_evidence for fit in correlated_choice.fits if fit.model.stated.noise is None
    )
    gain = correlated_choice.log_evidence[0] - independent_log_evidence
    assert f"Noise: correlated. The log evidence is {gain:.1f} above" in repr(correlated_choice)


def test_laplace_approximation_matches_log_evidence(correlated_choice):
    fit = correlated_choice.best
    assert compute_laplace_log_evidence(fit.posterior.data) == pytest.approx(fit.log_evidence, abs=1)


@pytest.mark.parametrize("outlier", [5, -999])
def test_outlier_is_reported_and_does_not_select_varying_noise(generator, outlier):
    t = generator.normal(3 * EVEN_X, 0.1)
    t[40] = outlier
    choice = tc.auto(EVEN_X, t)
    assert "Varying" not in choice.code
    assert "row 40" in choice.best.residuals.findings["outliers"]


def test_exponential_rise_from_zero_counts_is_fitted_as_trend(generator):
    x = np.arange(60)
    fit = tc.auto(x, generator.poisson(np.exp(x / 8 - 4))).best
    assert fit.predict(59).mean[0] == pytest.approx(np.exp(59 / 8 - 4), rel=0.5)


def test_correlated_noise_is_skipped_for_large_spline(generator):
    x = np.linspace(0, 1, 4000)
    choice = tc.auto(x, generator.normal(np.sin(6 * x), 0.1))
    assert choice.left_out == (
        "Correlated noise was not tried with a curve of 32 weights: it would be slow.",
    )


@pytest.fixture
def line_t(generator):
    return generator.normal(2 * LOG_SPACED_X, 0.1)


def test_intercept_option_applies_to_selected_model(line_t):
    assert tc.auto(LOG_SPACED_X, line_t, intercept=False).names[0] == "Polynomial(1, intercept=False)"


def test_log_x_option_applies_to_all_candidates(line_t):
    assert all("log_x" in name for name in tc.auto(LOG_SPACED_X, line_t, log_x=True, noise=None).names)


def test_period_option_applies_to_all_candidates(line_t):
    assert all("period=30" in name for name in tc.auto(LOG_SPACED_X, line_t, period=30).names)


def test_sigma_excludes_noise_model_candidates(line_t):
    assert not any("noise" in name for name in tc.auto(LOG_SPACED_X, line_t, sigma=0.01).names)


def test_candidates_skipped_for_large_or_lazy_data_are_reported(generator):
    x = np.linspace(0, 1, 150_000)
    t = generator.normal(x)
    choice = tc.auto(x, t)
    assert "Correlated noise was not tried: past 20,000 rows" in choice.left_out[1]
    lazy_choice = tc.auto(da.from_array(x, 50_000), da.from_array(t, 50_000))
    assert "every row in memory" in lazy_choice.left_out[0]
    assert_allclose(lazy_choice.best.weights, choice.best.weights)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones(100), {}, "x is constant"),
        (np.column_stack([EVEN_X, EVEN_X**2]), {}, "one column"),
        (EVEN_X, {"noise": tc.StudentT()}, "State a model"),
        (EVEN_X, {"noise": "correlated"}, "kind of noise"),
        (EVEN_X, {"log_x": True}, "positive"),
        (EVEN_X, {"period": -1}, "period must be"),
    ],
)
def test_invalid_arguments_are_rejected(x, options, message):
    with pytest.raises(ValueError, match=message):
        tc.auto(x, np.sin(9 * EVEN_X), **options)


@requires_reference_data
@pytest.mark.parametrize(
    ("name", "expected_name"), [("cars", "Polynomial(1)"), ("lidar", "Spline(), noise=Varying(cosines=4)")]
)
def test_selects_expected_model_for_classic_data_set(name, expected_name):
    choice = tc.auto(*load_classic_problem(name)[1:])
    assert (choice.names[0], choice.best.residuals.findings) == (expected_name, {})
