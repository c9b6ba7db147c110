"""Leave-one-out densities of each posterior type, against explicit refits of the bound model."""

import numpy as np
import pytest

import truecurve as tc
from truecurve.inference.selection import leave_one_out

X = np.linspace(0, 10, 30)
DECAY = 3 * np.exp(-X / 3) + np.random.default_rng(0).normal(0, 0.05, 30)
OUTLIER_INDEX = 15
WITH_OUTLIER = DECAY + 0.6 * (np.arange(30) == OUTLIER_INDEX)


def compute_refit_density(model, x, t, index):
    """Return the log predictive density of row `index` under a refit without it. The evidence is not used."""
    refit = tc.analytic(model, np.delete(x, index), np.delete(t, index))
    posterior, point = refit.posterior, x[[index]]
    mixture = posterior.compute_marginals("value", point).with_noise(
        posterior.compute_noise_scale(point, np.ones(1)), model.noise.distribution
    )
    scales = np.sqrt(mixture.variances)
    densities = np.exp(mixture.distribution.compute_log_density((t[index] - mixture.means) / scales)) / scales
    return np.log(densities @ mixture.weights).item()


def test_nonlinear_term_matches_refit_predictive():
    comparison = tc.compare([tc.CurveModel(tc.Decay())], X, DECAY)
    for index in (0, 7, 29):
        expected = compute_refit_density(comparison.best.model, X, DECAY, index)
        assert comparison.pointwise_loo[0, index] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("model", "sigma"),
    [
        pytest.param(tc.CurveModel(tc.Decay()), None, id="nonlinear"),
        pytest.param(tc.CurveModel(tc.Polynomial(4), noise=tc.Scatter()), 0.02, id="scatter"),
    ],
)
def test_outlier_matches_refit_evidence(model, sigma):
    comparison = tc.compare([model], X, WITH_OUTLIER, sigma=sigma)
    remaining_data = np.delete(X, OUTLIER_INDEX), np.delete(WITH_OUTLIER, OUTLIER_INDEX)
    refit = tc.analytic(comparison.best.model, *remaining_data, sigma=sigma)
    expected = comparison.best.log_evidence - refit.log_evidence
    assert comparison.pointwise_loo[0, OUTLIER_INDEX] == pytest.approx(expected, abs=0.05)


def test_student_t_leverage_point_matches_refit_predictive():
    x, t = np.append(X[:11], 40), np.append(DECAY[:11], -20)
    comparison = tc.compare([tc.CurveModel(tc.Polynomial(1), noise=tc.StudentT())], x, t)
    expected = compute_refit_density(comparison.best.model, x, t, 11)
    assert comparison.pointwise_loo[0, 11] == pytest.approx(expected, abs=0.05)


def test_most_rows_are_not_refitted():
    posterior = tc.analytic(tc.CurveModel(tc.Decay()), X, DECAY).posterior
    is_unchanged = (
        leave_one_out.compute_leave_one_out(posterior) == posterior.estimate_leave_one_out().log_densities
    )
    assert is_unchanged.sum() >= 26
