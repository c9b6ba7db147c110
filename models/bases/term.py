"""A term: one group of a design's columns."""

from abc import ABC, abstractmethod

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bases.extrapolation import SplineExtrapolationPrior
from truecurve.models.data.b_splines import CubicBSplines


class Term(ABC):
    """A group of columns, excluding the constant. By default the working columns are φ(x), and T is I.

    Its x is in basis coordinates: the logarithm of the user's x under `log_x=True`.
    """

    is_affine = False  # whether its columns are affine in x, so that any spline's B-splines span them

    is_nonlinear = False  # whether its columns depend on θ; only `select_predictor` reads it

    # Settings for the default prior:
    is_standardized = False  # whether α penalizes its columns equally after scaling them to the same variance
    prior_sd = 1.0  # of the term at α = 1, in units of the data's scale S
    is_alpha_exempt = False  # whether its unpenalized columns stay so even with `single_alpha`
    min_rms = 0.0  # the rms below which a combination of its columns counts as undetermined

    @property
    @abstractmethod
    def labels(self) -> tuple[str, ...]: ...

    @property
    def has_offset(self) -> bool:
        """Whether it adds a part to the curve that no weight multiplies."""
        return False

    @abstractmethod
    def compute_columns(self, x: Array) -> Array:
        """Return the working columns at x, of shape (points, size)."""

    @abstractmethod
    def compute_derivatives(self, x: Array) -> Array:
        """Return the derivatives of the working columns at x."""

    @abstractmethod
    def compute_integrals(self, low: float, high: float) -> Array:
        """Return the integrals of the working columns from `low` to `high`."""

    def compute_curve(self, x: Array, weights: Array) -> Array:
        """Return compute_columns(x) @ weights. A subclass may override it for speed."""
        return np.asarray(self.compute_columns(x) @ weights)

    @property
    def b_splines(self) -> tuple[CubicBSplines, Array] | None:
        """The B-splines and each column's coefficients, if the columns are cubic splines."""
        return None

    def build_extrapolation_priors(
        self, sd: Array, low: float, high: float, is_log: bool
    ) -> tuple[SplineExtrapolationPrior, ...]:
        """Return its extrapolation priors outside [low, high], given the weights' prior `sd` at α = 1."""
        return ()

    def disambiguate_names(self, terms: tuple[Term, ...]) -> Term:
        """Return this term with names that are unique among `terms`."""
        return self

    def compute_basis(self, x: Array) -> Array:
        """Return the columns φ(x) that the user's weights multiply."""
        return self.compute_columns(x)

    def compute_basis_error(self, x: Array) -> Array:
        """Return the exact φ(x) minus the float64 result of `compute_basis`."""
        return np.zeros((len(x), len(self.labels)))

    def build_weight_transform(self) -> Array:
        """Return this term's block of T, below a first row with its contribution to the constant weight."""
        size = len(self.labels)
        return np.eye(size + 1, size, -1)

    @property
    def unpenalized_groups(self) -> list[range]:
        """Groups of interpretable columns. The default prior penalizes each group entirely or not at all."""
        return []

    @property
    def relative_sds(self) -> Array:
        """The relative sds of the penalized weights under the default prior."""
        return np.ones(len(self.labels))

    @property
    def extent(self) -> tuple[float, float] | None:
        """The range of x that the columns span, if they cannot represent a curve outside it."""
        return None

    @property
    def required_x(self) -> Array:
        """Values of x that a grid must include, since the columns may be narrow there."""
        return np.empty(0)
