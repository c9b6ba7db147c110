"""Verdicts on draws against a reference from `analytic_from_pymc`."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from helpers.pymc_regressions import ConjugateRegression

import truecurve as tc

pytestmark = pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")


@pytest.fixture(scope="module")
def conjugate():
    problem = ConjugateRegression()
    return problem, tc.analytic_from_pymc(problem.model)


@pytest.mark.parametrize(
    ("column", "corrupt", "message"),
    [
        (0, lambda values: 1.15 * values, "mean of variance"),
        (3, lambda values: values + 0.2 * values.std(), "mean of w[square]"),
        (0, lambda values: np.where(values > 1, -values, values), "constraint on variance"),
    ],
)
def test_diagnosis_names_model_variable(conjugate, column, corrupt, message):
    problem, reference = conjugate
    draws = problem.draw_posterior()
    draws[..., column] = corrupt(draws[..., column])
    verdict = tc.validate(draws, reference)
    assert verdict.verdict == "disagrees"
    assert message in " ".join(verdict.diagnosis)


def test_verdict_is_invariant_to_axis_and_label_order(conjugate):
    problem, reference = conjugate
    draws = problem.draw_posterior()
    posterior = az.from_dict(
        {"posterior": {"w": draws[..., :0:-1], "variance": draws[..., 0]}},
        coords={"power": ["square", "x", "one"]},
        dims={"w": ["power"]},
    ).posterior.to_dataset()
    assert (
        tc.validate(posterior.transpose("power", "draw", "chain"), reference).checks
        == tc.validate(draws, reference).checks
    )


def test_draw_in_zero_mass_region_is_inconclusive(conjugate):
    problem, reference = conjugate
    draws = problem.draw_posterior(10_000)
    draws[0, 0] = 1e-3, *problem.mean
    verdict = tc.validate(draws, reference)
    assert verdict.verdict == "inconclusive"
    assert "variance = 0.001" in verdict.diagnosis[0]


@pytest.mark.parametrize("mode_fraction", [0.001, 0.5, 1.0])
def test_missed_mode_is_inconclusive_until_passed_as_start(mode_fraction):
    with pm.Model() as model:
        v = pm.Normal("v")
        log_spike_ratio = pm.logp(pm.Normal.dist(9, 1e-3), v) - pm.logp(pm.Normal.dist(), v)
        pm.Potential("needle", pm.math.log1pexp(log_spike_ratio))
    generator = np.random.default_rng(0)
    z = generator.standard_normal((4, 2000, 1))
    draws = np.where(generator.random(z.shape) < mode_fraction, 9 + 1e-3 * z, z)
    verdict = tc.validate(draws, tc.analytic_from_pymc(model))
    assert verdict.verdict == "inconclusive"
    assert "mode near v = 9 that the reference lacks" in verdict.diagnosis[0]
    updated_reference = tc.analytic_from_pymc(model, starts=draws)
    assert "2 modes" in str(updated_reference)
    assert bool(tc.validate(draws, updated_reference)) == (mode_fraction == 0.5)
