"""`analytic` against mpmath and textbook formulas."""

import numpy as np
import pytest
from helpers.polynomial_cases import build_case_model
from numpy.testing import assert_allclose
from oracles import mpmath_posterior
from oracles.mpmath_posterior import FixedPrecisionCase, compute_mpmath_errors, draw_fixed_precision_case
from scipy import stats
from support import make_sine_data

import truecurve as tc


# The last five seeds have very few rows and prior variances that span 1e30 or more, which amplifies rounding error.
@pytest.mark.parametrize("seed", [*range(12), 31, 56, 79, 144, 289])
def test_random_cases_match_mpmath(seed):
    case = draw_fixed_precision_case(seed)
    assert (
        max(compute_mpmath_errors(tc.analytic(build_case_model(case), case.x, case.t), case).values()) < 1e-6
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("x_min", "degree", "is_supported"), [(0, 35, True), (-1, 48, True), (0, 60, False), (0, 80, False)]
)
def test_high_degree_posterior_is_accurate_or_rejected(x_min, degree, is_supported, monkeypatch):
    monkeypatch.setattr(mpmath_posterior, "MPMATH_DIGITS", 100)
    case = FixedPrecisionCase(np.linspace(x_min, 1, 50), make_sine_data(50)[1], degree, 0.3, 100.0)
    if is_supported:
        assert (
            max(compute_mpmath_errors(tc.analytic(build_case_model(case), case.x, case.t), case).values())
            < 1e-6
        )
    else:
        with pytest.raises(ValueError, match="lost to rounding"):
            tc.analytic(build_case_model(case), case.x, case.t)


def test_flat_prior_with_gamma_beta_gives_student_t_predictive():
    x, t = make_sine_data(9)
    exact = tc.analytic(tc.CurveModel(tc.Polynomial(2), prior=tc.Flat(), beta=tc.Gamma(1.5, 0.2)), x, t)
    phi, design_row = np.vander(x, 3, increasing=True), np.array([1, 1.2, 1.44])
    weights, (residual_ss,), *_ = np.linalg.lstsq(phi, t)
    dof = 2 * 1.5 + 9 - 3
    variance, leverage = (2 * 0.2 + residual_ss) / dof, design_row @ np.linalg.solve(phi.T @ phi, design_row)
    prediction = exact.predict([1.2])
    for (low, high), noise_term in ((prediction.interval(0.9), 1), (prediction.curve_interval(0.9), 0)):
        expected = stats.t(dof, design_row @ weights, np.sqrt(variance * (leverage + noise_term)))
        assert_allclose([low[0], high[0]], expected.interval(0.9), rtol=1e-6)
    assert prediction.curve_sd[0] == pytest.approx(expected.std(), rel=1e-6)
    assert exact.log_evidence is None


def test_flat_prior_rejects_rank_deficient_design():
    with pytest.raises(ValueError, match="not unique"):
        tc.analytic(tc.CurveModel(tc.Polynomial(3), prior=tc.Flat(), beta=2), [0, 1, 1, 2], [0, 1, 2, 3])


def test_infinite_posterior_variance_is_rejected():
    with pytest.raises(ValueError, match="variance is infinite"):
        tc.analytic(
            tc.CurveModel(tc.Polynomial(1), prior=tc.Flat(), beta=tc.Gamma(1e-3, 1e-3)), [0, 1, 2], [0, 2, 1]
        )
