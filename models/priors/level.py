"""The prior on the noise scale β^-½, and the data scale S that both default priors use."""

from dataclasses import dataclass

import numpy as np

from truecurve.common.arrays import EPS, Array, compute_euclidean_norms
from truecurve.common.schema import stored
from truecurve.models.data.reduction import EXACT_FIT_TOLERANCE, QR_ROUNDING_TOLERANCE, Reduction
from truecurve.models.priors.bounded import LogUniform
from truecurve.models.priors.positive import Flat, Gamma
from truecurve.models.priors.prior import FreeParameter, Prior

# The default is Gamma on the sd: nearly the 1/σ that gives the textbook t interval, yet proper.
_SHAPE, _SCALE = 0.25, 10.0
_MAX_SCALE_RATIO = 30.0  # upper bound of a bounded noise scale, in units of S
_EXACT_FIT_NOISE = 1e-8  # relative to the smallest non-negligible residual norm
_MIN_NORM = 1e-130  # the squares of smaller norms underflow


@stored("NoiseLevel", "beta", "description", "variance_floor")
@dataclass(frozen=True)
class NoiseLevel:
    """β, and a `variance_floor` that is added to every squared residual."""

    beta: float | FreeParameter
    description: str
    variance_floor: float = 0.0


def build_user_level(beta: float | Gamma | Flat | None, noise_sd: float | Prior | None) -> NoiseLevel | None:
    """Build the noise level from the user's `beta` or `noise_sd`; None if both are None."""
    if isinstance(beta, Gamma):
        return NoiseLevel(FreeParameter("beta", beta), f"beta ~ {beta}")
    if isinstance(beta, float):
        return NoiseLevel(beta, f"beta = {beta:g}")
    if isinstance(noise_sd, float):
        return NoiseLevel(noise_sd**-2, f"noise sd = {noise_sd:g}")
    if (prior := beta or noise_sd) is None:
        return None
    return NoiseLevel(
        FreeParameter("beta", prior.restrict_to_positive("noise_sd"), "noise_sd"), f"noise sd ~ {prior}"
    )


def build_default_level(sd: float) -> NoiseLevel:
    """Build the default noise level for data of scale S = `sd`."""
    description = f"the default prior, noise sd ~ Gamma(shape {_SHAPE:g}, scale {_SCALE * sd:.4g})"
    return NoiseLevel(FreeParameter("beta", Gamma(_SHAPE, 1 / (_SCALE * sd)), "noise_sd"), description)


def compute_default_level_dof(relative_sd: Array) -> Array:
    """The degrees of freedom that the default prior adds near a noise sd of `relative_sd` S: minus its log slope."""
    return np.asarray(relative_sd / _SCALE - _SHAPE)


def build_bounded_level(sd: float, min_scale: float) -> NoiseLevel:
    """Build the default level for rounded data of scale S = `sd`, which resolve no noise below `min_scale`."""
    prior = LogUniform(min_scale, _MAX_SCALE_RATIO * max(sd, min_scale))
    description = (
        f"the default prior for rounded t, noise sd ~ LogUniform({prior.low:.4g}, {prior.high:.4g}), "
        "whose lower bound is half the resolution of t"
    )
    return NoiseLevel(FreeParameter("beta", prior, "noise_sd"), description)


def compute_variance_floor(reduction: Reduction) -> float:
    """Return the floating-point rounding variance of t; more for an exact fit, to keep the posterior proper."""
    t = reduction.r_factor[::-1, -1]
    residual_norms = np.hypot.accumulate(np.abs(t))  # after all columns, all but one, and so on
    last_norm = residual_norms[np.argmax(residual_norms > EXACT_FIT_TOLERANCE * residual_norms[-1])]
    return float(max(EPS * residual_norms[-1], _EXACT_FIT_NOISE * last_norm) ** 2 / reduction.row_count)


def compute_t_norm(reduction: Reduction, intercept: bool, level: NoiseLevel | None) -> float:
    """Return S√N. S is the sd of t (its rms if not `intercept`), or the specified noise sd if that is larger."""
    t = reduction.r_factor[:, -1]
    spread = float(compute_euclidean_norms(t[1:] if intercept else t))
    spread = spread if spread > QR_ROUNDING_TOLERANCE * compute_euclidean_norms(t) else 0.0
    return float(
        max(spread, _estimate_min_noise_sd(level, spread, reduction.row_count) * np.sqrt(reduction.row_count))
    )


def validate_t_norm(t_norm: float, row_count: int, argument: str) -> float:
    if not t_norm:
        cause = "There is only one row" if row_count == 1 else "t is constant"
        raise ValueError(f"{cause}, so the default prior has no scale. Give {argument} a value.")
    if t_norm < _MIN_NORM:
        raise ValueError(
            f"t is too small for float64 arithmetic (below about {_MIN_NORM}). Use smaller units."
        )
    return t_norm


def _estimate_min_noise_sd(level: NoiseLevel | None, spread: float, row_count: int) -> float:
    """Return a fixed noise sd; or under a prior, half its posterior mode if t were pure noise."""
    if level is None:
        return 0.0
    if not isinstance(level.beta, FreeParameter):
        return float(level.beta**-0.5)
    if not level.beta.prior.is_proper or not spread:
        return 0.0
    scores = np.linspace(-3, 8, 221)
    with np.errstate(all="ignore"):
        beta = level.beta.to_value(level.beta.normal_to_coordinate(scores))
        log_density = (row_count - 1) * np.log(beta) - beta * spread**2 - scores**2
    return float(beta[np.argmax(np.nan_to_num(log_density, nan=-np.inf))] ** -0.5 / 2)
