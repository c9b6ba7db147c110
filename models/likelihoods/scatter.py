"""Error bars with an unknown excess variance."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.likelihoods.likelihood import Likelihood, LikelihoodContext
from truecurve.models.priors.positive import Exponential
from truecurve.models.priors.prior import (
    FreeParameter,
    ParameterValues,
    as_parameter,
    describe_parameter,
    validate_positive_spec,
)


@stored("Scatter", "sd")
@dataclass(frozen=True)
class Scatter(Likelihood):
    """Each row's noise sd is √(sigma² + scatter²): a common excess sd, added in quadrature.

    :param sd: The scatter, as a number or a prior. The default is exponential, with the sd of t as its mean.
    """

    sd: Any = None
    max_knots = 120  # reserves part of the 300-weight limit for other terms
    max_design_elements = 40_000_000

    def __post_init__(self) -> None:
        object.__setattr__(self, "sd", validate_positive_spec("Scatter's sd", self.sd))

    def describe(self) -> str:
        return f"Gaussian, each row's sigma with a scatter in quadrature; {describe_parameter('scatter', self.sd)}"

    def bind(self, context: LikelihoodContext) -> Likelihood:
        self.check_sigma(context, is_required=True)
        if context.base_likelihood.has_level:
            raise ValueError("Scatter() requires absolute error bars; got relative_sigma=True.")
        return replace(self, sd=self.sd or Exponential(mean=context.t_scale))

    @property
    def parameters(self) -> dict[str, float | FreeParameter]:
        return {"scatter": as_parameter("scatter", self.sd)}

    @property
    def has_sigma(self) -> bool:
        return True

    @property
    def has_level(self) -> bool:
        return False

    def compute_features(self, x: Array, sigma: Array) -> Array:
        return np.asarray(1 / sigma[None])

    @staticmethod
    def compute_scale(values: ParameterValues, features: Any, xp: Any) -> Any:
        return xp.sqrt(1 + (values["scatter"] * features[0]) ** 2)
