"""Parameter recovery, derivatives and integrals of every nonlinear shape."""

import numpy as np
import pytest
from helpers.shape_problems import TRUE_PARAMETERS, X, make_shape_data
from scipy import integrate

import truecurve as tc


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
@pytest.mark.parametrize("shape", TRUE_PARAMETERS, ids=lambda shape: shape.__name__)
def test_shape_parameters_are_recovered_in_any_units(shape):
    t = make_shape_data(shape)
    fit, rescaled = (
        tc.analytic(tc.CurveModel(shape()), x_scale * X, t_scale * t)
        for x_scale, t_scale in ((1, 1), (1e6, 1e-4))
    )
    table = fit.summary()
    for name, truth in TRUE_PARAMETERS[shape].items():
        assert abs(table.estimate[name] - truth) < 4 * table.sd[name] < abs(truth)
        assert f"{name} ~ " in repr(fit).replace("\n  ", " ")
    assert rescaled.log_evidence - len(X) * np.log(1e4) == pytest.approx(fit.log_evidence, abs=0.01)
    prediction = fit.predict(X)
    assert np.all(np.abs(1e4 * rescaled.predict(1e6 * X).mean - prediction.mean) < 0.02 * prediction.curve_sd)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
@pytest.mark.parametrize("log_x", [False, True])
@pytest.mark.parametrize(
    "basis",
    [
        *(shape() for shape in TRUE_PARAMETERS),
        tc.Peak(shape="lorentzian"),
        tc.Nonlinear(lambda x, a, k: a * np.tanh(k * x), k=0.4),
    ],
    ids=str,
)
def test_derivative_and_integral_match_numerical_values(basis, log_x):
    fit = tc.maximum_likelihood(
        tc.CurveModel(basis, log_x=log_x),
        X,
        make_shape_data(type(basis) if type(basis) in TRUE_PARAMETERS else tc.Peak),
    )
    grid = np.linspace(1, 9, 8001)
    curve = fit.predict(grid).mean
    assert fit.integral(1, 9).mean == pytest.approx(integrate.simpson(curve, x=grid), rel=1e-6)
    np.testing.assert_allclose(
        fit.derivative(grid[500::2000]).mean,
        (fit.predict(grid[500::2000] + 1e-6).mean - fit.predict(grid[500::2000] - 1e-6).mean) / 2e-6,
        rtol=1e-3,
        atol=1e-7,
    )
