"""The line shapes of `Peak`, as functions of the offset from the centre. Each is 1 at offset 0."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from truecurve.common.arrays import Array
from truecurve.models.priors.prior import ParameterValues

_MIN_EXPONENT = -300.0  # the peak is negligible below this, and subnormal arithmetic is slow
_GAUSSIAN_HALF_WIDTH = np.sqrt(2 * np.log(2))  # at half height, in sds
_HALF_WIDTH_DEGREE = 24
# Pairs (a, c) with exp(-u²) = Re Σ c a / (u² + a²) to 4e-12 at every real u. The -a² are the poles of the
# Carathéodory-Fejér approximant of type (12, 12) to exp(-s) on s ≥ 0, and the c are fitted by least squares.
_GAUSSIAN_EXPANSION = (
    (2.07960921452388 + 3.3650352221417976j, 3.2494169769647915e-05 + 0.0005065183057327942j),
    (2.132617049798562 + 2.6046157709968227j, 0.008148492159247789 - 0.045982000316772714j),
    (2.1677275495515516 + 1.9614624950912438j, -0.5850783520090554 + 0.6987304837655683j),
    (2.1915007097030026 + 1.372882449538773j, 6.5474565847278035 - 1.5498532815383972j),
    (2.206422871613701 + 0.8137426161036059j, -20.944946007366354 - 10.619359152293645j),
    (2.213645368215828 + 0.26968817356811126j, 15.538576371753164 + 40.0392752223592j),
)


class Profile(ABC):
    """`p` holds the parameters in `width_names`, and `equation` is as in `Formula`."""

    width_names: tuple[str, ...] = ("width",)
    equation: str

    @abstractmethod
    def evaluate(self, offset: Any, p: ParameterValues, xp: Any) -> Any: ...

    @abstractmethod
    def differentiate(self, offset: Array, p: ParameterValues) -> Any: ...

    @abstractmethod
    def integrate(self, offset: Array, p: ParameterValues) -> Any:
        """An antiderivative."""

    @abstractmethod
    def compute_area(self, p: ParameterValues) -> Any:
        """The integral over all offsets."""

    @abstractmethod
    def compute_fwhm(self, p: ParameterValues) -> Any:
        """The full width at half maximum."""


class GaussianProfile(Profile):
    """exp(-(offset / width)² / 2)."""

    equation = "{height} exp(-(({x} - {centre}) / {width})^2 / 2)"

    def evaluate(self, offset: Any, p: ParameterValues, xp: Any) -> Any:
        return xp.exp(xp.maximum(offset**2 * (-0.5 / p["width"] ** 2), _MIN_EXPONENT))

    def differentiate(self, offset: Array, p: ParameterValues) -> Any:
        return -offset / p["width"] ** 2 * self.evaluate(offset, p, np)

    def integrate(self, offset: Array, p: ParameterValues) -> Any:
        return self.compute_area(p) * special.ndtr(offset / p["width"])

    def compute_area(self, p: ParameterValues) -> Any:
        return np.sqrt(2 * np.pi) * p["width"]

    def compute_fwhm(self, p: ParameterValues) -> Any:
        return 2 * _GAUSSIAN_HALF_WIDTH * p["width"]


class LorentzianProfile(Profile):
    """1 / (1 + (offset / width)²)."""

    equation = "{height} / (1 + (({x} - {centre}) / {width})^2)"

    def evaluate(self, offset: Any, p: ParameterValues, xp: Any) -> Any:
        return p["width"] ** 2 / (p["width"] ** 2 + offset**2)

    def differentiate(self, offset: Array, p: ParameterValues) -> Any:
        return -2 * offset / p["width"] ** 2 * self.evaluate(offset, p, np) ** 2

    def integrate(self, offset: Array, p: ParameterValues) -> Any:
        return p["width"] * np.arctan(offset / p["width"])

    def compute_area(self, p: ParameterValues) -> Any:
        return np.pi * p["width"]

    def compute_fwhm(self, p: ParameterValues) -> Any:
        return 2 * p["width"]


class VoigtProfile(Profile):
    """A Gaussian of sd `width` convolved with a Lorentzian of half width `lorentzian_width`, to within 1e-10.

    The Gaussian is a sum of Lorentzians with complex half widths, and convolution adds half widths. So the profile
    is proportional to Re Σ c b / (offset² + b²), with b = √2 a width + lorentzian_width.
    """

    width_names = ("width", "lorentzian_width")
    equation = "{height} voigt({x} - {centre}, {width}, {lorentzian_width})"

    def evaluate(self, offset: Any, p: ParameterValues, xp: Any) -> Any:
        """In real arithmetic, which PyTensor can differentiate; and in units of `scale`, against overflow."""
        scale = 2**0.5 * p["width"] + p["lorentzian_width"]
        fraction, square = 2**0.5 * p["width"] / scale, (offset / scale) ** 2
        total = at_centre = 0.0
        for a, c in _GAUSSIAN_EXPANSION:
            real, imaginary = 1 + (a.real - 1) * fraction, a.imag * fraction  # b / scale
            norm, even, odd = real**2 + imaginary**2, c.real * real, c.imag * imaginary
            denominator = (square + (real**2 - imaginary**2)) ** 2 + (2 * real * imaginary) ** 2
            total = total + ((even - odd) * square + (even + odd) * norm) / denominator
            at_centre = at_centre + (even + odd) / norm
        return total / at_centre

    def differentiate(self, offset: Array, p: ParameterValues) -> Any:
        total = sum(c * b / (offset**2 + b**2) ** 2 for b, c in self._list_lorentzians(p))
        return -2 / np.pi * self.compute_area(p) * offset * np.real(total)

    def integrate(self, offset: Array, p: ParameterValues) -> Any:
        total = sum(c * np.arctan(offset / b) for b, c in self._list_lorentzians(p))
        return self.compute_area(p) / np.pi * np.real(total)

    def compute_area(self, p: ParameterValues) -> Any:
        width = np.abs(p["width"])  # a finite difference may cross 0
        return np.sqrt(2 * np.pi) * width / special.erfcx(p["lorentzian_width"] / width / 2**0.5)

    def compute_fwhm(self, p: ParameterValues) -> Any:
        """Interpolated in the Lorentzian's fraction of the two half widths, with a relative error below 1e-9."""
        total = _GAUSSIAN_HALF_WIDTH * np.abs(p["width"]) + p["lorentzian_width"]
        powers = np.vander(2 * p["lorentzian_width"] / total - 1, _HALF_WIDTH_DEGREE + 1, increasing=True)
        return 2 * total * (powers @ _fit_half_width())

    @staticmethod
    def _list_lorentzians(p: ParameterValues) -> list[tuple[Array, complex]]:
        """Pairs (b, c), with c scaled so that Re Σ c = 1."""
        return [
            (2**0.5 * a * p["width"] + p["lorentzian_width"], c * np.pi**0.5) for a, c in _GAUSSIAN_EXPANSION
        ]


@cache
def _fit_half_width() -> Array:
    """A Voigt's half width, where its two components' sum to 1, as coefficients of powers of their difference."""

    def solve_half_width(difference: Array) -> Any:
        fraction = (1 + difference) / 2
        p = {"width": (1 - fraction) / _GAUSSIAN_HALF_WIDTH, "lorentzian_width": fraction}
        half_width = np.ones(len(fraction))
        for _ in range(20):  # the slope of the profile against log(offset) is -0.5 to -0.7 at half height
            half_width *= 1 + (VoigtProfile().evaluate(half_width, p, np) - 0.5) / 0.6
        return half_width

    return chebyshev.cheb2poly(chebyshev.chebinterpolate(solve_half_width, _HALF_WIDTH_DEGREE))


PROFILES = {"gaussian": GaussianProfile(), "lorentzian": LorentzianProfile(), "voigt": VoigtProfile()}
