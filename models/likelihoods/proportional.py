"""Gaussian noise whose sd is proportional to the curve."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.likelihood import Likelihood, LikelihoodContext, RowLikelihood
from truecurve.models.likelihoods.linearization import FittedCurve, Linearization, build_working_rows
from truecurve.models.likelihoods.resolution import estimate_resolution
from truecurve.models.priors.bounded import LogUniform
from truecurve.models.priors.positive import Exponential, Gamma, validate_scale_spec
from truecurve.models.priors.prior import (
    FreeParameter,
    ParameterValues,
    Prior,
    as_parameter,
    describe_parameter,
)

_CV_PRIOR = Gamma(0.25, 0.25)  # nearly 1 / cv, as for the default noise sd
_ADDITIVE_CV_PRIOR = Exponential(mean=1.0)  # beside a floor, cv may be negligible
_MIN_SCORE_LIMIT = 10.0
_MAX_FLOOR_RATIO = 30.0  # to the sd of t
_INITIAL_FLOOR_QUANTILE = 0.1  # of |t|


@stored("Proportional", "additive", "cv", "floor")
@dataclass(frozen=True)
class Proportional(Likelihood):
    """Gaussian noise with sd = cv · `|curve|`, or with `additive=True`, √(floor² + (cv · curve)²).

    :param additive: Whether there is a floor. The curve needs one to reach or cross 0.
    :param cv: The coefficient of variation: a number or a prior. By default it is inferred.
    :param floor: The sd where the curve is 0: a number or a prior, which implies `additive`.
    """

    additive: bool = False
    cv: Any = field(default=None, kw_only=True)
    floor: Any = field(default=None, kw_only=True)

    has_level = False
    needs_linearization = True
    max_knots = 160  # reserves part of the limit of 200 weights for other terms
    max_design_elements = 40_000_000

    def __post_init__(self) -> None:
        if not isinstance(self.additive, bool | np.bool_):
            raise ValueError(
                f"additive must be True or False; got {self.additive!r}. Pass a number as cv= or floor=."
            )
        settings = {name: validate_scale_spec(name, vars(self)[name]) for name in ("cv", "floor")}
        vars(self).update(settings, additive=bool(self.additive) or self.floor is not None)

    def describe(self) -> str:
        sd = "sqrt(floor^2 + (cv curve)^2)" if self.additive else "cv |curve|"
        settings = (
            describe_parameter(name, value) for name in ("cv", "floor") if (value := vars(self)[name])
        )
        return "; ".join([f"Gaussian, with sd = {sd}", *settings])

    def bind(self, context: LikelihoodContext) -> Likelihood:
        self.check_sigma(context, is_required=False)
        if not self.additive:
            return replace(self, cv=self.cv or _CV_PRIOR)
        return replace(
            self, cv=self.cv or _ADDITIVE_CV_PRIOR, floor=self.floor or _build_floor_prior(context)
        )

    def bind_rows(self, rows: Rows) -> ProportionalRows:
        return ProportionalRows(self, rows)

    @property
    def parameters(self) -> dict[str, float | FreeParameter]:
        return {name: as_parameter(name, vars(self)[name]) for name in ("cv", "floor")[: 1 + self.additive]}

    @property
    def misfit_advice(self) -> str:
        return "Check the rows, and any stated cv." if self.additive else "Try Proportional(additive=True)."

    @property
    def has_free_scale(self) -> bool:
        return all(isinstance(parameter, FreeParameter) for parameter in self.parameters.values())

    @staticmethod
    def compute_curve_factor(curve: Any, values: ParameterValues, xp: Any) -> Any:
        return xp.sqrt((values["cv"] * curve) ** 2 + values.get("floor", 0.0) ** 2)


def _build_floor_prior(context: LikelihoodContext) -> Prior:
    """It vanishes at 0, where one row would pin the curve. A t of exactly 0 is rounded, which bounds the floor."""
    t = context.rows.t if context.rows else np.ones(1)
    if t.all() or not t.any():
        return Gamma(2.0, 2 / context.t_scale)
    resolution = estimate_resolution(t) or float(np.abs(t[t != 0]).min())
    return LogUniform(resolution / 2, _MAX_FLOOR_RATIO * max(context.t_scale, resolution))


@dataclass(frozen=True, eq=False)
class ProportionalRows(RowLikelihood):
    likelihood: Proportional

    def start_linearization(self) -> Linearization:
        """Weight each row by its own t."""
        t = self.rows.t
        self.rows.check_t(
            (t == 0) & (not self.likelihood.additive or not t.any()),
            "must not be 0 under proportional noise, whose sd vanishes with the curve",
            " Use Proportional(additive=True), or leave those rows out.",
        )
        sigma = np.hypot(t, np.quantile(np.abs(t[t != 0]), _INITIAL_FLOOR_QUANTILE))
        return Linearization(replace(self.rows, sigma=sigma), t)

    def estimate_values(self, curve: Array) -> ParameterValues:
        """Match the residuals at the larger and at the smaller half of the curve."""
        order, residuals = (
            np.argsort(np.abs(curve)),
            np.abs(self.rows.t - curve) + 1e-9 * np.abs(self.rows.t).max(),
        )
        low, high = np.array_split(order, 2)[0], np.array_split(order[::-1], 2)[0]
        return {"cv": residuals[high].sum() / np.abs(curve[high]).sum(), "floor": residuals[low].mean() / 2}

    def linearize(
        self, previous: Linearization, fitted: FittedCurve, values: ParameterValues, floor: float
    ) -> Linearization:
        """The sd is kept above |residual| / √N, a bound that holds at the maximum if cv is free."""
        curve = fitted("value", self.x)
        residuals, sds = self.rows.t - curve, self.likelihood.compute_curve_factor(curve, values, np)
        sds = np.maximum(sds, np.abs(residuals) / max(_MIN_SCORE_LIMIT, np.sqrt(len(curve))))
        squares = (residuals / sds) ** 2
        scores = (residuals + (squares - 1) * values["cv"] ** 2 * curve) / sds**2
        return Linearization(
            build_working_rows(self.rows, curve, scores, sds**-2.0), curve, float(squares.sum())
        )
