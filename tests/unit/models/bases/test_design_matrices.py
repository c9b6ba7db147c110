"""Design matrices against explicit values."""

import numpy as np
from numpy.testing import assert_allclose

import truecurve as tc


def test_sum_concatenates_polynomial_and_fourier_columns():
    assert_allclose(
        (tc.Polynomial(2) + tc.Fourier(1, 4)).design_matrix([1, 2]),
        [[1, 1, 1, 1, 0], [1, 2, 4, 0, -1]],
        atol=1e-15,
    )


def test_radial_columns_are_gaussian():
    assert_allclose(tc.Radial(2, intercept=False).design_matrix([3, 5]), np.exp([[0, -0.5], [-0.5, 0]]))


def test_linear_prepends_constant_column():
    assert_allclose(tc.Linear().design_matrix([[2, 3], [4, 5]]), [[1, 2, 3], [1, 4, 5]])
