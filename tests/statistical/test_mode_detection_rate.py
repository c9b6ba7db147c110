"""The search for modes succeeds for every seed."""

import pytest
from oracles.known_densities import KNOWN_DENSITIES

from truecurve.inference.integration.modes import find_modes

pytestmark = pytest.mark.statistical


@pytest.mark.slow
@pytest.mark.parametrize("name", ["two modes, 1", "three modes, 2", "two modes, 6", "three modes, 8"])
def test_every_seed_finds_mode_with_one_percent_mass(name):
    problem = KNOWN_DENSITIES[name]()
    for seed in range(20):
        masses = [mode.mass for mode in find_modes(problem.density, seed)]
        assert masses == pytest.approx([mass for _, _, mass in problem.modes], rel=0.01)
