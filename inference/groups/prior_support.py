"""The prior mass of a global fit's valid curves, where the likelihood bounds them."""

import numpy as np
from scipy import special

from truecurve.common.arrays import iter_chunks
from truecurve.inference.integration.normal_scores import draw_even_scores
from truecurve.models.groups.model import GroupedModel

_SHARED_COUNT, _LOCAL_COUNT, _MAX_ROWS = 256, 512, 32


@np.errstate(all="ignore")
def estimate_log_valid_mass(grouped: GroupedModel) -> float:
    """log E[Π P(group's curve is valid | shared)], by simulation. Every group is taken to span all the x."""
    model, size = grouped.model, grouped.weight_count
    if not model.noise.has_bounded_predictor:
        return 0.0
    scores = draw_even_scores(_SHARED_COUNT * _LOCAL_COUNT, len(grouped.names)).reshape(
        _SHARED_COUNT, _LOCAL_COUNT, -1
    )
    scores[..., grouped.is_shared] = draw_even_scores(_SHARED_COUNT, len(grouped.names))[
        :, None, grouped.is_shared
    ]
    points = scores.reshape(-1, len(grouped.names))
    for entry, parameter in enumerate(model.free_parameters.values(), size):
        points[:, entry] = parameter.normal_to_coordinate(points[:, entry])
    points[:, :size] /= np.sqrt(grouped.compute_precisions(grouped.to_values(points)))
    x = np.unique(grouped.rows.x.values, axis=0)
    x, (low, high) = (
        x[np.linspace(0, len(x) - 1, min(len(x), _MAX_ROWS)).astype(int)],
        (0, getattr(model.noise, "max_rate", np.inf)),
    )
    curves = (grouped.compute_curves(x, points[chunk]) for chunk in iter_chunks(len(points), 2**12))
    is_valid = np.concatenate([((each >= low) & (each <= high)).all(axis=1) for each in curves])
    fractions = is_valid.reshape(_SHARED_COUNT, -1).mean(axis=1)
    return float(special.logsumexp(len(grouped) * np.log(fractions), b=1 / _SHARED_COUNT))
