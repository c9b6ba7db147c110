"""`find_missed_mode` reports only modes that exist."""

import numpy as np
import pytest
from scipy import special, stats

from truecurve.inference.integration.density import Density
from truecurve.inference.integration.integrator import integrate
from truecurve.validation.missed_modes import find_missed_mode


def build_funnel_density(spike_mass):
    """s ~ N(1, 1) above 0 and x ~ N(s / 2, s²), in (log s, x), plus a narrow mode at (3, 3).

    The density is constant along the neck and has a minimum on the line from there to the mode, as it does for
    the entries of an LKJCholeskyCov whose second sd may be near 0.
    """

    def compute_log_density(points):
        scale, x = np.exp(points[:, 0]), points[:, 1]
        funnel = -((scale - 1) ** 2 + (x / scale - 0.5) ** 2) / 2 - np.log(special.ndtr(1))
        spike = np.log(spike_mass / 1e-6) - np.sum((points - 3) ** 2, axis=1) / 2e-6
        return np.logaddexp(funnel, spike)

    return Density(("log s", "x"), compute_log_density, lambda scores: scores)


def draw_funnel(seed):
    generator = np.random.default_rng(seed)
    scale = stats.truncnorm(-1, np.inf, loc=1).rvs(4000, random_state=generator)
    return np.column_stack([np.log(scale), generator.normal(scale / 2, scale)])


def test_funnel_neck_is_not_missed_mode():
    density = build_funnel_density(spike_mass=1e-300)
    integral = integrate(density)
    for seed in range(10):
        draws = draw_funnel(seed)
        assert find_missed_mode(density, integral, draws, density.evaluate(draws)) is None


def test_missed_mode_is_found_beside_funnel_neck():
    density = build_funnel_density(spike_mass=0.001)
    draws = np.vstack([draw_funnel(0), [3.001, 2.999]])
    position = find_missed_mode(density, integrate(density), draws, density.evaluate(draws))
    assert position == pytest.approx([3, 3], abs=1e-4)
