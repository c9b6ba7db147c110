"""`fit_gaussian` against the NIST univariate data sets."""

from fractions import Fraction

import pytest
from oracles.reference_data import count_correct_digits, load_certified_values, load_reference_table
from support import requires_reference_data

import truecurve as tc

UNIVARIATE = ["Michelso", "Mavro", "Lew", "Lottery", *(f"NumAcc{n}" for n in range(1, 5))]


@requires_reference_data
@pytest.mark.parametrize("name", UNIVARIATE)
def test_fit_gaussian_matches_nist_certified_values(name):
    certified_values = load_certified_values("univariate")[name]
    values = load_reference_table(f"nist/{certified_values['file']}").iloc[:, 0]
    fit, fractions = tc.fit_gaussian(values), [Fraction(value) for value in values]
    assert count_correct_digits(fit.mean, certified_values["mean"]) >= 14
    # Exact arithmetic on the float64 values bounds the attainable accuracy.
    mean = sum(fractions) / len(fractions)
    assert fit.sd == pytest.approx(
        float(sum((value - mean) ** 2 for value in fractions) / (len(fractions) - 1)) ** 0.5, rel=1e-15, abs=0
    )
