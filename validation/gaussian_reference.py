"""Gaussian reference posteriors, given by a mean and a covariance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truecurve.common.arrays import EPS, Array, compute_euclidean_norms, make_read_only
from truecurve.inference.mcmc.diagnostics import transpose_to_series
from truecurve.models.data.columns import as_numbers_in_unit
from truecurve.validation.reference import Reference
from truecurve.validation.scores.scores import MAX_ROUNDING_ERROR, ScoreGroup, Scores


class GaussianReference(Reference):
    """N(weights, LLᵀ), where L is `weight_root`."""

    weights: Array
    weight_root: Array

    @property
    def covariance(self) -> Array:
        return np.asarray(self.weight_root @ self.weight_root.T)

    @property
    def weight_sd(self) -> Array:
        return compute_euclidean_norms(self.weight_root)

    def _score_marginals(self, draws: Array) -> tuple[ScoreGroup, Array]:
        """Return each weight's marginal scores, and their loadings on the joint scores."""
        sd, values = self.weight_sd, transpose_to_series(draws)
        scores = (values - self.weights[:, None, None]) / sd[:, None, None]
        group = ScoreGroup(self.labels, ("",) * len(sd), scores, values, self.weights, sd)
        return group, self.weight_root / sd[:, None]


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Exact(GaussianReference):
    """The posterior N(mean, covariance), to validate draws against.

    :param labels: A name for each weight.
    :param root: A matrix L with LLᵀ the covariance, instead of it. It is more accurate if ill-conditioned.
    :param var_names: The variables of an ArviZ tree that hold the weights, in order.
    :param note: A sentence that is added to every verdict against this posterior.
    """

    weights: Array
    weight_root: Array
    labels: tuple[str, ...]
    var_names: tuple[str, ...]
    note: str
    rounding_error: float  # of a normal score, due to rounding in the covariance

    def __init__(
        self,
        mean: Any,
        covariance: Any = None,
        *,
        labels: Sequence[str] | None = None,
        root: Any = None,
        var_names: Sequence[str] = (),
        note: str = "",
    ) -> None:
        weights = as_numbers_in_unit("mean", mean).values.copy()
        size = len(weights)
        if (covariance is None) == (root is None):
            raise ValueError("Pass exactly one of covariance and root.")
        matrix = np.array(covariance if root is None else root, dtype=np.float64, ndmin=2)
        if not size or matrix.shape != (size, size) or not np.isfinite(matrix).all():
            raise ValueError(f"covariance must be a finite {size} x {size} matrix; got shape {matrix.shape}.")
        names = tuple(f"w[{j}]" for j in range(size)) if labels is None else tuple(map(str, labels))
        if len(names) != size:
            raise ValueError(f"labels has {len(names)} names for {size} weights.")
        factor, rounding_error = _factorize_covariance(matrix) if root is None else (matrix, 0.0)
        vars(self).update(
            weights=make_read_only(weights), weight_root=make_read_only(factor), rounding_error=rounding_error
        )
        vars(self).update(labels=names, var_names=tuple(var_names), note=note)

    def score_draws(self, draws: Array) -> Scores:
        (group, loadings), sd = self._score_marginals(draws), self.weight_sd
        whitening = np.linalg.inv(loadings)
        rounding_error = self.rounding_error + float(
            compute_euclidean_norms((whitening * EPS / 2 * np.hypot(self.weights / sd, 1)).ravel())
        )
        joint = np.tensordot(whitening, group.scores, 1) if rounding_error <= MAX_ROUNDING_ERROR else None
        return Scores(joint, rounding_error, {"parameters": group}, loadings)

    def __repr__(self) -> str:
        rows = zip(self.labels, self.weights, self.weight_sd, strict=True)
        lines = [f"  {label}: {mean:.6g} with sd {sd:.6g}" for label, mean, sd in rows]
        return "\n".join(["Exact Gaussian posterior", *lines, self.note]).rstrip()


def _factorize_covariance(covariance: Array) -> tuple[Array, float]:
    if not (np.diag(covariance) > 0).all():
        raise ValueError("covariance must have a positive variance for every weight.")
    sd = np.sqrt(np.diag(covariance))
    correlation = covariance / sd / sd[:, None]
    variances, axes = np.linalg.eigh(correlation)
    if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-8) or variances[0] < -1e-8:
        raise ValueError("covariance must be symmetric and positive definite.")
    variances = np.maximum(variances, EPS)
    return sd[:, None] * (axes * np.sqrt(variances)) @ axes.T, float(len(sd) * EPS / variances[0])
