"""A model as the user specifies it, before it is bound to data."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any

from truecurve.common.arguments import validate_positive
from truecurve.common.arrays import Array
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.function import Function
from truecurve.models.bases.spline import Spline
from truecurve.models.data.domain import Domain
from truecurve.models.likelihoods.likelihood import Likelihood
from truecurve.models.nonlinear.predictor import select_predictor
from truecurve.models.predictor import Predictor
from truecurve.models.priors.level import NoiseLevel, build_user_level
from truecurve.models.priors.normal import Normal
from truecurve.models.priors.positive import Flat, Gamma
from truecurve.models.priors.prior import Prior


@dataclass(frozen=True, repr=False, init=False)
class Specification:
    """The validated arguments of `CurveModel`."""

    basis: Basis
    alpha: float | Gamma | None
    beta: float | Gamma | Flat | None
    prior: Normal | Flat | None
    noise: Likelihood | None
    noise_sd: float | Prior | None
    relative_sigma: bool
    log_x: bool
    shared: tuple[str, ...] = ()

    def __init__(
        self,
        basis: Basis | Callable[[Array], Any],
        alpha: float | Gamma | None = None,
        beta: float | Gamma | Flat | None = None,
        *,
        prior: Normal | Flat | None = None,
        noise: Likelihood | None = None,
        noise_sd: float | Prior | None = None,
        relative_sigma: bool = False,
        log_x: bool = False,
        shared: str | Iterable[str] = (),
    ) -> None:
        if isinstance(basis, type) or not (isinstance(basis, Basis) or callable(basis)):
            raise ValueError(f"basis must be a basis such as Polynomial(3), or a function; got {basis!r}.")
        if not isinstance(prior, Normal | Flat | None):
            raise ValueError(f"prior must be Normal(mean, sd) or Flat(); got {prior!r}.")
        if not isinstance(noise, Likelihood | None):
            raise ValueError(
                f"noise must be a kind of noise such as StudentT(4), or left out; got {noise!r}."
            )
        if prior is not None and alpha is not None:
            raise ValueError("Give alpha or prior, not both: each one sets the prior on the weights.")
        if beta is not None and noise_sd is not None:
            raise ValueError("Give beta or noise_sd, not both: beta is 1 / noise_sd².")
        vars(self).update(
            basis=basis if isinstance(basis, Basis) else Function(basis),
            alpha=alpha if isinstance(alpha, Gamma | None) else _validate_precision("alpha", alpha),
            beta=beta if isinstance(beta, Gamma | Flat | None) else _validate_precision("beta", beta),
            prior=prior,
            noise=noise,
            noise_sd=noise_sd if isinstance(noise_sd, Prior | None) else _validate_sd(noise_sd),
            relative_sigma=bool(relative_sigma),
            log_x=bool(log_x),
            shared=_validate_shared(shared),
        )
        if isinstance(noise_sd, Prior):
            noise_sd.restrict_to_positive("noise_sd")

    def transform_domain(self, data_domain: Domain) -> Domain:
        """Return `data_domain`, on a log scale if `log_x` is set."""
        if self.log_x:
            return data_domain.to_log_scale()
        has_doses = any(part.has_dose_axis for part in self.basis.parts)
        return data_domain.to_dose_scale() if has_doses else data_domain

    @property
    def has_default_prior(self) -> bool:
        return self.alpha is None and self.prior is None

    @property
    def has_auto_knots(self) -> bool:
        return any(isinstance(part, Spline) and part.knots is None for part in self.basis.parts)

    @property
    def has_knot_search(self) -> bool:
        """False under an explicit prior, which has one weight per knot and so fixes the knot count."""
        return self.has_auto_knots and self.has_default_prior and self.predictor_type.allows_knot_search

    @property
    def predictor_type(self) -> type[Predictor]:
        return select_predictor(self.basis.parts)

    @property
    def user_level(self) -> NoiseLevel | None:
        return build_user_level(self.beta, self.noise_sd)

    def __repr__(self) -> str:
        arguments = [f"{f.name}={value!r}" for f in fields(self)[1:] if (value := getattr(self, f.name))]
        return f"CurveModel({', '.join([repr(self.basis), *arguments])})"


def _validate_precision(name: str, value: Any) -> float:
    if isinstance(value, Prior):
        hint = "For a prior on the sd, use noise_sd=." if name == "beta" else "Or use prior=Normal(mean, sd)."
        raise ValueError(
            f"{name} is a precision, so it takes a number or a Gamma prior; got {value!r}. {hint}"
        )
    return validate_positive(name, value)


def _validate_shared(shared: Any) -> tuple[str, ...]:
    names = tuple(shared) if isinstance(shared, Iterable) and not isinstance(shared, str) else (shared,)
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f'shared must list parameter names, such as ["bottom", "top"]; got {shared!r}.')
    return tuple(dict.fromkeys(names))


def _validate_sd(value: Any) -> float:
    if not 1e-150 < (sd := validate_positive("noise_sd", value)) < 1e150:
        raise ValueError(f"noise_sd must be between 1e-150 and 1e150; got {sd:g}. Use other units.")
    return sd
