"""Polynomial interpolation over θ of the weights' conditional Gaussian, which otherwise costs a pass over the rows."""

from math import comb

import numpy as np

from truecurve.common.arrays import Array, compute_monomials, iter_chunks
from truecurve.inference.linalg.dense import DenseGaussians

_MAX_DEGREE = 5
_NODES_PER_TERM = 4
_TOLERANCE = 3e-4  # the rms error at the nodes, in conditional sds


def interpolate_gaussians(
    nodes: Array, weights: Array, gaussians: DenseGaussians, points: Array
) -> DenseGaussians | None:
    """Interpolate `gaussians` from weighted `nodes` to `points`. None if the fit at the nodes is inaccurate."""
    centre, (count, size) = weights @ nodes, gaussians.mean.shape
    r_factor = np.linalg.qr((nodes - centre) * np.sqrt(weights)[:, None], mode="r")
    degrees = [d for d in range(2, _MAX_DEGREE + 1) if _NODES_PER_TERM * comb(len(centre) + d, d) <= count]
    targets = np.column_stack([gaussians.mean, gaussians.root.reshape(count, -1)])
    if not degrees or not np.isfinite(targets).all() or not np.diag(r_factor).all():
        return None

    def build_features(positions: Array) -> Array:
        return compute_monomials(np.linalg.solve(r_factor.T, (positions - centre).T), degrees[-1])

    features, origin, scales = build_features(nodes), weights @ targets, weights[:, None] ** 0.25
    coefficients = np.linalg.lstsq(features * scales, (targets - origin) * scales)[0]
    errors = features @ coefficients - (targets - origin)
    errors = np.concatenate([errors[:, :size, None], errors[:, size:].reshape(gaussians.root.shape)], axis=2)
    if not weights @ np.sum((np.linalg.pinv(gaussians.root) @ errors) ** 2, axis=(1, 2)) < _TOLERANCE**2:
        return None
    values = origin + np.vstack(
        [build_features(points[chunk]) @ coefficients for chunk in iter_chunks(len(points))]
    )
    return DenseGaussians(values[:, :size], values[:, size:].reshape(len(points), size, size))
