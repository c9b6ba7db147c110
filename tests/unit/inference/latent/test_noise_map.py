"""The tabulated map under correlated noise, against SciPy's distributions and the general integrator."""

import numpy as np
import pytest
from scipy import special, stats
from studies.noise_processes import draw_random_walk, make_ar1_sampler

import truecurve as tc
from truecurve.inference.algorithms import build_latent_model
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.integrator import integrate
from truecurve.inference.integration.mapped import integrate_mapped
from truecurve.inference.integration.tabulation import Conditionals, tabulate_coordinate
from truecurve.inference.latent.noise_map import apply_noise_map
from truecurve.inference.preparation import prepare_data
from truecurve.models.data.rows import as_rows

SCORES = np.array([-1.96, -1, 0, 1, 1.96])
NOISES = {
    "white": lambda generator, x: generator.normal(size=len(x)),
    "autoregressive": make_ar1_sampler(0.7),
    "random walk": draw_random_walk,
}


def build_latent(basis, noise_name, row_count, noise=None, **priors):
    x = np.linspace(0, 10, row_count)
    t = np.sin(x / 3) + 0.1 * NOISES[noise_name](np.random.default_rng(0), x)
    model = tc.CurveModel(basis, noise=noise or tc.Correlated(), **priors)
    return build_latent_model(prepare_data(model, as_rows(x, t)))


@pytest.mark.parametrize(
    "distribution",
    [stats.norm(3.3, 0.001), stats.norm(40, 2), stats.gumbel_r(1, 0.3), stats.logistic(-2, 1.5)],
    ids=["narrow", "beyond the nodes", "skewed", "wide"],
)
def test_tabulation_gives_the_mass_and_the_quantiles(distribution):
    def compute_conditionals(nodes):
        later = np.zeros((*nodes.shape, 1))
        return Conditionals(distribution.logpdf(nodes) + 5, later, later, later + 1)

    table = tabulate_coordinate(compute_conditionals, np.linspace(-6, 6, 9)[None]).prepend_coordinate(SCORES)
    assert table.log_masses[0] == pytest.approx(5, abs=0.01)
    np.testing.assert_allclose(special.ndtri(distribution.cdf(table.quantiles[0, :, 0])), SCORES, atol=0.01)


@pytest.mark.parametrize("basis", [tc.Polynomial(1), tc.Spline(10)], ids=str)
def test_jacobian_matches_finite_differences_inside_and_beyond_the_tables(basis):
    latent = build_latent(basis, "autoregressive", 60)
    dimension = len(latent.model.free_parameters)
    z = 2.5 * np.random.default_rng(1).normal(size=(200, dimension))

    def apply_map(scores):
        return apply_noise_map(latent.model, latent._noise_map, scores)

    columns = [(apply_map(z + step)[0] - apply_map(z - step)[0]) / 2e-6 for step in 1e-6 * np.eye(dimension)]
    np.testing.assert_allclose(apply_map(z)[1], np.linalg.slogdet(np.stack(columns, axis=2))[1], atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("basis", "noise_name", "row_count", "noise"),
    [
        (tc.Polynomial(0), "autoregressive", 8, None),
        (tc.Polynomial(1), "white", 300, None),
        (tc.Polynomial(1), "random walk", 50, None),
        (tc.Polynomial(6), "autoregressive", 25, None),
        (tc.Spline(12), "random walk", 120, None),
        (tc.Spline(12), "autoregressive", 120, tc.Correlated(length=0.3)),
        (tc.Polynomial(2), "autoregressive", 120, tc.Correlated(share=1)),
    ],
    ids=str,
)
def test_mapped_integral_matches_the_general_integrator(basis, noise_name, row_count, noise):
    latent = build_latent(basis, noise_name, row_count, noise=noise)
    mapped, expected = latent._integrate_mapped(0.003), integrate(latent.build_density())
    assert mapped.log_evidence == pytest.approx(expected.log_evidence, abs=0.003)
    for values, expected_values in zip(mapped.points.T, expected.points.T, strict=True):
        quantiles = mapped.compute_marginal(values).quantile(special.ndtr(SCORES))
        errors = expected.compute_marginal(expected_values).to_normal_scores(quantiles) - SCORES
        assert np.sqrt(np.mean(errors**2)) < 2 * np.hypot(mapped.error, expected.error)


def test_subsampled_weights_correct_a_slightly_wrong_map():
    evaluated = []

    def compute_log_density(points):
        evaluated.append(len(points))
        return stats.norm.logpdf(points, [0.02, 0, 0]).sum(axis=1)

    density = Density(("a", "b", "c"), compute_log_density, lambda scores: scores)
    integral = integrate_mapped(density, lambda z: (z, np.zeros(len(z))))
    assert sum(evaluated) < len(integral.weights) / 3
    assert integral.log_evidence == pytest.approx(0, abs=0.002)
    quantiles = integral.compute_marginal(integral.points[:, 0]).quantile(special.ndtr(SCORES))
    np.testing.assert_allclose(quantiles, SCORES + 0.02, atol=0.006)
    assert integrate_mapped(density, lambda z: (z + 1, np.zeros(len(z)))) is None


@pytest.mark.slow
def test_informative_priors_fall_back_to_the_general_integrator():
    latent = build_latent(tc.Polynomial(1), "white", 30, beta=tc.Gamma(400, 400))
    assert latent._integrate_mapped(0.003) is None
    assert latent.integrate().error < 0.003


def test_evidence_of_an_interpolating_curve_is_constant_as_the_noise_vanishes():
    latent = build_latent(tc.Spline(20), "white", 12)
    values = {"alpha": 10.0, "correlation_length": 1.0, "correlated_share": 0.5}
    batch = {name: np.full(3, value) for name, value in values.items()} | {"beta": np.exp([18.0, 22, 26])}
    assert np.ptp(latent.compute_log_evidence(batch)) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize("noise_name", NOISES)
def test_sampler_mixes_without_divergences_in_the_coordinates_of_the_map(noise_name):
    x = np.linspace(0, 10, 170)
    t = x + 0.1 * NOISES[noise_name](np.random.default_rng(0), x)
    fit = tc.sample(tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated()), x, t, seed=0)
    assert not fit.problems
    assert fit.diagnostics.ess > 3000


@pytest.mark.slow
def test_nodes_give_the_leave_one_out_of_the_whole_sample():
    x = np.arange(400.0)
    generator = np.random.default_rng(0)
    t = x / 50 + make_ar1_sampler(0.9)(generator, x) + generator.normal(0, 0.3, 400)
    posterior = tc.analytic(tc.CurveModel(tc.Polynomial(2), noise=tc.Correlated()), x, t).posterior
    (points, weights), latent = posterior.quadrature.fine_rule, posterior.latent
    values = latent.to_values(points)
    expected = latent.estimate_leave_one_out(
        posterior.data, latent.compute_conditional(values), values, weights
    )
    errors = posterior.estimate_leave_one_out().log_densities - expected.log_densities
    assert np.abs(errors).max() < 0.01
