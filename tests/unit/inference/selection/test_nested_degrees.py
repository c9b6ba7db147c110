"""The shared evidence integral of nested polynomial degrees, against separate fits and the marginal density of t."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import make_sine_data

import truecurve as tc
from truecurve.inference.selection.entries import NestedEntry

pytestmark = pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")


def build_polynomials(degrees, **options):
    return [tc.CurveModel(tc.Polynomial(degree), **options) for degree in degrees]


def get_nested_flags(comparison):
    return [isinstance(entry, NestedEntry) for entry in comparison._entries]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_nested_evidence_matches_separate_fits(seed):
    generator = np.random.default_rng(seed)
    row_count, sd, unit = (
        generator.choice([40, 300, 20_000]),
        10 ** generator.uniform(-3, 1),
        10.0 ** (seed - 6),
    )
    u = generator.uniform(size=row_count)
    x, t = (
        [u, 1990 + 30 * u, np.exp(3 * u)][seed % 3],
        unit * (40 + np.sin(7 * u) + sd * generator.normal(size=row_count)),
    )
    relative_sigma = generator.uniform(0.7, 1.4, row_count)
    options, sigma = [
        ({}, None),
        ({}, unit * sd * relative_sigma),
        ({"relative_sigma": True}, relative_sigma),
        ({"noise_sd": tc.HalfNormal(3 * unit * sd)}, None),
    ][seed % 4]
    models = build_polynomials(generator.permutation(11).tolist(), **options)
    comparison = tc.compare(models, x, t, sigma=sigma)
    expected = [tc.analytic(model, x, t, sigma=sigma).log_evidence for model in models]
    assert sum(get_nested_flags(comparison)) >= 6
    assert_allclose(comparison.log_evidence, expected, rtol=1e-11, atol=3e-7)
    assert comparison.best.model.basis == models[np.argmax(expected)].basis


def test_nested_evidence_matches_marginal_density():
    x, t = make_sine_data(25)
    comparison = tc.compare(build_polynomials([4, 7], beta=11.1), x, t)
    assert all(get_nested_flags(comparison))
    model, log_sds = comparison.fits[0].model, np.linspace(-22, 4, 400)
    prior = model.weight_prior
    columns = model.design.compute_columns(x) @ np.linalg.inv(prior.matrix)
    log_densities = [
        stats.multivariate_normal(
            columns @ prior.target,
            columns * np.where(prior.is_penalized, sd**2, 1) @ columns.T + np.eye(25) / 11.1,
        ).logpdf(t)
        + np.log(sd)
        - sd
        for sd in np.exp(log_sds)
    ]
    expected = special.logsumexp(log_densities) + np.log(log_sds[1] - log_sds[0])
    assert comparison.log_evidence[0] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("models", "row_count", "is_noise_free"),
    [
        (build_polynomials([2, 9]), 8, False),
        (build_polynomials([2, 5]), 30, True),
        (build_polynomials([2, 5], noise_sd=tc.Uniform(0.1, 2)), 30, False),
        (build_polynomials([2, 5], noise_sd=tc.Normal(30, 0.5)), 30, False),
        (build_polynomials([2, 5], alpha=0.3), 30, False),
        ([*build_polynomials([2], beta=3), *build_polynomials([5])], 30, False),
    ],
    ids=["few rows", "no noise", "bounds", "prior-data conflict", "fixed alpha", "different noise"],
)
def test_unsupported_cases_fall_back_to_separate_fits(models, row_count, is_noise_free):
    x, t = make_sine_data(row_count)
    t = x**3 if is_noise_free else t
    comparison = tc.compare(models, x, t)
    assert not any(get_nested_flags(comparison))
    assert comparison.log_evidence[0] == pytest.approx(tc.analytic(models[0], x, t).log_evidence, abs=1e-6)


def test_comparison_copies_input_and_is_picklable():
    x, t = make_sine_data(40)
    comparison, expected = (
        tc.compare(build_polynomials(range(7)), x, t),
        tc.analytic(build_polynomials([6])[0], x, t).weights,
    )
    x[:], t[:] = 0, 0
    assert_allclose(pickle.loads(pickle.dumps(comparison)).fits[6].weights, expected, rtol=1e-7)
