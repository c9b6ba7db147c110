import numpy as np
import pytest
from support import draw_independent_samples, make_sine_data

import truecurve as tc


@pytest.fixture
def exact():
    return tc.analytic(tc.CurveModel(tc.Polynomial(3), alpha=0.005, beta=11.1), *make_sine_data(20))


def test_dict_of_arrays_gets_the_verdict_of_its_array(exact):
    draws = draw_independent_samples(exact)
    assert tc.validate({"w": draws}, exact).to_dict() == tc.validate(draws, exact).to_dict()


def test_dict_without_chain_axis_is_rejected(exact):
    with pytest.raises(ValueError, match=r"draws of w must be an array \(chain"):
        tc.validate({"w": np.zeros(100)}, exact)
