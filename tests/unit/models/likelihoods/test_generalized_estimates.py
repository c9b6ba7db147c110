"""Maximum likelihood for counts, proportions, proportional noise and errors in x, against other libraries."""

import numpy as np
import odrpack
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles.reference_data import load_reference_table
from scipy import optimize, special, stats
from support import requires_reference_data

import truecurve as tc

LINE, X = tc.Polynomial(1), np.linspace(0, 10, 60)


def assert_matches_glm(fit, result):
    assert_allclose(fit.weights, result.params, rtol=1e-7)
    assert_allclose(fit.standard_errors, result.bse, rtol=1e-6)


def maximize_with_scipy(log_likelihood, start):
    options = {"xatol": 1e-10, "fatol": 1e-13, "maxfev": 20_000, "maxiter": 20_000}
    return optimize.minimize(
        lambda p: -log_likelihood(*p).sum(), start, method="Nelder-Mead", options=options
    ).x


@pytest.mark.parametrize(
    ("link", "peer_link"), [("logit", "Logit"), ("probit", "Probit"), ("cloglog", "CLogLog")]
)
@requires_reference_data
def test_menarche_matches_statsmodels(link, peer_link):
    data = load_reference_table("classic/menarche.csv")
    fit = tc.maximum_likelihood(
        tc.CurveModel(LINE, noise=tc.Binomial(link)), data.Age, data.Menarche, trials=data.Total
    )
    family = sm.families.Binomial(getattr(sm.families.links, peer_link)())
    counts = np.column_stack([data.Menarche, data.Total - data.Menarche])
    result = sm.GLM(counts, sm.add_constant(data.Age), family).fit(tol=1e-12, tol_criterion="params")
    assert_matches_glm(fit, result)
    interval = result.get_prediction([[1, 12.0]]).conf_int()
    assert_allclose(np.ravel(fit.predict([12.0]).curve_interval()), interval[0], rtol=1e-6)


@requires_reference_data
def test_coal_disasters_match_statsmodels():
    data = load_reference_table("classic/coal_disasters.csv")
    fit = tc.maximum_likelihood(tc.CurveModel(LINE, noise=tc.Poisson()), data.year, data.disasters)
    assert_matches_glm(
        fit, sm.GLM(data.disasters, sm.add_constant(data.year), sm.families.Poisson()).fit(tol=1e-12)
    )


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize("seed", range(4))
def test_counts_with_exposure_match_statsmodels(seed):
    generator, link = np.random.default_rng(seed), ["log", "identity"][seed % 2]
    exposure, design = generator.uniform(0.5, 20, 60), np.vander(X, 3, increasing=True)
    t = generator.poisson(exposure * (2 + X / 2))
    fit = tc.maximum_likelihood(
        tc.CurveModel(tc.Polynomial(2), noise=tc.Poisson(link)), X, t, exposure=exposure
    )
    if link == "log":
        peer = sm.GLM(t, design, sm.families.Poisson(), exposure=exposure)
    else:
        peer = sm.GLM(t, design * exposure[:, None], sm.families.Poisson(sm.families.links.Identity()))
    assert_matches_glm(fit, peer.fit(tol=1e-13, tol_criterion="params"))


def test_negative_binomial_matches_statsmodels():
    generator = np.random.default_rng(0)
    t = generator.poisson(generator.gamma(2, np.exp(1 + X / 5) / 2))
    summary = tc.maximum_likelihood(tc.CurveModel(LINE, noise=tc.NegativeBinomial()), X, t).summary()
    peer = sm.NegativeBinomial(t, sm.add_constant(X))
    result = peer.fit(peer.fit(disp=0).params, method="newton", tol=1e-12, disp=0)
    assert_allclose(summary.estimate, result.params, rtol=1e-6)
    assert_allclose(summary.sd, result.bse, rtol=0.06)  # statsmodels uses the observed information


