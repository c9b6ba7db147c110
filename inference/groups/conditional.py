"""The Gaussian distribution of one group's own weights given its other parameters, on working rows."""

from typing import NamedTuple

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.linalg.dense import DenseGaussians, compute_cholesky, solve_augmented
from truecurve.models.data.rows import Rows
from truecurve.models.groups.model import GroupedModel
from truecurve.models.priors.prior import ParameterValues


class WeightConditional(NamedTuple):
    """For changes δ of the local weights: their distribution, the curve `curves + columns · δ`, and its least χ²."""

    changes: DenseGaussians
    curves: Array
    columns: Array
    chi_squared: Array


def condition_weights(
    grouped: GroupedModel, rows: Rows, points: Array, values: ParameterValues, factors: Array | float = 1.0
) -> WeightConditional:
    """At `points` (point, entry) with these `values`. `factors` multiply the rows' precision at each point."""
    local = grouped.local_weights
    columns, offset = grouped.model.predictor.build_term_design("value", rows.x.values, values)
    curves = np.matvec(columns, grouped.to_term_weights(points)) + offset
    columns = columns @ grouped.weight_map.matrix[:, local]
    system = np.empty((len(points), len(local) + 1, len(rows)))
    system[:, :-1], system[:, -1] = columns.mT, rows.t - curves
    system /= rows.noise_scale
    gram = system @ system.mT * np.reshape(factors, (-1, 1, 1))
    precisions, y = grouped.compute_precisions(values)[:, local], points[:, local]
    gram[:, np.arange(len(local)), np.arange(len(local))] += precisions + 1e-290
    gram[:, -1, :-1] -= precisions * y
    gram[:, :-1, -1] = gram[:, -1, :-1]
    gram[:, -1, -1] += np.vecdot(precisions * y, y) + 1e-290
    lower = compute_cholesky(gram)
    return WeightConditional(solve_augmented(lower), curves, columns, np.fmin(lower[:, -1, -1] ** 2, np.inf))
