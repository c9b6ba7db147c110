"""The verdict without a reference, on exact draws from SciPy and on planted faults."""

import re

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph.op import Op
from scipy import stats

import truecurve as tc

COVARIANCE = 0.7 ** np.abs(np.subtract.outer(np.arange(5), np.arange(5)))
SHAPE = (4, 1000)


def validate(draws, model):
    return tc.validate(draws, model, time_budget=0)


@pytest.fixture(scope="module")
def model():
    with pm.Model() as model:
        pm.MvNormal("a", 0, COVARIANCE)
        pm.Gamma("rate", 3, 2)
        pm.StudentT("tail", 4)
        pm.TruncatedNormal("capped", 0, 1, upper=1)
    return model


def draw_exactly(seed):
    generator = np.random.default_rng(seed)
    others = (
        generator.gamma(3, 0.5, SHAPE),
        generator.standard_t(4, SHAPE),
        stats.truncnorm.rvs(-np.inf, 1, size=SHAPE, random_state=generator),
    )
    return np.dstack([generator.multivariate_normal(np.zeros(5), COVARIANCE, SHAPE), *others])


def test_exact_draws_are_consistent(model):
    verdicts = [validate(draw_exactly(seed), model) for seed in range(12)]
    assert sum(verdict.verdict == "consistent" for verdict in verdicts) >= 11
    assert "Not covered: a mode" in str(verdicts[0])
    assert "Not tested" not in str(verdicts[0])


@pytest.mark.parametrize(
    ("column", "plant_fault", "finding"),
    [
        (2, lambda values: values + 0.1, r"a\[2\] are about 0.\d+ sd too high"),
        (5, lambda values: values * 0.9, r"rate are about 0.\d+ sd too low"),
        (7, lambda values: 1 - (1 - values) * 0.85, r"capped are about 0.\d+ sd too high"),
        (6, lambda values: values * 0.85, "tail are too narrow"),
        (0, lambda values: np.roll(values, 1, axis=1), r"dependence is wrong, most of all between a\[[01]\]"),
        (5, lambda values: values - 1, "violate the model's constraint on rate"),
    ],
)
def test_planted_faults_are_named(model, column, plant_fault, finding):
    draws = draw_exactly(0)
    draws[..., column] = plant_fault(draws[..., column])
    verdict = validate(draws, model)
    assert verdict.verdict == "disagrees"
    assert re.search(finding, " ".join(verdict.diagnosis))


def test_a_mean_field_approximation_is_rejected(model):
    draws = draw_exactly(0)
    draws[..., :5] = np.random.default_rng(1).normal(
        0, np.diag(np.linalg.inv(COVARIANCE)) ** -0.5, (*SHAPE, 5)
    )
    assert validate(draws, model).verdict == "disagrees"


def test_unconverged_chains_are_inconclusive(model):
    draws = draw_exactly(0)
    draws[0, :, 6] += 3
    verdict = validate(draws, model)
    assert verdict.verdict == "inconclusive"
    assert "worst parameter is tail" in verdict.diagnosis[0]


def declare_jump():
    pm.Potential("step", np.log(3) * (pm.Normal("b") > 0))


class WrongGradientOp(Op):
    """The identity, with twice its gradient."""

    itypes = otypes = (pt.dscalar,)

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.array(inputs[0])

    def pullback(self, inputs, outputs, cotangents):
        return [2 * cotangents[0]]


def declare_wrong_gradient():
    pm.Potential("hidden", -(WrongGradientOp()(pm.Normal("b")) ** 2) / 2)


@pytest.mark.parametrize(
    ("declare", "transform", "fault"),
    [
        (declare_jump, lambda z, u: np.abs(z) * np.where(u < 0.75, 1, -1), "jumps"),
        (lambda: pm.HalfNormal("b", default_transform=None), lambda z, u: np.abs(z), "has a bound"),
        (declare_wrong_gradient, lambda z, u: z / np.sqrt(2), "does not match its gradient"),
        (lambda: pm.Laplace("b", 0, 1), lambda z, u: stats.laplace.ppf(u), None),
    ],
)
def test_densities_without_the_identities_are_named_and_not_rejected(declare, transform, fault):
    with pm.Model() as model:
        pm.Normal("a")
        declare()
    generator = np.random.default_rng(0)
    draws = np.dstack(
        [generator.normal(size=SHAPE), transform(generator.normal(size=SHAPE), generator.random(SHAPE))]
    )
    verdict = validate(draws, model)
    assert verdict.verdict == "consistent"
    assert (f"Not tested: b, along which the density {fault}" in " ".join(verdict.diagnosis)) == bool(fault)
    draws[..., 0] += 0.15
    assert validate(draws, model).verdict == "disagrees"


def test_discrete_unknowns_are_conditioned_on():
    with pm.Model() as model:
        pm.Normal("a", pm.Bernoulli("z", 0.5, shape=3), 1)
    generator = np.random.default_rng(0)
    z = generator.integers(2, size=(*SHAPE, 3))
    verdict = tc.validate(np.dstack([z, generator.normal(z)]), model)
    assert verdict.verdict == "consistent"
    assert "3 discrete unknowns" in " ".join(verdict.notes)


@pytest.mark.slow
def test_a_scan_is_compiled():
    with pm.Model() as model:
        start = pm.Normal("start")
        path = pytensor.scan(
            lambda previous: previous / 2, outputs_info=[start], n_steps=2, return_updates=False
        )
        pm.Normal("y", path[-1], 0.25, observed=0.5)
    draws = np.random.default_rng(0).normal(1, 0.5**0.5, (*SHAPE, 1))
    assert [validate(each, model).verdict for each in (draws, draws + 0.1)] == ["consistent", "disagrees"]


@pytest.mark.slow
def test_a_funnel_is_told_to_reparameterize():
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, 12, observed=np.random.default_rng(0).normal(5, 12, 8))
        tree = pm.sample(chains=4, random_seed=1, quiet=True, compute_convergence_checks=False)
    for verdict in (tc.validate(tree, model), validate(tree, model)):
        assert verdict.verdict not in ("agrees", "consistent")
        assert verdict.draws_needed is None
        assert "tau sets the spread of theta" in verdict.diagnosis[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"time_budget": -1}, "time_budget must be"), ({"var_names": ["a"]}, "must be left out")],
)
def test_bad_options_name_their_cause(model, options, message):
    with pytest.raises(ValueError, match=message):
        tc.validate(draw_exactly(0), model, **options)