def test_negative_binomial_on_underdispersed_counts_is_poisson():
    t = np.rint(np.exp(1 + X / 5))
    fits = [
        tc.maximum_likelihood(tc.CurveModel(LINE, noise=noise), X, t)
        for noise in (tc.NegativeBinomial(), tc.Poisson())
    ]
    assert_allclose(fits[0].weights, fits[1].weights, rtol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_poisson_decay_matches_scipy(seed):
    t = np.random.default_rng(seed).poisson(2 + 30 * np.exp(-X / 2))
    expected = maximize_with_scipy(
        lambda c, h, tau: stats.poisson.logpmf(t, np.abs(c + h * np.exp(-X / tau))), [2, 30, 2]
    )
    assert_allclose(
        tc.maximum_likelihood(tc.CurveModel(tc.Decay(), noise=tc.Poisson()), X, t).summary().estimate[:3],
        expected,
        rtol=1e-5,
    )


def test_maximum_on_the_bound_matches_constrained_scipy_fit():
    t = np.random.default_rng(0).poisson(8 * np.exp(-X)) * (X < 6)
    expected = maximize_with_scipy(
        lambda h, tau: stats.poisson.logpmf(t, h * (np.exp(-X / tau) - np.exp(-10 / tau))), [8, 1]
    )
    with pytest.warns(tc.ModelWarning, match="at a bound"):
        fit = tc.maximum_likelihood(tc.CurveModel(tc.Decay(), noise=tc.Poisson()), X, t)
    assert_allclose(fit.summary().estimate[["height", "lifetime"]], expected, rtol=1e-4)


def evaluate_oral_dose(x, scale, ka, ke):
    return scale * (np.exp(-ke * x) - np.exp(-ka * x))


@pytest.mark.parametrize("additive", [False, True])
@requires_reference_data
def test_theophylline_matches_scipy(additive):
    data = load_reference_table("classic/theophylline.csv").query("Subject == 1 and (Time > 0 or @additive)")
    x, t = data.Time.to_numpy(), (data.conc / data.Dose).to_numpy()

    def compute_log_likelihood(scale, ka, ke, cv, floor=0):
        curve = evaluate_oral_dose(x, scale, ka, ke)
        return stats.norm.logpdf(t, curve, np.hypot(cv * curve, floor))

    basis = tc.Nonlinear(evaluate_oral_dose, ka=tc.LogUniform(0.3, 10), ke=tc.LogUniform(0.001, 0.3))
    fit = tc.maximum_likelihood(tc.CurveModel(basis, noise=tc.Proportional(additive)), x, t)
    expected = maximize_with_scipy(compute_log_likelihood, [2.8, 1.7, 0.05, 0.05, 0.15][: 4 + additive])
    assert_allclose(fit.summary().estimate, np.abs(expected), rtol=2e-5, atol=1e-5)


@requires_reference_data
def test_pearson_york_matches_published_line():
    data = load_reference_table("classic/pearson_york.csv")
    fit = tc.maximum_likelihood(
        tc.CurveModel(LINE), data.x, data.y, sigma=data.weight_y**-0.5, sigma_x=data.weight_x**-0.5
    )
    assert_allclose(fit.weights, [5.4799, -0.48053], atol=5e-5)  # York and others 2004
    assert_allclose(fit.standard_errors, [0.295, 0.058], atol=5e-4)
    assert fit.reduced_chi_squared == pytest.approx(1.483, abs=5e-4)


@pytest.mark.parametrize(
    ("basis", "function", "truth"),
    [
        (tc.Polynomial(2), lambda x, p: p[0] + p[1] * x + p[2] * x**2, [1, 0.5, 0.2]),
        (tc.Logistic(), lambda x, p: p[0] + p[1] * special.expit((x - p[2]) / p[3]), [1, 5, 4, 1]),
    ],
)
@pytest.mark.parametrize("relative_sigma", [False, True])
def test_errors_in_x_match_odrpack(basis, function, truth, relative_sigma):
    generator = np.random.default_rng(1)
    sigma, sigma_x = generator.uniform(0.1, 0.3, (2, 60))
    x, t = generator.normal(X, sigma_x), generator.normal(function(X, truth), sigma)
    options = {"sstol": 1e-15, "partol": 1e-15, "diff_scheme": "central", "maxit": 500}
    peer = odrpack.odr_fit(function, x, t, truth, weight_x=sigma_x**-2, weight_y=sigma**-2, **options)
    fit = tc.maximum_likelihood(
        tc.CurveModel(basis, relative_sigma=relative_sigma), x, t, sigma=sigma, sigma_x=sigma_x
    )
    summary = fit.summary()[: len(truth)]
    assert_allclose(summary.estimate, peer.beta, rtol=1e-6)
    assert_allclose(summary.sd, peer.sd_beta if relative_sigma else np.diag(peer.cov_beta) ** 0.5, rtol=1e-4)


@pytest.mark.parametrize(
    ("basis", "noise", "t"),
    [
        (LINE, tc.Binomial(), X > 5),
        (LINE, tc.Binomial("probit"), X > 5),
        (tc.Logistic(), tc.Binomial(), X > 5),
        (LINE, tc.Poisson(), 0 * X),
        (LINE, tc.Poisson(), 3 * (X == 10)),
    ],
)
def test_separation_is_rejected(basis, noise, t):
    with pytest.raises(ValueError, match="separation"):
        tc.maximum_likelihood(tc.CurveModel(basis, noise=noise), X, t)


def test_quasi_complete_separation_is_rejected():
    with pytest.raises(ValueError, match="separation"):
        tc.maximum_likelihood(
            tc.CurveModel(LINE, noise=tc.Binomial()), [1, 2, 3, 4, 5], [0, 0, 4, 9, 9], trials=9
        )


@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
@requires_reference_data
def test_zeros_that_the_curve_meets_exactly_do_not_collapse_the_floor():
    data = load_reference_table("classic/theophylline.csv").query("Subject == 2")
    basis = tc.Nonlinear(evaluate_oral_dose, ka=tc.LogUniform(0.3, 10), ke=tc.LogUniform(0.001, 0.3))
    model = tc.CurveModel(basis, noise=tc.Proportional(additive=True))
    for method in (tc.maximum_likelihood, tc.analytic):
        estimates = method(model, data.Time, data.conc).summary().estimate
        assert estimates["floor"] > 0.0049  # half the last digit
        assert estimates["ke"] == pytest.approx(0.1, rel=0.15)
