"""Every likelihood that needs a linearization, through every method."""

import warnings

import numpy as np
import pymc as pm
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from studies.likelihood_coverage import LINE, list_problems, measure_coverage

import truecurve as tc
from truecurve.testing import assert_agrees

PROBLEMS = list_problems(40)
NAMES = [
    "Poisson decay on a background",
    "Negative binomial line",
    "Bernoulli line",
    "Proportional line with a floor",
    "Line, x errors of 60%",
]


def simulate(name):
    return PROBLEMS[name].model, *PROBLEMS[name].simulate(np.random.default_rng(0))


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_all_methods_agree(name, tmp_path):
    model, x, t, columns = simulate(name)
    exact, sampled = tc.analytic(model, x, t, **columns), tc.sample(model, x, t, seed=1, **columns)
    assert_agrees(
        lambda draws, seed: tc.sample(model, x, t, draws=draws, seed=seed, **columns), exact, seed=1
    )
    estimates = [method(model, x, t, **columns) for method in (tc.maximum_likelihood, tc.find_map)]
    for fit in (exact, sampled, *estimates):
        assert np.abs((fit.weights - exact.weights) / exact.weight_sd).max() < 0.8
        fit.save(tmp_path / "fit.nc")
        assert str(tc.load(tmp_path / "fit.nc").predict(x[:2])) == str(fit.predict(x[:2]))
    assert estimates[0].plot(ax=Figure().subplots()).lines


@pytest.mark.slow
@pytest.mark.parametrize("name", [*NAMES, "Growth, x errors of 60%"])
def test_pymc_model_has_the_same_likelihood(name):
    model, x, t, columns = simulate(name)
    prior = tc.prior_predictive(model, x, t, draws=2, seed=0, **columns)
    pymc_model, likelihood = model.to_pymc(x, t, **columns), prior.model.noise.bind_rows(prior.rows)
    curve = prior.model.predictor.evaluate("value", likelihood.x, prior.working_weights, prior.values).T
    variables = pymc_model.free_RVs
    log_density = pm.logp(pymc_model["t"], t).sum()
    actual = log_density.eval(
        {each: prior.variables[each.name][0] for each in variables},
        mode="FAST_COMPILE",
        on_unused_input="ignore",
    )
    assert_allclose(actual, likelihood.compute_log_density(curve, prior.values)[0], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [tc.Poisson(), tc.StudentT()], ids=str)
def test_spline_gets_a_verdict(noise):
    x = np.linspace(0, 6, 80)
    model, t = (
        tc.CurveModel(tc.Spline(), noise=noise),
        np.random.default_rng(0).poisson(30 * np.exp(np.sin(x) / 2)),
    )
    assert tc.validate(tc.sample(model, x, t, seed=1), tc.analytic(model, x, t)).verdict == "agrees"


@pytest.mark.slow
def test_verdict_catches_a_wrong_link():
    _, x, t, columns = simulate("Bernoulli line")
    logit, probit = (
        tc.CurveModel(LINE, noise=tc.Binomial(link), prior=tc.Normal(0, 10)) for link in ("logit", "probit")
    )
    draws = tc.sample(logit, x, t, seed=1, **columns).idata
    assert tc.validate(draws, tc.analytic(probit, x, t, **columns)).verdict == "disagrees"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_mode_on_the_bound_matches_maximum_likelihood():
    x = np.linspace(0, 10, 60)
    model, t = (
        tc.CurveModel(tc.Decay(), noise=tc.Poisson()),
        np.random.default_rng(0).poisson(30 * np.exp(-x)) * (x < 7),
    )
    mode, estimate = (method(model, x, t) for method in (tc.find_map, tc.maximum_likelihood))
    assert mode.predict([10.0]).curve_mean == pytest.approx(0, abs=1e-4)
    assert mode.summary().estimate["lifetime"] == pytest.approx(
        estimate.summary().estimate["lifetime"], rel=0.02
    )


@pytest.mark.slow
@pytest.mark.statistical
@pytest.mark.parametrize("name", ["Bernoulli line", "Line, x errors of 60%"])
def test_calibration_passes_and_pointwise_groups_are_complete(name):
    model, x, t, columns = simulate(name)
    assert tc.calibrate(model, x, t, runs=25, seed=0, progress=False, **columns).passed
    tree = tc.sample(model, x, t, draws=400, seed=1, **columns).pointwise()
    assert tree.log_likelihood["t"].shape == tree.posterior_predictive["t"].shape == (4, 400, 40)
    assert tree.posterior_predictive["t"].mean() == pytest.approx(np.mean(t), rel=0.15)


@pytest.mark.slow
@pytest.mark.statistical
def test_intervals_cover_at_small_counts():
    assert min(measure_coverage(list_problems()["Poisson line, mean 0.2"], 60).values()) > 0.85


@pytest.mark.slow
def test_steps_past_a_bound_of_the_identity_link_are_not_divergences():
    x = np.linspace(0, 15, 100)
    t = np.random.default_rng(0).poisson(
        5 * np.exp(-x / 2)
    )  # no background, so the posterior reaches a rate of 0
    with warnings.catch_warnings(action="ignore", category=tc.SamplingWarning):  # a short run has a low ESS
        fit = tc.sample(tc.CurveModel(tc.Decay(), noise=tc.Poisson()), x, t, draws=300, seed=1)
    assert fit.diagnostics.divergences < 12
