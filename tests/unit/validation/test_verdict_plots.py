"""Figures of verdicts."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers.figures import render_legend
from helpers.normal_chains import STANDARD_NORMAL, draw_chains
from support import draw_independent_samples

import truecurve as tc


@pytest.mark.slow
@pytest.mark.parametrize("use_explicit_moments", [False, True])
def test_verdict_plots_show_mean_error(exact, use_explicit_moments):
    reference = tc.Exact(exact.weights, exact.covariance) if use_explicit_moments else exact
    error, ecdf, convergence = tc.validate(
        draw_independent_samples(exact) + 0.2 * exact.weight_sd, reference
    ).plot()
    assert error.lines[0].get_ydata().max() > error.patches[0].get_height() / 2
    assert "simultaneous limits" in render_legend(error)
    assert "simultaneous band" in render_legend(ecdf)
    assert "1/√n" in render_legend(convergence)


def test_curve_exceeds_band_only_if_verdict_disagrees():
    exceeds_band = []
    for seed, step in enumerate(np.linspace(0.01, 0.6, 12)):
        z = draw_chains(seed, (4, 1000, 2))
        z[..., 1] = step * np.round(z[..., 1] / step)
        verdict = tc.validate(z + step / 6, STANDARD_NORMAL)
        for kind in ("error", "ecdf"):
            ax = verdict.plot(kind)
            max_deviation = max(np.abs(line.get_ydata()).max() for line in ax.lines)
            exceeds_band.append(max_deviation > ax.patches[0].get_height() / 2)
            assert verdict.verdict == "disagrees" or not exceeds_band[-1]
            plt.close(ax.figure)
    assert 4 < sum(exceeds_band) < 20
