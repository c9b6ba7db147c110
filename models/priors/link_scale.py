"""Widens the default prior on a link's scale until it does not shrink the unpenalized weights."""

from dataclasses import replace

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bases.design import Design
from truecurve.models.likelihoods.likelihood import RowLikelihood
from truecurve.models.priors.default import CONSTANT_SD
from truecurve.models.priors.weights import WeightPrior

_CONSTANT_SD = 2.0  # in units of the scale of the other weights
_MAX_SCORE = 0.5  # of the mode, in prior sds
_WIDENING = 2.0
_MAX_STEPS = 100
_TOLERANCE = 0.01  # of χ²


def widen_link_prior(prior: WeightPrior, design: Design, likelihood: RowLikelihood) -> WeightPrior:
    """Double the prior sd of the constant, or of the other unpenalized weights, while their mode is in its tail.

    A fixed scale would be too narrow for a steep curve, or so wide that prior draws overflow.
    """
    is_free = ~prior.is_penalized
    columns, is_constant = (
        design.compute_columns(likelihood.x)[:, is_free],
        (np.arange(is_free.sum()) == 0) & design.intercept,
    )
    system = np.column_stack([prior.matrix[np.ix_(is_free, is_free)], prior.target[is_free]])
    factors, state = np.where(is_constant, CONSTANT_SD / _CONSTANT_SD, 1.0), likelihood.start_linearization()
    values = likelihood.likelihood.get_typical_values()
    for _ in range(_MAX_STEPS if is_free.any() else 0):
        matrix = np.vstack(
            [state.rows.whiten(np.vstack([columns.T, state.rows.t])).T, factors[:, None] * system]
        )
        weights = np.linalg.lstsq(matrix[:, :-1], matrix[:, -1])[0]
        curve, is_in_tail = columns @ weights, factors * np.abs(system @ np.append(weights, -1)) > _MAX_SCORE
        if np.sum(state.rows.whiten(curve - state.expansion) ** 2) < _TOLERANCE:
            if not is_in_tail.any():
                break
            factors /= _WIDENING ** np.where(is_constant, is_in_tail, is_in_tail[~is_constant].any())
        state = likelihood.linearize(state, lambda _, __, curve=curve: curve, values, 1.0)  # type: ignore[misc]
    scales: Array = np.ones(design.size)
    scales[is_free] = factors
    description = prior.description.replace("on standardised data", "on the link's scale")
    return replace(
        prior, matrix=scales[:, None] * prior.matrix, target=scales * prior.target, description=description
    )
