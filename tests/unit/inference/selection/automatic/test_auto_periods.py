"""Period estimation by `auto`."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers.additive_noise import add_noise
from helpers.periodic_data import EVEN_X, UNEVEN_X, evaluate_sine, get_periods
from scipy import optimize, special

import truecurve as tc
from truecurve.inference.selection.automatic.candidates import PRIOR_ODDS_AGAINST

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
REPLICATED_X = np.repeat(np.arange(30.0), 3) + np.random.default_rng(1).normal(0, 1e-4, 90)


def test_cycle_of_four_samples_is_forecast():
    fit, future_x = tc.auto(EVEN_X, add_noise(evaluate_sine(EVEN_X, 4.1))).best, np.arange(60.0, 70)
    np.testing.assert_allclose(fit.predict(future_x).mean, evaluate_sine(future_x, 4.1), atol=0.2)


@pytest.mark.parametrize(
    ("x", "period"),
    [
        *((EVEN_X, period) for period in (2, 2.05, 3, 7.7, 25)),
        (EVEN_X[:16], 4.1),
        (UNEVEN_X, 1.7),
        (UNEVEN_X, 0.6),
        (REPLICATED_X, 4.1),
        (1e-3 + 1e-9 * EVEN_X, 4.1e-9),
        (np.arange(50_000.0), 4.123),
    ],
    ids=lambda value: str(value if np.isscalar(value) else len(value)),
)
def test_period_error_is_below_twentieth_of_cycle_over_x_range(x, period):
    (estimate,) = get_periods(tc.auto(x, add_noise(evaluate_sine(x, period)), noise=None))
    assert np.ptp(x) / estimate == pytest.approx(np.ptp(x) / period, abs=0.05)


@pytest.mark.parametrize(
    ("background", "expected"),
    [
        (50 * np.exp(-EVEN_X / 10), [4.1]),
        (evaluate_sine(EVEN_X, 4.7), [4.1, 4.7]),
        (2 * evaluate_sine(EVEN_X, 4.1 / 2), [4.1]),
    ],
    ids=["steep trend", "second cycle", "larger second harmonic"],
)
def test_period_is_estimated_with_other_components(background, expected):
    choice = tc.auto(EVEN_X, add_noise(evaluate_sine(EVEN_X, 4.1) + background), noise=None)
    assert get_periods(choice) == pytest.approx(expected, rel=0.01)


def test_pulse_train_is_one_season_with_harmonics():
    choice = tc.auto(EVEN_X, add_noise(1.0 * (EVEN_X % 7 == 0), 0.05), noise=None)
    assert "Fourier(3, " in choice.code
    assert get_periods(choice) == pytest.approx([7], rel=0.005)


def test_dates_combine_estimated_period_with_calendar_week():
    days = np.arange(200.0)
    dates, t = (
        pd.date_range("2024", periods=200),
        add_noise(5 * evaluate_sine(days, 4.1) + evaluate_sine(days, 7)),
    )
    choice = tc.auto(dates, t, noise=None)
    assert np.array(get_periods(choice)) / np.timedelta64(1, "D") == pytest.approx([4.1, 7], rel=1e-3)
    assert "period='7D'" in choice.code
    assert tc.analytic(eval(choice.code), dates, t).log_evidence == pytest.approx(choice.log_evidence[0])


def test_small_phase_drift_does_not_duplicate_calendar_season():
    years = 2000 + np.arange(240) / 12
    assert get_periods(tc.auto(years, add_noise(evaluate_sine(years, 0.998)), noise=None)) == [1]


def test_periodogram_is_weighted_by_sigma():
    sigma = np.where(np.random.default_rng(2).random(60) < 0.3, 30, 0.1)
    choice = tc.auto(EVEN_X, add_noise(evaluate_sine(EVEN_X, 4.1), sigma), sigma=sigma)
    assert get_periods(choice) == pytest.approx([4.1], rel=0.01)


def test_period_is_estimated_from_dask_blocks():
    x = np.arange(3000.0)
    t = add_noise(evaluate_sine(x, 4.1), 1)
    assert get_periods(tc.auto(da.from_array(x, 1000), da.from_array(t, 1000))) == pytest.approx(
        [4.1], rel=1e-3
    )


def test_explicit_period_disables_search():
    assert get_periods(tc.auto(EVEN_X, add_noise(evaluate_sine(EVEN_X, 4.1)), period=10, noise=None)) == [10]


def test_occam_factor_matches_quadrature_over_period():
    """The prior is log-uniform from the Nyquist period to 1.9 cycles over the data."""
    t = add_noise(evaluate_sine(EVEN_X, 4.1), 0.3)
    choice = tc.auto(EVEN_X, t, noise=None)
    log_periods, step = np.linspace(np.log(4.0), np.log(4.2), 41, retstep=True)
    models = [tc.CurveModel(tc.Polynomial(0) + tc.Fourier(1, period)) for period in np.exp(log_periods)]
    log_evidence = [tc.analytic(model, EVEN_X, t).log_evidence for model in models]
    expected = special.logsumexp(log_evidence) + np.log(step / np.log(59 / 1.9 / 2) / PRIOR_ODDS_AGAINST)
    assert choice.log_evidence[0] + choice.log_prior[0] == pytest.approx(expected, abs=0.25)


def test_reported_standard_error_matches_curve_fit():
    def evaluate_curve(x, period, sine, cosine, constant, slope):
        return (
            sine * np.sin(2 * np.pi * x / period)
            + cosine * np.cos(2 * np.pi * x / period)
            + constant
            + slope * x
        )

    t = add_noise(evaluate_sine(EVEN_X, 4.1), 0.3)
    estimate, covariance = optimize.curve_fit(evaluate_curve, EVEN_X, t, [4.1, 0.5, 0.8, 0, 0])
    expected = f"relative standard error of {np.sqrt(covariance[0, 0]) / estimate[0]:.1g}."
    assert expected in " ".join(tc.auto(EVEN_X, t, noise=None).reasons)
