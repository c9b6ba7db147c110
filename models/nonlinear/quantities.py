"""The derived quantities that nonlinear terms report, such as a peak's area, and their names in a model."""

import cmath
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bases.design import Design
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.nonlinear.term import NonlinearTerm
from truecurve.models.priors.prior import ParameterValues, Prior


class QuantitySource(NamedTuple):
    term_index: int  # among the nonlinear terms
    key: str  # in `Formula.compute_quantities`
    uses_weights: bool
    is_affine: bool  # in the weights


@dataclass(frozen=True, eq=False)
class TermQuantities:
    """The quantities that depend on a weight or a free parameter, by display name."""

    terms: list[tuple[NonlinearTerm, slice]]
    by_name: dict[str, QuantitySource]

    @classmethod
    def from_design(cls, design: Design, parameter_names: Iterable[str]) -> Self:
        """Number the names as their terms are. One that a parameter or another kind has gets the kind as a prefix."""
        terms, by_name = list_nonlinear_terms(design), {}
        kinds, taken = [term.formula.kind for term, _ in terms], set(map(to_identifier, parameter_names))
        quantities = [each for index, (term, _) in enumerate(terms) for each in _list_quantities(term, index)]
        kind_counts = Counter(key for _, key in {(kinds[index], key) for index, key, *_ in quantities})
        for quantity in quantities:
            kind = kinds[quantity.term_index]
            suffix = f"_{kinds[: quantity.term_index + 1].count(kind)}" if kinds.count(kind) > 1 else ""
            name = f"{kind.lower()}_" * (kind_counts[quantity.key] > 1) + quantity.key + suffix
            while name in taken:
                name = f"{kind.lower()}_{name}"
            by_name[name] = quantity
        return cls(terms, by_name)

    def evaluate(
        self,
        names: Iterable[str],
        weights: Array | None,
        values: ParameterValues,
        masses: Array | None = None,
    ) -> ParameterValues:
        """The named quantities at each sample. `weights` is (sample, weight), and `masses` are mixture weights."""
        return {
            name: _to_real(each, masses)
            for name, each in self.evaluate_complex(names, weights, values).items()
        }

    def evaluate_complex(
        self, names: Iterable[str], weights: Array | None, values: ParameterValues
    ) -> ParameterValues:
        """`evaluate`, with an angle as a complex number."""
        selected = {name: self.by_name[name] for name in names}
        results = {}
        for index in {quantity.term_index for quantity in selected.values()}:
            term, span = self.terms[index]
            coefficients = np.full((len(term.labels), 1), np.nan) if weights is None else weights.T[span]
            results[index] = _compute_quantities(term, coefficients, [values[key] for key in term.keys])
        return {name: results[index][key] for name, (index, key, *_) in selected.items()}


def to_identifier(name: str) -> str:
    """The argument name under which `Fit.derived` accepts a parameter."""
    return re.sub(r"\W+", "_", name).strip("_")


def _compute_quantities(
    term: NonlinearTerm, coefficients: Array, parameters: Iterable[Array]
) -> ParameterValues:
    names = (*term.formula.coefficient_names, *term.formula_keys)
    return term.formula.compute_quantities(dict(zip(names, (*coefficients, *parameters), strict=True)))


def _list_quantities(term: NonlinearTerm, term_index: int) -> list[QuantitySource]:
    """Trace dependencies with NaN: in the weights for sample 0, and in the free parameters too for sample 1.

    The other samples have evenly spaced weights, at which an affine quantity has no second difference.
    """
    parameters = [np.array([1, np.nan if isinstance(each, Prior) else 1, 1, 1, 1]) for each in term.settings]
    coefficients = np.arange(1, 1 + len(term.labels))[:, None] * [np.nan, np.nan, -2, 1, 4] + 0.5
    sources = []
    for key, values in _compute_quantities(term, coefficients, parameters).items():
        at_nan_weights, at_nan_parameters, low, middle, high = values.tolist()
        is_affine = isinstance(middle, float) and abs(low + high - 2 * middle) < 1e-9 * abs(high - low)
        if cmath.isnan(at_nan_parameters):
            sources.append(QuantitySource(term_index, key, cmath.isnan(at_nan_weights), is_affine))
    return sources


def _to_real(samples: Array, masses: Array | None) -> Array:
    """Convert complex samples to their arguments, within π of the circular mean, which is in (-π, π]."""
    if samples.dtype.kind != "c":
        return samples
    directions = np.sign(samples)
    mean = directions.sum() if masses is None else masses @ directions
    return np.asarray(np.angle(mean) + np.angle(directions * mean.conjugate()))
