"""The base class of the built-in nonlinear bases, whose columns depend on named parameters."""

from abc import abstractmethod
from annotationlib import Format, get_annotations
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from datetime import date, timedelta
from math import isfinite
from numbers import Real
from typing import Any, ClassVar, Literal, cast

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.term import Term
from truecurve.models.data.axis import Axis, AxisPositions, as_length
from truecurve.models.data.domain import Domain
from truecurve.models.nonlinear.coefficients import OffsetFormula
from truecurve.models.nonlinear.term import Formula, NonlinearTerm
from truecurve.models.priors.bounded import LogUniform
from truecurve.models.priors.coefficient import Positive, PositiveCoefficient
from truecurve.models.priors.prior import Prior, validate_positive_spec
from truecurve.models.priors.soft import SoftLogUniform, SoftUniform

type ParameterKind = Literal[
    "position", "length", "number"
]  # a value of x; a positive distance along x; any number

# Names that the model or its PyMC graph uses. A parameter with such a name gets the key "f_<name>".
_RESERVED = {"alpha", "beta", "weight_sd", "noise_sd", "sigma", "scatter", "floor", "phi", "curve", "row"}
_RESERVED |= {"column", "weight", "chain", "draw", "t", "u", "w", "x", "q", "y", "height_sd", "distance"}
_RESERVED |= {"predictor", "exposure", "trials"}


@dataclass(frozen=True)
class RowSpacing:
    """Statistics of x (or log x). Default priors are built from them, and so do not depend on its units."""

    x: Array  # distinct and increasing

    @property
    def low(self) -> float:
        return float(self.x[0])

    @property
    def high(self) -> float:
        return float(self.x[-1])

    @property
    def range(self) -> float:
        return self.high - self.low

    @property
    def typical_gap(self) -> float:
        """The smaller of the median and the mean gap between consecutive x."""
        return float(min(np.median(np.diff(self.x)), self.range / (len(self.x) - 1)))

    @property
    def dense_gap(self) -> float:
        """The gap where the rows are densest: the first decile of the mean of four consecutive gaps."""
        step = min(4, len(self.x) - 1)
        return min(self.typical_gap, float(np.quantile(self.x[step:] - self.x[:-step], 0.1)) / step)


@dataclass(frozen=True, repr=False)
class NonlinearBasis(Basis, Formula):
    """Coefficients times columns that depend on the fields in `parameter_kinds`: numbers, priors or None.

    Each of `coefficient_names` is a keyword argument too: a number, a prior, `Positive()` or None.
    Repeated terms with the same priors are sorted by their first free parameter.
    """

    parameter_kinds: ClassVar[dict[str, ParameterKind]]
    coefficient_names: ClassVar[tuple[str, ...]] = ("height",)
    is_nonlinear = True

    intercept: bool = field(default=True, kw_only=True)

    def __init_subclass__(cls) -> None:
        """Add a keyword-only field for each coefficient, before `@dataclass` and `@stored` read the class."""
        super().__init_subclass__()
        annotations = get_annotations(cls, format=Format.FORWARDREF)
        for name in cls.coefficient_names if isinstance(cls.coefficient_names, tuple) else ():
            if name not in annotations | cls.__dataclass_fields__:
                cls.__annotations__ = annotations = annotations | {name: Any}
                setattr(cls, name, field(default=None, kw_only=True, metadata={"stored_key": name}))

    def __post_init__(self) -> None:
        vars(self).update(
            {name: validate_coefficient(name, value) for name, value in self.coefficient_settings.items()}
        )
        vars(self).update(
            {
                name: _validate_parameter(name, kind, vars(self)[name])
                for name, kind in self.parameter_kinds.items()
            }
        )

    @property
    def coefficient_settings(self) -> dict[str, float | Prior | Positive]:
        """The coefficients that the user gave a number, a prior or `Positive()`."""
        return {name: vars(self)[name] for name in self.coefficient_names if vars(self).get(name) is not None}

    @abstractmethod
    def build_default_priors(self, spacing: RowSpacing) -> dict[str, Prior]:
        """A prior for each parameter. Positions are in the coordinate of `spacing`, x or log x."""

    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        domain.get_range(self.kind)
        axis, is_log = domain.axis, domain.axis.is_log and self.uses_log_x
        spacing = RowSpacing(np.unique(domain.known_x if is_log else axis.from_basis(domain.known_x)))
        defaults = self.build_default_priors(spacing)
        settings: dict[str, float | Prior] = {}
        for name, kind in self.parameter_kinds.items():
            value, default = getattr(self, name), defaults[name]
            if value is None:
                settings[name] = _exponentiate_prior(default) if is_log and kind == "position" else default
            else:
                settings[name] = _to_axis_units(name, kind, value, axis)
        all_settings = settings | self.coefficient_settings
        # The formula omits the settings and `intercept`, so that repeated terms compare equal.
        cleared: dict[str, Any] = dict.fromkeys(all_settings) | {"intercept": type(self).intercept}
        x_range = np.array([spacing.low, spacing.high])
        return (build_nonlinear_term(replace(self, **cleared), all_settings, x_range, is_log),)

    @property
    def position_names(self) -> tuple[str, ...]:
        return tuple(name for name, kind in self.parameter_kinds.items() if kind == "position")

    def __repr__(self) -> str:
        defaults = vars(type(self)())
        arguments = [
            f"{name}={_format_value(value)}" for name, value in vars(self).items() if value != defaults[name]
        ]
        return f"{self.kind}({', '.join(arguments)})"


