"""The posterior mode, by `pm.find_MAP` on the preconditioned PyMC model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from truecurve.common.arguments import validate_integer
from truecurve.common.arrays import Array
from truecurve.common.pymc_guard import import_with_lock
from truecurve.common.threads import limit_blas_threads
from truecurve.inference.algorithms import build_approximation
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.linalg.whitening import build_whitening
from truecurve.inference.optimization.fit import PointFit
from truecurve.inference.posterior.point_estimate import PointEstimate
from truecurve.inference.preparation import prepare_data
from truecurve.models.bound import BoundModel
from truecurve.models.data.source import as_source
from truecurve.models.likelihoods.distributions import UnitStudentT
from truecurve.models.priors.prior import FreeParameter
from truecurve.models.summary import DataSummary, Model

_TOLERANCE = 1e-6  # posterior sds
_SMOOTH_MODE_STEPS = 50  # enough to converge to a smooth mode from the Gaussian approximation
_BOUND_RTOL = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class ModeFit(PointFit):
    """The MAP estimate of the weights. `mode` describes which density was maximized.

    Its predictive is N(y(x, w_MAP), 1/β). A mode has no covariance, so its `curve_sd` is zero, and the curve,
    its slope and its area have no intervals. `distance` is how far the optimizer stopped from the mode, in
    posterior sds.
    """

    mode: str
    distance: float

    @property
    def _title(self) -> str:
        return "MAP"

    def _build_summary_lines(self) -> list[str]:
        return [*super()._build_summary_lines(), f"Mode: {self.mode}"]

    def _get_weight_columns(self) -> list[tuple[str, Any]]:
        return [("mode", self.weights)]

    def _get_state(self) -> dict[str, Any]:
        return {"kind": "mode", "posterior": self.posterior, "mode": self.mode, "distance": self.distance}


@limit_blas_threads
def find_map(
    model: Model,
    x: Any,
    t: Any,
    *,
    sigma: Any = None,
    exposure: Any = None,
    trials: Any = None,
    sigma_x: Any = None,
    max_steps: int = 200,
) -> ModeFit:
    """The weights that minimize (β/2)Σ(t_n - y_n)² + (α/2)wᵀw: ridge regression with λ = α/β (PRML 1.67).

    A free β is optimized with the weights, as are nonlinear parameters unless that mode lies on a bound or a
    kink. The joint density may have no mode if α is free or there are no more rows than weights; the
    precisions are then fixed at the mode of their marginal posterior.

    :raises RuntimeError: if the optimizer stops more than 1e-6 posterior sd from the mode.
    """
    steps = validate_integer("max_steps", max_steps, 1)
    data = prepare_data(model, as_source(x, t, sigma, exposure=exposure, trials=trials, sigma_x=sigma_x))
    import_with_lock("pymc")
    from truecurve.inference.mcmc.preconditioning import precondition_model
    from truecurve.inference.optimization.optimizer import optimize_mode

    approximation = build_approximation(data, at_mode=True)[0]
    free = _list_optimized(data)
    target = precondition_model(data, approximation, free, for_mode=True)
    q, distance = optimize_mode(target, steps, _TOLERANCE)
    if (
        target.spec.nonlinear_count
        and not distance <= _TOLERANCE
        and steps >= _SMOOTH_MODE_STEPS
        and data.model.design.size
    ):
        free = free[: -target.spec.nonlinear_count]  # the joint mode lies on a bound or a kink
        target = precondition_model(data, approximation, free, for_mode=True)
        q, distance = optimize_mode(target, steps, _TOLERANCE)
    weights, c, point = target.unpack_coordinates(q)
    mode = _describe_mode(data.model, free)
    if "beta" in free and (
        bound := _find_active_bound(data.model.free_parameters["beta"], point.prior_variables["beta"])
    ):
        whitening = build_whitening(
            approximation.whitening.model,
            approximation.whitening.reduction,
            approximation.whitening.alpha,
            bound**-2,
        )
        approximation = replace(
            approximation, whitening=whitening, values=approximation.values | {"beta": whitening.beta}
        )
        target = precondition_model(data, approximation, free[1:], for_mode=True)
        q, distance = optimize_mode(target, steps, _TOLERANCE)
        (weights, c, point), mode = (
            target.unpack_coordinates(q),
            f"{mode}; the noise scale lies on its prior's bound",
        )
    if not distance <= _TOLERANCE:
        raise RuntimeError(
            f"The optimizer stopped {distance:.2g} posterior sd from the mode; the tolerance is {_TOLERANCE:g}. "
            f"Increase max_steps={steps}, or use sample()."
        )
    values = approximation.values | point.values
    return ModeFit(build_mode_estimate(data.drop_unused_rows(), weights, c, values), mode, distance)


def build_mode_estimate(
    data: DataSummary, weights: Array, c: Array, values: dict[str, float]
) -> PointEstimate:
    zero_root = np.zeros((len(c), 1))
    return PointEstimate.from_values(
        data, Moments(weights, zero_root), Moments(c, zero_root), values, distribution=None
    )


def _find_active_bound(parameter: FreeParameter, value: float) -> float | None:
    """The prior bound near `value`, if any. Bounds map to ±∞, so the optimizer never reaches one exactly."""
    return next((bound for bound in parameter.prior.bounds if abs(value - bound) < _BOUND_RTOL * bound), None)


def _list_optimized(data: DataSummary) -> tuple[str, ...]:
    """The names of the free parameters that are optimized jointly with the weights."""
    model, size = data.model, data.model.design.size
    nonlinear = tuple(model.curve_parameters)
    residual_dof = data.reduction.row_count - size - len(nonlinear)
    if isinstance(distribution := model.noise.distribution, UnitStudentT):
        includes_beta = "beta" in model.free_parameters and residual_dof * distribution.dof > 2 * size
    else:
        includes_beta = list(model.free_parameters) == ["beta", *nonlinear] and residual_dof > 0
    return ("beta", *nonlinear) if includes_beta else nonlinear


def _describe_mode(model: BoundModel, free: tuple[str, ...]) -> str:
    text = "the mode of the weights"
    if free:
        names = [
            "the noise scale" if name == "beta" and model.free_parameters[name].sd_name else name
            for name in free
        ]
        text = f"the joint mode of the weights and {', '.join(names)}, with no Jacobian"
    if fixed := [
        f"log {name}" if name in model.precisions else name
        for name in model.free_parameters
        if name not in free
    ]:
        posterior = "marginal posterior" if model.noise.is_conjugate else "approximate marginal posterior"
        text += f", with {' and '.join(fixed)} held at the peak of the {posterior}"
    return text
