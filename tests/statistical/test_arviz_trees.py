"""ArviZ summarizes, plots and compares the trees of sampled fits."""

import arviz as az
import numpy as np
import pytest
from helpers.arviz_data import CUBIC, SAMPLE_DIMS, T, X, sample_cubic_fit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import make_sine_data

import truecurve as tc

pytestmark = [
    pytest.mark.statistical,
    pytest.mark.filterwarnings("error:The effect of Potentials", "error:The following trace"),
]


@pytest.fixture(scope="module")
def fit():
    return sample_cubic_fit()


@pytest.fixture(scope="module")
def tree(fit):
    return fit.pointwise()


@pytest.mark.slow
def test_summary_lists_each_parameter_once(fit):
    names = [f"w[{label}]" for label in fit.labels]
    assert sorted(az.summary(fit.idata).index) == sorted([*names, "weight_sd", "noise_sd"])


@pytest.mark.slow
def test_every_group_has_schema_attributes(fit, tree):
    prior = tc.prior_predictive(fit.model, X, draws=5, seed=0).idata
    assert set(prior.children) == {"prior", "prior_predictive", "constant_data"}
    assert set(tree.children) == {
        *fit.idata.children,
        *prior.children,
        *("log_likelihood", "log_prior", "posterior_predictive"),
    }
    for group in (*fit.idata.leaves, *tree.leaves, *prior.leaves):
        assert {"created_at", "creation_library", "inference_library", "inference_library_version"} <= set(
            group.attrs
        )
        assert ("sample_dims" in group.attrs) == ("draw" in group.dims)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plot", "options"),
    [
        (az.plot_prior_posterior, {"var_names": ["noise_sd"]}),
        (az.plot_psense_dist, {"var_names": ["noise_sd"]}),
        (az.plot_ppc_dist, {"group": "prior_predictive", "num_samples": 5}),
        (az.plot_ppc_dist, {"num_samples": 5}),
        (az.plot_ppc_tstat, {"t_stat": "std"}),
        (az.plot_ppc_interval, {}),
        (az.plot_loo_pit, {}),
        (az.plot_lm, {}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_arviz_plots_default_fit(tree, plot, options):
    (ax, *_) = plot(tree, **options).viz["figure"].item().axes
    assert ax.has_data()


@pytest.mark.slow
def test_r_squared_matches_classical_value(fit, tree):
    prediction = fit.predict(X)
    assert_allclose(tree.posterior["curve"].mean(SAMPLE_DIMS), prediction.curve_mean)
    classical = 1 - np.var(T - prediction.mean) / np.var(T)
    for r_squared in (az.bayesian_r2(tree, "curve", "noise_sd"), az.residual_r2(tree, "curve")):
        assert r_squared.mean == pytest.approx(classical, abs=0.05)


@pytest.mark.slow
def test_arviz_elpd_matches_exact_leave_one_out(tree):
    line_fit = tc.sample(tc.CurveModel(tc.Polynomial(1)), X, T, draws=500, seed=0)
    ranked = az.compare({"line": line_fit.pointwise(), "cubic": tree}, round_to="none")
    assert_allclose(ranked["elpd"], tc.compare([CUBIC, line_fit.model], X, T).loo, atol=0.4)


@pytest.mark.slow
def test_psense_is_low_for_weak_prior(tree):
    assert az.psense_summary(tree, var_names=["noise_sd"])["prior"].item() < 0.05


@pytest.mark.slow
def test_psense_detects_prior_data_conflict():
    narrow_prior_fit = tc.sample(
        tc.CurveModel(tc.Polynomial(3), alpha=0.5, beta=11.1), X, T, draws=500, seed=0
    )
    assert (
        "conflict"
        in az.psense_summary(narrow_prior_fit.pointwise(), var_names=["w"]).loc["w[x]", "diagnosis"]
    )


@pytest.mark.slow
def test_prior_groups_follow_prior_distribution():
    model = tc.CurveModel(tc.Polynomial(1), prior=tc.Normal([1, -2], [0.5, 3]), noise_sd=tc.HalfNormal(2))
    prior_draws = tc.prior_predictive(model, X, T, seed=0)
    assert_array_equal(prior_draws.idata.prior_predictive["t"][0], prior_draws.t)
    for tree in (prior_draws.idata, tc.sample(model, X, T, draws=500, seed=0).pointwise()):
        prior = tree.prior
        assert_array_equal(tree.observed_data["t"], T)
        assert_allclose(prior["curve"], prior["w"].to_numpy() @ model.design_matrix(X).T, atol=1e-12)
        noise = (tree.prior_predictive["t"] - prior["curve"]) / prior["noise_sd"]
        for scores in ((prior["w"] - [1, -2]) / [0.5, 3], noise):
            assert stats.kstest(np.ravel(scores), stats.norm.cdf).pvalue > 1e-4
        assert stats.kstest(prior["noise_sd"][0], stats.halfnorm(scale=2).cdf).pvalue > 1e-4


@pytest.mark.slow
def test_flat_prior_has_no_prior_groups():
    tree = tc.sample(tc.CurveModel(tc.Polynomial(3), prior=tc.Flat()), X, T, draws=500, seed=0).pointwise()
    assert "prior" not in tree.children
    assert not tree.log_prior["w"].any()


@pytest.mark.slow
@pytest.mark.parametrize("is_covariance_known", [False, True], ids=["Correlated", "matrix"])
def test_loo_pit_with_correlated_noise_matches_conditional_cdf(is_covariance_known):
    covariance = (0.2 * np.eye(30) + 0.8 * np.exp(-np.abs(X - X[:, None]) / 0.3)) / 4
    noise = {} if is_covariance_known else {"beta": 4, "noise": tc.Correlated(0.3, 0.8)}
    model = tc.CurveModel(tc.Polynomial(1), alpha=0.5, **noise)
    tree = tc.sample(model, X, T, sigma=covariance if is_covariance_known else None, seed=0).pointwise()
    precision = np.linalg.inv(covariance + (1 + np.outer(X, X)) / 0.5)
    expected = stats.norm.cdf(precision @ T / np.sqrt(np.diag(precision)))
    assert_allclose(az.loo_pit(tree)["t"], expected, atol=0.03)


@pytest.mark.slow
def test_long_correlated_series_omits_prior_predictive_group():
    model = tc.CurveModel(tc.Polynomial(1), alpha=0.5, beta=4, noise=tc.Correlated(0.3, 0.8))
    tree = tc.sample(model, *make_sine_data(600), draws=500, seed=0).pointwise()
    assert set(tree.prior) == {"w"}
    assert "prior_predictive" not in tree.children


@pytest.mark.slow
def test_pointwise_rejects_x_outside_spline_domain():
    with pytest.raises(ValueError, match="past the ends"):
        tc.sample(tc.CurveModel(tc.Spline(8)), X, T, draws=500, seed=0).pointwise(X + 1, T)
