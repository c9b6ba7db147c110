"""Linear functionals of a curve, and integrals over x of columns that are functions of log x."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.polynomial import legendre

from truecurve.common.arrays import Array, iter_chunks

type LinearFunctional = Literal["value", "slope", "area"]

_NODE_COUNT = 8
_PANEL_COUNTS = [2**power for power in range(4, 15)]
_TOLERANCE = 1e-11  # relative to the integral of a column's absolute value


def build_log_quadrature(edges: Array) -> tuple[Array, Array]:
    """Return composite Gauss-Legendre nodes x and weights for ∫ f dx, with panel `edges` in log x."""
    nodes, weights = legendre.leggauss(_NODE_COUNT)
    half_width = np.diff(edges)[:, None] / 2
    x = np.exp(edges[:-1, None] + half_width * (nodes + 1))
    return x.ravel(), (half_width * weights * x).ravel()


def integrate_in_log_x(columns: Callable[[Array], Array], low: float, high: float, splits: Array) -> Array:
    """Compute ∫ columns(x) dx, doubling the panels in log x until convergence. They also split at `splits`."""
    log_low, log_high = np.log(sorted((low, high)))
    log_splits, previous = np.log(splits).clip(log_low, log_high), np.array(np.inf)
    for panel_count in _PANEL_COUNTS:
        x, weights = build_log_quadrature(
            np.union1d(np.linspace(log_low, log_high, panel_count + 1), log_splits)
        )
        area = abs_area = np.zeros(1)
        for chunk in iter_chunks(len(x)):
            block = columns(x[chunk])
            area, abs_area = area + weights[chunk] @ block, abs_area + weights[chunk] @ np.abs(block)
        if (np.abs(area - previous) <= _TOLERANCE * abs_area).all():
            break
        previous = area
    return area if low <= high else -area
