"""A model bound to data: its range, knots and prior scales are fixed numbers."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.pymc_guard import pymc_guard
from truecurve.common.schema import stored
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.design import Design
from truecurve.models.bases.spline import DEFAULT_KNOT_COUNT, SecondDifferenceTerm
from truecurve.models.data.axis import Axis
from truecurve.models.data.columns import Column
from truecurve.models.data.reduction import Reduction, reduce_rows
from truecurve.models.data.rows import Rows, as_rows
from truecurve.models.likelihoods.covariance import KnownCovariance
from truecurve.models.likelihoods.distributions import GAUSSIAN
from truecurve.models.likelihoods.errors_in_x import ErrorsInX
from truecurve.models.likelihoods.gaussian import ConstantNoise, ErrorBars
from truecurve.models.likelihoods.likelihood import Likelihood, LikelihoodContext
from truecurve.models.likelihoods.resolution import estimate_resolution, is_resolution_limited
from truecurve.models.nonlinear.g_prior import reduce_about_mean
from truecurve.models.nonlinear.positive_prior import get_positive_priors
from truecurve.models.nonlinear.predictor import build_predictor
from truecurve.models.numeric_model import NumericModel
from truecurve.models.predictor import PriorScale
from truecurve.models.priors.level import (
    NoiseLevel,
    build_bounded_level,
    build_default_level,
    compute_t_norm,
    compute_variance_floor,
    validate_t_norm,
)
from truecurve.models.priors.link_scale import widen_link_prior
from truecurve.models.priors.positive import Flat, Gamma
from truecurve.models.priors.prior import FreeParameter
from truecurve.models.priors.weights import build_user_prior
from truecurve.models.specification import Specification


@stored("BoundModel", "design", "weight_prior", "noise", "level", "stated", "t_unit", "has_priors")
@dataclass(frozen=True, eq=False, repr=False)
class BoundModel(NumericModel):
    """A fit's `.model`: the `CurveModel` in `stated`, with the range, knots and prior scales of that fit.

    It is accepted wherever a `CurveModel` is, and keeps those values in later fits.
    """

    stated: Specification
    t_unit: str | None
    has_priors: bool  # False after least squares, so a later fit computes prior scales from its own rows

    alpha, beta, prior, noise_sd, relative_sigma, log_x = (
        property(attrgetter(f"stated.{name}"))
        for name in ("alpha", "beta", "prior", "noise_sd", "relative_sigma", "log_x")
    )

    @property
    def basis(self) -> Basis:
        return self.stated.basis

    def design_matrix(self, x: Any) -> Array:
        """Φ at x, with the fit's range and knots."""
        return self.design.compute_basis(self.axis.parse_x(x))

    @pymc_guard(use_configured_floatx=True)
    def to_pymc(
        self,
        x: Any,
        t: Any,
        *,
        sigma: Any = None,
        exposure: Any = None,
        trials: Any = None,
        sigma_x: Any = None,
    ) -> Any:
        """The plain `pm.Model`, as from `CurveModel.to_pymc`."""
        from truecurve.models.pymc.plain import declare_plain_model

        rows = self.convert_rows(as_rows(x, t, sigma, exposure=exposure, trials=trials, sigma_x=sigma_x))
        if self.has_priors:
            priors = self.build_extrapolation_priors(
                np.array([self.design.domain.low, self.design.domain.high])
            )
            if any(prior.compute_distance(rows.x.values).max() > 1 for prior in priors):
                raise ValueError(
                    "x extends past the ends of this model's spline, where the PyMC model has no knots. Use "
                    "predict() for forecasts, or to_pymc() of a CurveModel, whose knots span x."
                )
            return declare_plain_model(self, rows, for_user=True)
        design = self.basis.build_design(self.design.domain, standardize=self.stated.has_default_prior)
        model = bind_model(self.stated, design, reduce_rows(design, rows.x.values, rows)[0], rows)
        return declare_plain_model(model, rows, for_user=True)

    def convert_rows(self, rows: Rows) -> Rows:
        """Return `rows` with x converted to floats on this model's axis, and t to its unit."""
        if self.noise.has_sigma != (rows.sigma is not None):
            usage, hint = ("with", "give sigma") if self.noise.has_sigma else ("without", "leave sigma out")
            raise ValueError(f"This model was first fitted {usage} error bars, so {hint}.")
        if rows.correlation is not None and not isinstance(self.noise, KnownCovariance):
            raise ValueError(
                "This model was first fitted with independent rows, so sigma cannot be a matrix."
            )
        if "sigma_x" in self.noise.covariate_names and "sigma_x" not in (rows.covariates or {}):
            raise ValueError("This model was first fitted with errors in x, so give sigma_x.")
        self.noise.check_rows(rows)
        return to_numeric_rows(self.axis, rows.match_units(replace(rows, t_unit=self.t_unit)))

    def describe_knots(self) -> str:
        """Describe the knots chosen for a `Spline()` without `knots`, if the model has one."""
        if (knots := self.design.domain.knots) is None:
            cause = "a term is nonlinear" if self.stated.has_default_prior else "the prior is given"
            return f"{DEFAULT_KNOT_COUNT}, evenly spaced, as {cause}" if self.stated.has_auto_knots else ""
        ratio = np.diff(knots).max() / np.diff(knots).min()
        spacing = "evenly spaced" if round(ratio) == 1 else f"with spacings in a ratio of up to {ratio:,.0f}"
        return f"{len(knots)}, {spacing}"

    def describe_noise(self) -> str:
        return "; ".join(filter(None, [self.noise.describe(), self.level.description]))

    def __repr__(self) -> str:
        return repr(self.stated)


