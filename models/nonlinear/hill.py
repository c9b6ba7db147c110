"""The Hill equation: a four-parameter logistic dose-response curve."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.nonlinear.basis import NonlinearBasis, ParameterKind, RowSpacing
from truecurve.models.priors.prior import ParameterValues, Prior, validate_positive_spec
from truecurve.models.priors.soft import SoftLogUniform

_MIN_MARGIN = 10.0  # factor by which the default range of ec50 exceeds that of the positive doses
_MIN_SLOPE, _MAX_SLOPE = 0.2, 10.0
_MAX_LOG_ODDS = 200.0  # so that the squared odds in a gradient stay finite


@stored("Hill", "intercept", "ec50", "slope", "bottom", "top")
@dataclass(frozen=True, repr=False)
class Hill(NonlinearBasis):
    """bottom + (top - bottom) / (1 + (ec50 / x)^slope), for a dose x ≥ 0. It uses x itself, even with `log_x=True`.

    Its plots have a logarithmic x axis that also shows dose 0.

    :param ec50: The dose halfway between bottom and top: a number or a prior. The default is log-uniform, to
        half the logarithmic range of the positive doses beyond them (at least a factor of 10), with tails.
    :param slope: The Hill slope, which is positive. The default is log-uniform from 0.2 to 10, with tails.
    :param bottom: The response at dose 0: a number, a prior or `Positive()`. For an inhibitor it exceeds `top`.
    :param top: The response at an infinite dose, likewise.
    """

    ec50: Any = None
    slope: Any = None
    bottom: Any = None
    top: Any = None
    intercept: bool = field(default=False, kw_only=True)
    parameter_kinds: ClassVar[dict[str, ParameterKind]] = {"ec50": "length", "slope": "number"}
    coefficient_names = ("bottom", "top")
    equation = "{bottom} + ({top} - {bottom}) / (1 + ({ec50} / {x})^{slope})"
    uses_log_x = False
    spans_constant = True
    max_coefficient_sd = 300.0  # the doses may reach only one plateau
    allows_extrapolation = False
    requires_positive_x = True
    has_dose_axis = True

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(slope=validate_positive_spec("slope", self.slope))

    def drop_redundant_terms(self, parts: tuple[Basis, ...], index: int) -> Basis:
        """Raise ValueError if another part has the constant that `bottom` and `top` span."""
        unrestricted = [part for part in parts if isinstance(part, Hill) and part.bottom is part.top is None]
        if self in unrestricted and (len(unrestricted) > 1 or any(part.has_constant for part in parts)):
            raise ValueError(
                "Hill's bottom and top already include a constant, so the model cannot have another. Pass "
                "intercept=False to the other terms, or use Hill(bottom=0)."
            )
        return self

    def build_default_priors(self, spacing: RowSpacing) -> dict[str, Prior]:
        _check_doses(spacing.x)
        low, high = float(spacing.x[spacing.x > 0][0]), spacing.high
        margin = max(_MIN_MARGIN, (high / low) ** 0.5)
        return {
            "ec50": SoftLogUniform(low / margin, high * margin),
            "slope": SoftLogUniform(_MIN_SLOPE, _MAX_SLOPE),
        }

    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        if xp is np:
            _check_doses(x)
        log_dose = xp.log(xp.where(x > 0, x, 1.0))  # log(0) would make the gradient NaN
        log_odds = p["slope"] * (log_dose - xp.log(p["ec50"]))
        odds = xp.exp(xp.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)) * (x > 0)
        complement = 1 / (1 + odds)
        return [complement, odds * complement]

    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        """At dose 0 the derivative is infinite if slope < 1, and is returned as NaN."""
        complement, fraction = self.compute_columns(x, p, np)
        at_zero = np.where(p["slope"] < 1, np.nan, (p["slope"] == 1) / p["ec50"])
        derivative = np.where(x > 0, p["slope"] * complement * fraction / x, at_zero)
        return [-derivative, derivative]


def _check_doses(x: Array) -> None:
    if (x < 0).any():
        raise ValueError(
            f"Hill needs every x to be a dose of 0 or more; got {x.min():g}. If x is log10(dose), pass 10**x."
        )
