"""Runs nutpie on PyMC's compiled log density, compiled once per `GraphSpec`.

`nutpie.compile_pymc_model` spends seconds in every process on C wrappers that it cannot cache, and
fixes the number of weights. The wrappers here are cached on disk by PyTensor and accept any array sizes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import pyarrow as pa
import pymc as pm
import pytensor.tensor as pt
from nutpie.compile_pymc import CompiledPyMCModel, address_as_void_pointer
from pymc.pytensorf import rewrite_pregrad
from pytensor import config
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src, hash_from_pickle_dump

from truecurve.common.arrays import Array, iter_chunks
from truecurve.common.pymc_guard import pymc_guard
from truecurve.inference.mcmc.chains import run_chains
from truecurve.inference.mcmc.flat_model import FlatModel
from truecurve.inference.mcmc.preconditioning import PreconditionedModel
from truecurve.inference.mcmc.settings import STATISTIC_NAMES, SamplerSettings
from truecurve.models.likelihoods.distributions import UnitGaussian
from truecurve.models.pymc.coordinates import GraphSpec
from truecurve.models.pymc.preconditioned import declare_preconditioned_model

_MAX_TUPLE_LENGTH = 30  # CPython builds a longer tuple or call through a list, which Numba cannot compile

# This integrator is exact for a Gaussian, so its step size does not shrink with the number of weights.
# A step is a rotation angle. Squared draws mix poorly near π/2 and π, so each `max_step_size` avoids both.
_EXACT_NORMAL = {"exact_normal_trajectory": True, "max_step_size": 1.1}
_EXACT_NORMAL_LARGE_STEP = _EXACT_NORMAL | {
    "max_step_size": 2.2
}  # squared draws mix best; needs a Gaussian posterior

# `table` lists each data array's address and shape. A positive status tells nutpie to treat the step as divergent.
# An exception that propagated out of the callback would return 0, which means success.
_DENSITY_CALLBACK_SOURCE = """
def callback(size, position, gradient, value, data):
    table = carray(data, {entries}, np.int64)
    arguments = (carray(position, size),) + {arrays}
    try:
        logp, logp_gradient = density(*arguments)
        value[0] = total = logp.item()
    except Exception:
        return 1
    for i in range(size):
        gradient[i] = logp_gradient[i]
        total += logp_gradient[i]
    return 0 if np.isfinite(total) else 3
"""
_EXPAND_CALLBACK_SOURCE = """
def callback(size, expanded, position, out, data):
    for i in range(size):
        out[i] = position[i]
    return 0
"""


@dataclass(frozen=True)
class _CompiledCallbacks:
    density: Any
    expand: Any


_callback_cache: dict[GraphSpec, tuple[_CompiledCallbacks, list[str]]] = {}  # with the inputs' names


def run_nuts(
    target: PreconditionedModel, settings: SamplerSettings, **options: Any
) -> tuple[Array, dict[str, Array]]:
    """Return draws of q, of shape (chain, draw, size), and the sampler's statistics."""
    tune, target_accept, integrator_options = _choose_defaults(target)
    tune = settings.tune or tune
    options |= integrator_options | {"target_accept": settings.target_accept or target_accept}
    return _run_compiled(
        _build_nutpie_model(target), settings, tune, _has_bounded_predictor(target), **options
    )


def run_flat_model(
    model: FlatModel, settings: SamplerSettings, tune: int, is_bounded: bool, **options: Any
) -> tuple[Array, dict[str, Array]]:
    """As `run_nuts`, with every chain started at `model.start`."""
    with pymc_guard():
        callbacks, inputs = _compile_callbacks(*model.build_logp())
    compiled = _bind_inputs(callbacks, [data.get_value() for data in inputs], lambda _: model.start)
    return _run_compiled(compiled, settings, tune, is_bounded, **options)


def _run_compiled(
    compiled: Any, settings: SamplerSettings, tune: int, is_bounded: bool, **options: Any
) -> tuple[Array, dict[str, Array]]:
    trace = run_chains(compiled, settings, tune, return_raw_trace=True, **options)
    draws, statistics = trace.get_arrow_trace()
    q = np.array(
        [
            pa.array(chain.column("q")).flatten().to_numpy().reshape(-1, compiled.n_dim)[tune:]
            for chain in draws
        ]
    )

    def read_statistic(name: str) -> Array:
        return np.array(
            [pa.array(chain.column(name)).to_numpy(zero_copy_only=False)[tune:] for chain in statistics]
        )

    results = {arviz_name: read_statistic(name) for name, arviz_name in STATISTIC_NAMES.items()}
    if is_bounded:
        # A trajectory that leaves the support ends there, which is valid. It has no energy error.
        results["diverging"] &= ~np.isnan(read_statistic("divergence_energy_error"))
    return q, results


def _has_bounded_predictor(target: PreconditionedModel) -> bool:
    return target.spec.family is not None and target.spec.family.has_bounded_predictor


