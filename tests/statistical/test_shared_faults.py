"""Faults injected into code that the sampler and the reference share affect both equally, and are still detected."""

from dataclasses import replace

import pytest
from support import make_sine_data

import truecurve as tc
from truecurve.inference.linalg.whitening import Whitening
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.posterior.mixture import Mixture
from truecurve.models import bound, specification

pytestmark = pytest.mark.statistical

CUBIC = tc.Polynomial(3)


def inject_sd_as_variance(monkeypatch):
    original = tc.Normal.broadcast_to_weights
    monkeypatch.setattr(
        tc.Normal,
        "broadcast_to_weights",
        lambda self, size: (original(self, size)[0], original(self, size)[1] ** 0.5),
    )
    return tc.CurveModel(CUBIC, prior=tc.Normal(0.5, 9), beta=11.1), "stated priors"


def inject_scaled_alpha(monkeypatch):
    original = bound.build_user_prior
    monkeypatch.setattr(
        bound, "build_user_prior", lambda design, prior, alpha: original(design, prior, 100 * alpha)
    )
    return tc.CurveModel(CUBIC, alpha=0.005, beta=11.1), "stated priors"


def inject_wrong_noise_prior(monkeypatch):
    original = specification.build_user_level
    monkeypatch.setattr(
        specification, "build_user_level", lambda beta, sd: original(replace(beta, rate=2 * beta.rate), sd)
    )
    return tc.CurveModel(CUBIC, alpha=0.005, beta=tc.Gamma(3, 0.4)), "stated priors"


def inject_doubled_weights(monkeypatch):
    original = Whitening.weight_map.fget
    monkeypatch.setattr(
        Whitening, "weight_map", property(lambda self: tuple(2 * part for part in original(self)))
    )
    return tc.CurveModel(CUBIC), "reported weights"


def inject_noiseless_sd(monkeypatch):
    monkeypatch.setattr(
        PosteriorDistribution, "compute_predictive_sd", lambda self, points, sigma, curve_sd: curve_sd
    )
    return tc.CurveModel(CUBIC), "sd from predict()"


def inject_narrow_interval(monkeypatch):
    original = Mixture.compute_quantile
    monkeypatch.setattr(Mixture, "compute_quantile", lambda self, p: original(self, 0.5 + 0.8 * (p - 0.5)))
    return tc.CurveModel(CUBIC), "interval from predict() covers 64%"


@pytest.mark.slow
@pytest.mark.parametrize(
    "inject_fault",
    [
        inject_sd_as_variance,
        inject_scaled_alpha,
        inject_wrong_noise_prior,
        inject_doubled_weights,
        inject_noiseless_sd,
        inject_narrow_interval,
    ],
)
def test_shared_fault_disagrees(inject_fault, monkeypatch):
    model, message = inject_fault(monkeypatch)
    verdict = tc.validate(
        tc.sample(model, *make_sine_data(30), seed=0), tc.analytic(model, *make_sine_data(30))
    )
    assert verdict.verdict == "disagrees"
    assert message in " ".join(verdict.diagnosis)
