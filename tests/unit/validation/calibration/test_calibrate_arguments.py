"""The sampler outputs and models that `calibrate` accepts."""

import numpy as np
import pymc as pm
import pytest
from helpers.calibration_models import X, draw_line_posterior, make_line_model
from support import make_sine_data

import truecurve as tc


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The draws may be")
@pytest.mark.parametrize("as_array", [False, True])
def test_curve_hyperparameters_are_loaded_with_weights(as_array):
    x, t = make_sine_data(15)
    model = tc.analytic(tc.CurveModel(tc.Polynomial(3)), x, t).model

    def run_sampler(data, seed):
        fit = tc.sample(model, x, data, draws=300, chains=2, seed=seed, progress=False)
        fits.append(fit)
        return np.dstack([fit.draws.weights, *fit.draws.unknowns.values()]) if as_array else fit.idata

    fits = []
    calibration = tc.calibrate(model, x, runs=10, seed=0, sampler=run_sampler)
    recorded_fits = iter(fits)
    assert np.array_equal(
        calibration.ranks,
        tc.calibrate(model, x, runs=10, seed=0, sampler=lambda *_: next(recorded_fits)).ranks,
    )


@pytest.mark.slow
def test_too_few_draws_raise():
    with pytest.raises(ValueError, match="at least 99 draws"):
        tc.calibrate(make_line_model(), sampler=lambda t, seed: draw_line_posterior(t, seed)[:, :40])


@pytest.mark.slow
def test_wrong_column_count_raises():
    with pytest.raises(ValueError, match="a column for each of: a, b"):
        tc.calibrate(make_line_model(), sampler=lambda t, seed: np.zeros((2, 100, 3)))


@pytest.mark.slow
def test_pymc_model_with_x_raises():
    with pytest.raises(ValueError, match="holds its own data"):
        tc.calibrate(make_line_model(), X)


@pytest.mark.slow
def test_curve_model_without_x_raises():
    with pytest.raises(ValueError, match="CurveModel and x"):
        tc.calibrate(tc.CurveModel(tc.Polynomial(1)))


@pytest.mark.slow
def test_flat_prior_raises():
    with make_line_model() as model:
        pm.Flat("c")
    with pytest.raises(ValueError, match="c has a flat prior"):
        tc.calibrate(model)
