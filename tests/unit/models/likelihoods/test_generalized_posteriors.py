"""Posteriors, read-outs and input checks for counts, proportional noise and errors in x."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

import truecurve as tc

LINE, X, LEVELS = tc.Polynomial(1), np.linspace(0, 4, 25), [0.5, 0.025, 0.975]
COUNTS = np.random.default_rng(0).poisson(3 * np.exp(0.5 - X / 2))
POISSON = tc.CurveModel(LINE, noise=tc.Poisson())


def compute_grid_posterior(fit, log_likelihood):
    """The masses on a grid of the constant and the slope under their N(0, 2²) priors, and the log evidence."""
    axes = [mean + sd * np.linspace(-8, 8, 241) for mean, sd in zip(fit.weights, fit.weight_sd, strict=True)]
    constant, slope = np.meshgrid(*axes, indexing="ij")
    log_masses = log_likelihood(constant[..., None] + slope[..., None] * X).sum(axis=-1)
    log_masses = np.nan_to_num(log_masses, nan=-np.inf) + stats.norm.logpdf([constant, slope], 0, 2).sum(
        axis=0
    )
    log_evidence = special.logsumexp(log_masses) + np.log(np.diff(axes)[:, 0]).sum()
    return constant, slope, special.softmax(log_masses), log_evidence


@pytest.mark.parametrize(
    ("noise", "t", "columns", "log_likelihood"),
    [
        (tc.Poisson(), COUNTS, {"exposure": 3}, lambda eta: stats.poisson.logpmf(COUNTS, 3 * np.exp(eta))),
        (
            tc.NegativeBinomial(dispersion=0.25),
            COUNTS,
            {},
            lambda eta: stats.nbinom.logpmf(COUNTS, 4, 4 / (4 + np.exp(eta))),
        ),
        (
            tc.Binomial(),
            COUNTS,
            {"trials": 12},
            lambda eta: stats.binom.logpmf(COUNTS, 12, special.expit(eta)),
        ),
        (
            tc.Binomial("probit"),
            COUNTS,
            {"trials": 12},
            lambda eta: stats.binom.logpmf(COUNTS, 12, special.ndtr(eta)),
        ),
        (
            tc.Proportional(cv=0.4, floor=0.5),
            COUNTS,
            {},
            lambda eta: stats.norm.logpdf(COUNTS, eta, np.hypot(0.4 * eta, 0.5)),
        ),
    ],
)
def test_posterior_matches_brute_force_grid(noise, t, columns, log_likelihood):
    fit = tc.analytic(tc.CurveModel(LINE, noise=noise, prior=tc.Normal(0, 2)), X, t, **columns)
    _, slope, masses, log_evidence = compute_grid_posterior(fit, log_likelihood)
    marginal = masses.sum(axis=0)
    expected = np.interp(LEVELS, marginal.cumsum() - marginal / 2, slope[0])
    assert_allclose(
        fit.summary().loc["x", ["estimate", "low", "high"]],
        expected,
        atol=(3 * fit.error + 0.003) * fit.weight_sd[1],
    )
    assert fit.log_evidence == pytest.approx(log_evidence, abs=0.005)


def test_identity_link_truncates_and_renormalizes_the_prior():
    model = tc.CurveModel(tc.Polynomial(0), noise=tc.Poisson("identity"), prior=tc.Normal(0, 2))
    fit = tc.analytic(model, X, np.zeros(25))
    evidence = integrate.quad(lambda rate: np.exp(-25 * rate) * 2 * stats.norm.pdf(rate, 0, 2), 0, 2)[0]
    assert fit.log_evidence == pytest.approx(np.log(evidence), abs=0.03)
    assert fit.summary().estimate["constant"] == pytest.approx(np.log(2) / 25, rel=0.03)


def test_count_readouts_match_brute_force_grid():
    fit = tc.analytic(tc.CurveModel(LINE, noise=tc.Poisson(), prior=tc.Normal(0, 2)), X, COUNTS)
    constant, slope, masses, _ = compute_grid_posterior(
        fit, lambda eta: stats.poisson.logpmf(COUNTS, np.exp(eta))
    )
    rate, prediction = np.exp(constant + slope), fit.predict([1.0], exposure=5)
    cdf = [np.sum(masses * stats.poisson.cdf(count, 5 * rate)) for count in range(40)]
    assert_array_equal(np.ravel(prediction.interval()), np.searchsorted(cdf, [0.025, 0.975]))
    assert_allclose([prediction.curve_mean, prediction.mean / 5], np.sum(masses * rate), rtol=1e-3)
    assert fit.derivative([1.0]).mean == pytest.approx(np.sum(masses * slope * rate), rel=2e-3)
    area = np.exp(constant) * np.expm1(3 * slope) / slope
    assert fit.integral(0, 3).mean == pytest.approx(np.sum(masses * area), rel=1e-3)
    (solution,) = fit.invert([9, 11], exposure=4).solutions
    total = 8 * np.exp(constant + slope * solution.high)
    assert np.sum(
        masses * (stats.poisson.cdf(20, total) - stats.poisson.pmf(20, total) / 2)
    ) == pytest.approx(0.975, abs=1e-3)


@pytest.mark.parametrize("basis", [LINE, tc.Polynomial(3)])
def test_errors_in_x_density_matches_quadrature(basis):
    generator = np.random.default_rng(0)
    sigma_x = generator.uniform(0, 0.7, 25) * (X > 0)
    fit = tc.maximum_likelihood(
        tc.CurveModel(basis), X, generator.normal(X**2, 0.3), sigma=0.3, sigma_x=sigma_x
    )
    noise, rows, curve = fit.model.noise, fit.posterior.data.all_rows, np.polynomial.Polynomial(fit.weights)
    likelihood, values = noise.bind_rows(rows), noise.get_typical_values()
    true_x = X[:, None] + sigma_x[:, None] * np.linspace(-7, 7, 4001)
    weights = stats.norm.pdf(np.linspace(-7, 7, 4001)) * stats.norm.pdf(true_x, noise.x_mean, noise.x_sd)
    expected = np.average(stats.norm.pdf(rows.t[:, None], curve(true_x), 0.3), axis=1, weights=weights)
    assert_allclose(
        likelihood.compute_pointwise_log_density(curve(likelihood.x), values), np.log(expected), atol=0.01
    )


def test_reference_with_many_weights_matches_independent_one_dimensional_posteriors():
    """With one indicator column for each row, the posterior is a product."""
    t, rows = np.arange(20) % 4, np.arange(20)
    model = tc.CurveModel(
        tc.Function(lambda x: 1.0 * (x[:, None] == rows)), noise=tc.Poisson(), prior=tc.Normal(0, 1)
    )
    fit, eta = tc.analytic(model, rows, t), np.linspace(-8, 8, 4001)
    densities = stats.poisson.pmf(t[:, None], np.exp(eta)) * stats.norm.pdf(eta)
    cdfs = integrate.cumulative_trapezoid(densities, eta, initial=0)
    quantiles = fit.summary()[["estimate", "low", "high"]].to_numpy()
    scores = special.ndtri(
        [np.interp(row, eta, cdf / cdf[-1]) for row, cdf in zip(quantiles, cdfs, strict=True)]
    )
    assert fit.error < 0.01
    assert np.sqrt(np.mean((scores - special.ndtri(LEVELS)) ** 2)) < 2 * fit.error
    assert fit.log_evidence == pytest.approx(np.log(cdfs[:, -1]).sum(), abs=0.02)
    assert "Pareto k" in str(fit)


def test_default_prior_does_not_shrink_a_steep_curve():
    x = np.linspace(0, 100, 2000)
    t = np.random.default_rng(0).binomial(20, special.expit(3 * (x - 50)))
    model = tc.CurveModel(LINE, noise=tc.Binomial())
    posterior, estimate = tc.analytic(model, x, t, trials=20), tc.maximum_likelihood(model, x, t, trials=20)
    assert_allclose((posterior.weights - estimate.weights) / estimate.standard_errors, 0, atol=0.15)


@pytest.mark.parametrize("t", [X > 2, np.zeros(25)])
def test_posterior_exists_under_separation(t):
    probabilities = tc.analytic(tc.CurveModel(LINE, noise=tc.Binomial()), X, t).predict(X[[0, -1]]).curve_mean
    assert_allclose(probabilities, t[[0, -1]], atol=0.1)


def test_link_is_chosen_by_the_basis_and_printed():
    assert "log link" in str(tc.maximum_likelihood(POISSON, X, COUNTS))
    assert "identity link" in str(
        tc.maximum_likelihood(tc.CurveModel(tc.Decay(intercept=False), noise=tc.Poisson()), X, COUNTS)
    )


def test_update_and_omitted_rows_give_the_fit_of_the_same_rows():
    exposure = 1 + X
    expected = tc.analytic(POISSON, X, COUNTS, exposure=exposure).weights
    first = tc.analytic(POISSON, X[:9], COUNTS[:9], exposure=exposure[:9])
    padded = tc.analytic(POISSON, [*X, 9], [*COUNTS, 0], exposure=[*exposure, 0])
    assert_allclose(
        [first.update(X[9:], COUNTS[9:], exposure=exposure[9:]).weights, padded.weights], [expected] * 2
    )


def test_comparison_prefers_negative_binomial_for_overdispersed_counts():
    generator = np.random.default_rng(0)
    t = generator.poisson(generator.gamma(1, 20 * np.exp(-X / 3)))
    comparison = tc.compare([POISSON, tc.CurveModel(LINE, noise=tc.NegativeBinomial())], X, t)
    assert comparison.probabilities[1] > 0.999
    assert comparison.loo[1] > comparison.loo[0]
    assert "NegativeBinomial" in comparison.fits[0].residuals.findings["level"]
    assert not comparison.best.residuals.findings


@pytest.mark.parametrize(
    ("simulate", "advice"),
    [
        (lambda generator, curve: generator.poisson(curve), "Poisson()"),
        (lambda generator, curve: generator.binomial(1, curve / 11), "Binomial()"),
        (lambda generator, curve: generator.normal(curve, curve / 10), "Proportional()"),
    ],
)
def test_gaussian_fit_names_the_right_likelihood(simulate, advice):
    x = np.linspace(0, 10, 100)
    fit = tc.maximum_likelihood(
        tc.CurveModel(tc.Decay()), x, simulate(np.random.default_rng(0), 0.5 + 10 * np.exp(-x / 3))
    )
    assert any(f"noise={advice}" in note for note in fit.residuals.notes)


@pytest.mark.statistical
def test_quantile_residuals_of_small_counts_rarely_raise_an_alarm():
    generator, x = np.random.default_rng(0), np.linspace(0, 4, 100)
    fits = [tc.maximum_likelihood(POISSON, x, generator.poisson(np.exp(-x))) for _ in range(100)]
    assert sum(bool(fit.residuals.findings) for fit in fits) <= 8


@pytest.mark.parametrize(
    ("options", "t", "columns", "message"),
    [
        ({"noise": tc.Poisson()}, COUNTS - 1, {}, r"whole numbers from 0.*but is -1 at row"),
        ({"noise": tc.NegativeBinomial()}, COUNTS + 0.5, {}, "with exposure="),
        ({"noise": tc.Binomial()}, COUNTS, {"trials": 3}, "must not exceed trials"),
        ({"noise": tc.Binomial()}, COUNTS, {"trials": 20.5}, "trials must be a whole number"),
        ({"noise": tc.Poisson()}, COUNTS, {"exposure": 0}, "exposure must be positive"),
        ({"noise": tc.Poisson()}, COUNTS, {"exposure": [1, 2]}, "2 values for 25 rows"),
        ({"noise": tc.Poisson()}, COUNTS, {"trials": 20}, r"trials needs noise=Binomial"),
        ({"noise": tc.Poisson()}, COUNTS, {"sigma": 1}, "leave sigma out"),
        ({"noise": tc.Poisson(), "noise_sd": 1}, COUNTS, {}, "must be left out"),
        ({"noise": tc.Poisson()}, COUNTS, {"sigma_x": 1}, "sigma_x needs independent Gaussian noise"),
        ({"noise": tc.StudentT()}, COUNTS, {"sigma_x": 1}, "sigma_x needs independent Gaussian noise"),
        ({}, COUNTS, {"sigma": np.eye(25) + 1, "sigma_x": 1}, "sigma_x needs independent Gaussian noise"),
        ({}, COUNTS, {"exposure": 1}, r"exposure needs noise=Poisson"),
        ({}, COUNTS, {"sigma": 1, "sigma_x": -0.1}, "sigma_x must not be negative"),
        ({"noise": tc.Proportional()}, COUNTS, {}, "additive=True"),
    ],
)
@pytest.mark.parametrize("method", [tc.analytic, tc.maximum_likelihood])
def test_invalid_rows_are_rejected(method, options, t, columns, message):
    with pytest.raises(ValueError, match=message):
        method(tc.CurveModel(LINE, **options), X, t, **columns)


def test_unknown_link_is_rejected():
    with pytest.raises(ValueError, match="'log', 'identity'"):
        tc.Poisson("logit")
