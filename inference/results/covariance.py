"""The covariance of all parameters of a fit, and moments of the weights that are robust to heavy tails."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from truecurve.common.arrays import Array, compute_euclidean_norms
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.posterior.distribution import PosteriorDistribution
from truecurve.inference.posterior.mixture import MAX_SD_RATIO
from truecurve.inference.posterior.point_estimate import PointEstimate
from truecurve.inference.results.parameters import (
    get_other_parameters,
    get_summary_levels,
    summarize_parameters,
)
from truecurve.models.nonlinear.curves import get_parameter_labels

if TYPE_CHECKING:
    import pandas as pd

_SAMPLE_COUNT, _MAX_ELEMENTS = 2**14, 2**23


def compute_parameter_covariance(posterior: PosteriorDistribution) -> "pd.DataFrame":
    """The matrix sdᵢ sdⱼ ρᵢⱼ, with the sds of the summary table."""
    names, root = list_parameter_names(posterior), compute_parameter_root(posterior)
    return _build_square_table(names, root @ root.T)


def compute_parameter_correlation(posterior: PosteriorDistribution) -> "pd.DataFrame":
    """The matrix ρᵢⱼ, with NaN where an sd is 0. It is computed from the root, since a variance may overflow."""
    root = compute_parameter_root(posterior)
    sd = compute_euclidean_norms(root)
    root = root / np.where(sd, sd, np.nan)[:, None]
    correlation = (root @ root.T).clip(-1, 1)
    np.fill_diagonal(correlation, np.where(sd, 1, np.nan))
    return _build_square_table(list_parameter_names(posterior), correlation)


def list_parameter_names(posterior: PosteriorDistribution) -> list[str]:
    """The model's own parameters that have an sd, by display name. The weights come first."""
    design = posterior.model.design
    if not isinstance(posterior, PointEstimate):
        return [*design.labels, *get_other_parameters(posterior.model, posterior.values)]
    if not posterior.has_uncertainty:
        raise ValueError(
            "This point estimate has no standard errors, so it has no covariance, correlation or pair plot. "
            "Use analytic() or sample()."
        )
    return [
        *design.labels,
        *(get_parameter_labels(design).get(key, key) for key in posterior.parameter_roots),
    ]


def compute_parameter_root(posterior: PosteriorDistribution) -> Array:
    """A root of the covariance, with a row for each of `list_parameter_names`."""
    names = list_parameter_names(posterior)
    if isinstance(posterior, PointEstimate):
        return np.vstack([posterior.w.root, *posterior.parameter_roots.values()])
    sd = summarize_parameters(posterior, 0.95, include_quantities=False).sd
    return np.asarray(sd[sd.index.isin(names)].to_numpy()[:, None] * _compute_correlation_root(posterior))


def draw_parameter_samples(
    posterior: PosteriorDistribution, weights_only: bool = False
) -> tuple[Array, Array]:
    """Samples as (sample, parameter), in the order of `list_parameter_names`, and their probabilities."""
    curves = posterior.draw_samples(min(_SAMPLE_COUNT, _MAX_ELEMENTS // max(posterior.model.design.size, 1)))
    others = {} if weights_only else get_other_parameters(posterior.model, curves.values)
    return np.column_stack([curves.compute_weights(), *others.values()]), curves.mixture_weights


def compute_weight_moments(posterior: PosteriorDistribution) -> Moments:
    """The mean and covariance, or the median and a robust covariance if a g-prior's tails dominate them."""
    if posterior.model.design.inner_product is None:
        return posterior.w
    median, *_, low, high = posterior.compute_weight_quantiles(get_summary_levels(0.95))
    if (posterior.w.sd <= MAX_SD_RATIO * (high - low) / 2).all():
        return posterior.w
    return Moments(
        median, (high - low)[:, None] / 2 * _compute_correlation_root(posterior, weights_only=True)
    )


def _compute_correlation_root(posterior: PosteriorDistribution, weights_only: bool = False) -> Array:
    """A root of the correlation matrix. With nonlinear terms it uses normal scores, for robustness."""
    samples, probabilities = draw_parameter_samples(posterior, weights_only)
    if posterior.model.predictor.has_heavy_tails:
        samples = np.column_stack([_compute_normal_scores(column, probabilities) for column in samples.T])
    moments = Moments.from_weighted_points(samples, probabilities)
    return np.asarray(moments.root / np.maximum(moments.sd, 1e-300)[:, None])


def _build_square_table(names: list[str], matrix: Array) -> "pd.DataFrame":
    import pandas as pd

    index = pd.Index(names, name="parameter")
    return pd.DataFrame(matrix, index, index)


def _compute_normal_scores(values: Array, weights: Array) -> Array:
    inverse = np.unique(values, return_inverse=True)[1]
    masses = np.bincount(inverse, weights)
    return np.asarray(special.ndtri((np.cumsum(masses) - masses / 2).clip(1e-12, 1 - 1e-12))[inverse])
