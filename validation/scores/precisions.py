"""The normal scores of α and β, where the reference is a grid over them."""

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.latent.precision_grid import PrecisionGrid, compute_log_posterior
from truecurve.validation.scores.scores import ScoreGroup


def score_precisions(grid: PrecisionGrid, draws: dict[str, Array]) -> tuple[ScoreGroup, Array]:
    """Return the marginal scores of the log precisions, and the sequential scores of α and of β given α."""
    whitening, shape = grid.whitening, next(iter(draws.values())).shape
    indices = [i for i, name in enumerate(whitening.model.precisions) if name in draws]
    points = np.zeros((2, *shape))
    points[indices] = np.moveaxis(whitening.model.space.to_coordinates(draws), -1, 0)
    marginal, sequential = _interpolate_scores(grid, points.reshape(2, -1))
    log_precisions = np.log(grid.to_precisions(grid.log_ratios))[indices]
    mean = log_precisions @ grid.weights
    group = ScoreGroup(
        tuple(f"log {name}" for name in draws),
        ("",) * len(draws),
        scores=marginal[indices].reshape(-1, *shape),
        values=np.log(list(draws.values())),
        mean=mean,
        sd=np.sqrt((log_precisions - mean[:, None]) ** 2 @ grid.weights),
    )
    return group, sequential[indices]


def _interpolate_scores(grid: PrecisionGrid, points: Array) -> tuple[Array, Array]:
    from scipy.ndimage import map_coordinates

    alpha_axis, beta_axis = (
        np.linspace(a[0], a[-1], max(2 * len(a) - 1, 129)) if len(a) > 1 else a for a in grid.axes
    )
    log_density = compute_log_posterior(grid.whitening, (alpha_axis, beta_axis))
    density = np.exp(log_density - log_density.max())
    indices = [
        np.interp(values, axis, np.arange(len(axis)))
        for values, axis in zip(points, (alpha_axis, beta_axis), strict=True)
    ]
    scores = np.array(
        [
            map_coordinates(_build_table(density.sum(axis=1 - k)), [indices[k]], order=1, mode="nearest")
            for k in (0, 1)
        ]
    )
    table = _build_table(np.exp(log_density - log_density.max(axis=1, keepdims=True)))
    return scores, np.array([scores[0], map_coordinates(table, indices, order=1, mode="nearest")])


def _build_table(density: Array) -> Array:
    """Return Φ⁻¹ of the CDF along the last axis, by the trapezoid rule with its end correction."""
    if density.shape[-1] == 1:
        return np.zeros_like(density)
    cdf = np.cumsum(density, axis=-1) - density / 2 - np.gradient(density, axis=-1) / 12
    return np.asarray(special.ndtri(np.clip(cdf / density.sum(axis=-1, keepdims=True), 1e-12, 1 - 1e-12)))
