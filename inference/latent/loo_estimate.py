"""Importance-sampling estimates of leave-one-out densities, with a reliability diagnostic."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from truecurve.common.arrays import Array

_MAX_STANDARD_ERROR = 0.05  # of a log density, if the components were independent draws
_MAX_WEIGHT_VARIANCE = 1.0  # of weights with mean 1: a relative effective sample size of one half


@dataclass(frozen=True, eq=False)
class LooEstimate:
    """log p(t_n | the other rows) for each retained row, and whether that estimate can be used without a refit."""

    log_densities: Array
    is_reliable: Array

    @classmethod
    def from_log_ratios(cls, log_ratios: Array, mixture_weights: Array) -> Self:
        """1/p(t_n | others) = Σ_k mixture_weights_k r_nk, where r_nk = 1/p(t_n | others, component k).

        `log_ratios` is log r, of shape (rows, components). Ratios that vary widely mean that the posterior
        without the row has mass where the full posterior has few components, or none.
        """
        log_means = special.logsumexp(log_ratios, b=mixture_weights, axis=1)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.expm1(log_ratios - log_means[:, None]) ** 2
            has_low_variance = squares @ mixture_weights <= _MAX_WEIGHT_VARIANCE
            has_low_error = squares @ mixture_weights**2 <= _MAX_STANDARD_ERROR**2
        return cls(-log_means, has_low_variance & has_low_error)
