"""Penalized cubic splines (Eilers and Marx's P-splines), on even or uneven knots."""

from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from truecurve.common.arguments import MAX_WEIGHTS, validate_integer
from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.extrapolation import SplineExtrapolationPrior
from truecurve.models.bases.polynomial import NewtonTerm, build_newton_term
from truecurve.models.bases.term import Term
from truecurve.models.data.axis import AxisPositions
from truecurve.models.data.b_splines import SPLINE_ORDER, CubicBSplines
from truecurve.models.data.domain import Domain

DEFAULT_KNOT_COUNT = 30
_MAX_KNOTS = MAX_WEIGHTS - 2


@stored("Spline", "knots", "intercept")
@dataclass(frozen=True, repr=False)
class Spline(Basis):
    """A cubic spline whose smoothness is learned, so that extra knots do not overfit.

    If `knots` is omitted, their number is selected from the data, starting at 30, and they are denser where x
    is dense or the curvature is high if that fits clearly better. With an explicit `alpha` or `prior` there
    are 30. An integer gives that many evenly spaced knots over the data's range. A list gives their positions
    in x; the ends of the data's range are added if they lie outside it.

    The weights are a constant, a slope and one "bend" per knot: the second derivative there, times the squared
    knot spacing. Beyond the end knots the mean is linear, and the interval widens by the prior variance of
    further bends. With `intercept=False` the spline passes through the origin.
    """

    knots: Any = None
    _: KW_ONLY
    intercept: bool = True

    def __post_init__(self) -> None:
        if self.knots is None or isinstance(self.knots, AxisPositions):
            return
        if np.ndim(self.knots) == 0:
            knots: int | AxisPositions = validate_integer("knots", self.knots, 2, _MAX_KNOTS)
        else:
            validate_integer("The number of knots", len(self.knots), 1, _MAX_KNOTS)
            knots = AxisPositions.from_values("knots", self.knots)
        object.__setattr__(self, "knots", knots)

    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        if isinstance(self.knots, AxisPositions):
            positions, (low, high) = (
                self.knots.to_basis(domain.axis, "knots"),
                build_even_knots(domain, intercept, 2),
            )
            knots = np.union1d(positions, [min(low, positions.min()), max(high, positions.max())])
        elif self.knots is None and domain.knots is not None:
            knots = domain.knots
        else:
            knots = build_even_knots(domain, intercept, self.knots or DEFAULT_KNOT_COUNT)
        line = build_newton_term(domain, 1, intercept)
        return SlopeTerm(line.name, line.nodes, line.scales), SecondDifferenceTerm(
            knots, through_origin=not intercept
        )


def build_even_knots(domain: Domain, intercept: bool, count: int) -> Array:
    """Return `count` evenly spaced knots over the data's range, or fewer if they coincide in float64."""
    low, high = domain.get_range("Spline")
    if not intercept and max(low, -high) <= high - low:  # extend the knots to a nearby origin
        low, high = min(low, 0.0), max(high, 0.0)
    return np.unique(np.linspace(low, high, count))


@stored("SlopeTerm", "name", "nodes", "scales")
@dataclass(frozen=True, eq=False)
class SlopeTerm(NewtonTerm):
    """A spline's linear part. It is exempt from α, since a steep trend would weaken the smoothing."""

    is_alpha_exempt = True
    is_affine = True


@stored("SecondDifferenceTerm", "knots", "through_origin", "is_extended")
@dataclass(frozen=True, eq=False)
class SecondDifferenceTerm(Term):
    """Column j has the second derivative 1/h_j² at knot j, with h_j the spacing there, and 0 at the others.

    On even knots that makes the weights the second differences of the B-spline coefficients. If `is_extended`,
    the second derivative falls to zero over one more spacing at each end. Otherwise it is zero past the ends.
    """

    knots: Array
    through_origin: bool
    is_extended: bool = True
    # Nearly all the prior variance is in the lowest-frequency mode, so it must be wide to allow higher ones.
    prior_sd = 10.0

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"bend {knot + 1}" for knot in range(len(self.knots)))

    @property
    def extent(self) -> tuple[float, float]:
        return self.knots[0], self.knots[-1]

    @property
    def required_x(self) -> Array:
        return self.knots

    @property
    def b_splines(self) -> tuple[CubicBSplines, Array]:
        return self.spline_basis, self.coefficients

    def compute_columns(self, x: Array) -> Array:
        return self.spline_basis.evaluate(x, self.coefficients)

    def compute_curve(self, x: Array, weights: Array) -> Array:
        return self.spline_basis.evaluate(x, self.coefficients @ weights)

    def compute_derivatives(self, x: Array) -> Array:
        return self.spline_basis.evaluate_derivative(x, self.coefficients)

    def compute_integrals(self, low: float, high: float) -> Array:
        return self.spline_basis.integrate(low, high, self.coefficients)

    def build_extrapolation_priors(
        self, sd: Array, low: float, high: float, is_log: bool
    ) -> tuple[SplineExtrapolationPrior, ...]:
        if not self.is_extended:
            return ()
        origin = [0.0] if self.through_origin else []
        first, last = min(self.knots[0], low, *origin), max(self.knots[-1], high, *origin)
        return SplineExtrapolationPrior(first, -self._steps[0], sd[0], is_log), SplineExtrapolationPrior(
            last, self._steps[1], sd[-1], is_log
        )

    @cached_property
    def spline_basis(self) -> CubicBSplines:
        offsets = np.arange(1, SPLINE_ORDER + self._padding)
        before, after = self.knots[0] - self._steps[0] * offsets, self.knots[-1] + self._steps[1] * offsets
        return CubicBSplines(np.concatenate([before[::-1], self.knots, after]))

    @cached_property
    def coefficients(self) -> Array:
        """The B-spline coefficients, a column per knot: a hinge function minus its least-squares line."""
        x, indices = self.spline_basis.greville_abscissae, np.arange(len(self.knots)) + self._padding + 1
        spacing = (self.spline_basis.knots[indices + 3] - self.spline_basis.knots[indices + 1]) / 2
        interior = slice(self._padding, len(x) - self._padding)
        centred = (x - x[interior].mean()) / np.ptp(x)
        # A hinge that is nonzero towards the nearer end minimizes cancellation.
        hinges = ((x[:, None] - x[indices]) * (np.where(centred[indices] < 0, -1, 1) / spacing)).clip(0)
        slopes = centred[interior] @ hinges[interior] / (centred[interior] @ centred[interior])
        hinges -= hinges[interior].mean(axis=0) + np.outer(centred, slopes)
        if self.through_origin:  # B-splines sum to one, so a shift of the coefficients shifts the curve
            hinges -= self.spline_basis.evaluate(np.zeros(1), hinges)
        return np.asarray(hinges)

    @property
    def _padding(self) -> int:
        """The number of extra knots at each end."""
        return 1 if self.is_extended else 0

    @cached_property
    def _steps(self) -> tuple[float, float]:
        """The knot spacing past each end: the mean of the last two, since the last may be very small."""
        spacings = np.diff(self.knots)
        return float(spacings[:2].mean()), float(spacings[-2:].mean())
