"""A Gaussian approximation of a posterior. It preconditions PyMC, and is never reported as a result."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.inference.integration.modes import Mode
from truecurve.inference.linalg.whitening import Whitening
from truecurve.models.data.rows import Rows
from truecurve.models.priors.prior import ParameterValues


@stored("LocalMode", "c", "beta", "mass")
@dataclass(frozen=True, eq=False)
class LocalMode:
    """A mode of the weights under heavy-tailed noise, with its β and its approximate posterior mass."""

    c: Array
    beta: float
    mass: float


@dataclass(frozen=True, eq=False)
class GaussianApproximation:
    """`values` has every parameter at the posterior's centre, and `whitening` whitens the weights there.

    :param covariance: Of the coordinates of θ.
    :param rows: The rows that the likelihood needs; None if the reduction in `whitening` suffices.
    :param start: c and θ at which the plain model's chains must start, if its default start may be in another basin.
    :param weight_modes: Under heavy-tailed noise, with the main mode first.
    """

    whitening: Whitening
    values: ParameterValues
    covariance: Array
    rows: Rows | None
    start: tuple[Array, ParameterValues] | None = None
    weight_modes: tuple[LocalMode, ...] = ()
    modes: tuple[Mode, ...] = ()  # of θ, for a model with nonlinear terms
    mean_shift: Array = field(default_factory=lambda: np.empty((0, 0)))  # of z, quadratic in θ
    warps: dict[str, Array] = field(default_factory=dict)  # of the coordinates of θ, by name
    projected_curve: Array | None = None  # at the rows; c also shifts with its projection on the columns at θ
    triangular_map: dict[str, Array] = field(
        default_factory=dict
    )  # to θ, in place of `covariance` and `warps`


class JointSearch(NamedTuple):
    """Where to search for the modes of (v, θ), with v the whitened weights. The last three fields are as in `Density`.

    :param weight_sd: Of the region to search, in v.
    :param to_parameters: From N(0, I) scores to the region to search, in the coordinates of θ.
    """

    weight_sd: float
    to_parameters: Callable[[Array], Array]
    starts: Array
    cost: float
    has_exhaustive_starts: bool
