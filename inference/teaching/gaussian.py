"""One Gaussian fitted to a sample (PRML 1.2.4, 2.3.6)."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from truecurve.common.arrays import Array, make_read_only
from truecurve.common.report import Printable, Report
from truecurve.inference.analytic import ExactFit, build_exact_fit
from truecurve.inference.mcmc.sampling import SampledFit, sample
from truecurve.inference.preparation import prepare_data
from truecurve.models.bases.polynomial import Polynomial
from truecurve.models.data.columns import check_finite, find_masked_rows, read_numeric_column
from truecurve.models.data.rows import as_rows, check_rows_remain
from truecurve.models.data.units import convert_units
from truecurve.models.model import CurveModel
from truecurve.models.priors.normal import Normal
from truecurve.models.priors.positive import Flat, Gamma


@dataclass(frozen=True, eq=False, repr=False)
class GaussianFit(Printable):
    """`mean` is μ_ML = Σx_n/N and `variance` is σ²_ML = Σ(x_n - μ_ML)²/N.

    The posterior is that of a polynomial of degree 0, whose only weight is μ and whose β is 1/σ².
    """

    values: Array
    mean: float
    variance: float
    model: CurveModel
    _t: Array  # the input, with any masked values, which `values` leaves out

    @property
    def unbiased_variance(self) -> float:
        """σ²_ML · N/(N - 1), since E[σ²_ML] = σ²(N - 1)/N (PRML 1.58)."""
        if len(self.values) < 2:
            raise ValueError("The unbiased variance needs two or more values; got 1.")
        return self.variance * len(self.values) / (len(self.values) - 1)

    @property
    def sd(self) -> float:
        """The square root of the unbiased variance."""
        return math.sqrt(self.unbiased_variance)

    @cached_property
    def posterior(self) -> ExactFit:
        """The exact posterior of μ and β."""
        return build_exact_fit(prepare_data(self.model, as_rows(np.zeros(len(self._t)), self._t)))

    def sample(self, **options: Any) -> SampledFit:
        """The same posterior by NUTS. The options are those of `truecurve.sample`."""
        return sample(self.model, np.zeros(len(self._t)), self._t, **options)  # type: ignore[no-any-return]

    def to_pymc(self) -> Any:
        """The PyMC model, in which "w" is μ."""
        return self.model.to_pymc(np.zeros(len(self._t)), self._t)

    def build_report(self) -> Report:
        lines = [f"Maximum likelihood: mean {self.mean:.6g}, variance {self.variance:.6g}"]
        if len(self.values) > 1:
            lines.append(f"Unbiased variance: {self.unbiased_variance:.6g} (sd {self.sd:.6g})")
        if omitted_count := len(self._t) - len(self.values):
            lines.append(f"{omitted_count:,} masked value(s) were left out.")
        return Report(f"One Gaussian, {len(self.values):,} value(s)", tuple(lines))


def fit_gaussian(
    values: Any, *, prior: Normal | Flat | None = None, beta: float | Gamma | Flat | None = None
) -> GaussianFit:
    """Fit N(μ, σ²) to a sample. `prior` is on μ and `beta` is 1/σ², as in `CurveModel`.

    The sums are exactly rounded, and the variance is corrected for the rounding of the mean.
    """
    column = read_numeric_column("values", values)
    t = convert_units("values", column.values, column.unit, None).copy()
    check_finite("values", values, t, find_masked_rows(t))
    sample_values = np.ma.compressed(t)
    check_rows_remain(len(sample_values), len(t) - len(sample_values))
    if not (count := len(sample_values)):
        raise ValueError("values has no rows; a fit needs at least one.")
    initial_mean = math.fsum(sample_values.data) / count
    deviations = sample_values - initial_mean
    correction = math.fsum(deviations.data) / count
    variance = max(math.fsum((deviations**2).data) / count - correction**2, 0.0)
    mean = initial_mean if variance else initial_mean + correction
    return GaussianFit(
        make_read_only(sample_values.copy()),
        mean,
        variance,
        CurveModel(Polynomial(0), beta=beta, prior=prior),
        t,
    )