def build_nonlinear_term(
    formula: Formula,
    settings: Mapping[str, float | Prior | Positive],
    x_range: Array,
    is_log: bool,
    keeps_constant: bool = False,
) -> NonlinearTerm:
    """Bind `formula` to `settings`. A coefficient that has a setting becomes a parameter of the term.

    :param keeps_constant: Whether the columns of the other coefficients then span the constant curve.
    """
    positive_names = tuple(name for name, value in settings.items() if isinstance(value, Positive))
    if offset_names := tuple(name for name in settings if name in formula.coefficient_names):
        formula = cast(Formula, OffsetFormula(formula, offset_names, positive_names, keeps_constant))
    values = tuple(
        PositiveCoefficient() if isinstance(value, Positive) else value for value in settings.values()
    )
    names = (*formula.coefficient_names, *settings)
    keys = tuple(f"f_{name}" if name in _RESERVED else name for name in settings)
    return NonlinearTerm(formula, tuple(settings), values, names, keys, x_range, is_log)


def _exponentiate_prior(prior: Prior) -> Prior:
    """The default prior of a position in x, from that of the position in log x."""
    if isinstance(prior, SoftUniform):
        low, high = np.exp([prior.low, prior.high]).tolist()
        return SoftLogUniform(low, high, prior.tail * (prior.high - prior.low) / 2)
    return LogUniform(*np.exp(prior.bounds))


def compute_search_range(value: float | Prior) -> tuple[float, float]:
    """The interval that a search must cover for a fixed value or a prior."""
    if not isinstance(value, Prior):
        return value, value
    bound, low, high = value.compute_quantile(np.array([0, 1e-4, 1 - 1e-4]))
    return float(bound if bound > 0 else low), float(high)


def validate_setting(name: str, value: Any) -> float | Prior:
    """Validate an argument that must be a finite number or a proper scalar prior."""
    if isinstance(value, Prior):
        if not value.is_proper or any(np.ndim(number) for number in astuple(value)):
            raise ValueError(f"{name} needs a proper prior on a scalar; got {value}.")
        return value
    if isinstance(value, bool) or not isinstance(value, Real) or not isfinite(value):
        raise ValueError(f"{name} must be a number, or a prior such as Uniform(low, high); got {value!r}.")
    return float(value)


def validate_coefficient(name: str, value: Any) -> float | Prior | Positive:
    """Validate the setting of a linear parameter: a finite number, a proper scalar prior or `Positive()`."""
    return value if isinstance(value, Positive) else validate_setting(name, value)


def _validate_parameter(name: str, kind: ParameterKind, value: Any) -> Any:
    if isinstance(value, Positive):
        raise ValueError(
            f"Positive() is for linear parameters, and {name} is nonlinear. Give {name} a prior such as "
            "LogUniform(low, high), or omit it."
        )
    if value is None or isinstance(value, AxisPositions):
        return value
    if kind == "length":
        return validate_positive_spec(name, value) if isinstance(value, Prior) else as_length(name, value)
    if kind == "position" and isinstance(value, date | timedelta | np.datetime64 | np.timedelta64):
        return AxisPositions.from_values(name, [value])
    return validate_setting(name, value)


def _to_axis_units(name: str, kind: ParameterKind, value: Any, axis: Axis) -> float | Prior:
    """Convert a fixed value to the numeric units of `axis`. A prior is already in those units."""
    if isinstance(value, AxisPositions):
        return float(value.to_basis(axis, name)[0])
    if kind == "position" and axis.is_log:
        return validate_positive_spec(name, value) or value
    if isinstance(value, Prior) or kind == "number":
        return validate_setting(name, value)
    if kind == "length":
        return axis.convert_length(name, value)
    if axis.kind != "numbers":
        raise ValueError(f"{name} must be of x's type ({axis.kind}) or a prior in days; got {value}.")
    return float(value)


def _format_value(value: Any) -> str:
    return f"'{value / np.timedelta64(1, 'D'):g}D'" if isinstance(value, np.timedelta64) else repr(value)
