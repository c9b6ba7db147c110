"""The candidate models of `auto`, and their prior probabilities."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from truecurve.models.bases.basis import Basis
from truecurve.models.bases.fourier import Fourier
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.model import CurveModel
from truecurve.models.specification import Specification

PRIOR_ODDS_AGAINST = 10  # each season, log x or non-default noise: "strong evidence" on Jeffreys' scale


@dataclass(frozen=True)
class Candidate:
    """A trend in x or log x, with optional seasonal terms and an optional noise model."""

    trend: Basis
    seasons: tuple[Fourier, ...] = ()
    log_x: bool = False
    noise: Likelihood | None = None

    @property
    def periods(self) -> tuple[Any, ...]:
        return tuple(season.period for season in self.seasons)

    @property
    def extra_component_count(self) -> int:
        return len(self.seasons) + self.log_x + (self.noise is not None)

    @property
    def log_prior(self) -> float:
        return float(-self.extra_component_count * np.log(PRIOR_ODDS_AGAINST))

    def without_season(self, period: Any) -> Self:
        return replace(self, seasons=tuple(season for season in self.seasons if season.period != period))

    def with_season(self, season: Fourier) -> Self:
        """Return a copy with `season` added, replacing any season of the same period."""
        seasons = sorted([*self.without_season(season.period).seasons, season], key=lambda term: term.period)
        return replace(self, seasons=tuple(seasons))

    def build_model(self, model_arguments: dict[str, Any]) -> CurveModel:
        return CurveModel(
            sum(self.seasons, self.trend), noise=self.noise, log_x=self.log_x, **model_arguments
        )


def format_model_name(model: Specification) -> str:
    """Return the arguments in the repr of `model`, omitting noise parameters that are None."""
    return re.sub(r"(, )?\w+=None(, )?(?=\w+=None|\))|\w+=None, ", "", repr(model))[len("CurveModel(") : -1]


def format_model_code(model: Specification) -> str:
    """Return the Python expression that constructs `model`, given `import truecurve as tc`."""
    return re.sub(r"\b(?=[A-Z]\w+\()", "tc.", f"CurveModel({format_model_name(model)})")
