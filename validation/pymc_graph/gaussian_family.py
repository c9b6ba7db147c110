"""A Gaussian approximation of the block at every θ, interpolated between fits at a few."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular

from truecurve.common.arrays import Array, compute_monomials, iter_chunks
from truecurve.inference.integration.modes import Mode
from truecurve.validation.pymc_graph.structure import ModelStructure, join_theta_and_weights
from truecurve.validation.pymc_graph.two_stage import TwoStageEvaluator

_MAX_NEWTON_STEPS, _TOLERANCE, _DIFFERENCE_STEP = 60, 1e-8, 1e-4
_STEP_LENGTHS = np.array([3, 1, 0.5, 0.2, 0.05, 0.01, 1e-3, 1e-5, 0])
_MIN_CURVATURE = 0.01  # in whitened coordinates, so that a step widens the Gaussian at most tenfold
_REFINEMENT_STEPS = 3
_MAX_TERMS, _MAX_DEGREE = 21, 4
_SOFT_LIMIT = 5.0  # in sds of θ; only the linear terms extrapolate beyond it
_CHUNK_ELEMENTS = 2**20


class BlockGaussian(NamedTuple):
    """`root` is lower triangular."""

    mean: Array
    root: Array


@dataclass(frozen=True, eq=False)
class GaussianFitter:
    """Fits the block at one θ."""

    structure: ModelStructure

    @cached_property
    def gradient(self) -> TwoStageEvaluator:
        return TwoStageEvaluator.from_outputs(self.structure, self.structure.block_gradients)

    def fit_laplace(self, theta: Array, start: BlockGaussian) -> BlockGaussian | None:
        """Newton's method, with differences along the previous root. None if it does not converge."""
        mean, root = start
        for _ in range(_MAX_NEWTON_STEPS):
            slopes = (
                self.gradient.evaluate(theta[None], np.vstack([mean, mean + _DIFFERENCE_STEP * root.T]))[0]
                @ root
            )
            if (update := _update_root(root, (slopes[0] - slopes[1:]) / _DIFFERENCE_STEP)) is None:
                return None
            step, is_whitened = (
                update @ (update.T @ solve_triangular(root.T, slopes[0])),
                np.abs(np.log(np.diag(update) / np.diag(root))).max() < 2,
            )
            candidates, gain, root = (
                mean + _STEP_LENGTHS[:, None] * step,
                solve_triangular(update, step, lower=True),
                update,
            )
            if gain @ gain < _TOLERANCE and is_whitened:
                return BlockGaussian(mean + step, root)
            is_near = gain @ gain < 1e-4  # where rounding may decide a line search
            mean = candidates[
                1 if is_near else np.fmax(self.compute_log_density(theta, candidates), -np.inf).argmax()
            ]
        return None

    def refine(
        self, theta: Array, start: BlockGaussian, count: int, generator: np.random.Generator
    ) -> BlockGaussian:
        """Towards the Gaussian under which the mean gradient is 0, and the mean Hessian is minus its precision."""
        mean, root = start
        for _ in range(_REFINEMENT_STEPS):
            half = np.linalg.qr(generator.standard_normal((count // 2, len(mean)))).Q * math.sqrt(count // 2)
            scores = np.vstack([half, -half])
            slopes = self.gradient.evaluate(theta[None], mean + scores @ root.T)[0] @ root
            if (update := _update_root(root, -scores.T @ slopes / len(scores))) is None:
                break
            mean, root = mean + update @ (update.T @ solve_triangular(root.T, slopes.mean(axis=0))), update
        return BlockGaussian(mean, root)

    def compute_log_density(self, theta: Array, values: Array) -> Array:
        return self.structure.log_density(join_theta_and_weights(theta[None], values))[0, :, 0]

    def compute_log_mass(self, theta: Array, gaussian: BlockGaussian) -> float:
        """Laplace's approximation to log p(θ), up to a constant."""
        return float(
            self.compute_log_density(theta, gaussian.mean[None])[0] + np.log(np.diag(gaussian.root)).sum()
        )


def _update_root(root: Array, curvature: Array) -> Array | None:
    """The lower triangular root of the Gaussian that has this `curvature` in the coordinates of `root`."""
    if not np.isfinite(curvature).all():
        return None
    eigenvalues, eigenvectors = np.linalg.eigh((curvature + curvature.T) / 2)
    upper = np.linalg.qr(
        (root @ eigenvectors / np.sqrt(np.maximum(np.abs(eigenvalues), _MIN_CURVATURE))).T, mode="r"
    )
    return np.asarray(upper.T * np.sign(np.diag(upper))) if np.diag(upper).all() else None


@dataclass(frozen=True, eq=False)
class GaussianFamily:
    """w = mean(θ) + U(θ) exp(scales(θ)) v, with U unit lower triangular. Each is a polynomial in θ about `mode`."""

    mode: Mode
    degree: int
    means: Array
    log_scales: Array
    factors: Array

    @staticmethod
    def choose_degree(dimension: int) -> int:
        return max(
            degree
            for degree in range(1, _MAX_DEGREE + 1)
            if math.comb(dimension + degree, degree) <= _MAX_TERMS
        )

    @classmethod
    def from_fits(cls, mode: Mode, nodes: Array, weights: Array, fits: list[BlockGaussian]) -> Self:
        degree, roots = cls.choose_degree(len(mode.position)), np.array([fit.root for fit in fits])
        inverse = np.linalg.pinv(_build_features(mode, degree, nodes) * weights[:, None]) * weights
        scales = np.einsum("nkk->nk", roots)
        return cls(
            mode,
            degree,
            inverse @ [fit.mean for fit in fits],
            inverse @ np.log(scales),
            np.tensordot(inverse, roots / scales[:, None], 1),
        )

    def compute_centres(self, theta: Array) -> tuple[Array, Array]:
        """The mean, and log |dw / dv|."""
        features = _build_features(self.mode, self.degree, theta)
        return features @ self.means, features @ self.log_scales.sum(axis=1)

    def to_block(self, theta: Array, scores: Array) -> Array:
        features = _build_features(self.mode, self.degree, theta)
        scaled = scores * np.exp(features @ self.log_scales)
        return sum(
            (
                column[:, None] * (scaled @ factor.T)
                for column, factor in zip(features.T, self.factors, strict=True)
            ),
            features @ self.means,
        )

    def to_scores(self, theta: Array, block: Array) -> Array:
        features = _build_features(self.mode, self.degree, theta)
        offsets = block - features @ self.means
        if len(self.factors) == 1:
            return np.asarray(
                solve_triangular(self.factors[0], offsets.T, lower=True, check_finite=False).T
                / np.exp(self.log_scales)
            )
        for chunk in iter_chunks(len(theta), _CHUNK_ELEMENTS // self.factors[0].size):
            factors, solved = np.tensordot(features[chunk], self.factors, 1), offsets[chunk]
            for index in range(1, solved.shape[1]):
                solved[:, index] -= np.vecdot(factors[:, index, :index], solved[:, :index])
        return np.asarray(offsets / np.exp(features @ self.log_scales))


def _build_features(mode: Mode, degree: int, theta: Array) -> Array:
    if not len(mode.position):
        return np.ones((len(theta), 1))
    whitened = np.linalg.solve(mode.root, (theta - mode.position).T)
    features = compute_monomials(np.tanh(whitened / _SOFT_LIMIT), degree)
    features[:, 1 : 1 + len(whitened)] = whitened.T / _SOFT_LIMIT
    return features
