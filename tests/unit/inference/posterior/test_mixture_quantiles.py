"""Quantiles of weighted mixtures."""

import numpy as np
import pytest
from scipy import special

from truecurve.inference.posterior.mixture import Mixture

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")


def test_quantile_of_point_masses_uses_weights():
    values = np.linspace(0, 1, 1001)
    assert Mixture(values / values.sum(), values[None]).compute_quantile(0.25) == pytest.approx(0.5, abs=1e-3)


def test_quantile_ignores_distant_low_weight_component():
    mixture = Mixture(np.array([1 - 1e-9, 1e-9]), np.array([[3.0, 1e130]]), np.array([[4.0, 1e250]]))
    assert mixture.compute_quantile(special.ndtr(1)) == pytest.approx(5, abs=1e-6)
