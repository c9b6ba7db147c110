"""A continuous piecewise-linear curve with one breakpoint."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.linear import Linear
from truecurve.models.bases.polynomial import Polynomial
from truecurve.models.bases.spline import Spline
from truecurve.models.bases.term import Term
from truecurve.models.data.domain import Domain
from truecurve.models.nonlinear.basis import NonlinearBasis, ParameterKind, RowSpacing
from truecurve.models.priors.bounded import Uniform
from truecurve.models.priors.prior import ParameterValues, Prior

_NORM_FRACTION = 0.25  # the hinge column's norm, as a fraction of the range of x


@stored("Breakpoint", "intercept", "position", "line")
@dataclass(frozen=True, repr=False)
class Breakpoint(NonlinearBasis):
    """A line, plus slope_change · max(x - position, 0).

    :param position: A value of x, or a prior. The default is uniform, from the second x to the last but one.
    :param line: Whether to include the linear term. It is omitted in a sum that already has one.
    """

    position: Any = None
    line: bool = field(default=True, kw_only=True)
    parameter_kinds: ClassVar[dict[str, ParameterKind]] = {"position": "position"}
    coefficient_names = ("slope_change",)
    equation = "{slope_change} max({x} - {position}, 0)"

    def build_default_priors(self, spacing: RowSpacing) -> dict[str, Prior]:
        interior = spacing.x[1:-1] if len(spacing.x) > 3 else spacing.x
        return {"position": Uniform(interior[0], interior[-1])}

    def drop_redundant_terms(self, parts: tuple[Basis, ...], index: int) -> Basis:
        has_earlier_line = any(isinstance(part, Breakpoint) and part.line for part in parts[:index])
        has_slope = any(
            isinstance(part, Spline | Linear) or (isinstance(part, Polynomial) and part.degree)
            for part in parts
        )
        return replace(self, line=False) if has_earlier_line or has_slope else self

    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        hinge = NonlinearBasis.build_terms(replace(self, line=True), domain, intercept)
        return (*Polynomial(1).build_standard_terms(domain, intercept), *hinge) if self.line else hinge

    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        return [xp.maximum(x - p["position"], 0.0)]

    def compute_norms(self, probe_x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        return [_NORM_FRACTION * (probe_x[1:] - probe_x[:1])]

    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [np.heaviside(x - p["position"], 0.5)]

    def compute_antiderivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [self.compute_columns(x, p, np)[0] ** 2 / 2]
