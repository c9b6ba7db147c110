"""ESS and R-hat, against theory and ArviZ."""

import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose
from studies.noise_processes import draw_ar1_chains

from truecurve.inference.mcmc import diagnostics, ranks
from truecurve.validation.hypothesis_tests.chains import compute_split_r_hat


@pytest.mark.parametrize("rho", [-0.4, 0.0, 0.5, 0.9])
def test_ess_and_split_r_hat_match_references_for_ar1_chains(rho):
    draws = draw_ar1_chains(np.random.default_rng(0), (4, 200_000, 1), rho)
    assert diagnostics.compute_diagnostics(draws, {}).ess == pytest.approx(
        800_000 * (1 - rho) / (1 + rho), rel=0.1
    )
    series = diagnostics.transpose_to_series(draws)
    assert diagnostics.estimate_autocorrelation_time(series).time[0] == pytest.approx(
        (1 + rho) / (1 - rho), rel=0.1
    )
    series[0, 0] += 0.5
    centred = series - series.mean()
    assert compute_split_r_hat(centred)[0] == pytest.approx(az.rhat(series[0], method="split"), rel=1e-6)


def test_shifted_chain_is_detected_with_heavy_tails():
    draws = np.random.default_rng(0).standard_cauchy((4, 2000, 1))
    draws[0] += 3
    result = diagnostics.compute_diagnostics(draws, {})
    assert (round(result.r_hat, 2), round(result.ess)) == (1.11, 23)


@pytest.mark.parametrize("shape", [(4, 2000), (2, 501), (7, 64), (3, 11)], ids=str)
def test_rank_r_hat_and_bulk_ess_match_arviz(shape):
    generator = np.random.default_rng(0)
    normal = generator.normal(size=shape)
    cases = [
        normal,
        1e9 + 1e-3 * normal,
        normal.round(),  # ties
        normal[:, np.arange(shape[1]) // 3],  # rejected proposals
        normal.cumsum(axis=1),
        normal * np.arange(1, shape[0] + 1)[:, None],  # only the variances differ
        draw_ar1_chains(generator, (*shape, 1), -0.6)[..., 0],
    ]
    r_hat, ess = ranks.compute_r_hat_and_ess(np.stack(cases, axis=-1))
    assert_allclose(r_hat, [az.rhat(draws) for draws in cases], rtol=1e-5)
    assert_allclose(ess, [az.ess(draws) for draws in cases], rtol=1e-4)


@pytest.mark.parametrize("value", [1.0, np.nan, np.inf])
def test_constant_or_nonfinite_draws_give_infinite_r_hat(value):
    draws = np.random.default_rng(0).normal(size=(4, 500, 2))
    draws[..., 1] = value
    result = diagnostics.compute_diagnostics(draws, {})
    assert (result.r_hat, result.ess) == (np.inf, 1)
