"""Marginal distributions of quantities derived from an integral's points."""

import numpy as np
import pytest
from helpers.log_densities import compute_normal_log_density
from oracles.known_densities import make_density
from scipy import stats
from scipy.special import ndtr
from studies.integration_accuracy import compute_error_bound

from truecurve.inference.integration.integrator import integrate


@pytest.fixture(scope="module")
def gaussian():
    return integrate(make_density(3, compute_normal_log_density))


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_derived_quantity_cdf_matches_noncentral_chi_square(dimension):
    integral = integrate(make_density(dimension, compute_normal_log_density))
    marginal = integral.compute_marginal(np.sum((integral.points - 0.6) ** 2, axis=1))
    scores = np.linspace(-1.9, 1.9, 77)
    quantiles = stats.ncx2.ppf(ndtr(scores), dimension, 0.36 * dimension)
    assert marginal.to_normal_scores(quantiles) == pytest.approx(
        scores, abs=compute_error_bound(integral.error)
    )


def test_scores_extrapolate_into_normal_and_lognormal_tails(gaussian):
    tail_values = np.array([-20, -8, -5, 5, 8, 20])
    assert gaussian.compute_marginal(gaussian.points[:, 0]).to_normal_scores(tail_values) == pytest.approx(
        tail_values, rel=0.3
    )
    assert gaussian.compute_marginal(np.exp(2 * gaussian.points[:, 0])).to_normal_scores(
        np.exp(12)
    ) == pytest.approx(6, abs=0.7)


def test_scores_extrapolate_into_cauchy_tail():
    cauchy = integrate(make_density(1, lambda x: -np.log1p(x[:, 0] ** 2)))
    assert cauchy.log_evidence == pytest.approx(np.log(np.pi), abs=1e-3)
    assert cauchy.compute_marginal(cauchy.points[:, 0]).to_normal_scores(1e6) == pytest.approx(4.98, abs=0.5)


def test_quantiles_of_constant_and_indicator(gaussian):
    values = gaussian.points[:, 0]
    assert gaussian.compute_marginal(np.full_like(values, 2.5)).quantile([0.025, 0.975]) == pytest.approx(
        [2.5, 2.5]
    )
    assert gaussian.compute_marginal(1.0 * (values > 1)).quantile([0.8, 0.9]) == pytest.approx(
        [0, 1], abs=1e-9
    )


def test_nonfinite_values_raise(gaussian):
    values = gaussian.points[:, 0]
    with pytest.raises(ValueError, match="not finite on 16%"):
        gaussian.compute_marginal(np.where(values > 1, np.nan, values))


def test_values_of_wrong_shape_raise(gaussian):
    with pytest.raises(ValueError, match="one value at each"):
        gaussian.compute_marginal(gaussian.points)
