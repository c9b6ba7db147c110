"""The curve as a function of the working weights c and the parameters θ."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from truecurve.common.arrays import Array, compute_euclidean_norms
from truecurve.models.bases.design import Design
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.data.reduction import Reduction
from truecurve.models.data.rows import Rows, RowSource
from truecurve.models.parameters import Parameters
from truecurve.models.priors.default import build_default_weight_prior
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.priors.weights import WeightPrior

type Evaluator = Callable[[Array, ParameterValues], Array]


@dataclass(frozen=True, eq=False)
class PriorScale:
    """The data statistics that scale the default prior of the weights.

    :param t_norm: √(Σt²) over the rows of `reduction`, with t centred if the model has a constant.
    :param is_weighted: Whether the rows are weighted by 1 / sigma², as in `reduction`.
    :param single_alpha: Whether α penalizes the polynomial weights too.
    :param trend_scale: Multiplies the prior sd of the unpenalized polynomial weights.
    """

    reduction: Reduction
    rows: Rows
    t_norm: float
    is_weighted: bool
    single_alpha: bool
    trend_scale: float


@dataclass(frozen=True, eq=False)
class Predictor(ABC):
    """curve(x) = columns(x, θ) · c + offset(x, θ).

    `values` has a leading batch axis, with one θ for each row of `c`. Term weights multiply the terms' own
    columns, and differ from c where the default prior orthonormalizes those.
    """

    design: Design

    allows_flat_prior: ClassVar[bool]
    has_default_link: ClassVar[bool]  # otherwise its terms describe the curve itself, under the identity link
    allows_knot_search: ClassVar[bool]
    has_heavy_tails: ClassVar[bool]  # whether far tails may dominate the posterior moments of the weights
    min_grid_size: ClassVar[int]  # of a grid in x that resolves the curve

    @property
    def parameters(self) -> Parameters:
        """The parameters that the columns depend on."""
        return {}

    @property
    def ordered_names(self) -> tuple[tuple[str, ...], ...]:
        """As in `ParameterSpace`."""
        return ()

    def describe_terms(self) -> list[str]:
        """Return an equation for each term that has parameters of its own."""
        return []

    @staticmethod
    @abstractmethod
    def load_rows(source: RowSource, convert_rows: Callable[[Rows], Rows]) -> Rows | None:
        """Return all the rows, if binding the model needs more than a reduction and a sample."""

    @abstractmethod
    def build_default_prior(self, scale: PriorScale) -> tuple[Design, WeightPrior]:
        """Return the design, and the default prior on its working weights."""

    @abstractmethod
    def build_design(
        self, functional: LinearFunctional, points: Array, values: ParameterValues
    ) -> tuple[Array, Array]:
        """Return the columns ([θ,] point, weight) and the offset ([θ,] point)."""

    @abstractmethod
    def build_term_design(
        self, functional: LinearFunctional, points: Array, values: ParameterValues
    ) -> tuple[Array, Array]:
        """Like `build_design`, for the term weights."""

    @abstractmethod
    def evaluate(
        self, functional: LinearFunctional, points: Array, c: Array, values: ParameterValues
    ) -> Array:
        """Return the functional of the curve, with shape (point, θ)."""

    @abstractmethod
    def build_standardizer(
        self, functional: LinearFunctional, points: Array, mean: Array, sd: Array
    ) -> Evaluator:
        """Return a function of the term weights and θ that gives (curve - mean) / sd as (θ, point)."""

    @abstractmethod
    def sort_samples(
        self, w: Array, c: Array, values: ParameterValues
    ) -> tuple[Array, Array, ParameterValues]:
        """Sort the exchangeable terms of each sample. `values` has the leading axes of `c`."""

    def project_moments(
        self, functional: LinearFunctional, points: Array, mean: Array, root: Array
    ) -> Array | None:
        """Return the curve's mean and variance at `points`, if c's `mean` and covariance `root` suffice."""
        return None

    def compute_residual_norm(self, reduction: Reduction, c: Array) -> float | None:
        """Return ‖(t - curve) / sigma‖ over all the rows, if the reduction determines it."""
        return None


@dataclass(frozen=True, eq=False)
class LinearPredictor(Predictor):
    """The columns do not depend on θ, and there is no offset."""

    allows_flat_prior = True
    has_default_link = True
    allows_knot_search = True
    has_heavy_tails = False
    min_grid_size = 200

    @staticmethod
    def load_rows(source: RowSource, convert_rows: Callable[[Rows], Rows]) -> None:
        return None

    def build_default_prior(self, scale: PriorScale) -> tuple[Design, WeightPrior]:
        prior = build_default_weight_prior(
            self.design, scale.reduction, scale.t_norm, scale.single_alpha, scale.trend_scale
        )
        return self.design, prior

    def build_design(
        self, functional: LinearFunctional, points: Array, values: ParameterValues
    ) -> tuple[Array, Array]:
        return self.design.build_functional_rows(functional, points), np.zeros(len(points))

    def evaluate(
        self, functional: LinearFunctional, points: Array, c: Array, values: ParameterValues
    ) -> Array:
        return np.asarray(self.design.build_functional_rows(functional, points) @ c.T)

    def build_term_design(
        self, functional: LinearFunctional, points: Array, values: ParameterValues
    ) -> tuple[Array, Array]:
        return self.build_design(functional, points, values)

    def build_standardizer(
        self, functional: LinearFunctional, points: Array, mean: Array, sd: Array
    ) -> Evaluator:
        matrix = np.vstack([self.design.build_functional_rows(functional, points).T, -mean]) / sd
        return lambda weights, _: np.asarray(np.column_stack([weights, np.ones(len(weights))]) @ matrix)

    def sort_samples(
        self, w: Array, c: Array, values: ParameterValues
    ) -> tuple[Array, Array, ParameterValues]:
        return w, c, values

    def project_moments(self, functional: LinearFunctional, points: Array, mean: Array, root: Array) -> Array:
        return np.asarray(self.design.compute_moments(functional, points, mean, root))

    def compute_residual_norm(self, reduction: Reduction, c: Array) -> float:
        return float(
            np.hypot(
                compute_euclidean_norms(reduction.projected_t - reduction.design_factor @ c),
                reduction.residual_norm,
            )
        )
