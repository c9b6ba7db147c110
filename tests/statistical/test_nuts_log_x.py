"""NUTS against the reference posterior with `log_x=True`."""

import pytest
from helpers.spline_problems import POSITIVE_X, T
from numpy.testing import assert_allclose
from support import assert_nuts_agrees

import truecurve as tc

pytestmark = [pytest.mark.statistical, pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")]


@pytest.mark.slow
def test_sampled_log_x_fit_agrees_and_uses_log_axis():
    model = tc.CurveModel(tc.Polynomial(3), alpha=0.3, beta=7, log_x=True)
    fit = assert_nuts_agrees(model, POSITIVE_X, T)
    assert fit.labels[1:3] == ("log(x)", "log(x)^2")
    assert fit.plot().get_xscale() == fit.residuals.plot().get_xscale() == "log"
    assert fit.derivative(POSITIVE_X).plot().get_xscale() == "log"
    pymc_model = model.to_pymc(POSITIVE_X, T)
    curve = pymc_model["curve"].eval({pymc_model["w"]: fit.weights}, mode="FAST_COMPILE")
    assert_allclose(curve, fit.predict(POSITIVE_X).mean)
