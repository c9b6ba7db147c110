"""The search for modes, and their probability masses."""

from dataclasses import replace

import numpy as np
import pytest
from helpers.log_densities import compute_normal_log_density
from oracles.known_densities import make_density, make_gaussian_mixture
from scipy import stats

from truecurve.inference.integration.integrator import integrate
from truecurve.inference.integration.modes import find_modes


def test_mode_masses_are_integrated_where_laplace_is_inaccurate():
    def compute_log_density(x):
        return np.logaddexp(
            np.log(0.6) + stats.t.logpdf(x[:, 0], 3, -30), np.log(0.4) + stats.norm.logpdf(x[:, 0], 30)
        )

    modes = integrate(make_density(1, compute_log_density, 30)).modes
    assert [mode.mass for mode in modes] == pytest.approx([0.6, 0.4], abs=0.002)


def test_explicit_start_finds_narrow_mode():
    problem = make_gaussian_mixture(6, [0.7, 0.3], [1, 1e-4])
    assert problem.count_missed_modes(find_modes(problem.density)) == 1
    assert (
        problem.count_missed_modes(
            find_modes(replace(problem.density, starts=problem.modes[1][0][None] + 1e-4))
        )
        == 0
    )


def test_mode_is_found_in_thirty_dimensions():
    sds = np.geomspace(1e-4, 1, 30)
    (mode,) = find_modes(make_density(30, lambda x: compute_normal_log_density((x - 2) / sds)))
    assert (mode.position - 2) / sds == pytest.approx(0, abs=0.01)
    assert np.linalg.norm(mode.root, axis=1) == pytest.approx(sds, rel=0.01)


def test_integration_above_dimension_limit_raises():
    with pytest.raises(ValueError, match=r"13 unknowns.*limit is 12"):
        integrate(make_density(13, log_density=None))