def bind_model(
    spec: Specification,
    design: Design,
    reduction: Reduction,
    rows: Rows,
    *,
    robust: Reduction | None = None,
    single_alpha: bool = False,
) -> BoundModel:
    """Bind `spec` to data. `rows` may be a sample. Default priors use the `robust` reduction, if given."""
    base, robust, stated = _build_base_noise(spec, rows), robust or reduction, select_likelihood(spec, rows)
    level, prior_rows = spec.user_level if base.has_level and stated.has_level else NoiseLevel(1.0, ""), rows
    if prior_sd := stated.compute_prior_sd(rows):
        prior_rows = replace(stated.bind_rows(rows).start_linearization().rows, sigma=None)
        robust = reduce_rows(design, rows.x.values, prior_rows)[0]
    centred = reduce_about_mean(design, robust, prior_rows, is_weighted=robust is reduction)
    stated_level = level if stated.has_level or base.has_sigma else None
    t_norm = (
        prior_sd * robust.row_count**0.5
        if prior_sd
        else compute_t_norm(centred, True, stated_level)
        if centred
        else 0.0
    )
    t_norm = t_norm or compute_t_norm(robust, design.intercept, stated_level)
    if spec.has_default_prior:
        validate_t_norm(t_norm, robust.row_count, "beta, alpha or prior")
        scale = PriorScale(
            robust, prior_rows, t_norm, robust is reduction, single_alpha, stated.trend_prior_scale
        )
        design, prior = build_predictor(design).build_default_prior(scale)
        if prior_sd and spec.predictor_type.has_default_link and not stated.has_bounded_predictor:
            prior = widen_link_prior(prior, design, stated.bind_rows(rows))
    elif get_positive_priors(design):
        raise ValueError(
            "Positive() truncates the default prior, which alpha and prior replace. Omit them, or give the "
            "parameter a prior such as HalfNormal(sd)."
        )
    elif isinstance(spec.prior, Flat) and not spec.predictor_type.allows_flat_prior:
        raise ValueError(
            "Under a flat prior (prior=Flat()) the posterior may be improper, since the column of a nonlinear "
            "term can shrink to zero. Omit prior, or use maximum_likelihood()."
        )
    else:
        prior = build_user_prior(design, spec.prior, spec.alpha)
    has_spline = any(isinstance(term, SecondDifferenceTerm) for term in design.terms)
    noise = stated.bind(
        LikelihoodContext(
            base,
            design.domain,
            reduction.row_count,
            t_norm / robust.ones_column_norm,
            rows,
            has_spline,
            design,
        )
    )
    unit_scale = _compute_unit_scale(noise, rows)
    if level is None:
        sd = validate_t_norm(t_norm, robust.row_count, "beta") / robust.row_count**0.5
        level = noise.build_default_level(sd) or _choose_default_level(noise, design, rows, sd, unit_scale)
    if isinstance(level.beta, FreeParameter) and not (
        isinstance(spec.beta, Gamma) or noise.needs_linearization
    ):
        level = replace(level, variance_floor=compute_variance_floor(centred or reduction) / unit_scale**2)
    return BoundModel(design, prior, noise, level, spec, rows.t_unit, has_priors=True)


