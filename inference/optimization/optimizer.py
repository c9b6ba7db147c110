"""Runs `pm.find_MAP`, and tests convergence by the Newton decrement rather than the optimizer's status."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import Mode
from pytensor.graph import graph_replace

from truecurve.common.arrays import Array
from truecurve.common.pymc_guard import with_pymc_guard
from truecurve.inference.mcmc.preconditioning import PreconditionedModel
from truecurve.models.pymc.coordinates import GraphSpec
from truecurve.models.pymc.preconditioned import declare_preconditioned_model

_DIFF_STEP = 1e-4  # posterior sds: above the gradient's rounding error, below the curvature's scale
_ATTEMPTS = ("BFGS", 1.0), ("trust-exact", 0.01), ("trust-exact", 0.003)  # (method, start jitter)
# The graph is tiny and runs a few times, so the Python linker is faster than rewriting or compiling it.
_COMPILE_MODE = Mode(linker="py", optimizer="minimum_compile")

_gradients: dict[GraphSpec, Any] = {}


@with_pymc_guard
def optimize_mode(target: PreconditionedModel, max_steps: int, tolerance: float) -> tuple[Array, float]:
    """Return the mode in q, and the remaining distance to it in posterior sds.

    With very many rows, BFGS can stall once its improvements fall below the log density's rounding error.
    Newton's method, restarted from a jittered point, steps over that region.
    """
    model, rng = declare_preconditioned_model(target.spec, target.inputs), np.random.default_rng(0)
    gradient = _compile_gradient(model, target)
    q = np.zeros(target.size)
    for method, jitter in _ATTEMPTS:
        q = _find_map(model, gradient, method, q + rng.uniform(-jitter, jitter, target.size), max_steps)
        if (distance := _compute_newton_decrement(gradient, q)) <= tolerance:
            break
    return q, distance


def _find_map(
    model: Any, gradient: Callable[[Array], Array], method: str, start: Array, max_steps: int
) -> Array:
    # A symbolic Hessian takes far longer to build than differences of the gradient take to run.
    hessian = {} if method == "BFGS" else {"hess": partial(_compute_precision, gradient)}
    # The optimizer's convergence status is ignored, and so are its warnings.
    warnings.filterwarnings("ignore", module=r"pymc|pytensor|better_optimize|scipy\.optimize")
    with np.errstate(all="ignore"):
        result = pm.find_MAP(
            method,
            model=model,
            initvals={"q": start},
            jitter=False,
            progressbar=False,
            return_inferencedata=True,
            compile_kwargs={"mode": _COMPILE_MODE},
            maxiter=max_steps,
            gtol=1e-10,
            use_hess=False,
            use_hessp=False,
            **hessian,
        )
    return np.asarray(result.posterior["q"][0, 0])


def _compile_gradient(model: Any, target: PreconditionedModel) -> Callable[[Array], Array]:
    """The gradient of the log density. The data are inputs, so it is compiled once per `GraphSpec`."""
    if target.spec not in _gradients:
        inputs = {model[name]: model[name].type(name) for name in target.inputs}
        dlogp = graph_replace(model.dlogp(), inputs, strict=False)
        arguments = [*model.value_vars, *inputs.values()]
        _gradients[target.spec] = pm.compile(arguments, dlogp, mode=_COMPILE_MODE, on_unused_input="ignore")
    return partial(_gradients[target.spec], **target.inputs)


def _compute_precision(gradient: Callable[[Array], Array], q: Array) -> Array:
    """The negative Hessian of the log density, by forward differences of `gradient`."""
    g = gradient(q)
    differences = np.array([g - gradient(q + _DIFF_STEP * unit) for unit in np.eye(len(q))]) / _DIFF_STEP
    return np.asarray((differences + differences.T) / 2)


def _compute_newton_decrement(gradient: Callable[[Array], Array], q: Array) -> float:
    """√(gᵀH⁻¹g), the Newton step's length in posterior sds; infinite unless H is positive definite."""
    g, precision = gradient(q), _compute_precision(gradient, q)
    if not np.isfinite(precision).all():
        return np.inf
    values, vectors = np.linalg.eigh(precision)
    return float(np.linalg.norm(g @ vectors / np.sqrt(values))) if values[0] > 0 else np.inf
