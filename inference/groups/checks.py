"""Finds the groups whose rows do not determine their own parameters."""

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.groups.distribution import GroupedDistribution
from truecurve.inference.results.identifiability import CHECKED_LEVELS, check_parameter
from truecurve.models.groups.model import GroupedModel

_MAX_SD_RATIO = 0.3  # posterior sd / prior sd of a weight
_MAX_ERROR_RATIO = 1e3  # of a weight's standard error to the smallest among the groups
_MAX_LISTED = 12


def list_undetermined(distribution: GroupedDistribution) -> tuple[dict[int, list[str]], list[str]]:
    """The undetermined local parameters of each group that has any, by index; and notes on the shared parameters."""
    grouped, names = distribution.grouped, distribution.quantities.names
    model, quantiles = grouped.model, distribution.compute_quantiles(np.append(CHECKED_LEVELS, 0.5))
    undetermined: dict[int, list[str]] = {}
    for index, entry in np.argwhere(
        _find_undetermined_weights(grouped, quantiles[:, : grouped.weight_count])
    ).tolist():
        undetermined.setdefault(index, []).append(grouped.names[entry])
    notes: list[str] = []
    for entry, key in enumerate(model.free_parameters, grouped.weight_count):
        name, is_shared = grouped.names[entry], grouped.is_shared[entry]
        for index in range((1 if is_shared else len(grouped)) if key in model.curve_parameters else 0):
            *limits, median = quantiles[index, names.index(name)]
            note = check_parameter(model, key, np.array(limits), None if model.has_priors else median)
            if note and is_shared:
                notes.append(note)
            elif note:
                undetermined.setdefault(index, []).append(name)
    return dict(sorted(undetermined.items())), notes


def describe_undetermined(grouped: GroupedModel, undetermined: dict[int, list[str]]) -> list[str]:
    if not undetermined:
        return []
    listed = [f"{grouped.labels[index]} ({', '.join(names)})" for index, names in undetermined.items()][
        :_MAX_LISTED
    ]
    suffix = f", and {len(undetermined) - len(listed):,} more; see .undetermined" * (
        len(undetermined) > len(listed)
    )
    return [
        f"The data do not determine some parameters of {len(undetermined):,} of {len(grouped):,} groups: "
        f"{', '.join(listed)}{suffix}."
    ]


def _find_undetermined_weights(grouped: GroupedModel, quantiles: Array) -> Array:
    """As (group, weight)."""
    prior, sds = grouped.model.weight_prior, (quantiles[..., 2] - quantiles[..., 1]) / 3.92
    if prior.is_flat:
        limits = _MAX_ERROR_RATIO * sds.min(axis=0)
    else:
        prior_sds = np.linalg.norm(grouped.model.design.weight_transform @ grouped.weight_map.matrix, axis=1)
        limits = np.where(prior.is_penalized.any(), np.inf, _MAX_SD_RATIO * prior_sds)
    return np.asarray((sds > limits) & ~grouped.is_shared[: grouped.weight_count])
