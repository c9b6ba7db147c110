"""A user function with Python control flow, which PyMC cannot trace."""

import math

import numpy as np
import pandas as pd
import pytest
from helpers.shape_problems import DECAY, X

import truecurve as tc


# The expected error message contains the name of this function.
def f(x, a, k, floor):
    return np.array([a * math.exp(-k * value) + floor for value in x]) if k else floor + a + 0 * x


def build_scalar_decay_model():
    return tc.CurveModel(tc.Nonlinear(f, k=tc.Uniform(0.1, 2)), noise_sd=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("method", [tc.analytic, tc.maximum_likelihood])
def test_load_requires_original_function(method, tmp_path):
    fit = method(build_scalar_decay_model(), X[::4], DECAY[::4])
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(tc.load(tmp_path / "fit.nc", function=f).summary(), fit.summary())
    with pytest.raises(ValueError, match="same function"):
        tc.load(tmp_path / "fit.nc", function=lambda x, a, k, floor: a / (1 + k * x) + floor)


@pytest.mark.slow
def test_sample_rejects_branch_on_parameter():
    with pytest.raises(ValueError, match=r"PyMC cannot declare the function f: .*`if`"):
        tc.sample(build_scalar_decay_model(), X[::4], DECAY[::4])
