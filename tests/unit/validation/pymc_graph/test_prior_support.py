"""Priors with point masses, and transforms that cover part of the support."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions.transforms import Interval
from scipy import integrate, stats

import truecurve as tc

POINT_MASSES = {
    "censored": lambda: pm.Censored("a", pm.Normal.dist(), lower=0, upper=None),
    "hurdle": lambda: pm.HurdleGamma("a", psi=0.5, alpha=2, beta=1),
    "delta": lambda: pm.DiracDelta("a", 1.0),
    "spike and slab": lambda: pm.Mixture("a", [0.5, 0.5], [pm.DiracDelta.dist(0.0), pm.Normal.dist()]),
    "custom clip": lambda: pm.CustomDist("a", dist=lambda size: pt.clip(pm.Normal.dist(size=size), 0, 1)),
    "custom round": lambda: pm.CustomDist("a", dist=lambda size: pt.round(pm.Normal.dist(size=size))),
    "imputed": lambda: pm.Censored("a", pm.Normal.dist(), lower=0, upper=None, observed=[1, np.nan]),
}


@pytest.mark.filterwarnings("ignore:No safe default transform", "ignore:Data in a contains missing values")
@pytest.mark.parametrize("name", POINT_MASSES)
def test_latent_point_mass_is_rejected(name):
    with pm.Model() as model:
        POINT_MASSES[name]()
    with pytest.raises(ValueError, match=r"The prior of a\w* has a point mass"):
        tc.analytic_from_pymc(model)


@pytest.mark.parametrize(
    "declare",
    [
        lambda parent: pm.Censored("b", pm.Normal.dist(parent), lower=None, upper=None),
        lambda parent: pm.Normal("b", pt.clip(parent, 0, 1)),
        lambda parent: pm.CustomDist(
            "b", parent, dist=lambda a, size: pm.Normal.dist(pt.maximum(a, 0), size=size)
        ),
        lambda parent: pm.Normal(
            "b", pm.Censored("y", pm.Normal.dist(parent), lower=-9, upper=9, observed=0.0)
        ),
    ],
    ids=["no bounds", "clipped parameter", "custom with clipped parameter", "observed censored parent"],
)
def test_continuous_prior_has_no_point_mass(declare):
    with pm.Model() as model:
        declare(pm.Normal("a"))
    expected = stats.norm.logpdf(0, 0, np.sqrt(2)) if model.observed_RVs else 0
    assert tc.analytic_from_pymc(model).log_evidence == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.Uniform("a", 0, 10, default_transform=Interval(0, 1)),
        lambda: pm.TruncatedNormal("a", 0, 1, lower=0, default_transform=Interval(1, None)),
        lambda: pm.Uniform("a", 0, 1 + pm.HalfNormal("b"), default_transform=Interval(0, 1)),
    ],
    ids=["two bounds", "one bound", "random bound"],
)
def test_transform_onto_part_of_support_has_no_evidence(declare):
    with pm.Model() as model:
        declare()
    assert tc.analytic_from_pymc(model).log_evidence is None


def test_explicit_transform_onto_whole_support_has_evidence():
    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("a", 0, 10, default_transform=Interval(0, 10)), observed=1.0)
    expected = np.log(integrate.quad(lambda a: stats.norm.pdf(1, a) / 10, 0, 10)[0])
    assert tc.analytic_from_pymc(model).log_evidence == pytest.approx(expected, abs=1e-4)
