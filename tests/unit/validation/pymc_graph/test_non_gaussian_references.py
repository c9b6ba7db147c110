"""References by enumeration, by a grid for each group, and by corrected Gaussians, against conjugate answers."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import truecurve as tc

GENERATOR = np.random.default_rng(0)
TRIALS = GENERATOR.integers(5, 30, 20)
SUCCESSES = GENERATOR.binomial(TRIALS, GENERATOR.beta(2, 6, 20))
COUNTS = GENERATOR.poisson(np.repeat([4, 1.5], [12, 18]))
MEANS = (np.arange(4000) + 0.5) / 4000


def assert_quantiles_match(row, cdf, tolerance):
    """In normal scores."""
    assert_allclose(
        special.ndtri([cdf(row.low), cdf(row.estimate), cdf(row.high)]), [-1.96, 0, 1.96], atol=tolerance
    )


@pytest.fixture(scope="module")
def rates():
    with pm.Model() as model:
        mean = pm.Uniform("mean", 0, 1)
        pm.Binomial("y", TRIALS, pm.Beta("rates", 8 * mean, 8 * (1 - mean), shape=20), observed=SUCCESSES)
    log_likelihoods = (
        stats.betabinom(TRIALS, 8 * MEANS[:, None], 8 * (1 - MEANS[:, None])).logpmf(SUCCESSES).sum(axis=1)
    )
    return model, tc.analytic_from_pymc(model), log_likelihoods


def draw_rates(log_likelihoods, generator):
    means = (
        generator.choice(MEANS, (4, 2000, 1), p=special.softmax(log_likelihoods))
        + generator.uniform(-0.5, 0.5, (4, 2000, 1)) / 4000
    )
    return np.dstack([means, generator.beta(8 * means + SUCCESSES, 8 * (1 - means) + TRIALS - SUCCESSES)])


def test_independent_effects_match_the_beta_binomial(rates):
    _, exact, log_likelihoods = rates
    masses, summary = special.softmax(log_likelihoods), exact.summary()
    assert exact.log_evidence == pytest.approx(
        special.logsumexp(log_likelihoods, b=1 / len(MEANS)), abs=0.005
    )
    assert_quantiles_match(
        summary.loc["mean"],
        lambda value: np.interp(value, MEANS, masses.cumsum() - masses / 2),
        3 * exact.error + 0.003,
    )
    for index in (SUCCESSES.argmin(), SUCCESSES.argmax()):
        conditional = stats.beta(
            8 * MEANS + SUCCESSES[index], 8 * (1 - MEANS) + TRIALS[index] - SUCCESSES[index]
        )
        assert_quantiles_match(
            summary.loc[f"rates[{index}]"], lambda value, c=conditional: masses @ c.cdf(value), 0.03
        )


def test_independent_effects_accept_exact_draws_and_reject_lost_dependence(rates):
    _, exact, log_likelihoods = rates
    draws = draw_rates(log_likelihoods, np.random.default_rng(1))
    assert tc.validate(draws, exact).verdict == "agrees"
    draws[..., 0] = np.roll(draws[..., 0], 1, axis=1)
    assert tc.validate(draws, exact).verdict == "disagrees"


def test_a_model_gets_the_strongest_check_within_its_time_budget(rates):
    model, _, log_likelihoods = rates
    draws = draw_rates(log_likelihoods, np.random.default_rng(2))
    verdict, quick = tc.validate(draws, model, time_budget=600), tc.validate(draws, model, time_budget=0)
    assert (verdict.verdict, verdict.method) == ("agrees", "an integral, with a grid over rates (20)")
    assert (quick.verdict, bool(quick), quick.to_dict()["method"]) == (
        "consistent",
        False,
        "the score identities, which need no reference",
    )
    assert "time_budget=0" in str(quick)


def test_change_point_matches_the_gamma_poisson():
    with pm.Model() as model:
        last = pm.DiscreteUniform("last", 0, 29)
        pm.Poisson(
            "y",
            pm.math.switch(last >= np.arange(30), pm.Exponential("early", 1), pm.Exponential("late", 1)),
            observed=COUNTS,
        )
    totals, sizes = (
        np.array([COUNTS.cumsum(), COUNTS.sum() - COUNTS.cumsum()]),
        np.array([np.arange(1, 31), np.arange(29, -1, -1)]),
    )
    log_masses = (
        np.sum(special.gammaln(totals + 1) - (totals + 1) * np.log(sizes + 1), axis=0)
        - special.gammaln(COUNTS + 1).sum()
    )
    exact, masses, generator = (
        tc.analytic_from_pymc(model),
        special.softmax(log_masses),
        np.random.default_rng(0),
    )
    assert exact.log_evidence == pytest.approx(special.logsumexp(log_masses, b=1 / 30), abs=0.005)
    summary = exact.summary()
    assert summary.estimate["last"] == masses.cumsum().searchsorted(0.5)
    assert_quantiles_match(
        summary.loc["early"],
        lambda value: masses @ stats.gamma.cdf(value * (sizes[0] + 1), totals[0] + 1),
        3 * exact.error + 0.003,
    )
    last = generator.choice(30, (4, 2000), p=masses)
    draws = np.dstack([last, *generator.gamma(totals[:, last] + 1, 1 / (sizes[:, last] + 1))])
    assert tc.validate(draws, exact).verdict == "agrees"
    draws[..., 0] = np.minimum(last + (generator.random(last.shape) < 0.3), 29)
    assert tc.validate(draws, exact).verdict == "disagrees"


@pytest.mark.parametrize("has_scale", [False, True])
def test_many_coefficients_match_a_rotated_product(has_scale):
    """Rotated, the 16 coefficients are independent given their scale, and each has one count."""
    rotation, counts = stats.ortho_group.rvs(16, random_state=0), COUNTS[:16]
    with pm.Model() as model:
        scale = pm.Uniform("scale", 0.5, 2) if has_scale else 1.0
        effects = pm.Deterministic("effects", rotation @ pm.Normal("w", 0, scale, shape=16))
        pm.Poisson("y", pm.math.exp(effects), observed=counts)
    grid, scales = np.linspace(-12, 6, 3601), 0.5 + 1.5 * MEANS[10::20] if has_scale else np.ones(1)
    joint = (
        stats.norm.pdf(grid, 0, scales[:, None, None])
        * stats.poisson.pmf(counts[:, None], np.exp(grid))
        * (grid[1] - grid[0])
    )
    log_likelihoods = np.log(joint.sum(axis=2)).sum(axis=1)
    masses = special.softmax(log_likelihoods) @ (joint[:, 0] / joint[:, 0].sum(axis=1, keepdims=True))
    exact = tc.analytic_from_pymc(model)
    assert exact.error < 0.01
    assert exact.log_evidence == pytest.approx(
        special.logsumexp(log_likelihoods, b=1 / len(scales)), abs=0.02
    )
    row = exact.summary(var_names="effects").iloc[0]
    assert_quantiles_match(
        row, lambda value: np.interp(value, grid, masses.cumsum() - masses / 2), 3 * exact.error + 0.01
    )


def test_a_model_with_pymc_dims_matches_its_plain_form():
    import pymc.dims as pmd

    y, coords = GENERATOR.normal(2, 1, 4), {"group": list("abcd")}
    with pm.Model(coords=coords) as plain:
        pm.Normal("y", pm.ZeroSumNormal("a", 2, dims="group") + 2, pm.HalfNormal("sd", 1), observed=y)
    with pm.Model(coords=coords) as named:
        pmd.Normal(
            "y",
            pmd.ZeroSumNormal("a", sigma=2, core_dims="group") + 2,
            pmd.HalfNormal("sd", 1),
            observed=pmd.as_xtensor(y, dims=("group",)),
        )
    expected, actual = (tc.analytic_from_pymc(model).summary() for model in (plain, named))
    assert list(actual.index) == list(expected.index)
    assert_allclose(actual, expected, atol=0.03)


def test_exported_draws_have_the_models_dims_and_are_marked():
    with pm.Model(coords={"group": list("abc")}) as model:
        pm.Normal(
            "y",
            pm.Normal("a", 0, 2, dims="group"),
            pm.HalfNormal("sd", 1),
            observed=GENERATOR.normal(size=(5, 3)),
        )
    exact = tc.analytic_from_pymc(model)
    posterior = exact.to_idata(5000, seed=0).posterior
    assert (posterior.a.dims, posterior.group.values.tolist()) == (("chain", "draw", "group"), list("abc"))
    assert "not MCMC" in posterior.attrs["sampling_method"]
    expected = exact.summary()
    assert_allclose(
        np.append(posterior.a.mean(["chain", "draw"]), posterior.sd.mean()) / expected.sd,
        expected["mean"] / expected.sd,
        atol=0.06,
    )
    assert "checks no sampler" in str(tc.validate(posterior, exact))


def test_a_closed_form_and_a_tabulated_block_export_draws(rates):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a"), 1, observed=[2.0])
    draws = tc.analytic_from_pymc(model).to_idata(seed=0).posterior.a.to_numpy().ravel()
    assert stats.kstest(draws, stats.norm(1, 0.5**0.5).cdf).pvalue > 1e-3
    assert rates[1].to_idata(100, seed=0).posterior.rates.shape == (1, 100, 20)
