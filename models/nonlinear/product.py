"""A sinusoid multiplied by an envelope, such as a damped oscillation."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.term import Term
from truecurve.models.data.domain import Domain
from truecurve.models.nonlinear.basis import NonlinearBasis, build_nonlinear_term
from truecurve.models.nonlinear.peak import Peak
from truecurve.models.nonlinear.scans import scan_envelopes
from truecurve.models.nonlinear.term import Formula, NonlinearTerm, SearchRanges, SortedResiduals
from truecurve.models.priors.prior import ParameterValues

_GRID_SIZE = 25  # values of an exponential envelope's parameter


@stored("Product", "envelope", "carrier")
@dataclass(frozen=True, repr=False)
class Product(Basis, Formula):
    """The `carrier`'s sin · sin(v) + cos · cos(v), times the `envelope` at a height of 1.

    It brings a constant unless either factor has `intercept=False`.
    """

    envelope: NonlinearBasis
    carrier: NonlinearBasis
    is_nonlinear = True
    max_coefficient_sd = 100.0

    def __post_init__(self) -> None:
        for factor in (self.envelope, self.carrier):
            if names := [name for name in factor.coefficient_names if vars(factor).get(name) is not None]:
                raise ValueError(
                    f"A factor of a product cannot set {names[0]}; got {factor!r}. Omit it, or use Nonlinear(f)."
                )

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        return self.carrier.coefficient_names

    @property
    def has_constant(self) -> bool:
        return self.envelope.has_constant and self.carrier.has_constant

    @property
    def position_names(self) -> tuple[str, ...]:
        return self.envelope.position_names

    @property
    def equation(self) -> str:
        return self.envelope.equation.replace("{height}", f"({self.carrier.equation})")

    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        """The period is the first parameter, so repeated products are sorted by it."""
        carrier, envelope = terms = [
            cast(NonlinearTerm, factor.build_terms(domain, intercept)[0])
            for factor in (self.carrier, self.envelope)
        ]
        formula = Product(cast(NonlinearBasis, envelope.formula), cast(NonlinearBasis, carrier.formula))
        settings = dict(pair for term in terms for pair in zip(term.formula_keys, term.settings, strict=True))
        return (build_nonlinear_term(formula, settings, carrier.x_range, carrier.is_log),)

    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        (envelope,) = self.envelope.compute_columns(x, p, xp)
        return [envelope * column for column in self.carrier.compute_columns(x, p, xp)]

    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        (value,), (slope,) = self.envelope.compute_columns(x, p, np), self.envelope.compute_derivatives(x, p)
        pairs = zip(
            self.carrier.compute_columns(x, p, np), self.carrier.compute_derivatives(x, p), strict=True
        )
        return [slope * column + value * derivative for column, derivative in pairs]

    def compute_antiderivatives(self, x: Array, p: ParameterValues) -> list[Array] | None:
        """For an envelope exp(k (x - x₀)), each column f has f″ = 2k f′ - (k² + ω²) f."""
        if isinstance(self.envelope, Peak):
            return None
        (rate,), omega = self.envelope.compute_derivatives(p["low"], p), 2 * np.pi / p["period"]
        pairs = zip(self.compute_columns(x, p, np), self.compute_derivatives(x, p), strict=True)
        return [(2 * rate * column - derivative) / (rate**2 + omega**2) for column, derivative in pairs]

    def compute_quantities(self, p: ParameterValues) -> ParameterValues:
        """Those of both factors, except the envelope's area, which is not that of the product."""
        envelope = self.envelope.compute_quantities(p | {"height": np.ones(1)})
        return self.carrier.compute_quantities(p) | {
            name: envelope[name] for name in envelope if name != "area"
        }

    def propose_starts(self, ranges: SearchRanges, residuals: SortedResiduals) -> ParameterValues:
        """A grid of envelopes, each with the periods at which its periodogram is highest."""
        x, values, weights = residuals
        power = SortedResiduals(x, values**2 - np.average(values**2, weights=weights), weights)
        grid = self.envelope.propose_starts(ranges, power) or {
            name: (np.geomspace if kind == "length" else np.linspace)(*ranges[name], _GRID_SIZE)
            for name, kind in self.envelope.parameter_kinds.items()
        }
        envelopes = (
            self.envelope.compute_columns(x, dict(zip(grid, point, strict=True)) | {"low": x[0]}, np)[0]
            for point in zip(*grid.values(), strict=True)
        )
        min_period, max_period = ranges["period"]
        indices, frequencies = scan_envelopes(residuals, envelopes, 1 / max_period, 1 / min_period)
        return {name: column[indices] for name, column in grid.items()} | {"period": 1 / frequencies}

    def __repr__(self) -> str:
        return f"{self.envelope!r} * {self.carrier!r}"
