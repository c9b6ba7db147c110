"""Predictions by PyMC from the model of `to_pymc`, after `pm.set_data`."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers.arviz_data import CUBIC, SAMPLE_DIMS, UNCOMPILED, YEARS, T, X, sample_cubic_fit
from numpy.testing import assert_allclose

import truecurve as tc

pytestmark = [
    pytest.mark.statistical,
    pytest.mark.filterwarnings("error:The effect of Potentials", "error:The following trace"),
]

NEW_X, SIGMA = np.array([0.13, 0.5, 0.98]), np.linspace(0.1, 0.4, 30)
DATES = pd.date_range("2020-01-01", periods=30, freq="7D")
CASES = {
    "default": (CUBIC, X, [-0.2, 0.5, 1.3]),
    "stated": (tc.CurveModel(tc.Radial(5), alpha=tc.Gamma(2, 3), beta=7), X, NEW_X),
    "normal": (tc.CurveModel(tc.Polynomial(3), prior=tc.Normal(0.5, [2, 10, 30, 20])), X, NEW_X),
    "spline": (tc.CurveModel(tc.Spline(8)), X, [0, 0.4, 1]),
    "high powers of years": (tc.CurveModel(tc.Polynomial(7)), YEARS, 2000 + 10 * NEW_X),
    "dates": (tc.CurveModel(tc.Polynomial(1) + tc.Fourier(1, "203D")), DATES, DATES[:2] + pd.Timedelta("1D")),
    "logs": (tc.CurveModel(tc.Polynomial(3), log_x=True), np.exp(X), np.exp(NEW_X)),
    "columns": (tc.CurveModel(tc.Linear()), np.c_[X, np.sin(6 * X)], np.c_[NEW_X, NEW_X]),
    "function": (tc.CurveModel(lambda x: np.sin(6 * x)), X, NEW_X),
    "shape": (tc.CurveModel(tc.Sinusoid(period=tc.LogUniform(0.5, 2))), X, NEW_X),
    "user function": (
        tc.CurveModel(tc.Nonlinear(lambda x, a, k: a * np.sin(k * x), k=tc.Uniform(4, 8))),
        X,
        NEW_X,
    ),
    "varying": (tc.CurveModel(tc.Polynomial(3), noise=tc.Varying(2)), X, NEW_X),
}


def sample_predictions(tree):
    options = {"var_names": ["curve", "t"], "progressbar": False, "compile_kwargs": UNCOMPILED}
    return pm.sample_posterior_predictive(tree, predictions=True, random_seed=0, **options).predictions


def assert_predictions_match(actual, prediction):
    """The curves come from the fit's draws, so their tolerance is tight. The noise is resampled."""
    assert_allclose(
        actual["curve"].mean(SAMPLE_DIMS),
        prediction.curve_mean,
        atol=1e-6 * prediction.curve_sd.min(),
        rtol=0,
    )
    assert_allclose(actual["curve"].std(SAMPLE_DIMS), prediction.curve_sd, rtol=1 / 2000)  # N or N - 1 draws
    assert_allclose(actual["t"].std(SAMPLE_DIMS), prediction.sd, rtol=0.12)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The draws may be")  # the claim holds for any draws, so the runs are short
@pytest.mark.parametrize("name", CASES)
def test_pymc_predictions_and_log_prior_match_fit(name):
    model, x, new_x = CASES[name]
    fit = tc.sample(model, x, T, draws=500, seed=0)
    tree = fit.pointwise().isel(draw=slice(5))
    with model.to_pymc(x, T):
        options = {"extend_inferencedata": False, "progressbar": False, "compile_kwargs": UNCOMPILED}
        pymc_log_prior = pm.stats.compute_log_prior(tree, **options)
        pm.set_data({"x": new_x})
        assert_predictions_match(sample_predictions(fit.idata), fit.predict(new_x))
    assert set(pymc_log_prior) == set(tree.log_prior)
    for variable in pymc_log_prior:
        assert_allclose(tree.log_prior[variable], pymc_log_prior[variable], atol=1e-6)
    assert ("u" in fit.idata.posterior) == (name in ("high powers of years", "shape", "user function"))


def test_nonlinear_prior_is_reusable_in_second_fit():
    model = CASES["shape"][0]
    assert tc.analytic(model, X, T).log_evidence == tc.analytic(model, X, T).log_evidence


@pytest.mark.slow
def test_set_data_requires_sigma_matching_new_x():
    fit = tc.sample(tc.CurveModel(tc.Polynomial(3), noise=tc.Scatter()), X, T, sigma=SIGMA, draws=500, seed=0)
    new_sigma = np.array([2, 0.01, 0.5])
    with fit.model.to_pymc(X, T, sigma=SIGMA):
        pm.set_data({"x": NEW_X})
        with pytest.raises(ValueError, match=r"shape|broadcast"):
            sample_predictions(fit.idata)
        pm.set_data({"sigma": new_sigma})
        assert_predictions_match(sample_predictions(fit.idata), fit.predict(NEW_X, sigma=new_sigma))


@pytest.mark.slow
def test_stored_curve_is_not_reused_at_nearby_x():
    fit = tc.sample(tc.CurveModel(tc.Polynomial(1)), 1e6 + X, T, draws=500, seed=0)
    with fit.model.to_pymc(1e6 + X, T):
        pm.set_data({"x": 1e6 + X + 1})
        assert_predictions_match(sample_predictions(fit.pointwise()), fit.predict(1e6 + X + 1))


@pytest.mark.slow
def test_model_copy_predicts_until_x_changes():
    fit = sample_cubic_fit()
    with fit.model.to_pymc(X, T).copy():
        assert_predictions_match(sample_predictions(fit.idata), fit.predict(X))
        pm.set_data({"x": X + 1})
        with pytest.raises(ValueError, match="was not updated for the new x"):
            sample_predictions(fit.idata)


@pytest.mark.slow
def test_default_pymc_model_samples_exact_posterior():
    model = tc.CurveModel(tc.Polynomial(2))
    pymc_model, exact = model.to_pymc(YEARS, T), tc.analytic(model, YEARS, T)

    def run_sampler(draws, seed):
        options = {"chains": 4, "cores": 1, "nuts_sampler": "nutpie", "quiet": True}
        return pm.sample(draws, model=pymc_model, random_seed=seed, **options)

    tc.testing.assert_agrees(run_sampler, exact)
    assert tc.validate(tc.sample(model, YEARS, T, seed=0).idata, tc.analytic_from_pymc(pymc_model))
