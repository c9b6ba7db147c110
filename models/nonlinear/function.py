"""A user-defined function, with the signature that SciPy's curve_fit takes."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.function import list_parameter_names
from truecurve.models.bases.term import Term
from truecurve.models.data.domain import Domain
from truecurve.models.nonlinear.basis import build_nonlinear_term, validate_coefficient
from truecurve.models.nonlinear.classification import analyze_function, probe_function, select_typical_values
from truecurve.models.nonlinear.user_formula import SearchStart, UserFormula
from truecurve.models.priors.coefficient import Positive
from truecurve.models.priors.prior import Prior


@stored("Nonlinear", function="_function", settings="_settings", names="_names")
@dataclass(frozen=True, repr=False, init=False)
class Nonlinear(Basis):
    """The curve f(x, a, b, ...), with a keyword for each parameter that f is not linear in: a prior or a number.

    The others need nothing: they are weights, and are integrated out. No constant is added. Dates reach f
    as days since the first, and with `log_x=True` it is given log x. For `f(x, *params)`, pass a list with a
    prior, a number or None for each, as `params=[None, Uniform(0, 1)]`; they are named params_0, params_1, ...
    """

    _function: Callable[..., Any]
    _settings: tuple[tuple[str, float | Prior | Positive], ...]
    _names: tuple[str, ...] = ()
    is_nonlinear = True
    allows_extrapolation = False

    def __init__(
        self, /, _function: Callable[..., Any], *, _settings: Any = (), _names: Any = (), **parameters: Any
    ) -> None:
        names = _names or (list_argument_names(_function) if callable(_function) else ())
        settings = dict(_settings) | parameters
        if callable(_function) and (variadic := _get_variadic_name(_function)) in settings:
            if not isinstance(items := settings.pop(variadic), list | tuple):
                raise ValueError(f"{variadic} must list a prior, a number or None for each of *{variadic}.")
            pairs = zip(
                list_argument_names(_function, len(names) + len(items))[len(names) :], items, strict=True
            )
            settings |= {name: item for name, item in pairs if item is not None}
            names = list_argument_names(_function, len(names) + len(items))
        if not names:
            raise ValueError(
                "Nonlinear needs a function f(x, a, b, ...) that names each of its parameters after x, "
                f"or f(x, *params) with params=[...]; got {_function!r}."
            )
        if unknown := [name for name in settings if name not in names]:
            raise ValueError(f"The function has no parameter {unknown[0]}; it has {', '.join(names)}.")
        validated = tuple(
            (name, validate_coefficient(name, settings[name])) for name in names if name in settings
        )
        vars(self).update(_function=_function, _settings=validated, _names=names)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """In the order of the function's arguments."""
        return self._names

    def build_terms(self, domain: Domain, intercept: bool) -> tuple[Term, ...]:
        settings, x = dict(self._settings), domain.known_x
        nonlinear = {name: value for name, value in settings.items() if not isinstance(value, Positive)}
        values = select_typical_values(self._names, nonlinear)
        probed = probe_function(self._function, values, x)
        if probed.is_expensive:
            probed = replace(probed, start=SearchStart(values, is_default=True))
        formula, positive = analyze_function(probed, nonlinear, x), settings.keys() - nonlinear.keys()
        keeps_constant = (
            bool(positive)
            and formula.spans_constant
            and analyze_function(probed, nonlinear | dict.fromkeys(positive, 1.0), x).spans_constant
        )
        return (build_function_term(formula, settings, domain, keeps_constant),)

    def __repr__(self) -> str:
        arguments = [f"{name}={value!r}" for name, value in self._settings]
        return f"Nonlinear({', '.join([getattr(self._function, '__name__', 'f'), *arguments])})"


def build_function_term(
    formula: UserFormula,
    settings: Mapping[str, float | Prior | Positive],
    domain: Domain,
    keeps_constant: bool = False,
) -> Term:
    x_range = np.array([domain.known_x.min(), domain.known_x.max()])
    return build_nonlinear_term(formula, settings, x_range, domain.axis.is_log, keeps_constant)


def list_argument_names(function: Callable[..., Any], count: int | None = None) -> tuple[str, ...]:
    """The names of the first `count` arguments after x. Those in *params are params_0, params_1, ...

    By default, those that the signature names.
    """
    function = function.pyfunc if isinstance(function, np.vectorize) else function
    names, variadic = list_parameter_names(function)[:count], _get_variadic_name(function)
    if count is None:
        return names
    try:
        inspect.signature(function).bind(*range(count + 1))
    except TypeError as error:
        raise ValueError(f"The function cannot take x and {count} parameter(s): {error}.") from error
    except ValueError:  # a built-in function may have no signature
        pass
    return (*names, *(f"{variadic or 'params'}_{index}" for index in range(count - len(names))))


def _get_variadic_name(function: Callable[..., Any]) -> str:
    """The name of *params, or "" if the function has none."""
    try:
        parameters = inspect.signature(getattr(function, "pyfunc", function)).parameters.values()
    except ValueError:
        return ""
    return next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "")
