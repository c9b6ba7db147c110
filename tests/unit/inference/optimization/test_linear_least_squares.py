"""`maximum_likelihood` for linear models, against NIST, mpmath and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles.mpmath_posterior import ILL_CONDITIONED_CASES, FixedPrecisionCase, compute_mpmath_posterior
from oracles.reference_data import count_correct_digits, load_certified_values, load_least_squares_problem
from support import make_sine_data, requires_reference_data

import truecurve as tc

REGRESSIONS = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{n}" for n in range(1, 6)),
]


@requires_reference_data
@pytest.mark.parametrize("name", REGRESSIONS)
def test_least_squares_matches_nist_certified_values(name):
    certified_values = load_certified_values("lls")[name]
    fit = tc.maximum_likelihood(*load_least_squares_problem(certified_values))
    assert count_correct_digits(fit.weights, certified_values["coefficients"]) >= 12
    if name in ("Wampler1", "Wampler2"):
        assert fit.standard_errors is None
    else:
        assert count_correct_digits(fit.standard_errors, certified_values["coefficient_sd"]) >= 10
        assert count_correct_digits(certified_values["n"] / fit.beta, certified_values["residual_ss"]) >= 10


@pytest.mark.parametrize(
    "name", ["degree 15", "degree 9 in years", "cubic in timestamps", "degree 9 in timestamps"]
)
def test_ill_conditioned_least_squares_matches_mpmath(name):
    case = ILL_CONDITIONED_CASES[name]
    expected = compute_mpmath_posterior(FixedPrecisionCase(case.x, case.t, case.degree, 1e-300, 1.0))
    fit = tc.maximum_likelihood(tc.CurveModel(tc.Polynomial(case.degree)), case.x, case.t)
    assert_allclose(fit.weights, expected["weights"], rtol=1e-11)
    assert_allclose(fit.predict(case.grid).mean, expected["mean"], rtol=1e-9)


def test_interpolating_fit_has_no_standard_errors(textbook):
    with pytest.warns(tc.ModelWarning, match="no standard errors"):
        fit = tc.maximum_likelihood(*textbook)
    assert (fit.beta, fit.standard_errors) == (np.inf, None)
    assert "noise estimate is zero" in str(fit)
    assert_allclose(fit.predict(textbook[1]).interval(), [textbook[2]] * 2, atol=1e-12)


def test_exact_fit_is_detected_with_million_rows():
    x = np.random.default_rng(0).uniform(size=10**6)
    assert tc.maximum_likelihood(tc.CurveModel(tc.Polynomial(1)), x, 0.1 + 0.7 * x).standard_errors is None


@pytest.mark.parametrize(
    ("basis", "x"),
    [
        (tc.Polynomial(3), [0, 1, 2]),
        (tc.Polynomial(2), [0, 0, 1, 1, 1]),
        (tc.Linear(), [[1, 0.3], [2, 0.6], [5, 1.5], [7, 2.1]]),
    ],
)
def test_rank_deficient_design_is_rejected(basis, x):
    with pytest.raises(ValueError, match="not unique"):
        tc.maximum_likelihood(tc.CurveModel(basis), x, range(len(x)))


@pytest.mark.parametrize(("is_relative", "scaling"), [(False, "unscaled"), (True, True)])
def test_weighted_fit_matches_polyfit(is_relative, scaling):
    (x, t), sigma = make_sine_data(15), np.linspace(0.1, 0.7, 15)
    fit = tc.maximum_likelihood(
        tc.CurveModel(tc.Polynomial(2), relative_sigma=is_relative), x, t, sigma=sigma
    )
    weights, covariance = np.polyfit(x, t, 2, w=1 / sigma, cov=scaling)
    assert_allclose(fit.weights, weights[::-1])
    assert_allclose(fit.covariance, covariance[::-1, ::-1])
