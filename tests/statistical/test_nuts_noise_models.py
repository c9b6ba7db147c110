"""Every noise model in every inference method, with NUTS against the reference posterior."""

import arviz as az
import numpy as np
import pytest
from helpers.noise_problem import NEW_X, NOISE_CASES, T, X, build_line_model
from studies.noise_models import compute_mcycle_early_band_widths
from support import assert_nuts_agrees, requires_reference_data

import truecurve as tc

pytestmark = pytest.mark.statistical


@pytest.mark.slow
@pytest.mark.parametrize("name", NOISE_CASES)
def test_methods_agree_for_noise_model(name, tmp_path):
    noise, sigma = NOISE_CASES[name]
    model = tc.CurveModel(tc.Polynomial(3), noise=noise)
    exact, nuts = tc.analytic(model, X, T, sigma=sigma), assert_nuts_agrees(model, X, T, sigma)
    mode = tc.find_map(model, X, T, sigma=sigma)
    assert np.abs((mode.weights - exact.weights) / exact.weight_sd).max() < 0.5
    for fit in (exact, nuts, mode):
        fit.save(tmp_path / "fit.nc")
        assert str(tc.load(tmp_path / "fit.nc").predict(NEW_X)) == str(fit.predict(NEW_X))
        assert fit.plot().lines
        assert fit.noise_sd(NEW_X).plot().lines
    for get_readout in (
        lambda fit: fit.predict(NEW_X[1:-1]),
        lambda fit: fit.derivative(2),
        lambda fit: fit.integral(0, 3),
        lambda fit: fit.noise_sd(NEW_X),
    ):
        assert np.all(
            np.abs(np.subtract(get_readout(nuts).interval(0.8), get_readout(exact).interval(0.8)))
            <= 0.2 * get_readout(exact).sd + 1e-9
        )
    assert exact.invert([2.0, 2.1]).solutions
    comparison = tc.compare([model], X, T, sigma=sigma)
    assert az.loo(nuts.pointwise()).elpd == pytest.approx(comparison.loo[0], abs=0.7)
    assert ("dependent rows" in str(comparison)) == (name in ("correlated", "covariance"))


@pytest.mark.slow
def test_validate_detects_wrong_correlation_length():
    nuts = tc.sample(build_line_model(noise=tc.Correlated(0.8, 0.7)), X, T, seed=0)
    assert (
        tc.validate(nuts, tc.analytic(build_line_model(noise=tc.Correlated(1.2, 0.7)), X, T)).verdict
        == "disagrees"
    )


@pytest.mark.slow
@requires_reference_data
def test_mcycle_interval_is_narrow_in_low_noise_region():
    assert compute_mcycle_early_band_widths().mean() < 16
