"""The base class of bases, and sums of bases."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.design import Design
from truecurve.models.bases.term import Term
from truecurve.models.data.columns import as_column
from truecurve.models.data.domain import Domain, build_domain


@dataclass(frozen=True, repr=False)
class Basis(ABC):
    """The functions φ(x) in y(x, w) = wᵀφ(x). Add bases with `+`."""

    is_nonlinear = False  # whether its columns depend on θ
    allows_extrapolation = True  # whether it is guaranteed to be defined outside the data's range
    has_dose_axis = False  # whether plots and grids are logarithmic in x, yet include x = 0

    @abstractmethod
    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        """Return the columns other than the constant, bound to the data's range."""

    def build_standard_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        """Like `build_terms`, in the coordinates of the default prior."""
        return self.build_terms(domain, intercept)

    @property
    def has_constant(self) -> bool:
        return bool(getattr(self, "intercept", False))

    @property
    def parts(self) -> tuple[Basis, ...]:
        return (self,)

    def drop_redundant_terms(self, parts: tuple[Basis, ...], index: int) -> Basis:
        """Return this basis, which is `parts[index]` of a sum, without the terms that other parts supply."""
        return self

    def build_design(self, domain: Domain, standardize: bool = False) -> Design:
        basis_domain, intercept = domain.basis_domain, self.has_constant
        parts = [part.drop_redundant_terms(self.parts, index) for index, part in enumerate(self.parts)]
        builders = [part.build_standard_terms if standardize else part.build_terms for part in parts]
        return assemble_design([build(basis_domain, intercept) for build in builders], intercept, domain)

    def design_matrix(self, x: Any) -> Array:
        """Φ, a row per point, with any range or knots taken from this x.

        For new points under a fit's own knots, use `fit.model.design_matrix(x)`.
        """
        column = as_column("x", x)
        domain = build_domain(column)
        return self.build_design(domain).compute_basis(domain.axis.to_numbers(column))

    def __add__(self, other: Basis) -> Sum:
        return Sum(self.parts + other.parts) if isinstance(other, Basis) else NotImplemented

    def __mul__(self, other: object) -> Basis:
        return other.__rmul__(self) if isinstance(other, Basis) else self.__rmul__(other)

    def __rmul__(self, other: object) -> Basis:
        raise ValueError(
            f"The product of {other!r} and {self!r} is not supported: one factor must be a Sinusoid, and the "
            "other a single Decay, Growth or Peak. Write any other product as a function, in Nonlinear(f)."
        )

    def __repr__(self) -> str:
        arguments = []
        for index, field in enumerate(fields(self)):
            value = getattr(self, field.name)
            if isinstance(value, np.timedelta64):
                value = f"'{value / np.timedelta64(1, 'D'):.12g}D'"
            text = getattr(value, "__name__", str(value))
            if index == 0 and not field.kw_only and value is not None:
                arguments.append(text)
            elif value != field.default:
                arguments.append(f"{field.name}={text}")
        return f"{type(self).__name__}({', '.join(arguments)})"


def assemble_design(groups: list[tuple[Term, ...]], intercept: bool, domain: Domain) -> Design:
    """Build a design from `groups`, the terms of each part of a sum."""
    part_indices = tuple(index for index, group in enumerate(groups) for _ in group)
    terms = tuple(term for group in groups for term in group)
    return Design(tuple(term.disambiguate_names(terms) for term in terms), intercept, domain, part_indices)


@stored("Sum", "members")
@dataclass(frozen=True, repr=False)
class Sum(Basis):
    """The concatenated columns of several bases, with one constant if any of them has a constant."""

    members: tuple[Basis, ...]

    @property
    def has_constant(self) -> bool:
        return any(part.has_constant for part in self.members)

    @property
    def parts(self) -> tuple[Basis, ...]:
        return self.members

    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        return tuple(term for part in self.members for term in part.build_terms(domain, intercept))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.members))
