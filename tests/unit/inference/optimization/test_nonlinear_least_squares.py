"""`maximum_likelihood` for nonlinear terms, against SciPy and NIST."""

import numpy as np
import pytest
from helpers.shape_problems import DECAY, X
from oracles.nist_nonlinear import count_nist_digits
from scipy import optimize
from studies.mode_search import count_missed_optima
from support import requires_reference_data

import truecurve as tc


@pytest.mark.parametrize("sigma", [None, np.linspace(0.04, 0.07, 40)])
def test_nonlinear_least_squares_matches_curve_fit(sigma):
    def evaluate_decay(x, height, beta, sigma):  # beta and sigma are also arguments of the library
        return height * np.exp(-x / beta) + sigma

    expected, covariance = optimize.curve_fit(
        evaluate_decay, X, DECAY, [3, 2, 1], sigma, absolute_sigma=sigma is not None, xtol=1e-14, ftol=1e-14
    )
    fit = tc.maximum_likelihood(
        tc.CurveModel(tc.Nonlinear(evaluate_decay, beta=tc.LogUniform(0.01, 100))), X, DECAY, sigma=sigma
    )
    table = fit.summary().loc[["height", "beta", "sigma"]]
    np.testing.assert_allclose(table.estimate, expected, rtol=1e-6)
    np.testing.assert_allclose(table.sd, np.sqrt(np.diag(covariance)), rtol=1e-4)
    derived_at_two = fit.derived(lambda height, beta, sigma: evaluate_decay(2, height, beta, sigma))
    assert fit.predict(2).curve_sd == pytest.approx(derived_at_two.sd.item(), rel=1e-5)


@pytest.mark.slow
@requires_reference_data
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
@pytest.mark.parametrize("name", ["Bennett5", "Chwirut2", "Lanczos3", "MGH10", "Nelson", "Rat43", "Roszman1"])
def test_nist_problem_is_solved_from_parameter_ranges(name):
    estimate_digits, standard_error_digits = count_nist_digits(name)
    assert estimate_digits >= 6
    assert standard_error_digits >= 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_global_search_matches_start_at_true_parameters():
    assert not count_missed_optima("Two peaks", 2).any()
    assert not count_missed_optima("Uneven sinusoid", 5).any()
