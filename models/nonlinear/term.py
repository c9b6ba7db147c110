"""A nonlinear basis bound to data: a term whose columns depend on θ."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from truecurve.common.arrays import Array, iter_chunks
from truecurve.common.schema import stored
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.bases.term import Term
from truecurve.models.priors.prior import (
    FreeParameter,
    ParameterValues,
    Prior,
    as_columns,
    as_parameter,
    get_batch_size,
    select_batch,
)

_CHUNK_ELEMENTS = 2**15  # θ x probe points per chunk
_QUAD_BREAKPOINT_COUNT = 65  # across the data, so that quadrature misses no narrow feature
_QUAD_RTOL, _QUAD_LIMIT = 1e-9, 300

# The free parameters that only this component of a formula uses, and its column indices.
type FormulaComponent = tuple[tuple[str, ...], tuple[int, ...]]
type SearchRanges = dict[str, tuple[float, float]]  # by parameter; positions are in the formula's x or log x


class SortedResiduals(NamedTuple):
    """t minus the other terms of the model, with each row's weight 1 / sigma², sorted by x."""

    x: Array
    values: Array
    weights: Array


class Formula(ABC):
    """A nonlinear term's functional form. It holds no numbers, so one compiled graph serves each kind.

    `p` has the parameters by name, as columns with a row for each θ or as PyTensor scalars, and "low" and
    "high", the range of x. `xp` is NumPy or PyTensor.
    """

    uses_log_x = True  # whether it receives log x under log_x=True
    # Caps a coefficient's default prior sd, in ranges of t, where its column is near zero at every row.
    max_coefficient_sd = np.inf
    requires_positive_x = False  # whether it is undefined below x = 0
    spans_constant = False  # whether its columns span the constant curve at every θ
    exchangeable_groups: tuple[tuple[FormulaComponent, ...], ...] = ()  # components that can be permuted
    has_offset = False  # whether `compute_columns` ends with an offset, which has no coefficient

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def accepts_new_x(self) -> bool:
        """Whether it can be evaluated at an x that no row has."""
        return True

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        return ("height",)

    @property
    def position_names(self) -> tuple[str, ...]:
        """The parameters that are values of x."""
        return ()

    @property
    @abstractmethod
    def equation(self) -> str:
        """A format string with a field for each name, {x}, and {start} for x - min(x)."""

    @abstractmethod
    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]: ...

    @abstractmethod
    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]: ...

    def compute_antiderivatives(self, x: Array, p: ParameterValues) -> list[Array] | None:
        """The columns' antiderivatives, if they are known."""
        return None

    def compute_quantities(self, p: ParameterValues) -> ParameterValues:
        """Derived quantities for a summary, from the coefficients and parameters by name, in the user's units.

        A complex value is reported as its argument. NaN must propagate, since it is used to trace dependencies.
        """
        return {}

    def propose_starts(self, ranges: SearchRanges, residuals: SortedResiduals) -> ParameterValues | None:
        """Starting values that miss no mode, for a formula whose modes a scan of the prior would miss."""
        return None

    def check_linearity(self, x: Array, p: ParameterValues, coefficients: Array) -> None:
        """Raise ValueError unless the curve at one θ is the columns times `coefficients`."""
        return

    def suggest_alternative(self, name: str) -> str:
        """Advice for a fit in which the data give the parameter `name` no upper bound."""
        return ""

    def compute_norms(self, probe_x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        """The divisor of each column of a term that has `probe_x`."""
        columns = self.compute_columns(probe_x, p, xp)[: len(self.coefficient_names)]
        return [xp.sqrt(xp.mean(column**2, axis=-1, keepdims=True) + 1e-300) for column in columns]

    def build_arguments(
        self, parameters: ParameterValues, x_range: Any, is_log: bool, xp: Any
    ) -> ParameterValues:
        """Build `p` from the parameters in the user's units."""
        log_positions = {name: xp.log(parameters[name]) for name in self.position_names if is_log}
        return parameters | log_positions | {"low": x_range[0], "high": x_range[1]}


@stored(
    "NonlinearTerm",
    "formula",
    "formula_keys",
    "settings",
    "display_names",
    "keys",
    "x_range",
    "is_log",
    "probe_x",
)
@dataclass(frozen=True, eq=False)
class NonlinearTerm(Term):
    """Its `Term` columns are zero: a design holds only the part of the curve that is independent of θ.

    Each parameter has a name in the formula (`formula_keys`), a value or prior (`settings`) and a name in the
    model (`keys`). `display_names` label the coefficients, then the parameters. Only fits saved by version 0.2
    have `probe_x`: their default prior is on the columns divided by their norms over those x.
    """

    formula: Formula
    formula_keys: tuple[str, ...]
    settings: tuple[float | Prior, ...]
    display_names: tuple[str, ...]
    keys: tuple[str, ...]
    x_range: Array
    is_log: bool
    probe_x: Array | None = None
    is_nonlinear = True

    @property
    def labels(self) -> tuple[str, ...]:
        return self.display_names[: len(self.formula.coefficient_names)]

    @property
    def parameters(self) -> dict[str, float | FreeParameter]:
        return {
            key: as_parameter(key, setting) for key, setting in zip(self.keys, self.settings, strict=True)
        }

    @property
    def parameter_labels(self) -> dict[str, str]:
        return dict(zip(self.keys, self.display_names[len(self.labels) :], strict=True))

    @property
    def has_offset(self) -> bool:
        return self.formula.has_offset

    @property
    def free_keys(self) -> list[str]:
        return [key for key, value in zip(self.keys, self.settings, strict=True) if isinstance(value, Prior)]

    def compute_columns(self, x: Array) -> Array:
        return np.zeros((len(x), len(self.labels)))

    def compute_basis(self, x: Array) -> Array:
        raise ValueError(
            "A model with nonlinear terms has no design matrix: its columns depend on its parameters."
        )

    def compute_derivatives(self, x: Array) -> Array:
        return self.compute_columns(x)

    def compute_integrals(self, low: float, high: float) -> Array:
        return np.zeros(len(self.labels))

    def disambiguate_names(self, terms: tuple[Term, ...]) -> Term:
        """Number repeated terms, and prefix a name that two kinds share with the kind."""
        nonlinear = [term for term in terms if isinstance(term, NonlinearTerm)]
        repeats = [term for term in nonlinear if term.formula.kind == self.formula.kind]
        suffix = f"_{repeats.index(self) + 1}" if len(repeats) > 1 else ""
        kind_counts = Counter(
            name
            for _, name in {(term.formula.kind, name) for term in nonlinear for name in term.display_names}
        )
        prefixes = [
            f"{self.formula.kind.lower()}_" if kind_counts[name] > 1 else "" for name in self.display_names
        ]
        names = tuple(
            prefix + name + suffix for prefix, name in zip(prefixes, self.display_names, strict=True)
        )
        pairs = zip(prefixes[len(self.labels) :], self.keys, strict=True)
        return replace(self, display_names=names, keys=tuple(prefix + key + suffix for prefix, key in pairs))

    def transform_x(self, x: Array) -> Array:
        return np.log(x) if self.is_log else x

    def evaluate_functional(
        self, functional: LinearFunctional, points: Array, values: ParameterValues
    ) -> list[Array]:
        """`functional` of each term column, and then of any offset. They broadcast to (θ, points)."""
        with np.errstate(all="ignore"):
            return self._apply_functional(functional, points, self.build_arguments(values))

    def compute_column_norms(self, values: ParameterValues) -> Array:
        """The divisors of the columns, as (θ, column). They are 1 without `probe_x`."""
        norms = np.ones((get_batch_size(values), len(self.labels)))
        if self.probe_x is not None and self.labels:
            for chunk in iter_chunks(len(norms), _CHUNK_ELEMENTS // len(self.probe_x)):
                p = self.build_arguments(select_batch(values, chunk))
                with np.errstate(all="ignore"):
                    norms[chunk] = np.hstack(self.formula.compute_norms(self.probe_x, p, np))
        return norms

    def build_arguments(self, values: ParameterValues) -> ParameterValues:
        """The formula's `p`."""
        parameters = as_columns(
            {name: values[key] for name, key in zip(self.formula_keys, self.keys, strict=True)}
        )
        return self.formula.build_arguments(parameters, self.x_range, self.is_log, np)

    def _apply_functional(
        self, functional: LinearFunctional, points: Array, p: ParameterValues
    ) -> list[Array]:
        formula = self.formula
        if functional == "value":
            return formula.compute_columns(self.transform_x(points), p, np)
        if functional == "slope":
            return [
                slope / points if self.is_log else slope
                for slope in formula.compute_derivatives(self.transform_x(points), p)
            ]
        limits = [None] if self.is_log else [formula.compute_antiderivatives(end, p) for end in points.T]
        if limits[0] is not None and limits[1] is not None:
            return [high - low for low, high in zip(limits[0], limits[1], strict=True)]
        return list(np.concatenate([self._integrate_columns(low, high, p) for low, high in points], axis=-1))

    def _integrate_columns(self, low: float, high: float, p: ParameterValues) -> Array:
        from scipy.integrate import quad_vec

        def integrand(x: float) -> Array:
            return np.array(
                np.broadcast_arrays(*self.formula.compute_columns(self.transform_x(np.array([x])), p, np))
            )

        breaks = np.linspace(self.x_range[0], self.x_range[1], _QUAD_BREAKPOINT_COUNT)
        breaks = np.exp(breaks) if self.is_log else breaks
        start, stop = sorted((low, high))
        integral = quad_vec(integrand, start, stop, epsrel=_QUAD_RTOL, limit=_QUAD_LIMIT, points=breaks)[0]
        return np.asarray(integral if low <= high else -integral)
