"""A polynomial surrogate of an expensive log density that is close to Gaussian, as with many rows."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from truecurve.common.arrays import Array, compute_monomials, iter_chunks
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.modes import Mode
from truecurve.inference.integration.normal_scores import draw_even_scores

_MIN_COST = 20.0  # microseconds for one point, below which a surrogate saves little
_SURROGATE_COST = 1.0  # microseconds
_PROBE_COUNT, _MAX_PROBE_SD = 48, 1.0  # of the log density about the Laplace approximation
_POINTS_PER_TERM, _TEST_POINT_COUNT = 2, 192
_MAX_DEGREE, _MAX_TERMS = 6, 260  # where a cubic is not accurate
_DESIGN_SCALE = 1.4  # of the points, in sds of the Laplace approximation
_CHUNK_SIZE = 2048
_MAX_ERROR = 0.002
_OUTER_MASS = 1e-5  # of that approximation, where the density itself is evaluated
_OUTER_FRACTION = 0.1  # of the importance sampler's points that lie there, roughly


@dataclass(frozen=True, eq=False)
class PolynomialSurrogate:
    """log p ≈ a polynomial in whitened coordinates z about `mode`. A cubic also has the terms z_i² z_j².

    :param error: The posterior rms of its error in the log density, at points that it was not fitted to. By the
        Cauchy-Schwarz inequality, that bounds the first-order error of any expectation, in posterior sds.
    """

    density: Density
    mode: Mode
    degree: int
    coefficients: Array
    error: float

    def build_interpolant(self) -> Density:
        cost = _SURROGATE_COST + _OUTER_FRACTION * self.density.cost
        return replace(self.density, log_density=self._compute_log_density, cost=cost)

    def _compute_log_density(self, points: Array) -> Array:
        z = np.linalg.solve(self.mode.root, (points - self.mode.position).T)
        is_outer = np.sum(z**2, axis=0) > special.chdtri(len(z), _OUTER_MASS)
        chunks = iter_chunks(len(points), _CHUNK_SIZE)
        polynomial = np.concatenate(
            [_build_features(z[:, chunk], self.degree) @ self.coefficients for chunk in chunks]
        )
        log_densities = self.mode.log_density + polynomial
        log_densities[is_outer] = self.density.evaluate(points[is_outer])
        return np.asarray(log_densities)


def is_near_gaussian(density: Density, mode: Mode) -> bool:
    z = draw_even_scores(_PROBE_COUNT, density.dimension)
    return bool(
        np.std(density.evaluate(mode.position + z @ mode.root.T) + np.vecdot(z, z) / 2) < _MAX_PROBE_SD
    )


def fit_surrogate(density: Density, mode: Mode, max_error: float = _MAX_ERROR) -> PolynomialSurrogate | None:
    """None if `density` is cheap, or if the polynomial is not accurate."""
    if density.cost < _MIN_COST or not is_near_gaussian(density, mode):
        return None
    # A triangular root keeps nearly independent parameters on separate axes, which the quartic terms need.
    mode = replace(mode, root=mode.root @ np.linalg.qr(mode.root.T).Q)
    d, targets = density.dimension, np.empty(0)
    higher = [degree for degree in range(4, _MAX_DEGREE + 1) if math.comb(d + degree, d) <= _MAX_TERMS]
    for degree in (3, *higher[-1:]):
        term_count = _build_features(np.zeros((d, 1)), degree).size
        z = _DESIGN_SCALE * draw_even_scores(_POINTS_PER_TERM * term_count + _TEST_POINT_COUNT, d)
        targets = np.append(
            targets, density.evaluate(mode.position + z[len(targets) :] @ mode.root.T) - mode.log_density
        )
        if not np.isfinite(targets).all():
            return None
        if (surrogate := _fit_polynomial(density, mode, degree, z, targets)).error < _MAX_ERROR:
            return surrogate
    return surrogate if surrogate.error < max_error else None


def _fit_polynomial(
    density: Density, mode: Mode, degree: int, z: Array, targets: Array
) -> PolynomialSurrogate:
    """A cubic is tested on the last points. A higher degree needs more to fit, and is tested on every third."""
    features = _build_features(z.T, degree)
    weights = special.softmax(targets + np.vecdot(z, z) / (2 * _DESIGN_SCALE**2))
    is_test = np.arange(len(z)) >= len(z) - _TEST_POINT_COUNT if degree == 3 else np.arange(len(z)) % 3 == 2
    scaled = (features * weights[:, None] ** 0.125)[~is_test]
    coefficients = np.linalg.solve(scaled.T @ scaled, (targets * weights**0.125)[~is_test] @ scaled)
    error = np.sqrt(np.average((features @ coefficients - targets)[is_test] ** 2, weights=weights[is_test]))
    return PolynomialSurrogate(density, mode, degree, coefficients, float(error))


def _build_features(z: Array, degree: int) -> Array:
    """As (point, term), from z (dimension, point)."""
    if degree > 3:
        return compute_monomials(z, degree)
    return np.hstack([compute_monomials(z, 3), compute_monomials(z**2, 2)[:, 1 + len(z) :]])
