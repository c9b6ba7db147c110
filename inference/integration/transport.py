"""A triangular transport map from a spherical, heavy-tailed base distribution to one component of a posterior.

Points are columns, (d, n): for small d, NumPy is several times faster with this layout.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from truecurve.common.arrays import Array

SHIFT_INPUT_LIMIT = 8.0  # in sds: the quadratic shift follows a ridge well beyond the fitted points
SCALE_INPUT_LIMIT = 4.0  # in sds: the scale is not extrapolated, since too small a scale gives large weights


@dataclass(frozen=True)
class SphericalBase:
    """A spherical density with Student-t-like tails: u = z ρ/|z|, z ~ N(0, I), ρ² = a (exp(|z|²/ν) - 1).

    Unlike Student-t, it needs no additional random variate. ν is `dof`; a is `scale`, which makes ρ = width |z|
    at |z|² = d.
    """

    dimension: int
    dof: float
    width: float = 1.0

    @cached_property
    def scale(self) -> float:
        return float(self.width**2 * self.dimension / np.expm1(self.dimension / self.dof))

    def transform_scores(self, scores: Array) -> Array:
        z_squared = np.einsum("in,in->n", scores, scores)
        return np.asarray(scores * np.sqrt(self.scale * np.expm1(z_squared / self.dof) / z_squared))

    def compute_log_density(self, squared_radii: Array) -> Array:
        """Return the log density at points with ρ² = `squared_radii`."""
        d, nu = self.dimension, self.dof
        ratio = squared_radii / self.scale + np.finfo(float).tiny
        log_term = np.log1p(ratio)
        constant = d / 2 * np.log(nu / (2 * np.pi * self.scale))
        return np.asarray(constant - (nu / 2 + 1) * log_term + (d / 2 - 1) * np.log(log_term / ratio))


@dataclass(frozen=True, eq=False)
class TransportMap:
    """x = centre + root y, where y_k = a_k · (quadratic terms of y_<k) + exp(b_k · (1, y_<k)) u_k.

    a is `shift_coefficients` and b is `log_scale_coefficients`. If they are None, y = u.
    """

    centre: Array
    root: Array
    shift_coefficients: Array | None = None
    log_scale_coefficients: Array | None = None

    @cached_property
    def inverse_root(self) -> Array:
        return np.linalg.inv(self.root)

    @cached_property
    def log_determinant(self) -> float:
        return float(np.linalg.slogdet(self.root).logabsdet)

    def whiten_points(self, points: Array) -> Array:
        return np.asarray(self.inverse_root @ (points - self.centre[:, None]))

    def push_forward(self, u: Array) -> Array:
        """Return x(u)."""
        y = u.copy()
        if self.shift_coefficients is not None and self.log_scale_coefficients is not None:
            terms = np.ones((self.shift_coefficients.shape[1], u.shape[1]))
            clipped = np.empty_like(u)
            for k in range(len(u)):
                term_count = count_quadratic_terms(k)
                log_sd = self.log_scale_coefficients[k, 0] + self.log_scale_coefficients[
                    k, 1 : k + 1
                ] @ clipped[:k].clip(-SCALE_INPUT_LIMIT, SCALE_INPUT_LIMIT)
                y[k] = self.shift_coefficients[k, :term_count] @ terms[:term_count] + np.exp(log_sd) * u[k]
                if k + 1 < len(u):
                    clipped[k] = y[k].clip(-SHIFT_INPUT_LIMIT, SHIFT_INPUT_LIMIT)
                    _fill_terms(terms, clipped, k)
        return np.asarray(self.root @ y + self.centre[:, None])

    def pull_back(self, points: Array) -> tuple[Array, Array | float]:
        """Return |u|² and log |dx/du| at x = `points`."""
        y = self.whiten_points(points)
        if self.shift_coefficients is None or self.log_scale_coefficients is None:
            return np.einsum("in,in->n", y, y), self.log_determinant
        log_sds = self.log_scale_coefficients[:, :1] + self.log_scale_coefficients[:, 1:] @ y.clip(
            -SCALE_INPUT_LIMIT, SCALE_INPUT_LIMIT
        )
        u = (y - self.shift_coefficients @ compute_quadratic_terms(y[:-1])) * np.exp(-log_sds)
        return np.einsum("in,in->n", u, u), log_sds.sum(axis=0) + self.log_determinant

    def compute_log_density(self, points: Array, base: SphericalBase) -> Array:
        """Return the log density of x at `points`, when u has the distribution `base`."""
        squared_radii, log_jacobians = self.pull_back(points)
        return base.compute_log_density(squared_radii) - log_jacobians


def count_quadratic_terms(k: int) -> int:
    """Return the number of monomials of degree at most 2 in `k` variables."""
    return (k + 1) * (k + 2) // 2


def _fill_terms(terms: Array, clipped: Array, k: int) -> None:
    start = count_quadratic_terms(k)
    terms[start] = clipped[k]
    np.multiply(clipped[: k + 1], clipped[k], out=terms[start + 1 : start + k + 2])


def compute_quadratic_terms(y: Array) -> Array:
    """Return 1, y₀, y₀², y₁, y₀y₁, y₁², ... For every k, the terms of the first k variables come first."""
    clipped = y.clip(-SHIFT_INPUT_LIMIT, SHIFT_INPUT_LIMIT)
    terms = np.empty((count_quadratic_terms(len(y)), y.shape[1]))
    terms[0] = 1
    for k in range(len(y)):
        _fill_terms(terms, clipped, k)
    return terms
