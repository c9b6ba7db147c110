"""Reads draws from a SampledFit, an ArviZ tree, a dict of arrays or an array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from truecurve.common.arguments import check_array_size
from truecurve.common.arrays import Array
from truecurve.inference.mcmc.sampling import MIN_DRAWS, SampledFit
from truecurve.inference.mcmc.settings import PosteriorDraws
from truecurve.models.priors.prior import FreeParameter
from truecurve.validation.hypothesis_tests.chains import has_swapped_axes

REFERENCE_DRAWS_MARK = "truecurve reference, not MCMC"


def read_draws(
    source: Any,
    size: int,
    var_names: Sequence[str],
    parameters: dict[str, FreeParameter],
    overrides: dict[str, Any],
) -> PosteriorDraws:
    """Read the weights, and each of `parameters` from `overrides` or else by name from `source`."""
    if isinstance(source, SampledFit):
        weights, loaded = source.draws.weights, source.draws.unknowns
    elif is_tree(source) or isinstance(source, Mapping):
        weights, loaded = _read_tree(
            source if is_tree(source) else _to_dataset(source), var_names, parameters
        )
    elif hasattr(source, "build_report"):
        raise ValueError(
            f"The first argument must hold draws; got {type(source).__name__}. Use validate(sampled, exact)."
        )
    else:
        weights, loaded = _read_array(source, size), {}
    _check_axes(weights, size)
    parameter_draws = {
        name: _validate_draws(
            name, loaded.get(name) if overrides.get(name) is None else overrides[name], weights.shape[:2]
        )
        for name in parameters
    }
    return PosteriorDraws(
        weights, source.draws.coordinates if isinstance(source, SampledFit) else None, parameter_draws
    )


def is_tree(source: Any) -> bool:
    return hasattr(source, "data_vars") or hasattr(source, "posterior")


def is_pymc_model(model: Any) -> bool:
    """Whether `model` is a PyMC or a Bambi model. It imports neither."""
    return is_bambi(model) or any(base.__module__.startswith("pymc.model") for base in type(model).__mro__)


def is_bambi(model: Any) -> bool:
    return any(base.__module__.partition(".")[0] == "bambi" for base in type(model).__mro__)


def _to_dataset(arrays: Mapping[str, Any]) -> Any:
    """Label the axes of arrays (chain, draw, ...)."""
    import xarray as xr

    if names := [name for name, values in arrays.items() if np.ndim(values) < 2]:
        raise ValueError(f"The draws of {names[0]} must be an array (chain, draw, ...).")
    return xr.Dataset(
        {
            name: (
                ("chain", "draw", *(f"{name}_{axis}" for axis in range(2, np.ndim(values)))),
                np.asarray(values),
            )
            for name, values in arrays.items()
        }
    )


def _read_tree(
    tree: Any, var_names: Sequence[str], parameters: dict[str, FreeParameter]
) -> tuple[Array, dict[str, Any]]:
    posterior = getattr(tree, "posterior", tree)
    available = [str(name) for name in posterior.data_vars]
    names = list(var_names) or (available if len(available) == 1 else ["w"])
    if missing := [name for name in names if name not in available]:
        raise ValueError(
            f"The posterior has no {missing}; it has {available}. Name the weights, in order, with var_names=[...]."
        )
    weights = np.concatenate([_flatten(posterior[name]) for name in names], axis=-1)
    draws = {}
    for name, parameter in parameters.items():
        if name in available:
            draws[name] = _flatten(posterior[name])[..., 0]
        elif parameter.declared_name in available:
            draws[name] = _flatten(posterior[parameter.declared_name])[..., 0] ** parameter.power
    return weights, draws


def _flatten(variable: Any) -> Array:
    if not {"chain", "draw"} <= set(variable.dims):
        raise ValueError(f"{variable.name} has the dimensions {variable.dims}; it needs 'chain' and 'draw'.")
    values = np.asarray(variable.transpose("chain", "draw", ...), dtype=np.float64)
    return values.reshape(*values.shape[:2], -1)


def _read_array(source: Any, weight_count: int) -> Array:
    if hasattr(source, "dims") and {"chain", "draw"} <= set(source.dims):
        return _flatten(source)
    try:
        values = np.asarray(source, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "Draws must be a sampled fit, an ArviZ tree, a dict of arrays, or an array (chain, draw, weight)."
        ) from error
    if weight_count == 1 and values.ndim in (1, 2) and values.shape[-1] > 1:
        values = values[..., None]
    return values[None] if values.ndim == 2 else values


def _check_axes(draws: Array, weight_count: int) -> None:
    shape = draws.shape
    if len(shape) != 3 or shape[2] != weight_count:
        hint = " The axes look swapped." if weight_count in shape[:-1] else ""
        raise ValueError(
            f"Draws must have shape (chain, draw, weight) with {weight_count} weight(s); got {shape}.{hint}"
        )
    check_array_size("chains x draws x weights", draws.size, "Thin the draws.")
    is_short = shape[1] < MIN_DRAWS
    if not shape[0] or (is_short and shape[0] <= shape[1]):
        raise ValueError(f"A verdict needs at least one chain of {MIN_DRAWS} draws; got shape {shape}.")
    if is_short or has_swapped_axes(draws):
        reason = f"a chain needs {MIN_DRAWS}" if is_short else "each chain depends on the one before it"
        raise ValueError(
            f"These draws read as {shape[0]:,} chains of {shape[1]:,} draws, and {reason}, so the axes look swapped. "
            "The order is (chain, draw, weight); for emcee's (draw, walker, weight), pass draws.swapaxes(0, 1)."
        )


def _validate_draws(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    is_precision = name in ("alpha", "beta")
    if values is None:
        keyword = f"{name}=, of shape (chain, draw), or " if is_precision else ""
        raise ValueError(
            f"{name} is unknown in the exact posterior, so its draws are needed too: pass {keyword}a tree with a "
            f"variable named {name!r}."
        )
    values = np.array(values, dtype=np.float64, ndmin=2)
    if values.shape != shape or (is_precision and (values <= 0).any()):
        kind = "positive precisions" if is_precision else "values"
        raise ValueError(f"{name} must hold {kind} of shape {shape}; got shape {values.shape}.")
    return np.asarray(values)
