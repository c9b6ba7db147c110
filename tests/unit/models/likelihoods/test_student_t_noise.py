"""Fits under Student-t noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import make_sine_data

import truecurve as tc
from truecurve.inference.selection.leave_one_out import compute_leave_one_out


@pytest.mark.slow
def test_student_t_evidence_and_readouts_match_dense_grid():
    x = np.linspace(-1, 1, 12)
    t = 0.5 + 2 * x + 0.3 * np.random.default_rng(1).standard_t(3, 12)
    fit = tc.analytic(
        tc.CurveModel(tc.Polynomial(1), alpha=0.3, noise_sd=tc.HalfNormal(0.7), noise=tc.StudentT(3)), x, t
    )
    axes = np.linspace(-1, 2, 121), np.linspace(0, 4, 121), np.linspace(-4, 1, 61)
    constant, slope, log_sd = (values.ravel() for values in np.meshgrid(*axes))
    sd = np.exp(log_sd)
    log_likelihoods = stats.t.logpdf((t[:, None] - constant - slope * x[:, None]) / sd, 3) - log_sd
    log_density = (
        log_likelihoods.sum(axis=0)
        + stats.norm.logpdf([constant, slope], 0, 0.3**-0.5).sum(axis=0)
        + stats.halfnorm.logpdf(sd, 0, 0.7)
        + log_sd
    )
    grid_weights, tolerance = special.softmax(log_density), 3 * fit.error + 0.003
    assert fit.error < 0.003
    assert fit.log_evidence == pytest.approx(
        special.logsumexp(log_density) + np.log(np.prod([axis[1] - axis[0] for axis in axes])), abs=0.005
    )
    assert abs(fit.weights[1] - grid_weights @ slope) < tolerance * fit.weight_sd[1]
    high = fit.predict(0.5).interval(0.9)[1][0]
    assert grid_weights @ stats.t.cdf((high - constant - slope / 2) / sd, 3) == pytest.approx(0.95, abs=0.002)
    assert_allclose(
        compute_leave_one_out(fit.posterior),
        -special.logsumexp(-log_likelihoods, b=grid_weights, axis=1),
        atol=0.03,
    )
    assert "error of about" in " ".join(str(fit).split())


@pytest.mark.slow
@pytest.mark.parametrize("x_max", [10, 49])
@pytest.mark.parametrize("method", [tc.analytic, tc.find_map, tc.sample])
def test_outlier_in_x_does_not_select_wrong_mode(method, x_max):
    x = np.linspace(0, x_max, 50)
    t = 1 + 0.5 * x + np.random.default_rng(0).normal(0, 0.1, 50)
    x[20] = 1000
    assert method(tc.CurveModel(tc.Polynomial(1), noise=tc.StudentT()), x, t).weights[1] == pytest.approx(
        0.5, abs=0.015
    )


def test_dimension_limit_error_reports_weight_count():
    with pytest.raises(ValueError, match="202 weights is past the limit of 200"):
        tc.analytic(tc.CurveModel(tc.Spline(200), noise=tc.StudentT()), *make_sine_data(50))


@pytest.fixture
def outlier_data():
    x, t = make_sine_data(12_000)
    t[5] = 30
    return x, t


@pytest.mark.slow
def test_loaded_student_t_fit_updates_like_refit(outlier_data, tmp_path):
    x, t = outlier_data
    model = tc.CurveModel(tc.Polynomial(1), noise=tc.StudentT(), noise_sd=0.5)
    fit = tc.analytic(model, x[:-1], t[:-1])
    fit.save(tmp_path / "fit.nc")
    updated = tc.load(tmp_path / "fit.nc").update(x[-1], t[-1])
    assert_allclose(updated.weights, tc.analytic(model, x, t).weights)


@pytest.mark.slow
def test_compare_prefers_student_t_for_data_with_outlier(outlier_data):
    x, t = outlier_data
    cubics = [tc.CurveModel(tc.Polynomial(3), noise=noise) for noise in (None, tc.StudentT())]
    comparison = tc.compare(cubics, x[5::400], t[5::400])
    assert comparison.best is comparison.fits[1]
    assert comparison.loo[1] > comparison.loo[0]


def test_fill_value_that_dominates_noise_floor_is_rejected():
    x, t = make_sine_data(30)
    t[7] = 9.97e36
    with pytest.raises(ValueError, match="at row 7"):
        tc.sample(tc.CurveModel(tc.Polynomial(3), noise=tc.StudentT()), x, t)


@pytest.mark.slow
def test_find_map_converges_when_rounding_error_stalls_bfgs():
    generator = np.random.default_rng(0)
    x = generator.uniform(size=500_000)
    t = np.sin(5 * x) + 0.2 * generator.standard_t(3, len(x))
    mode = tc.find_map(tc.CurveModel(tc.Polynomial(6), noise=tc.StudentT(3)), x, t)
    assert mode.beta**-0.5 == pytest.approx(0.2, rel=0.01)
