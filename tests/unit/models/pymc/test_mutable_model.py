"""`pm.set_data` on the model of `to_pymc`."""

import numpy as np
import pymc as pm
import pytest
from helpers.arviz_data import CUBIC, T, X
from numpy.testing import assert_array_equal

import truecurve as tc

pytestmark = pytest.mark.filterwarnings("error:The effect of Potentials", "error:The following trace")


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (CUBIC, {"phi": CUBIC.design_matrix(X)}, "Set x"),
        (CUBIC, {"x": [0.5, np.nan]}, "missing"),
        (tc.CurveModel(tc.Spline(8)), {"x": [0.5, 1.05]}, "past the ends"),
        (tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated()), {"x": X + 1}, "correlated"),
    ],
    ids=["phi", "nan", "spline", "correlated"],
)
def test_invalid_set_data_raises_and_leaves_x_unchanged(model, data, message):
    with model.to_pymc(X, T) as pymc_model, pytest.raises(ValueError, match=message):
        pm.set_data(data)
    assert_array_equal(pymc_model["x"].get_value(), X)
