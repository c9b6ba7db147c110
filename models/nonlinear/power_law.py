"""A power of x."""

from dataclasses import dataclass
from typing import Any, ClassVar

from scipy import special

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.nonlinear.basis import NonlinearBasis, ParameterKind, RowSpacing
from truecurve.models.priors.prior import ParameterValues, Prior
from truecurve.models.priors.soft import SoftLogUniform, SoftUniform

_MIN_EXPONENT, _MAX_EXPONENT = 0.1, 6.0


@stored("PowerLaw", "intercept", "exponent")
@dataclass(frozen=True, repr=False)
class PowerLaw(NonlinearBasis):
    """height · x^exponent, for x ≥ 0. It uses x itself, even with `log_x=True`.

    :param exponent: A number or a prior. The default is uniform from -6 to 6, or log-uniform from 0.1 to 6
        if some x is 0, with tails.
    """

    exponent: Any = None
    parameter_kinds: ClassVar[dict[str, ParameterKind]] = {"exponent": "number"}
    equation = "{height} {x}^{exponent}"
    uses_log_x = False
    allows_extrapolation = False
    requires_positive_x = True

    def build_default_priors(self, spacing: RowSpacing) -> dict[str, Prior]:
        if spacing.low < 0:
            raise ValueError(f"PowerLaw needs every x to be 0 or more; got {spacing.low:g}.")
        if spacing.low == 0:
            return {"exponent": SoftLogUniform(_MIN_EXPONENT, _MAX_EXPONENT)}
        return {"exponent": SoftUniform(-_MAX_EXPONENT, _MAX_EXPONENT)}

    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        return [x ** p["exponent"]]

    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [p["exponent"] * x ** (p["exponent"] - 1)]

    def compute_antiderivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        """Measured from the highest x, by the Box-Cox transform, which is smooth through the exponent -1."""
        power = p["exponent"] + 1
        return [p["high"] ** power * special.boxcox(x / p["high"], power)]
