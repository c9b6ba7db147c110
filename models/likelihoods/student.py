"""The Student-t likelihood, which is robust to outliers."""

from dataclasses import dataclass, field, replace

from truecurve.common.arguments import validate_positive
from truecurve.common.schema import stored
from truecurve.models.likelihoods.distributions import ResidualDistribution, UnitStudentT
from truecurve.models.likelihoods.gaussian import ConstantNoise
from truecurve.models.likelihoods.likelihood import Likelihood, LikelihoodContext


@stored("StudentT", "dof", "base_likelihood")
@dataclass(frozen=True)
class StudentT(Likelihood):
    """Heavy-tailed noise with `dof` degrees of freedom and scale β^-½, or `sigma` where that is given."""

    dof: float = 4.0
    base_likelihood: Likelihood = field(default=ConstantNoise(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "dof", validate_positive("dof", self.dof))

    def describe(self) -> str:
        return self.base_likelihood.describe().replace(
            "Gaussian", f"Student-t with {self.dof:g} degrees of freedom"
        )

    def bind(self, context: LikelihoodContext) -> Likelihood:
        self.check_sigma(context, is_required=context.base_likelihood.has_sigma)
        return replace(self, base_likelihood=context.base_likelihood)

    @property
    def distribution(self) -> ResidualDistribution:
        return UnitStudentT(self.dof)

    @property
    def has_sigma(self) -> bool:
        return self.base_likelihood.has_sigma

    @property
    def has_level(self) -> bool:
        return self.base_likelihood.has_level
