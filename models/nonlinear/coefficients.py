"""Coefficients with a number or a prior of their own. They move from the weights to θ."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.design import Design
from truecurve.models.nonlinear.term import (
    Formula,
    FormulaComponent,
    NonlinearTerm,
    SearchRanges,
    SortedResiduals,
)
from truecurve.models.priors.prior import ParameterValues


@stored("OffsetFormula", "formula", "offset_names", "positive_names", "spans_constant")
@dataclass(frozen=True)
class OffsetFormula:
    """`formula`, with Σ p[name] · column added to its offset for each coefficient in `offset_names`.

    It does not inherit from `Formula`, so that every member not defined here is delegated to `formula`.

    :param positive_names: Those of `offset_names` whose setting is `Positive()`.
    :param spans_constant: Whether the remaining columns span the constant curve.
    """

    formula: Formula
    offset_names: tuple[str, ...]
    positive_names: tuple[str, ...]
    spans_constant: bool
    has_offset = True

    def __getattr__(self, name: str) -> Any:
        if name == "formula" or name.startswith("__"):  # pickle looks these up before the fields are set
            raise AttributeError(name)
        return getattr(self.formula, name)

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.formula.coefficient_names if name not in self.offset_names)

    @property
    def exchangeable_groups(self) -> tuple[tuple[FormulaComponent, ...], ...]:
        """Components stay exchangeable if their corresponding coefficients are in the offset."""
        groups: dict[object, list[FormulaComponent]] = {}
        for group in self.formula.exchangeable_groups:
            for parameters, columns in group:
                names = [self.formula.coefficient_names[index] for index in columns]
                moved = [name for name in names if name in self.offset_names]
                indices = tuple(self.coefficient_names.index(name) for name in names if name not in moved)
                pattern = tuple(name in moved for name in names)
                groups.setdefault((group, pattern), []).append(((*parameters, *moved), indices))
        return tuple(map(tuple, groups.values()))

    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        return self._move_to_offset(self.formula.compute_columns(x, p, xp), p)

    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return self._move_to_offset(self.formula.compute_derivatives(x, p), p)

    def compute_antiderivatives(self, x: Array, p: ParameterValues) -> list[Array] | None:
        columns = self.formula.compute_antiderivatives(x, p)
        return columns and self._move_to_offset(columns, p)

    def propose_starts(self, ranges: SearchRanges, residuals: SortedResiduals) -> ParameterValues | None:
        """The search solves for the free coefficients, so those still in the offset are fixed."""
        starts = self.formula.propose_starts(ranges, residuals)
        return starts and starts | {name: ranges[name][0] for name in self.offset_names}

    def check_linearity(self, x: Array, p: ParameterValues, coefficients: Array) -> None:
        values = p | dict(zip(self.coefficient_names, coefficients, strict=True))
        merged = np.array([values[name].item() for name in self.formula.coefficient_names])
        self.formula.check_linearity(x, p, merged)

    def _move_to_offset(self, outputs: list[Any], p: ParameterValues) -> list[Any]:
        columns = dict(zip(self.formula.coefficient_names, outputs, strict=False))
        offsets = outputs[len(columns) :] + [p[name] * columns[name] for name in self.offset_names]
        return [*(columns[name] for name in self.coefficient_names), sum(offsets[1:], offsets[0])]


def get_offset_names(formula: Formula) -> tuple[str, ...]:
    return getattr(formula, "offset_names", ())


def get_positive_names(formula: Formula) -> tuple[str, ...]:
    return getattr(formula, "positive_names", ())


def restore_columns(formula: Formula, names: Iterable[str]) -> Formula:
    """Return `formula` with a column again for each coefficient in `names`."""
    wrapper = cast(object, formula)
    if not isinstance(wrapper, OffsetFormula):
        return formula
    remaining = tuple(name for name in wrapper.offset_names if name not in set(names))
    return cast(Formula, replace(wrapper, offset_names=remaining)) if remaining else wrapper.formula


def restore_weights(design: Design, keys: Collection[str]) -> tuple[Design, dict[str, int]]:
    """Return the design in which the coefficients with these `keys` are weights, and the index of each."""
    indices: dict[str, int] = {}
    terms, start = [], int(design.intercept)
    for term in design.terms:
        if isinstance(term, NonlinearTerm):
            restored = {
                name: key for name, key in zip(term.formula_keys, term.keys, strict=True) if key in keys
            }
            term = _restore_term(term, restored)
            names = term.formula.coefficient_names
            indices |= {key: start + names.index(name) for name, key in restored.items()}
        terms.append(term)
        start += len(term.labels)
    return replace(design, terms=tuple(terms), inner_product=None, prior_ids=()), indices


def _restore_term(term: NonlinearTerm, names: Collection[str]) -> NonlinearTerm:
    formula = restore_columns(term.formula, names)
    labels = dict(zip((*term.formula.coefficient_names, *term.formula_keys), term.display_names, strict=True))
    kept = [index for index, name in enumerate(term.formula_keys) if name not in names]
    formula_keys = tuple(term.formula_keys[index] for index in kept)
    return replace(
        term,
        formula=formula,
        formula_keys=formula_keys,
        settings=tuple(term.settings[index] for index in kept),
        keys=tuple(term.keys[index] for index in kept),
        display_names=tuple(labels[name] for name in (*formula.coefficient_names, *formula_keys)),
    )
