"""The density, gradient, reference and PyMC model of each target describe the same distribution."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from studies.verdict_rates import TARGET_TRANSFORMS

import truecurve as tc
from truecurve.testing import assert_agrees, targets

parametrize_targets = pytest.mark.parametrize("name", TARGET_TRANSFORMS)


def draw_exact(name, shape, seed=0):
    z = np.random.default_rng(seed).standard_normal((*shape, len(targets()[name].start)))
    return z, TARGET_TRANSFORMS[name](z)


@parametrize_targets
def test_gradient_matches_finite_differences(name):
    target, (_, w) = targets()[name], draw_exact(name, (5,))
    steps = 1e-6 * np.eye(w.shape[1])
    expected = (target.log_density(w[:, None] + steps) - target.log_density(w[:, None] - steps)) / 2e-6
    assert_allclose(target.gradient(w), expected, rtol=1e-5, atol=1e-5)
    assert np.isfinite(target.log_density(target.start))
    assert target.gradient(target.start).shape == target.start.shape


@pytest.mark.slow
@parametrize_targets
def test_pymc_model_has_same_density_and_variables(name):
    target, (_, points) = targets()[name], draw_exact(name, (3,))
    model = target.to_pymc()
    variables = [model[key] for key in target.exact.var_names]
    assert set(variables) == set(model.free_RVs)
    values = [variable.type() for variable in variables]
    terms = pm.logprob.conditional_logp(dict(zip(variables, values, strict=True)))
    logp = pm.compile(values, sum(term.sum() for term in terms.values()), mode="FAST_COMPILE")
    split_indices = np.cumsum([np.prod(value.type.shape, dtype=int) for value in values])[:-1]
    pymc_log_densities = [
        logp(
            *(
                part.reshape(value.type.shape)
                for part, value in zip(np.split(w, split_indices), values, strict=True)
            )
        )
        for w in points
    ]
    assert_allclose(np.diff(pymc_log_densities), np.diff(target.log_density(points)), rtol=1e-8)


@pytest.mark.slow
@parametrize_targets
def test_exact_draws_agree_and_overdispersed_draws_disagree(name):
    target = targets()[name]
    assert_agrees(lambda draws, seed: draw_exact(name, (4, draws), seed)[1], target.exact)
    z, w = draw_exact(name, (4, 1000))
    assert tc.validate(TARGET_TRANSFORMS[name](1.1 * z), target.exact).verdict == "disagrees"
    if name != "large":
        assert_allclose(target.exact.to_normal(w), z, atol=1e-4)
    if name not in ("funnel", "tails"):  # whose sample sds converge too slowly
        assert_allclose(w.std(axis=(0, 1)), target.exact.weight_sd, rtol=0.1)
    assert np.all(np.abs(w.mean(axis=(0, 1)) - target.exact.weights) < 0.1 * target.exact.weight_sd)


def test_draws_outside_bound_have_zero_density_and_disagree():
    target, (_, w) = targets()["bound"], draw_exact("bound", (4, 1000))
    assert target.log_density(np.array([1, -1e-9, 1])) == -np.inf
    assert tc.validate(w - 0.002, target.exact).verdict == "disagrees"


@pytest.mark.slow
@pytest.mark.parametrize("name", list(targets())[:8])
def test_gaussian_target_density_gradient_and_pymc_model_match_reference(name):
    target = targets()[name]
    exact, z = target.exact, np.random.default_rng(0).normal(size=len(target.start))
    point = exact.weights + exact.weight_root @ z
    assert target.log_density(exact.weights) - target.log_density(point) == pytest.approx(z @ z / 2, rel=1e-6)
    assert_allclose(target.gradient(point) @ exact.weight_root, -z, atol=1e-5)
    pymc_reference = tc.analytic_from_pymc(target.to_pymc())
    assert np.abs((pymc_reference.weights - exact.weights) / exact.weight_sd).max() < 1e-5
    assert_allclose(pymc_reference.weight_sd, exact.weight_sd, rtol=1e-5)
