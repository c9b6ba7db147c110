"""A user's function with SciPy's `p0` and `bounds` in place of priors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.term import Term
from truecurve.models.data.domain import Domain
from truecurve.models.nonlinear.classification import analyze_function, find_linear_names, probe_function
from truecurve.models.nonlinear.function import build_function_term
from truecurve.models.nonlinear.user_formula import SearchStart
from truecurve.models.priors.bounded import Uniform
from truecurve.models.priors.cauchy import Cauchy
from truecurve.models.priors.prior import Prior


@stored("InitializedFunction", "function", "start", "bounds")
@dataclass(frozen=True, repr=False)
class InitializedFunction(Basis):
    """f(x, a, b, ...), with an initial value and (low, high) for each parameter.

    An unbounded parameter that f is linear in is a weight, unless f is expensive. Any other has the prior
    Cauchy(p0, |p0|) within its bounds, or a uniform one if it has two finite bounds and no p0.
    """

    function: Callable[..., Any]
    start: SearchStart
    bounds: tuple[tuple[float, float], ...]
    is_nonlinear = True
    allows_extrapolation = False

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """In the order of the function's arguments."""
        return tuple(self.start.values)

    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        x, pairs = domain.known_x, zip(self.start.values.items(), self.bounds, strict=True)
        priors = {name: self._build_prior(value, *bounds) for (name, value), bounds in pairs}
        formula = replace(probe_function(self.function, self.start.values, x), start=self.start)
        linear = () if formula.is_expensive else find_linear_names(formula, priors, x)
        settings: dict[str, float | Prior] = {name: priors[name] for name in priors if name not in linear}
        return (build_function_term(analyze_function(formula, settings, x), settings, domain),)

    def _build_prior(self, value: float, low: float, high: float) -> Prior:
        if self.start.is_default and isfinite(low) and isfinite(high):
            return Uniform(low, high)
        return Cauchy(value, abs(value) or 1.0, low, high)

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", "f")
        p0 = ", ".join(f"{value:.4g}" for value in self.start.values.values())
        return f"Nonlinear({name})" if self.start.is_default else f"Nonlinear({name}) from p0 = [{p0}]"
