"""The base class of priors that PyMC declares as a `CustomDist`, from a log density and an inverse CDF."""

from abc import abstractmethod
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from truecurve.models.priors.prior import Prior, PymcSpec


@dataclass(frozen=True)
class CustomDistPrior(Prior):
    """PyMC samples it in the coordinate of `constrain` and `unconstrain`."""

    @classmethod
    @abstractmethod
    def evaluate_logp(cls, value: Any, parameters: Any, xp: Any) -> Any:
        """The log density. `xp` is NumPy or PyTensor."""

    @classmethod
    @abstractmethod
    def evaluate_icdf(cls, probability: Any, parameters: Any, xp: Any) -> Any:
        """The inverse CDF."""

    @classmethod
    def build_pymc_spec(cls, pm: Any, parameters: Any) -> PymcSpec:
        import pytensor.tensor as pt

        def draw_variate(*arguments: Any) -> Any:
            return cls.evaluate_icdf(pm.Uniform.dist(size=arguments[-1]), arguments, pt)

        def compute_logp(value: Any, *arguments: Any) -> Any:
            return cls.evaluate_logp(value, arguments, pt)

        def compute_median(variable: Any, size: Any, *arguments: Any) -> Any:
            median = cls.evaluate_icdf(np.float64(0.5), arguments, pt)
            return pt.full(size, median) if variable.ndim else median

        keywords = {"dist": draw_variate, "logp": compute_logp, "support_point": compute_median}
        return pm.CustomDist, tuple(parameters[index] for index in range(len(fields(cls)))), keywords

    def declare(self, pm: Any, name: str, parameters: Any, **options: Any) -> Any:
        from truecurve.models.pymc.transforms import FunctionTransform

        transform = FunctionTransform(partial(self.constrain, parameters=self.parameters), self.unconstrain)
        return super().declare(pm, name, parameters, default_transform=transform, **options)
