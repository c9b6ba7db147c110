"""Coverage of spline forecasts, accuracy of knot selection, and NUTS against the reference posterior."""

import dask.array as da
import numpy as np
import pytest
from helpers.spline_problems import PEAK_T, PEAK_X, T, X, get_knots
from numpy.testing import assert_allclose
from oracles.extended_spline import compute_extended_spline_posterior, make_p_spline_model
from scipy import stats
from studies.spline_recovery import (
    RECOVERY_CASES,
    evaluate_two_scale_sine,
    measure_co2_forecasts,
    measure_curve_recovery,
)
from support import assert_nuts_agrees, make_sine_data, requires_reference_data

import truecurve as tc

pytestmark = [pytest.mark.statistical, pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")]


def test_simultaneous_band_covers_draws_of_extended_spline():
    fit, grid = tc.analytic(make_p_spline_model(8, 30.0, 11.0), X, T), np.linspace(-1, 2.5, 400)
    mean, root = compute_extended_spline_posterior(X, T, 8, 16, 30.0, 11.0)
    curves = mean(grid) + np.random.default_rng(0).normal(size=(10_000, root.c.shape[1])) @ root(grid).T
    low, high = fit.predict(grid).simultaneous(0.8)
    assert np.mean(((low < curves) & (curves < high)).all(axis=1)) == pytest.approx(0.8, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [None, tc.StudentT(3)], ids=str)
def test_forecasts_match_simulated_second_differences(noise):
    model, generator = tc.CurveModel(tc.Spline(5), tc.Gamma(3, 2), noise=noise), np.random.default_rng(0)
    exact, nuts = tc.analytic(model, X, T), tc.sample(model, X, T, draws=4000, seed=0)
    draws = {"w": nuts.draws.weights} | nuts.draws.unknowns
    # x = 3.25 is 9 knot spacings beyond the data.
    draw_count, extrapolation_weights = draws["beta"].size, np.array([8.0, 7, 6, 5, 4, 3, 2, 1, 1 / 6])
    curve = draws["w"].reshape(draw_count, -1) @ nuts.model.design_matrix([3.25])[0]
    curve = curve + generator.normal(size=(20, draw_count, 9)) @ extrapolation_weights / np.sqrt(
        draws["alpha"].ravel()
    )
    errors = (stats.t(3) if noise else stats.norm()).rvs(curve.shape, random_state=1)
    new_t = curve + errors / np.sqrt(draws["beta"].ravel())
    for fit in (exact, nuts):
        prediction = fit.predict([0.5, 3.25])
        assert prediction.curve_sd[1] == pytest.approx(curve.std(), rel=0.03)
        for values, (low, high) in (
            (curve, prediction.curve_interval(0.9)),
            (new_t, prediction.interval(0.9)),
        ):
            assert [np.mean(values < low[1]), np.mean(values > high[1])] == pytest.approx(
                [0.05] * 2, abs=0.006
            )
        assert_allclose(np.array(prediction.curve_interval())[:, :1], fit.predict(0.5).curve_interval())


@pytest.mark.slow
def test_high_frequency_curve_is_covered_in_memory_and_in_blocks():
    x = np.linspace(0, 1, 200_000)
    t = evaluate_two_scale_sine(x) + np.random.default_rng(0).normal(size=len(x))
    for data in ((x, t), (da.from_array(x, 70_000), da.from_array(t, 70_000))):
        fit = tc.analytic(tc.CurveModel(tc.Spline()), *data)
        low, high = fit.predict(x[::100]).curve_interval()
        assert (
            np.mean((low < evaluate_two_scale_sine(x[::100])) & (evaluate_two_scale_sine(x[::100]) < high))
            > 0.88
        )
        assert f"Knots: {len(fit.labels) - 2}," in str(fit)


@pytest.mark.slow
@pytest.mark.parametrize(("case_index", "max_error"), [(2, 0.06), (3, 0.02)], ids=["peak", "log-spaced"])
def test_adaptive_knots_recover_local_features(case_index, max_error):
    *problem, _ = list(RECOVERY_CASES.values())[case_index]
    _, errors, coverage, outliers = measure_curve_recovery(tc.Spline(), *problem, run_count=15)
    assert np.median(errors) < max_error
    assert coverage.mean() > 0.85
    assert outliers.sum() <= 1


@pytest.mark.slow
@pytest.mark.parametrize("outlier", [0, 3, 3000])
def test_noise_and_outliers_do_not_add_knots(outlier):
    for seed in range(15):
        x, t = make_sine_data(300, seed)
        t[20 * seed] += outlier
        assert_allclose(get_knots(tc.analytic(tc.CurveModel(tc.Spline()), x, t)), np.linspace(0, 1, 30))


@pytest.mark.slow
def test_knots_are_consistent_across_methods_saving_and_updates(tmp_path):
    model = tc.CurveModel(tc.Spline())
    exact, least_squares_fit = (
        tc.analytic(model, PEAK_X, PEAK_T),
        tc.maximum_likelihood(model, PEAK_X, PEAK_T),
    )
    exact.save(tmp_path / "fit.nc")
    fits = [
        least_squares_fit,
        tc.load(tmp_path / "fit.nc"),
        tc.evidence_approximation(model, PEAK_X[::-1], 1e3 * PEAK_T[::-1] + 5),
        tc.find_map(model, PEAK_X, PEAK_T),
        tc.analytic(model, PEAK_X[:100], PEAK_T[:100]).update(PEAK_X[100:], PEAK_T[100:]),
        tc.analytic(least_squares_fit.model, PEAK_X, np.sin(PEAK_X / 20)),
        assert_nuts_agrees(model, PEAK_X, PEAK_T),
    ]
    for fit in fits:
        assert_allclose(get_knots(fit), get_knots(exact), rtol=1e-6)
    assert exact.predict(37).mean[0] == pytest.approx(1, abs=0.08)


@pytest.mark.slow
@requires_reference_data
def test_co2_forecast_intervals_have_nominal_coverage():
    assert 0.9 <= measure_co2_forecasts()[0] <= 0.98


@pytest.mark.slow
@requires_reference_data
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_integration_recovers_from_large_weights_at_end_of_budget():
    """With these rows, the sample first finds the length's long tail when its budget is spent."""
    coverage, _, rms_error = measure_co2_forecasts(100, tc.Correlated(), cutoff_years=[1994])
    assert coverage > 0.5
    assert rms_error < 3
