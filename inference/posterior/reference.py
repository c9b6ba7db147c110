"""A posterior computed without MCMC, by marginal or joint integration."""

from truecurve.inference.posterior.importance_samples import ImportanceSamples
from truecurve.inference.posterior.mixture_posterior import MixturePosterior
from truecurve.inference.results.identifiability import format_nonlinear_values

_MIN_NOTED_MASS = 0.01
_MAX_LISTED_MODES = 5

type ReferencePosterior = MixturePosterior | ImportanceSamples


def describe_modes(posterior: ReferencePosterior) -> list[str]:
    """A note on the modes, if there are several. θ is the trailing part of the quadrature's coordinates."""
    model, clusters = posterior.model, posterior.quadrature.find_clusters(_MIN_NOTED_MASS)
    if len(clusters) < 2:
        return []
    descriptions = []
    for cluster in clusters[:_MAX_LISTED_MODES]:
        coordinates = cluster.median[len(cluster.median) - len(model.free_parameters) :]
        location = format_nonlinear_values(model, model.space.to_values(coordinates))
        descriptions.append(f"{cluster.mass:.0%} at {location}" if location else f"{cluster.mass:.0%}")
    descriptions += ["and smaller ones"] if len(clusters) > _MAX_LISTED_MODES else []
    separator = "; " if model.curve_parameters else ", "
    return [f"The posterior has {len(clusters)} modes, holding {separator.join(descriptions)}."]
