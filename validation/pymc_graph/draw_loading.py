"""Reads draws of a PyMC model's parameters, and checks them against the model's constraints."""

from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.mcmc.sampling import SampledFit
from truecurve.validation.draw_loading import is_tree, read_draws
from truecurve.validation.pymc_graph.model_graph import ModelGraph

CONSTRAINT_TOLERANCE = 0.01  # in sds of the parameter; allows for draws that were rounded


def align_draws(model_graph: ModelGraph, source: Any) -> Any:
    """Reorder the dimensions and coordinates of a DataTree or Dataset to match the model.

    Draws of a Bambi model's PyMC backend are converted to an array. Any other `source` is returned unchanged.
    """
    if isinstance(source, SampledFit) and source.draws.weights.shape[-1] != len(model_graph.labels):
        source = source.idata
    if not is_tree(source):
        return source
    posterior = getattr(source, "posterior", source)
    posterior = posterior.to_dataset() if hasattr(posterior, "children") else posterior
    is_sampler_output = "inference_library" in posterior.attrs or hasattr(source, "sample_stats")
    is_from_bambi = posterior.attrs.get("modeling_interface") == "bambi"
    if (
        is_from_bambi
        and not model_graph.backend_graph
        and any(name.endswith(("Intercept", "_offset")) for name in model_graph.var_names)
    ):
        raise ValueError(
            "Bambi changes the intercept and drops the offsets after it samples, so these draws are not those of "
            "its PyMC model. Pass the Bambi model itself instead of model.backend.model."
        )
    if model_graph.backend_graph and not is_from_bambi and is_sampler_output:  # output of pm.sample
        return model_graph.from_values(
            model_graph.backend_graph.to_values(read_model_draws(model_graph.backend_graph, posterior))
        )
    return posterior.assign(
        {
            name: _align_variable(model_graph.model, posterior[name])
            for name in model_graph.var_names
            if name in posterior
        }
    )


def read_model_draws(model_graph: ModelGraph, source: Any) -> Array:
    """Return the draws in `source` with shape (chain, draw, parameter)."""
    return read_draws(
        align_draws(model_graph, source), len(model_graph.labels), model_graph.var_names, {}, {}
    ).weights


def describe_constraint_violation(model_graph: ModelGraph, draws: Array) -> str:
    """Describe draws outside the support, such as a negative sd or a simplex that does not sum to 1.

    Return an empty string if there are none.
    """
    flat_draws = draws.reshape(-1, draws.shape[-1])
    values = model_graph.to_values(flat_draws)
    is_violation = ~(
        np.abs(model_graph.from_values(values) - flat_draws)
        <= CONSTRAINT_TOLERANCE * flat_draws.std(axis=0) + 4 * np.spacing(np.abs(flat_draws))
    )
    is_violation[np.isinf(values).any(axis=1)] = False  # rounded onto a bound
    if not is_violation.any():
        return ""
    column = int(is_violation.sum(axis=0).argmax())
    return (
        f"{is_violation[:, column].sum():,} draws violate the model's constraint on {model_graph.labels[column]}; "
        f"the first such value is {flat_draws[is_violation[:, column].argmax(), column]:.3g}."
    )


def _align_variable(model: Any, variable: Any) -> Any:
    dims = model.named_vars_to_dims.get(variable.name) or ()
    if set(variable.dims) != {"chain", "draw", *dims}:
        return variable
    coordinates = {
        dim: list(model.coords[dim])
        for dim in dims
        if _is_permutation(variable.indexes.get(dim), model.coords[dim])
    }
    ordered = variable.sel(coordinates).transpose("chain", "draw", *dims)
    return ordered.dims, ordered.to_numpy()


def _is_permutation(actual: Any, expected: Any) -> bool:
    if actual is None or expected is None:
        return False
    return bool(actual.is_unique and len(actual) == len(expected) and set(actual) == set(expected))
