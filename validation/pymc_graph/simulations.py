"""Simulation-based calibration of a PyMC or Bambi model. Each graph is built once, with the data as inputs."""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor

from truecurve.common.arguments import check_array_size
from truecurve.common.arrays import Array
from truecurve.common.pymc_guard import check_numba_jit
from truecurve.inference.mcmc.chains import compile_nutpie_model, run_chains
from truecurve.validation.calibration.simulations import (
    build_short_run_settings,
    has_sampler_problems,
    read_draw_array,
    select_thinned,
)
from truecurve.validation.draw_loading import is_tree
from truecurve.validation.pymc_graph.batched_function import BatchedFunction
from truecurve.validation.pymc_graph.draw_loading import read_model_draws
from truecurve.validation.pymc_graph.graph_rewrites import (
    convert_checks_to_switches,
    rebuild_graph,
    stabilize_graph,
)
from truecurve.validation.pymc_graph.model_graph import (
    ModelGraph,
    draw_prior_samples,
    get_parameter_variables,
)

TUNING_STEPS = 500


class PyMCSimulations:
    """Data sets simulated from the model's prior. Construct it inside `pymc_guard`."""

    def __init__(self, source: Any, run_count: int, seed: int) -> None:
        self._model_graph = model_graph = ModelGraph.from_model(source)
        model, self.names = model_graph.model, model_graph.labels
        if reason := model_graph.describe_unnormalized_prior():
            raise ValueError(f"Calibration cannot draw data from the prior, since {reason}.")
        if not model.observed_RVs:
            raise ValueError("The model has no observed variables, so there are no data to simulate.")
        self._shared_model, self._shared_data = _copy_with_shared_data(model)
        values_per_run = len(self.names) + sum(
            shared.get_value().size for shared in self._shared_data.values()
        )
        check_array_size("runs x (parameters + rows)", run_count * values_per_run, "Use fewer runs or rows.")
        parameters = get_parameter_variables(source)
        draws = draw_prior_samples([*parameters.values(), *model.observed_RVs], run_count, seed)
        self._true_parameters = _flatten_draws(draws[: len(parameters)])
        self._observation_rows = _flatten_draws(draws[len(parameters) :])
        self._observations = dict(zip(self._shared_data, draws[len(parameters) :], strict=True))
        if not np.isfinite(self._true_parameters).all() or not np.isfinite(self._observation_rows).all():
            raise ValueError("The prior gives values that are NaN or infinite. Use narrower priors.")
        self._log_likelihood = _build_log_likelihood(
            model_graph, self._shared_model, list(self._shared_data.values())
        )

    def get_data(self, run_index: int) -> Array | dict[str, Array]:
        """Return the simulated data: an array, or a dict by name if several variables are observed."""
        observations = {name: values[run_index].copy() for name, values in self._observations.items()}
        return observations if len(observations) > 1 else observations.popitem()[1]

    def run_sampler(self, data: Array | dict[str, Array], seed: int) -> Any:
        observations = data if isinstance(data, dict) else dict.fromkeys(self._shared_data, data)
        compiled = self._compiled_model.with_data(
            **{self._shared_data[name].name: values for name, values in observations.items()}
        )
        return run_chains(compiled, build_short_run_settings(seed), TUNING_STEPS, save_warmup=False)

    def compute_quantities(self, run_index: int, sampler_output: Any) -> tuple[Array, bool]:
        draws = (
            read_model_draws(self._model_graph, sampler_output)
            if is_tree(sampler_output)
            else read_draw_array(sampler_output, self.names)
        )
        parameters = np.vstack(
            [self._true_parameters[run_index], np.concatenate(draws)[select_thinned(draws)]]
        )
        observed = np.tile(self._observation_rows[run_index], (len(parameters), 1))
        log_likelihoods = self._log_likelihood(np.hstack([self._model_graph.to_values(parameters), observed]))
        return np.hstack([parameters, log_likelihoods]), has_sampler_problems(sampler_output, draws)

    @cached_property
    def _compiled_model(self) -> Any:
        if discrete_variables := self._shared_model.discrete_value_vars:
            raise ValueError(
                f"NUTS cannot sample {discrete_variables[0].name}, which is discrete. Pass your own sampler=."
            )
        check_numba_jit()
        names = [variable.name for variable in self._shared_model.free_RVs]
        return compile_nutpie_model(self._shared_model, names)


def _copy_with_shared_data(model: Any) -> tuple[Any, dict[str, Any]]:
    """Return a copy of `model` whose observations are shared variables, and those variables by observed name."""
    model_copy, shared_data = model.copy(), {}
    for variable in (model_copy[observed.name] for observed in model.observed_RVs):
        old_value = model_copy.rvs_to_values[variable]
        value = np.asarray(model.rvs_to_values[model[variable.name]].eval(mode="FAST_COMPILE"))
        shared = shared_data[variable.name] = pytensor.shared(
            value, f"{variable.name} (simulated)", shape=value.shape
        )
        model_copy.values_to_rvs.pop(old_value, None)
        model_copy.rvs_to_values[variable], model_copy.values_to_rvs[shared] = shared, variable
    return model_copy, shared_data


def _build_log_likelihood(
    model_graph: ModelGraph, shared_model: Any, shared_data: list[Any]
) -> BatchedFunction:
    """Return the log likelihood as a function of rows of the value variables followed by the observations."""
    value_variables = {value.name: value for value in model_graph.point}
    data_inputs = {shared: shared.type() for shared in shared_data}
    point = model_graph.point | {data_inputs[shared]: shared.get_value() for shared in shared_data}
    logp = rebuild_graph(
        [shared_model.datalogp],
        {value: value_variables[value.name] for value in shared_model.value_vars} | data_inputs,
    )[0]
    return BatchedFunction(list(point), [convert_checks_to_switches(stabilize_graph(logp, point))], point)


def _flatten_draws(arrays: list[Array]) -> Array:
    return np.hstack([array.reshape(len(array), -1) for array in arrays], dtype=float)
