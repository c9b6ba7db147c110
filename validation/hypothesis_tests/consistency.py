"""Checks that a fit's outputs match the tested quantities. They are deterministic, so use none of `level`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from truecurve.common.arrays import Array, compute_euclidean_norms
from truecurve.inference.mcmc.diagnostics import estimate_autocorrelation_time
from truecurve.inference.results.fit import Posterior
from truecurve.inference.results.readout import Prediction
from truecurve.models.likelihoods.links import IDENTITY
from truecurve.validation.hypothesis_tests.checks import Check

_ROUNDING_TOLERANCE = 1e-7  # relative to each weight's magnitude plus sd; far above the measured error
_PROBABILITY = 0.8
_COVERAGE_TOLERANCE, _MAX_STANDARD_ERRORS = 0.02, 6  # wide enough to exclude false rejections


def check_consistency(
    fits: Sequence[Posterior], grid: Array, observations: Array | None
) -> tuple[Check, ...]:
    """The first fit is the reference. `observations` are draws at the grid, of shape (chain, draw, point)."""
    axis = fits[0].model.axis
    x = grid if axis.column_count > 1 else axis.to_input_type(grid)
    is_consistent = all(_has_consistent_weights(fit, fit.model.axis.parse_x(x)) for fit in fits)
    finding = ""
    if not all(_has_consistent_sd(fit, x) for fit in fits):
        finding = "The sd from predict() is not that of the fit's new observations."
    elif observations is not None:
        finding = _describe_coverage_error(fits[0].predict(x), observations)
    return (
        Check(
            "weights against the curve",
            float(is_consistent),
            "The reported weights, or their sds, do not give the curve that was tested.",
        ),
        Check("predict() against the predictive draws", float(not finding), finding),
    )


def _has_consistent_weights(fit: Posterior, points: Array) -> bool:
    """Whether Φw and ‖ΦL‖, with the user's design matrix Φ, equal the curve's mean and sd."""
    if (
        fit.posterior.link is not IDENTITY
        or fit.model.predictor.project_moments("value", points, fit.posterior.c.mean, fit.posterior.c.root)
        is None
    ):
        # The tested curve is then computed from the reported weights.
        return True
    mean, sd = fit.posterior.compute_moments("value", points)
    with np.errstate(over="ignore", invalid="ignore"):
        phi = fit.model.design.compute_basis(points)
        tolerance = _ROUNDING_TOLERANCE * (np.abs(phi) @ (np.abs(fit.weights) + fit.weight_sd) + sd)
        errors = np.abs([phi @ fit.weights - mean, compute_euclidean_norms(phi @ fit.weight_root) - sd])
    return not (errors > tolerance).any()


def _has_consistent_sd(fit: Posterior, x: Any) -> bool:
    """Whether the predictive variance is the curve's variance plus the noise variance of the draws."""
    if (
        fit.model.noise.uses_residuals or fit.model.noise.is_discrete
    ):  # the sd is that of the mixture that coverage tests
        return True
    posterior, prediction = (
        fit.posterior if fit.model.noise.is_uniform else fit.posterior.compressed,
        fit.predict(x),
    )
    squared_scale = (
        posterior.compute_noise_scale(prediction.points, prediction.sigma) ** 2 @ posterior.mixture_weights
    )
    expected = np.sqrt(prediction.curve_sd**2 + posterior.model.noise.distribution.variance * squared_scale)
    return bool(np.allclose(prediction.sd, expected, rtol=1e-6, atol=0))


def _describe_coverage_error(prediction: Prediction, observations: Array) -> str:
    low, high = prediction.interval(_PROBABILITY)
    coverage = np.mean((low <= observations) & (observations <= high), axis=-1)
    mcse = coverage.std() * np.sqrt(estimate_autocorrelation_time(coverage[None]).time[0] / coverage.size)
    expected = np.mean(
        prediction.posterior.compute_forecast(prediction.points, prediction.sigma).compute_mass(
            low, high, _PROBABILITY
        )
    )
    if abs(coverage.mean() - expected) <= _COVERAGE_TOLERANCE + _MAX_STANDARD_ERRORS * mcse:
        return ""
    return f"The {_PROBABILITY:.0%} interval from predict() covers {coverage.mean():.0%} of the predictive draws."
