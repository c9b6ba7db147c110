"""The monotonic warp of a nonlinear parameter's sampling coordinate."""

import numpy as np
import pytest
from helpers.shape_problems import DECAY, X

import truecurve as tc
from truecurve.inference.algorithms import build_latent_model
from truecurve.inference.preparation import prepare_data
from truecurve.models.data.rows import as_rows
from truecurve.models.pymc.coordinates import WARP_KNOTS, apply_warp


def test_warp_is_increasing_and_returns_its_derivative():
    slopes = np.random.default_rng(0).uniform(0.02, 3, len(WARP_KNOTS) + 1)
    offsets, warp = np.linspace(-3, 3, 6001), np.array([0.4, 0.3, slopes[0], *np.diff(slopes)])
    values, derivatives = apply_warp(offsets, warp[:, None], np)
    assert derivatives.min() > 0.02
    np.testing.assert_allclose(np.gradient(values, offsets), derivatives, rtol=1e-4)


@pytest.mark.slow
def test_concentrated_posterior_is_not_warped():
    data = prepare_data(tc.CurveModel(tc.Decay()), as_rows(X, DECAY))
    assert not build_latent_model(data).build_approximation(data, at_mode=False).warps
