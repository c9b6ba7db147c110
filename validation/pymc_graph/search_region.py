"""The region of the mode search: the prior of each element of θ in the transformed space."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from truecurve.common.arrays import Array
from truecurve.validation.pymc_graph.model_graph import ModelGraph, apply_transform, draw_prior_samples
from truecurve.validation.pymc_graph.operations import Variable

PRIOR_DRAW_COUNT = 100
NORMAL_SCORES = ndtri((np.arange(PRIOR_DRAW_COUNT) + 0.5) / PRIOR_DRAW_COUNT)
FLAT_PRIOR_SCALE = (
    3.0  # a flat prior is searched over sinh(3z), or over 3z after a transform: about 10⁻³ to 10³
)
EXTRAPOLATION_FACTOR = 1.5  # extends the search beyond the range of the prior draws


@dataclass(frozen=True, eq=False)
class PriorSearchRegion:
    """Each coordinate's prior quantiles at NORMAL_SCORES, with shape (coordinate, score)."""

    quantiles: Array

    @classmethod
    def from_model_graph(cls, model_graph: ModelGraph, theta_variables: list[Variable]) -> PriorSearchRegion:
        rows = [
            row
            for seed, value in enumerate(theta_variables)
            for row in _estimate_prior_quantiles(
                model_graph.model, value, model_graph.point[value].size, seed
            )
        ]
        return cls(np.array(rows))

    def map_normal_scores(self, scores: Array) -> Array:
        clipped = scores.clip(NORMAL_SCORES[0], NORMAL_SCORES[-1])
        points = np.transpose(
            [np.interp(z, NORMAL_SCORES, row) for z, row in zip(clipped.T, self.quantiles, strict=True)]
        )
        return np.asarray(
            points
            + (scores - clipped)
            * EXTRAPOLATION_FACTOR
            * np.ptp(self.quantiles, axis=1)
            / np.ptp(NORMAL_SCORES)
        )


def _estimate_prior_quantiles(model: Any, value: Variable, size: int, seed: int) -> list[Array]:
    variable = model.values_to_rvs[value]
    default_quantiles = (
        FLAT_PRIOR_SCALE * NORMAL_SCORES
        if model.rvs_to_transforms[variable]
        else np.sinh(FLAT_PRIOR_SCALE * NORMAL_SCORES)
    )
    try:
        [draws] = draw_prior_samples([apply_transform(model, variable)], PRIOR_DRAW_COUNT, seed)
    except NotImplementedError, ValueError:  # a flat prior, or a parent's draw that is out of range
        return [default_quantiles] * size
    columns = [column[np.isfinite(column)] for column in draws.reshape(PRIOR_DRAW_COUNT, size).T]
    return [
        np.quantile(column, np.linspace(0, 1, PRIOR_DRAW_COUNT))
        if len(np.unique(column)) > PRIOR_DRAW_COUNT / 4
        else default_quantiles
        for column in columns
    ]
