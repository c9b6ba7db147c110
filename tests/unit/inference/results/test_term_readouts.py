"""Readouts of individual terms of a sum."""

import numpy as np
import pytest
from helpers.spline_problems import EXTRAPOLATION_X, T, X
from numpy.testing import assert_allclose

import truecurve as tc

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")


@pytest.mark.slow
@pytest.mark.parametrize("method", [tc.analytic, tc.maximum_likelihood, tc.find_map, tc.sample])
def test_term_readouts_match_design_columns(method, tmp_path):
    basis = tc.Fourier(1, 0.3) + tc.Polynomial(0) + tc.Spline(5)
    method(tc.CurveModel(basis), X, T).save(tmp_path / "fit.nc")
    fit = tc.load(tmp_path / "fit.nc")
    terms, phi = [fit.term(index) for index in (0, 1, -1)], fit.model.design_matrix(X)
    for term, columns in zip(terms, (slice(3), slice(0), slice(3, None)), strict=True):
        prediction = term.predict(X)
        assert_allclose(prediction.mean, phi[:, columns] @ fit.weights[columns], atol=1e-12)
        if method is not tc.find_map:
            variance = np.diag(phi[:, columns] @ fit.covariance[columns, columns] @ phi[:, columns].T)
            assert_allclose(prediction.sd**2, variance, atol=1e-12)
            assert_allclose(
                np.diff(prediction.interval(), axis=0)[0], 2 * 1.96 * prediction.sd, rtol=0.1, atol=1e-12
            )
    for get_readout in (
        lambda curve: curve.derivative(EXTRAPOLATION_X),
        lambda curve: curve.integral(0.2, EXTRAPOLATION_X),
    ):
        assert_allclose(sum(get_readout(term).mean for term in terms), get_readout(fit).mean)
    assert "the term Spline(5)" in str(terms[2].derivative(0.5))
    with pytest.raises(ValueError, match=r"has 3 term\(s\)"):
        fit.term(3)


def test_extrapolation_variance_applies_only_to_spline_term():
    fit = tc.analytic(tc.CurveModel(tc.Spline(8) + tc.Fourier(1, 0.25)), X, T)
    assert_allclose(*fit.term(1).predict([0.1, 5.1]).sd)
    assert fit.term(0).predict(5.1).sd[0] == pytest.approx(fit.predict(5.1).curve_sd[0], rel=1e-3)
    low, high = fit.term(0).derivative(EXTRAPOLATION_X).simultaneous()
    assert (high - low > 2 * 2.2 * fit.term(0).derivative(EXTRAPOLATION_X).sd).all()


@pytest.mark.parametrize("noise", [tc.StudentT(), tc.Varying(1)], ids=str)
def test_term_derivative_matches_weight_under_noise_model(noise):
    fit = tc.analytic(tc.CurveModel(tc.Polynomial(1) + tc.Fourier(1, 1), noise=noise), X, T)
    slope = fit.term(0).derivative(0.3)
    assert_allclose([slope.mean[0], slope.sd[0]], [fit.weights[1], fit.weight_sd[1]])
    assert_allclose((np.ravel(slope.interval()) - slope.mean) / slope.sd, [-1.96, 1.96], atol=0.15)
