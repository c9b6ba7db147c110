"""Readouts of sampled fits against those of the reference posterior."""

import numpy as np
import pytest
from support import assert_nuts_agrees, make_sine_data

import truecurve as tc

pytestmark = pytest.mark.statistical


@pytest.mark.slow
@pytest.mark.parametrize("is_relative", [False, True])
def test_methods_agree_with_absolute_and_relative_sigma(is_relative):
    (x, t), sigma = make_sine_data(30), np.linspace(0.1, 0.6, 30)
    model = tc.CurveModel(tc.Polynomial(3), relative_sigma=is_relative)
    exact = tc.analytic(model, x, t, sigma=sigma)
    assert not assert_nuts_agrees(model, x, t, sigma).run.plain
    assert (
        np.abs((tc.find_map(model, x, t, sigma=sigma).weights - exact.weights) / exact.weight_sd).max() < 0.3
    )


@pytest.mark.slow
def test_sampled_readouts_match_exact_readouts():
    problem = tc.CurveModel(tc.Polynomial(3)), *make_sine_data(40)
    exact, nuts = tc.analytic(*problem), tc.sample(*problem, seed=0)
    for get_readout in (
        lambda fit: fit.derivative([0.2, 0.9]),
        lambda fit: fit.integral(0, [0.5, 1]),
        lambda fit: fit.predict([0.3]),
    ):
        assert (
            np.abs(
                (np.array(get_readout(nuts).interval()) - get_readout(exact).interval())
                / get_readout(exact).sd
            ).max()
            < 0.2
        )
    slopes = exact.derivative([0.5]), nuts.derivative([0.5])
    assert np.abs(np.subtract(*(slope.simultaneous() for slope in slopes)) / slopes[0].sd).max() < 0.2
