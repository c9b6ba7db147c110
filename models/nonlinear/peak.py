"""A Gaussian, Lorentzian or Voigt peak, or dip."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from truecurve.common.arguments import MAX_WEIGHTS, validate_integer
from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.nonlinear.basis import NonlinearBasis, ParameterKind, RowSpacing
from truecurve.models.nonlinear.profiles import PROFILES, Profile
from truecurve.models.nonlinear.scans import scan_windows
from truecurve.models.nonlinear.term import SearchRanges, SortedResiduals
from truecurve.models.priors.prior import ParameterValues, Prior
from truecurve.models.priors.soft import SoftLogUniform, SoftUniform

_MAX_CENTRES = 128  # in the grid, at one width


@stored("ComponentWidthPrior", "low", "high", "tail")
@dataclass(frozen=True)
class ComponentWidthPrior(SoftLogUniform):
    """The default prior of a Voigt's widths. Least squares may take either to 0, where the profile is still smooth."""

    @property
    def min_local_scale(self) -> float:
        """Finite-difference steps in proportion to the value would be lost in rounding there."""
        return self.low

    def describe(self) -> str:
        return SoftLogUniform(self.low, self.high).describe()


@stored("Peak", "intercept", "centre", "width", "shape", "lorentzian_width", "count")
@dataclass(frozen=True, repr=False)
class Peak(NonlinearBasis):
    """height · exp(-u²/2), or height / (1 + u²), with u = (x - centre) / width. The height has either sign.

    A Voigt peak is the convolution of the two, scaled to `height` at its centre, with an error below 1e-10 of that.
    A summary also has the `area` over all x, and the full width at half maximum, `fwhm`.

    :param centre: A value of x, or a prior. The default is uniform over the data, with tails.
    :param width: A Gaussian's sd, also within a Voigt, or a Lorentzian's half width at half height. The default is
        log-uniform, from half the gap between the densest rows to half the range of x, with tails.
    :param shape: "gaussian", "lorentzian" or "voigt".
    :param lorentzian_width: The half width at half height of a Voigt's Lorentzian, with the default of `width`.
    :param count: The number of peaks. It equals a sum of that many, each with these arguments.
    """

    centre: Any = None
    width: Any = None
    shape: str = "gaussian"
    lorentzian_width: Any = field(default=None, kw_only=True)
    count: int = field(default=1, kw_only=True)
    max_coefficient_sd = 100.0

    def __post_init__(self) -> None:
        if self.shape not in tuple(PROFILES):
            raise ValueError(f"shape must be 'gaussian', 'lorentzian' or 'voigt'; got {self.shape!r}.")
        if self.lorentzian_width is not None and "lorentzian_width" not in self.parameter_kinds:
            raise ValueError(f"lorentzian_width needs shape='voigt'; a {self.shape} peak has only a width.")
        vars(self).update(count=validate_integer("count", self.count, 1, MAX_WEIGHTS))
        super().__post_init__()

    @property
    def _profile(self) -> Profile:
        return PROFILES[self.shape]

    @property
    def parameter_kinds(self) -> dict[str, ParameterKind]:  # type: ignore[override]
        return {"centre": "position", **dict.fromkeys(self._profile.width_names, "length")}

    @property
    def parts(self) -> tuple[Basis, ...]:
        return (self,) if self.count == 1 else (replace(self, count=1),) * self.count

    @property
    def equation(self) -> str:
        return self._profile.equation

    def build_default_priors(self, spacing: RowSpacing) -> dict[str, Prior]:
        names = self._profile.width_names
        prior_type = SoftLogUniform if len(names) == 1 else ComponentWidthPrior
        width = prior_type(min(spacing.dense_gap / 2, spacing.range / 4), spacing.range / 2)
        return {"centre": SoftUniform(spacing.low, spacing.high), **dict.fromkeys(names, width)}

    def compute_columns(self, x: Any, p: ParameterValues, xp: Any) -> list[Any]:
        return [self._profile.evaluate(x - p["centre"], p, xp)]

    def compute_derivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [self._profile.differentiate(x - p["centre"], p)]

    def compute_antiderivatives(self, x: Array, p: ParameterValues) -> list[Array]:
        return [self._profile.integrate(x - p["centre"], p)]

    def compute_quantities(self, p: ParameterValues) -> ParameterValues:
        return {"area": p["height"] * self._profile.compute_area(p), "fwhm": self._profile.compute_fwhm(p)}

    def propose_starts(self, ranges: SearchRanges, residuals: SortedResiduals) -> ParameterValues:
        """A grid of widths that double, each with centres one width apart; and the windows with the largest χ²."""
        x, (low, high), names = residuals.x, ranges["centre"], self._profile.width_names
        min_width, max_width = np.sum([ranges[name] for name in names], axis=0)
        span = x[-1] - x[0]
        grid_min, grid_max = np.clip([span / min(_MAX_CENTRES, 2 * len(x)), span], min_width, max_width)
        window_centres, window_widths = scan_windows(residuals)
        centres, widths = [window_centres], [window_widths]
        for width in np.geomspace(grid_min, grid_max, 2 + int(np.log2(grid_max / grid_min))):
            first, last = np.clip([x[0] - 2 * width, x[-1] + 2 * width], low, high)
            count = int(np.clip((last - first) / width, 4, 2 * _MAX_CENTRES))
            centres.append(first + (last - first) * (np.arange(count) + 0.5) / count)
            widths.append(np.full(count, width))
        equal_widths = np.concatenate(widths) / len(names)
        return {"centre": np.concatenate(centres)} | {
            name: equal_widths.clip(*ranges[name]) for name in names
        }
