"""Independent Gaussian noise, with a constant sd or with per-row error bars."""

from dataclasses import dataclass

from truecurve.common.schema import stored
from truecurve.models.likelihoods.likelihood import Likelihood


@stored("ConstantNoise")
@dataclass(frozen=True)
class ConstantNoise(Likelihood):
    """Homoscedastic noise with sd β^-½."""

    def describe(self) -> str:
        return "Gaussian"


@stored("ErrorBars", "is_relative")
@dataclass(frozen=True)
class ErrorBars(Likelihood):
    """The sd is each row's sigma, or sigma / √β if `is_relative`."""

    is_relative: bool

    def describe(self) -> str:
        return "Gaussian, in proportion to sigma" if self.is_relative else "Gaussian, set by each row's sigma"

    @property
    def has_sigma(self) -> bool:
        return True

    @property
    def has_level(self) -> bool:
        return self.is_relative

    @property
    def graph_type(self) -> type[Likelihood]:
        """The sampler's rows are already whitened."""
        return ConstantNoise
