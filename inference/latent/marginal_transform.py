"""Monotone warps that make each parameter's marginal posterior Gaussian, which straightens most curved ridges."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.integration.density import Density
from truecurve.inference.integration.integrator import integrate
from truecurve.inference.integration.marginal import Marginal
from truecurve.inference.integration.modes import Mode
from truecurve.inference.integration.normal_scores import draw_even_scores
from truecurve.inference.integration.result import PosteriorIntegral
from truecurve.models.pymc.coordinates import apply_warp, compute_softplus_basis

_PROBE_COUNT, _PROBE_SD = 128, 2.0  # in sds of the Laplace approximation, to detect heavy tails
_MAX_LOG_RATIO_SD = 0.5  # of the log ratio to that approximation; below it no warp is needed
_MIN_MODE_MASS = 0.99  # of the main mode, for a warp to be fitted
_MIN_GAIN = 0.01  # in the mean log density
_TARGET_ERROR = 0.01  # of the integral that the warps are fitted to
_SCORES = np.linspace(-3.7, 3.7, 75)
_INVERSE_SCORES = np.linspace(-10, 10, 4001)
_MIN_SLOPE = 0.02


@dataclass(frozen=True, eq=False)
class MarginalTransform:
    """The last of θ's coordinates are position + warp(root · q), with one warp per coordinate or none."""

    position: Array
    root: Array
    warps: tuple[Array, ...] = ()

    def to_points(self, q: Array) -> Array:
        """The coordinates of θ, for each row of `q`."""
        offsets = self.root @ q.T
        for row, warp in enumerate(self.warps):
            offsets[row] = apply_warp(offsets[row], warp[:, None], np)[0]
        leading_count = len(self.position) - len(offsets)
        return np.asarray(self.position + np.pad(offsets.T, ((0, 0), (leading_count, 0))))

    def compute_log_density(self, points: Array) -> Array:
        """The log density of the last coordinates when q is N(0, I), up to a constant."""
        offsets, log_slopes = (points - self.position).T[-len(self.root) :], np.zeros(len(points))
        for row, warp in enumerate(self.warps):
            values, slopes = apply_warp(warp[0] * _INVERSE_SCORES, warp[:, None], np)
            log_slopes += np.log(np.interp(offsets[row], values, slopes))
            offsets[row] = np.interp(offsets[row], values, warp[0] * _INVERSE_SCORES)
        squares = np.sum(np.linalg.solve(self.root, offsets) ** 2, axis=0)
        return np.asarray(-squares / 2 - log_slopes - np.log(np.diag(self.root)).sum())


def fit_marginal_transform(
    density: Density, modes: tuple[Mode, ...], count: int, may_warp: bool
) -> MarginalTransform:
    """Fit the last `count` coordinates. The transform is affine unless warps gain more than `_MIN_GAIN`."""
    mode = modes[0]
    affine = MarginalTransform(mode.position, np.linalg.cholesky(mode.root[-count:] @ mode.root[-count:].T))
    if not may_warp or mode.mass < _MIN_MODE_MASS or _is_nearly_gaussian(density, affine):
        return affine
    try:
        integral = integrate(density, target_error=_TARGET_ERROR)
    except ValueError:  # sampling may succeed where integration fails
        return affine
    copula = _fit_copula(integral, mode.position[:-count])
    gain = integral.weights @ (
        copula.compute_log_density(integral.points) - affine.compute_log_density(integral.points)
    )
    return copula if gain > _MIN_GAIN else affine


def _is_nearly_gaussian(density: Density, affine: MarginalTransform) -> bool:
    q = _PROBE_SD * draw_even_scores(_PROBE_COUNT, len(affine.root))
    with np.errstate(invalid="ignore"):
        return bool(np.std(density.evaluate(affine.to_points(q)) + np.vecdot(q, q) / 2) < _MAX_LOG_RATIO_SD)


def _fit_copula(integral: PosteriorIntegral, leading: Array) -> MarginalTransform:
    """Fit a Gaussian copula to the coordinates that follow those in `leading`."""
    columns = integral.points.T[len(leading) :]
    marginals = [integral.compute_marginal(column) for column in columns]
    scores = np.array(
        [marginal.to_normal_scores(column) for marginal, column in zip(marginals, columns, strict=True)]
    )
    medians, warps = zip(*map(_fit_warp, marginals), strict=True)
    sds = np.array([warp[0] for warp in warps])
    root = sds[:, None] * np.linalg.cholesky(scores * integral.weights @ scores.T)
    return MarginalTransform(np.append(leading, medians), root, warps)


def _fit_warp(marginal: Marginal) -> tuple[float, Array]:
    """Return the median, and the increasing warp that best fits the quantiles, by non-negative least squares."""
    from scipy.optimize import nnls

    low, median, high = marginal.quantile(special.ndtr([-1, 0, 1]))
    sd, quantiles = (high - low) / 2, marginal.quantile(special.ndtr(_SCORES))
    # Each ramp has the slope 1 between two knots, and 0 elsewhere. They are 0 at the median.
    hinges = np.vstack([_SCORES, compute_softplus_basis(_SCORES, np)[0], np.zeros(len(_SCORES))])
    ramps, middle = -np.diff(hinges, axis=0), len(_SCORES) // 2
    weights = np.exp(-(_SCORES**2) / 4) / (np.gradient(quantiles) + 1e-3 * sd)
    targets = (quantiles - median) / sd - _MIN_SLOPE * _SCORES
    slopes = _MIN_SLOPE + nnls(((ramps - ramps[:, [middle]]) * weights).T, targets * weights)[0]
    return float(median), np.array([sd, -slopes @ ramps[:, middle], slopes[0], *np.diff(slopes)])
