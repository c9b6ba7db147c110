"""`Linear` on a data frame with several columns."""

import numpy as np
import pytest
from helpers.regression_frame import make_regression_frame

import truecurve as tc

X, T = make_regression_frame()


@pytest.fixture(scope="module")
def fit():
    return tc.analytic(tc.CurveModel(tc.Linear()), X, T)


@pytest.mark.slow
def test_weights_are_recovered_and_labelled_by_column(fit):
    assert fit.labels == ("constant", "dose", "age")
    assert np.abs((fit.weights - [0, 2e-3, -500]) / fit.weight_sd).max() < 4


@pytest.mark.slow
def test_predict_matches_columns_by_name(fit):
    for new_x in (X[["age", "dose"]], X.to_numpy(), X.iloc[0][::-1]):
        assert fit.predict(new_x).mean[0] == pytest.approx(fit.predict(X).mean[0])


@pytest.mark.slow
def test_predict_rejects_unknown_column(fit):
    with pytest.raises(ValueError, match="has the columns"):
        fit.predict(X.rename(columns={"age": "height"}))