def _choose_defaults(target: PreconditionedModel) -> tuple[int, float, dict[str, Any]]:
    """Return the default tuning steps, `target_accept` and integrator options for `target`."""
    has_heavy_tails = target.spec.distribution is not UnitGaussian or "curve_origin" in target.inputs
    if _has_bounded_predictor(target):
        # A step out of the support counts as rejected, so a higher target would only shorten the steps to it.
        return 400, 0.87, {}
    if target.spec.has_triangular_map:
        return 250, 0.9, _EXACT_NORMAL  # the map makes θ nearly Gaussian
    if target.max_coordinate_sd > 5 or any(
        parameter.name == "floor" for parameter in target.spec.free_parameters
    ):
        # The curve can interpolate some rows, and larger steps diverge as the noise sd approaches 0.
        return 400, 0.995, {}
    if target.max_coordinate_sd > 0.8 or target.spec.warped_names:
        return 400, 0.97, {}  # a strongly non-Gaussian parameter needs small steps
    other_sds = [sd for name, sd in target.coordinate_sds.items() if name not in ("alpha", "beta")]
    if other_sds and max(other_sds) < 0.05 and len(target.inputs["data_residual"]) >= 2000:
        return 250, 0.9, _EXACT_NORMAL  # many rows make the posterior of these nearly Gaussian
    if other_sds:
        # Nonlinear parameters have curved ridges, and leapfrog is better in the long tails of noise parameters.
        return 300, 0.9, {}
    if has_heavy_tails and not target.spec.is_small:
        # With many rows the posterior is nearly Gaussian, and each step is expensive.
        return 150, 0.8, _EXACT_NORMAL
    return (
        (250, 0.9, _EXACT_NORMAL)
        if target.spec.free_parameters or has_heavy_tails
        else (150, 0.85, _EXACT_NORMAL_LARGE_STEP)
    )


def _build_nutpie_model(target: PreconditionedModel) -> Any:
    if target.spec not in _callback_cache:
        with pymc_guard():
            _callback_cache[target.spec] = _callback_cache.get(target.spec) or _compile_preconditioned(target)
    callbacks, names = _callback_cache[target.spec]
    # Chains start up to two posterior sds from the posterior's centre in each coordinate.
    return _bind_inputs(
        callbacks,
        [target.inputs[name] for name in names],
        lambda seed: np.random.default_rng(seed).uniform(-2, 2, target.size),
    )


def _compile_preconditioned(target: PreconditionedModel) -> tuple[_CompiledCallbacks, list[str]]:
    pymc_model = declare_preconditioned_model(target.spec, target.inputs)
    callbacks, inputs = _compile_callbacks(pymc_model.logp(), *pymc_model.value_vars)
    return callbacks, [data.name for data in inputs]


def _bind_inputs(
    compiled: _CompiledCallbacks, inputs: list[Array], draw_start: Callable[[int], Array]
) -> Any:
    arrays = {str(index): np.array(value, np.float64, order="C") for index, value in enumerate(inputs)}
    size = len(draw_start(0))
    table = np.array(
        [entry for array in arrays.values() for entry in (array.ctypes.data, *array.shape)], np.int64
    )
    return CompiledPyMCModel(
        compiled_logp_func=compiled.density,
        compiled_expand_func=compiled.expand,
        initial_point_func=draw_start,
        shared_data=arrays,  # keeps the arrays that `table` points to alive
        user_data=table,
        n_expanded=size,
        shape_info=(["q"], [slice(0, size)], [(size,)]),
        _n_dim=size,
        _shapes={"q": (size,)},
        _coords={},
        dims={},
        shared_var_keys={},
        logp_func=None,
        expand_func=None,
    )


def _compile_callbacks(logp: Any, q: Any) -> tuple[_CompiledCallbacks, list[Any]]:
    """Return the callbacks, and the shared float64 arrays that they read."""
    logp = rewrite_pregrad(logp)
    function = pm.compile([q], [logp, pt.grad(logp, q)], mode="NUMBA")
    density, inputs = function.vm.jit_fn, function.get_shared()
    array_sources, offset = [], 0
    for data in inputs:
        shape = "".join(f"table[{offset + 1 + axis}], " for axis in range(data.ndim))
        array_sources.append(f"carray(pointer(table[{offset}]), ({shape}), np.float64)")
        offset += 1 + data.ndim
    int_type, pointer_type = numba.types.int64, numba.types.CPointer(numba.types.double)
    tuple_sources = [
        f"({', '.join(array_sources[chunk])},)"
        for chunk in iter_chunks(len(array_sources), _MAX_TUPLE_LENGTH)
    ]
    source = _DENSITY_CALLBACK_SOURCE.format(entries=offset, arrays=" + ".join(tuple_sources))
    callbacks = _CompiledCallbacks(
        _compile_callback(
            source,
            (int_type, pointer_type, pointer_type, pointer_type),
            CACHED_SRC_FUNCTIONS.get(density.py_func),
            density,
        ),
        _compile_callback(
            _EXPAND_CALLBACK_SOURCE, (int_type, int_type, pointer_type, pointer_type), "record"
        ),
    )
    return callbacks, inputs


def _compile_callback(
    source: str, argument_types: tuple[Any, ...], cache_key: str | None, density: Any = None
) -> Any:
    """Compile a C callback. `cache_key` identifies the graph it calls, or is None if PyTensor cannot cache it."""
    namespace = {"__name__": __name__, "np": np, "carray": numba.carray, "pointer": address_as_void_pointer}
    cache_key = cache_key and hash_from_pickle_dump(
        (cache_key, source, __name__)
    )  # the cache imports this module by name
    function = compile_numba_function_src(
        source, "callback", namespace | {"density": density}, cache_key=cache_key
    )
    use_cache = cache_key is not None and config.numba__cache
    return numba.cfunc(numba.types.int64(*argument_types, numba.types.voidptr), cache=use_cache)(function)
