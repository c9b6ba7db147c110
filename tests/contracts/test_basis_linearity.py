"""For every basis, the posterior and its linear functionals follow from the design matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate
from support import make_sine_data

import truecurve as tc

BASES = [
    tc.Polynomial(4),
    tc.Polynomial(3, intercept=False),
    tc.Spline(7),
    tc.Spline([0.1, 0.2, 0.6]),
    tc.Fourier(3, period=0.8),
    tc.Radial(5),
    tc.Radial([0.1, 0.4], width=0.2, intercept=False),
    tc.Linear(),
    tc.Function(lambda x: np.column_stack([np.exp(x), np.sin(3 * x)]), intercept=True),
    tc.Polynomial(2) + tc.Fourier(2, period=1) + tc.Spline(4),
]


@pytest.mark.parametrize("basis", BASES, ids=str)
def test_posterior_matches_dense_formula(basis):
    x, t = make_sine_data(25)
    exact, phi = tc.analytic(tc.CurveModel(basis, alpha=0.3, beta=7), x, t), basis.design_matrix(x)
    covariance = np.linalg.inv(0.3 * np.eye(phi.shape[1]) + 7 * phi.T @ phi)
    assert_allclose(exact.covariance, covariance, atol=1e-10)
    assert_allclose(exact.weights, 7 * covariance @ phi.T @ t, atol=1e-10)
    assert len(set(exact.labels)) == phi.shape[1]


@pytest.mark.parametrize("basis", BASES, ids=str)
def test_curve_derivative_and_integral_are_linear_in_weights(basis):
    fit, points = tc.analytic(tc.CurveModel(basis), *make_sine_data(25)), np.array([-0.3, 0.21, 0.77, 1.4])
    phi = fit.model.design_matrix
    area = integrate.quad_vec(lambda x: phi([x])[0], -0.3, 1.4, epsabs=1e-11, points=np.linspace(0, 1, 7))[0]
    slopes = (phi(points + 1e-6) - phi(points - 1e-6)) / 2e-6
    # Outside its knots a spline has extrapolation variance, which test_spline_extrapolation.py checks.
    is_inside = "Spline" not in str(basis) or (points > 0) & (points < 1)
    for readout, sd, functionals, is_linear in (
        (prediction := fit.predict(points), prediction.curve_sd, phi(points), is_inside),
        (slope := fit.derivative(points), slope.sd, slopes, is_inside),
        (integral := fit.integral(-0.3, 1.4), integral.sd, area[None], np.all(is_inside)),
    ):
        assert_allclose(readout.mean, functionals @ fit.weights, rtol=1e-6, atol=1e-8)
        assert_allclose(
            sd[is_linear],
            np.sqrt(np.diag(functionals @ fit.covariance @ functionals.T))[is_linear],
            rtol=1e-6,
        )
    assert list(prediction.outside) == [True, False, False, True]
    assert fit.integral(1.4, -0.3).mean[0] == pytest.approx(-integral.mean[0])
