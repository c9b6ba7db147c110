"""The Gaussian approximation of a likelihood about a curve, as in Fisher scoring."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.data.rows import Rows

type FittedCurve = Callable[[LinearFunctional, Array], Array]  # the predictor η at any x

_MAX_WORKING_SCORE = 1e3
_MIN_RELATIVE_WEIGHT = 1e-24


class Linearization(NamedTuple):
    """Working rows: weighted least squares on them is one step towards the maximum of the likelihood.

    :param expansion: η at the x of `rows`, where the likelihood was expanded.
    :param chi_squared: The sum of the squared standardized residuals of the original rows.
    :param is_clipped: Whether the likelihood was modified at some row, where the curve is near a bound.
    """

    rows: Rows
    expansion: Array
    chi_squared: float = np.nan
    is_clipped: bool = False


def build_working_rows(rows: Rows, eta: Array, scores: Array, weights: Array) -> Rows:
    """Rows with t = η + score / weight and sigma = weight^-½. Any positive weights have the same fixed point."""
    weights = np.maximum(
        weights, np.maximum((scores / _MAX_WORKING_SCORE) ** 2, _MIN_RELATIVE_WEIGHT * weights.max())
    )
    return replace(rows, t=eta + scores / weights, sigma=weights**-0.5, covariates=None)
