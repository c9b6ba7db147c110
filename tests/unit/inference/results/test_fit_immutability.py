"""Results are immutable and do not alias their input arrays."""

import pytest
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc


@pytest.fixture(scope="module")
def fit():
    return tc.analytic(tc.CurveModel(tc.Polynomial(3)), *make_sine_data(10))


def test_comparison_is_unaffected_by_input_mutation():
    x, t = make_sine_data(10)
    model = tc.analytic(tc.CurveModel(tc.Polynomial(3)), x, t).model
    comparison = tc.compare([model], x, t)
    t[:], x[:] = 0, 0
    assert_allclose(comparison.loo, tc.compare([model], *make_sine_data(10)).loo)


def test_weights_are_read_only(fit):
    with pytest.raises(ValueError, match="read-only"):
        fit.weights[0] = 1


def test_attribute_assignment_is_rejected(fit):
    with pytest.raises(AttributeError):
        fit.beta = 1
