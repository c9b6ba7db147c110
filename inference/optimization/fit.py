"""Base class of the point-estimate fits."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from truecurve.inference.posterior.point_estimate import NEEDS_POSTERIOR
from truecurve.inference.results.fit import Fit, Posterior


class NoPosteriorError(AttributeError, ValueError):
    """A posterior-only attribute was accessed on a point estimate."""


@dataclass(frozen=True, eq=False, repr=False)
class PointFit(Fit):
    """A point estimate of the curve. Its plug-in predictive treats the weights as known."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> None:
            if not name.startswith("_") and hasattr(Posterior, name):
                raise NoPosteriorError(f".{name} {NEEDS_POSTERIOR}")
            return object.__getattribute__(self, name)
