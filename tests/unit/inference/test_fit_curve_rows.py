"""How fit_curve reads several predictors, masks and NaN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import truecurve as tc

PREDICTORS = np.random.default_rng(0).uniform(1, 3, (2, 20))
IS_OMITTED = np.arange(20) == 3


def evaluate_power(x, scale, order):
    return scale * x[0] * x[1] ** order


Y = np.random.default_rng(1).normal(evaluate_power(PREDICTORS, 2, 1.5), 0.05)


def fit_power(x, y, **options):
    return tc.fit_curve(evaluate_power, x, y, [1, 1], method="lm", **options)


@pytest.mark.parametrize("arrange", [tuple, np.asarray, np.transpose])
def test_square_x_is_read_in_layout_of_fitted_x(arrange, tmp_path):
    fit_power(arrange(PREDICTORS), Y).save(tmp_path / "fit.nc")
    fit, points = tc.load(tmp_path / "fit.nc", function=evaluate_power), PREDICTORS[:, :2]
    assert_allclose(fit.predict(arrange(points)).mean, evaluate_power(points, 2, 1.5), rtol=0.02)


@pytest.mark.parametrize(
    ("first", "options"),
    [
        (np.ma.masked_where(IS_OMITTED, PREDICTORS[0] + 50 * IS_OMITTED), {}),
        (np.where(IS_OMITTED, np.nan, PREDICTORS[0]), {"nan_policy": "omit"}),
    ],
    ids=["masked", "nan"],
)
def test_row_with_missing_predictor_is_left_out(first, options):
    fit = fit_power((first, PREDICTORS[1]), Y, **options)
    assert fit.omitted_row_count == 1
    assert_allclose(fit.weights, fit_power(PREDICTORS[:, ~IS_OMITTED], Y[~IS_OMITTED]).weights)


def test_nonlinear_leaves_out_masked_row_of_predictor_tuple():
    x = np.ma.masked_where(IS_OMITTED, PREDICTORS[0]), PREDICTORS[1]
    model = tc.CurveModel(tc.Nonlinear(evaluate_power, order=tc.Uniform(0, 3)))
    assert tc.maximum_likelihood(model, x, Y).omitted_row_count == 1
