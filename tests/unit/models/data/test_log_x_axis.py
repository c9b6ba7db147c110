"""`log_x=True` against a fit on log(x)."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers.spline_problems import POSITIVE_X, T, X
from numpy.testing import assert_allclose
from scipy import integrate
from support import assert_same_posterior

import truecurve as tc

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
LOG_BASES = [tc.Polynomial(3), tc.Spline(), tc.Spline(6) + tc.Fourier(2, 1.5), tc.Radial(5), tc.Linear()]


@pytest.mark.slow
@pytest.mark.parametrize("basis", [*LOG_BASES, tc.Function(np.tanh, intercept=True)], ids=str)
def test_log_x_fit_matches_fit_on_log_values(basis, tmp_path):
    model, new_x = tc.CurveModel(basis, log_x=True), np.array([0.02, 0.7, 30.0, 300.0])
    tc.analytic(model, POSITIVE_X[:25], T[:25]).update(POSITIVE_X[25:], T[25:]).save(tmp_path / "fit.nc")
    fit = tc.load(tmp_path / "fit.nc", function=np.tanh)
    reference = tc.analytic(tc.CurveModel(basis), np.log(POSITIVE_X), T)
    assert_same_posterior(fit, reference, new_x, np.log(new_x))
    assert fit.predict(new_x).table()["x"].tolist() == new_x.tolist()
    assert_allclose(model.design_matrix(POSITIVE_X), basis.design_matrix(np.log(POSITIVE_X)))
    slope, log_slope = fit.derivative(new_x), reference.derivative(np.log(new_x))
    assert_allclose([slope.mean, slope.sd], [log_slope.mean / new_x, log_slope.sd / new_x], rtol=1e-6)
    grid = np.geomspace(0.02, 300, 20_001)
    area = integrate.simpson(fit.predict(grid).mean, x=grid)
    assert_allclose(fit.integral([0.02, 300, 1], [300, 0.02, 1]).mean, [area, -area, 0], rtol=1e-7)


def test_knots_and_centres_are_in_original_units():
    for make_basis in (tc.Spline, lambda centres: tc.Radial(centres, width=1.0)):
        fit = tc.analytic(tc.CurveModel(make_basis([0.5, 2, 20]), log_x=True), POSITIVE_X, T)
        reference = tc.analytic(tc.CurveModel(make_basis(np.log([0.5, 2, 20]))), np.log(POSITIVE_X), T)
        assert_same_posterior(fit, reference, POSITIVE_X, np.log(POSITIVE_X))


LOG_LINE = tc.CurveModel(tc.Polynomial(1), log_x=True)


def test_log_x_rejects_non_positive_x():
    fit = tc.analytic(LOG_LINE, POSITIVE_X, T)
    for operation in (lambda: tc.analytic(LOG_LINE, X, T), lambda: fit.predict(0), lambda: fit.update(-1, 0)):
        with pytest.raises(ValueError, match="every x to be positive"):
            operation()


def test_log_x_rejects_dates():
    with pytest.raises(ValueError, match="holds dates"):
        tc.analytic(LOG_LINE, pd.date_range("2024-05-01", periods=40), T)


LOG_CUBIC = tc.CurveModel(tc.Polynomial(3), alpha=0.3, beta=7, log_x=True)
CUBIC = tc.CurveModel(tc.Polynomial(3), alpha=0.3, beta=7)


@pytest.mark.slow
@pytest.mark.parametrize("method", [tc.maximum_likelihood, tc.find_map, tc.evidence_approximation])
def test_log_x_weights_match_fit_on_log_values(method):
    assert_allclose(
        method(LOG_CUBIC, POSITIVE_X, T).weights, method(CUBIC, np.log(POSITIVE_X), T).weights, 1e-6
    )


@pytest.mark.slow
def test_compare_mixes_log_x_and_linear_x_models():
    models = [CUBIC, LOG_CUBIC, tc.CurveModel(tc.Polynomial(1), 0.3, 7, log_x=True)]
    comparison = tc.compare(models, POSITIVE_X, T)
    expected = [tc.analytic(fit.model.stated, POSITIVE_X, T).log_evidence for fit in comparison.fits]
    assert_allclose(comparison.log_evidence, expected)


@pytest.mark.slow
def test_log_x_inversion_of_dask_fit_is_in_original_units():
    blocks = (da.from_array(values, 15) for values in (POSITIVE_X, T))
    actual = tc.analytic(LOG_CUBIC, *blocks).invert(0.5).solutions
    expected = tc.analytic(CUBIC, np.log(POSITIVE_X), T).invert(0.5).solutions
    assert_allclose(
        np.log([[solution.x, solution.low, solution.high] for solution in actual]),
        [[solution.x, solution.low, solution.high] for solution in expected],
        atol=1e-7,
    )
