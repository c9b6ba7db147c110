"""Serially correlated noise: white noise plus an Ornstein-Uhlenbeck process in x."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import stored
from truecurve.models.data.axis import as_length
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.correlated_fraction import compute_correlated_fraction
from truecurve.models.likelihoods.length_prior import BoundedPowerLaw
from truecurve.models.likelihoods.likelihood import Likelihood, LikelihoodContext, NoiseCovariance
from truecurve.models.likelihoods.series import SeriesCovariance, compute_series_bands
from truecurve.models.likelihoods.series_scaling import compute_median_gap
from truecurve.models.priors.bounded import LogUniform, Uniform
from truecurve.models.priors.prior import (
    FreeParameter,
    ParameterValues,
    Prior,
    as_parameter,
    describe_parameter,
    validate_positive_spec,
)

# The default range of the length. The likelihood is flat at both ends: independent noise, and a random walk.
_MIN_LENGTH, _MAX_LENGTH = 0.25, 30.0  # in units of the median gap, and of the range of x
_MAX_SPLINE_FRACTION = 0.5  # of the range of x. A longer length would duplicate the spline, as a second mode
_TRANSITION_FRACTION = 0.25  # transition_length, as a fraction of the range of x


@stored("Correlated", "length", "share", "transition_length")
@dataclass(frozen=True)
class Correlated(Likelihood):
    """White noise plus a component with correlation exp(-distance / length). β^-½ is the total sd.

    Predictions condition on nearby residuals. The curve and its interval exclude the noise.

    :param length: A number or a duration, or a prior in units of x (days, for dates). The default
        runs from a quarter of the median gap between rows to 30 times the range of x, which is a random walk.
        With a spline, which models persistent drift itself, it is log-uniform up to half the range.
    :param share: The correlated fraction of the variance: a number, or a `Uniform` within 0 to 1. The default
        is uniform. With the default length, it concentrates near 1 at lengths above a quarter of the range of x.
    """

    length: Any = None
    share: Any = None
    transition_length: float | None = field(default=None, kw_only=True, repr=False)  # of the default prior
    is_independent = False
    trend_prior_scale = 3.0  # a random walk can cancel a trend, which may therefore exceed the sd of t
    max_knots = 30  # more would overfit the noise
    max_design_elements = 3_000_000  # a fit or a prediction makes about 1,000 passes over the design matrix

    def __post_init__(self) -> None:
        is_number = not isinstance(self.length, Prior | None)
        length = (
            as_length("length", self.length) if is_number else validate_positive_spec("length", self.length)
        )
        share = validate_positive_spec("share", self.share)
        if share is not None and not max(share.bounds or [2] if isinstance(share, Prior) else [share]) <= 1:
            raise ValueError(f"share must be a number up to 1, or a Uniform within 0 to 1; got {share}.")
        vars(self).update(length=length, share=share)

    def describe(self) -> str:
        priors = (
            describe_parameter("correlation_length", self.length),
            describe_parameter("correlated_share", self.share),
        )
        text = f"Gaussian, in part correlated along x; {', '.join(priors)}"
        if self.transition_length is None:
            return text
        return f"{text} at lengths below {self.transition_length:.4g}, and near 1 above"

    def bind(self, context: LikelihoodContext) -> Likelihood:
        self.check_sigma(context, is_required=False)
        low, high = context.domain.get_range("Correlated()")
        gap = min(compute_median_gap(context.domain.representative_x), (high - low) / (context.row_count - 1))
        share = self.share or Uniform(0, 1)
        if self.length is None and context.has_spline:
            length = LogUniform(_MIN_LENGTH * gap, _MAX_SPLINE_FRACTION * (high - low))
            return replace(self, length=length, share=share)
        if self.length is None:
            prior = BoundedPowerLaw.from_row_count(
                _MIN_LENGTH * gap, _MAX_LENGTH * (high - low), context.row_count
            )
            transition = _TRANSITION_FRACTION * (high - low) if self.share is None else None
            return replace(self, length=prior, share=share, transition_length=transition)
        if isinstance(self.length, Prior):
            return replace(self, share=share)
        return replace(self, length=context.domain.axis.convert_length("length", self.length), share=share)

    def build_covariance(self, rows: Rows) -> NoiseCovariance:
        return SeriesCovariance(self, rows)

    @property
    def parameters(self) -> dict[str, float | FreeParameter]:
        specs = {"correlation_length": self.length}
        if self.transition_length is None:
            specs |= {"correlated_share": self.share}
        else:
            specs |= {"base_share": self.share, "transition_length": self.transition_length}
        return {name: as_parameter(name, value) for name, value in specs.items()}

    def report_free_parameters(self, values: ParameterValues) -> ParameterValues:
        reported = super().report_free_parameters(values)
        if reported.pop("base_share", None) is not None:
            reported["correlated_share"] = compute_correlated_fraction(values)
        return reported

    def compute_replicate_correlation(self, values: ParameterValues) -> Array:
        return np.asarray(compute_correlated_fraction(values))

    @staticmethod
    def build_joint_logp(residuals: Any, values: ParameterValues, features: Any) -> Any:
        import pytensor.tensor as pt

        from truecurve.models.pymc.tridiagonal import declare_tridiagonal_logp

        phi, diagonal, subdiagonal = compute_series_bands(values, features, pt)
        differences = (residuals - phi * pt.concatenate([residuals[:1], residuals[:-1]])) * pt.sqrt(
            values["beta"]
        )
        return (
            declare_tridiagonal_logp(differences, diagonal, subdiagonal)
            + residuals.shape[0] * pt.log(values["beta"]) / 2
        )
