"""A new basis, nonlinear term, prior or kind of noise needs no change to any other file."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import assert_nuts_agrees, make_sine_data

import truecurve as tc
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.term import Term
from truecurve.models.likelihoods.distributions import ResidualDistribution
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.nonlinear.basis import NonlinearBasis
from truecurve.models.priors.prior import Prior


@stored("test basis", "rate")
@dataclass(frozen=True, repr=False)
class Growth(Basis, Term):
    rate: float
    intercept = True
    labels = ("growth",)

    def build_terms(self, domain, intercept):
        return (self,)

    def compute_columns(self, x):
        return np.exp(self.rate * x)[:, None]

    def compute_derivatives(self, x):
        return self.rate * self.compute_columns(x)

    def compute_integrals(self, low, high):
        return np.diff(self.compute_columns(np.array([low, high])), axis=0)[0] / self.rate


@stored("test prior", "centre")
@dataclass(frozen=True)
class LogNormal(Prior):
    centre: float

    def compute_log_density(self, value):
        return -((np.log(value) - self.centre) ** 2) / 2 - np.log(value * np.sqrt(2 * np.pi))

    def compute_quantile(self, probability):
        return np.exp(self.centre + special.ndtri(probability))

    @staticmethod
    def build_pymc_spec(pm, numbers):
        return pm.LogNormal, (), {"mu": numbers[0], "sigma": 1.0}


@dataclass(frozen=True)
class LogisticErrors(ResidualDistribution):
    variance, fisher_information = np.pi**2 / 3, 1 / 3

    def compute_log_density(self, scores):
        return -np.abs(scores) - 2 * np.log1p(np.exp(-np.abs(scores)))

    def compute_cdf(self, scores):
        return special.expit(scores)

    def compute_quantile(self, probability):
        return special.logit(probability)

    def compute_irls_weights(self, squares):
        size = np.sqrt(squares) + 1e-12
        return np.tanh(size / 2) / size

    @staticmethod
    def declare(pm, name, curve, scale, numbers, **options):
        return pm.Logistic(name, curve, scale, **options)


@stored("test noise")
@dataclass(frozen=True)
class LogisticNoise(Likelihood):
    distribution = LogisticErrors()

    def describe(self):
        return "logistic"


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [tc.CurveModel(Growth(1.5), noise_sd=LogNormal(-1.0), noise=LogisticNoise())], ids=["together"]
)
def test_new_kinds_work_in_every_method(model, tmp_path):
    x, t = make_sine_data(20)
    exact, nuts = tc.analytic(model, x, t), assert_nuts_agrees(model, x, t)
    assert np.abs((tc.find_map(model, x, t).weights - exact.weights) / exact.weight_sd).max() < 0.5
    assert model.to_pymc(x, t)["t"].eval(mode="FAST_COMPILE").shape == (20,)
    for fit in (exact, nuts):
        fit.save(tmp_path / "fit.nc")
        assert str(tc.load(tmp_path / "fit.nc").derivative(0.5)) == str(fit.derivative(0.5))


@stored("test shape", "intercept", "scale")
@dataclass(frozen=True, repr=False)
class Hyperbola(NonlinearBasis):
    scale: object = None
    parameter_kinds: ClassVar = {"scale": "length"}
    equation = "{height} / (1 + {start} / {scale})"

    def build_default_priors(self, spacing):
        return {"scale": tc.LogUniform(spacing.typical_gap, spacing.range)}

    def compute_columns(self, x, p, xp):
        return [1 / (1 + (x - p["low"]) / p["scale"])]

    def compute_derivatives(self, x, p):
        return [-(self.compute_columns(x, p, np)[0] ** 2) / p["scale"]]


@pytest.mark.slow
@pytest.mark.parametrize("noise", [tc.StudentT(), tc.Correlated(length=0.5)], ids=str)
def test_new_nonlinear_term_is_sampled_under_other_noise(noise, tmp_path):
    """x is unsorted, so correlated noise puts the rows in another order than that of the prior."""
    generator = np.random.default_rng(0)
    x = generator.permutation(np.linspace(0, 10, 30))
    t = generator.normal(1 + 5 / (1 + x / 2), 0.05)
    fit = assert_nuts_agrees(tc.CurveModel(Hyperbola(), noise=noise), x, t)
    assert fit.summary().estimate["scale"] == pytest.approx(2, abs=0.2)
    fit.save(tmp_path / "fit.nc")
    assert str(tc.load(tmp_path / "fit.nc").derivative(0.5)) == str(fit.derivative(0.5))


@stored("test likelihood")
@dataclass(frozen=True)
class ProportionalToCurve(Likelihood):
    def describe(self):
        return "Gaussian, with an sd in proportion to the curve"

    @staticmethod
    def compute_curve_factor(curve, values, xp):
        return xp.abs(curve)


X = np.linspace(0, 10, 60)
CURVE = 1 + 20 / (1 + X / 2)
T = np.random.default_rng(0).normal(CURVE, 0.03 * CURVE)
NEW_TERM = Hyperbola(scale=LogNormal(0.5))
NEW_MODEL = tc.CurveModel(NEW_TERM, noise=ProportionalToCurve())


def compute_curve(constant, height, scale):
    return constant + height / (1 + X / scale)


def compute_negative_log_likelihood(parameters):
    curve = compute_curve(*parameters[:3])
    return -stats.norm(curve, parameters[3] * np.abs(curve)).logpdf(T).sum()


@pytest.mark.slow
class TestNewTermPriorAndLikelihood:
    """All three together, in every method."""

    @pytest.fixture(scope="class")
    def exact(self):
        return tc.analytic(NEW_MODEL, X, T)

    @pytest.mark.parametrize("method", [tc.analytic, tc.find_map])
    def test_estimates_match_scipy(self, method, exact):
        expected = optimize.minimize(
            compute_negative_log_likelihood, [1, 20, 2, 0.03], method="Nelder-Mead"
        ).x
        errors = (method(NEW_MODEL, X, T).summary().estimate - expected) / exact.summary().sd
        assert errors.abs().max() < 0.4

    def test_nuts_agrees(self):
        assert_nuts_agrees(NEW_MODEL, X, T)

    def test_maximum_likelihood_matches_curve_fit(self):
        expected = optimize.curve_fit(lambda _, *p: compute_curve(*p), X, T, [1, 20, 2])[0]
        assert_allclose(
            tc.maximum_likelihood(tc.CurveModel(NEW_TERM), X, T).summary().estimate[:3], expected, rtol=1e-5
        )

    def test_noise_sd_follows_curve(self, exact):
        noise_sd = exact.noise_sd(X[[0, -1]])
        assert_allclose(noise_sd.mean, 0.03 * CURVE[[0, -1]], rtol=0.2)
        assert_allclose(np.mean(noise_sd.interval(), axis=0), noise_sd.mean, rtol=0.05)

    def test_compare_prefers_true_likelihood(self):
        comparison = tc.compare([tc.CurveModel(NEW_TERM), NEW_MODEL], X, T)
        assert comparison.probabilities[1] > 0.9
        assert comparison.loo[1] > comparison.loo[0]

    def test_prior_predictive_noise_follows_curve(self):
        prior = tc.prior_predictive(NEW_MODEL, X, T, draws=200, seed=0)
        scores = (prior.t - prior.curve) / np.abs(prior.curve) * np.sqrt(prior.beta)[:, None]
        assert np.median(np.abs(scores)) == pytest.approx(stats.norm.ppf(0.75), rel=0.05)

    def test_inversion_recovers_x(self, exact):
        (solution,) = exact.invert(CURVE[10]).solutions
        assert solution.low < X[10] < solution.high

    def test_loaded_fit_prints_same_report(self, exact, tmp_path):
        exact.save(tmp_path / "fit.nc")
        assert str(tc.load(tmp_path / "fit.nc")) == str(exact)
