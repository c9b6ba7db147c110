"""Functionals of the curve g⁻¹(η), from those of the predictor η."""

from collections.abc import Callable

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bases.design import Design
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.likelihoods.links import IDENTITY, Link

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_MIN_PANEL_COUNT = 32

type PredictorSamples = Callable[[LinearFunctional, Array], Array]  # as (point, sample)


def evaluate_response(
    link: Link, design: Design, evaluate: PredictorSamples, functional: LinearFunctional, points: Array
) -> Array:
    """As (point, sample). An area is a Gauss-Legendre sum over panels."""
    if link is IDENTITY:
        return evaluate(functional, points)
    if functional == "value":
        return np.asarray(link.invert(evaluate("value", points)))
    if functional == "slope":
        return np.asarray(link.compute_slope(evaluate("value", points)) * evaluate("slope", points))
    areas = [_integrate_response(link, design, evaluate, low, high) for low, high in points]
    return np.array(areas) if areas else evaluate("value", np.empty(0))


def _integrate_response(
    link: Link, design: Design, evaluate: PredictorSamples, low: float, high: float
) -> Array:
    axis, required = design.domain.axis, design.required_x
    first, last = axis.to_basis(np.sort([low, high]))
    edges = axis.from_basis(np.linspace(first, last, 1 + max(_MIN_PANEL_COUNT, design.size)))
    edges = (
        np.union1d(edges, required[(required > edges[0]) & (required < edges[-1])])
        if low != high
        else edges[:2]
    )
    total = sum(
        half_width * _WEIGHTS @ link.invert(evaluate("value", start + half_width * (1 + _NODES)))
        for start, half_width in zip(edges, np.diff(edges) / 2, strict=False)
    )
    return np.asarray(total * np.sign(high - low))
