"""A pilot run: short chains from the prior, which search for a mode that the reference missed.

The main chains are initialized from the reference, so they would miss the same mode.
"""

from dataclasses import replace

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.latent.approximation import GaussianApproximation
from truecurve.inference.latent.quadrature import SampledQuadrature
from truecurve.inference.latent.varying_columns import VaryingColumnsModel
from truecurve.inference.mcmc.preconditioning import precondition_model
from truecurve.inference.mcmc.routes import run_nutpie_bridge
from truecurve.inference.mcmc.settings import SamplerSettings
from truecurve.inference.posterior.mixture_posterior import MixturePosterior
from truecurve.inference.posterior.reference import ReferencePosterior
from truecurve.inference.results.identifiability import format_nonlinear_values
from truecurve.models.data.rows import Rows
from truecurve.models.priors.prior import FreeParameter
from truecurve.models.pymc.coordinates import build_quadratic_features
from truecurve.validation.missed_modes import find_missed_mode
from truecurve.validation.verdict import Verdict

_CHAINS, _TUNE = 8, 60
_MAX_DEPTH = 5  # NUTS tree depth: a chain only has to reach a basin, where Newton's method finds the mode


def review_with_pilot_run(verdict: Verdict, exact: ReferencePosterior, seed: int) -> Verdict:
    """Change "agrees" to "inconclusive" if the pilot run finds a mode that the reference lacks."""
    if verdict.verdict != "agrees":
        return verdict
    model, latent = exact.model, exact.latent
    assert isinstance(latent, VaryingColumnsModel)
    assert isinstance(exact.quadrature, SampledQuadrature)
    target = precondition_model(
        exact.data, _approximate_prior(latent, exact.data.all_rows), tuple(model.free_parameters)
    )
    q = run_nutpie_bridge(
        target, SamplerSettings(1, _TUNE, _CHAINS, seed, 0.8, progress=False), maxdepth=_MAX_DEPTH
    )[0]
    with np.errstate(all="ignore"):
        w, c, point = target.unpack_coordinates(q[:, -1])
        if isinstance(exact, MixturePosterior):
            density, endpoints = latent.build_density(), model.space.to_coordinates(point.values)
        else:
            _, z, values = latent.to_latent_samples(w, c, model.space.add_fixed(point.values, (_CHAINS,)))
            density, endpoints = exact.joint_model.build_density(), exact.joint_model.pack(z, values)
        mode = find_missed_mode(density, exact.quadrature.integral, endpoints, density.evaluate(endpoints))
    if mode is None:
        return verdict
    location = format_nonlinear_values(model, model.space.to_values(mode[-len(model.free_parameters) :]))
    finding = (
        f"A short run from the prior found a mode near {location}, which the reference and the draws both lack. "
        "Narrow the priors to one of the modes."
    )
    return replace(verdict, verdict="inconclusive", diagnosis=(finding,), checks=(), draws_needed=None)


def _approximate_prior(latent: VaryingColumnsModel, rows: Rows) -> GaussianApproximation:
    """Return a Gaussian as wide as the priors, with β centred as if t were pure noise."""
    model = latent.model
    bounds = {
        name: parameter.normal_to_coordinate(np.array([-1.0, 0.0, 1.0]))
        for name, parameter in model.free_parameters.items()
        if name != "beta"
    }
    if isinstance(level := model.level.beta, FreeParameter):
        bounds["beta"] = level.to_coordinate(
            level.clip_to_support(1 / np.mean(latent.targets**2))
        ) + np.array([-1.0, 0.0, 1.0])
    limits: Array = np.array([bounds[name] for name in model.free_parameters])
    values, nonlinear = model.space.to_values(limits[:, 1]), model.curve_parameters
    drift = np.zeros((len(build_quadratic_features(np.zeros(len(nonlinear)), np)), model.design.size))
    return GaussianApproximation(
        latent.compute_whitening(values),
        values,
        np.diag(np.ptp(limits, axis=1) / 2) ** 2,
        rows,
        mean_shift=drift,
    )