def _compute_unit_scale(noise: Likelihood, rows: Rows) -> float:
    """Return the rms scale at β = 1 of a parameter-free likelihood. It converts units of t to those of β^-½."""
    if noise.is_uniform or noise.parameters or noise.needs_linearization:
        return 1.0
    scales = np.ravel(
        noise.build_covariance(rows).compute_scales({"beta": np.ones(1)})
        * noise.compute_typical_factor(rows.t)
    )
    if (is_invalid := ~(np.isfinite(scales) & (scales > 0))).any():
        index = int(np.argmax(is_invalid))
        raise ValueError(
            f"{type(noise).__name__}.compute_scale must be positive and finite at every row; got {scales[index]:g} at "
            f"x = {rows.x.values[index]}."
        )
    return float(np.sqrt(np.mean(scales**2)))


def _choose_default_level(
    noise: Likelihood, design: Design, rows: Rows, sd: float, unit_scale: float
) -> NoiseLevel:
    """Bound a heavy-tailed scale below by the resolution of t, since it could collapse onto tied rows."""
    resolution = 0.0 if noise.distribution == GAUSSIAN else estimate_resolution(rows.t)
    if resolution and is_resolution_limited(design, rows, resolution):
        min_scale = resolution / 2 / np.median(rows.noise_scale)
        return build_bounded_level(sd / unit_scale, min_scale / unit_scale)
    return build_default_level(sd / unit_scale)


def bind_without_priors(spec: Specification, design: Design, reduction: Reduction, rows: Rows) -> BoundModel:
    prior, noise = build_user_prior(design, Flat(), None), _build_base_noise(spec, rows)
    if (stated := select_likelihood(spec, rows)).needs_linearization:
        t_scale = float(np.sqrt(np.mean(rows.t**2))) or 1.0
        context = LikelihoodContext(noise, design.domain, reduction.row_count, t_scale, rows, design=design)
        noise = stated.bind(context).without_priors()
    return BoundModel(design, prior, noise, NoiseLevel(1.0, ""), spec, rows.t_unit, has_priors=False)


def select_likelihood(spec: Specification, rows: Rows) -> Likelihood:
    """The likelihood that `spec` and the rows' error bars specify, before it is bound."""
    if spec.noise is not None:
        if not spec.noise.has_level and spec.noise.needs_linearization and spec.user_level is not None:
            raise ValueError(
                f"{type(spec.noise).__name__}() sets the noise, so beta and noise_sd must be left out."
            )
        return spec.noise.select_link(spec.predictor_type.has_default_link)
    base = _build_base_noise(spec, rows)
    return ErrorsInX(base) if "sigma_x" in (rows.covariates or {}) and base.is_independent else base


def to_numeric_rows(axis: Axis, rows: Rows) -> Rows:
    return replace(rows, x=Column(axis.to_numbers(rows.x)))


def _build_base_noise(spec: Specification, rows: Rows) -> Likelihood:
    if rows.sigma is None:
        if spec.relative_sigma:
            raise ValueError("relative_sigma=True needs error bars: give sigma.")
        return ConstantNoise()
    if spec.user_level is not None and not spec.relative_sigma:
        name, factor = ("beta", "/ sqrt(beta)") if spec.noise_sd is None else ("noise_sd", "times noise_sd")
        raise ValueError(
            f"sigma is the absolute noise sd, so {name} would be ignored. Omit {name}, or set "
            f"relative_sigma=True to make the noise sd sigma {factor}."
        )
    return (ErrorBars if rows.correlation is None else KnownCovariance)(spec.relative_sigma)
