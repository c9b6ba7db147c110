"""Detects a funnel: a scalar that sets the spread of a vector's elements, and that the chains explore slowly."""

from collections.abc import Sequence

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.mcmc.ranks import compute_r_hat_and_ess

_MIN_VECTOR_SIZE, _MAX_SCALE_SIZE = 4, 3
_MIN_LOG_SPREAD_SD, _MIN_CORRELATION = 0.45, 0.75
_MAX_EFFICIENCY = 0.2  # ESS per draw


def describe_funnel(labels: Sequence[str], values: Array) -> str:
    """Its cause and its remedy, or "". `values` is (parameter, chain, draw), with `labels` such as "theta[0]"."""
    variables: dict[str, list[int]] = {}
    for index, label in enumerate(labels):
        variables.setdefault(label.partition("[")[0], []).append(index)
    scalars = [
        index for indices in variables.values() if len(indices) <= _MAX_SCALE_SIZE for index in indices
    ]
    for name, indices in variables.items():
        if len(indices) < _MIN_VECTOR_SIZE or not scalars:
            continue
        log_spreads = np.log(values[indices].std(axis=0).ravel() + 1e-300)
        if not log_spreads.std() > _MIN_LOG_SPREAD_SD:
            continue
        ranks = np.vstack([log_spreads, values[scalars].reshape(len(scalars), -1)]).argsort().argsort()
        correlations = np.abs(np.asarray(np.corrcoef(ranks))[0, 1:])
        scale = scalars[int(correlations.argmax())]
        if correlations.max() > _MIN_CORRELATION and compute_r_hat_and_ess(values[scale, ..., None])[1][
            0
        ] < _MAX_EFFICIENCY * len(log_spreads):
            return (
                f"The posterior is a funnel: {labels[scale]} sets the spread of {name}, and samplers miss its "
                "neck however long they run. Use the non-centred form: declare z ~ Normal(0, 1), "
                f"and {name} as its mean plus its sd times z."
            )
    return ""
