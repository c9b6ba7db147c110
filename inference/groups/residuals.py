"""Residual checks of a global fit, on the rows of all its groups together."""

import numpy as np
from scipy import special

from truecurve.common.arrays import Array
from truecurve.inference.results.likelihood_advice import describe_small_counts, suggest_curve_noise
from truecurve.inference.results.residual_tests import MIN_TEST_ROWS, SIGNIFICANCE, check_trend_and_spread
from truecurve.models.groups.model import GroupedModel


@np.errstate(divide="ignore")
def check_pooled_residuals(grouped: GroupedModel, points: Array) -> list[str]:
    """Test the normal scores at one posterior draw, `points` (group, entry), in order of the fitted value.

    At a draw they are independent N(0, 1) if the model is right (Johnson 2007), so leverages need no correction.
    """
    model, rows = grouped.model, grouped.rows
    likelihood, predictor = model.noise.bind_rows(rows), np.empty(len(rows))
    if len(rows) < MIN_TEST_ROWS or not model.noise.is_independent or len(likelihood.x) != len(rows):
        return []
    for point, indices in zip(points, grouped.row_indices, strict=True):
        predictor[indices] = grouped.compute_curves(rows.x.values[indices], point[None])[0]
    scores = likelihood.compute_normal_scores(predictor, grouped.to_values(points[0]))
    curve, order = model.noise.link_function.invert(predictor, np), np.argsort(predictor, kind="stable")
    advice = suggest_curve_noise(model, rows.t, curve)
    misfits = check_trend_and_spread(model, predictor[order], scores[order], len(rows), advice)
    findings = (
        describe_small_counts(model, rows.t, curve),
        *dict(misfits).values(),
        _describe_outlier(grouped, scores),
    )
    return [f"Model check: {finding}" for finding in findings if finding]


def _describe_outlier(grouped: GroupedModel, scores: Array) -> str:
    worst = int(np.argmax(np.abs(scores)))
    if not 2 * len(scores) * special.ndtr(-abs(scores[worst])) < SIGNIFICANCE:
        return ""
    return (
        f"Outliers: row {grouped.rows.input_indices[worst]} (counting from 0), in group "
        f"{grouped.labels[grouped.codes[worst]]}, lies far from its curve. Check it, and the choice of noise."
    )
