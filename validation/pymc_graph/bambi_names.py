"""Conversion between the variables that Bambi samples and those that it reports."""

from typing import Any

import pytensor.tensor as pt

from truecurve.validation.pymc_graph.operations import Variable

_OFFSET_SUFFIX = "_offset"


def get_pymc_model(model: Any) -> Any:
    if not model.built:
        model.build()
    return model.backend.model


def build_reported_variables(model: Any) -> dict[str, Variable]:
    """Return the variables of Bambi's posterior: uncentred intercepts, and group effects instead of offsets."""
    backend_model = get_pymc_model(model)
    names = [
        _find_effect_name(backend_model, variable.name) or variable.name
        for variable in backend_model.free_RVs
    ]
    variables = {name: backend_model[name] for name in names}
    return variables | {
        name: variables[name] - shift for name, shift in _compute_intercept_shifts(model, variables).items()
    }


def build_free_variables(model: Any, reported_variables: dict[str, Variable]) -> dict[str, Variable]:
    """Express the PyMC model's free variables as graphs of `reported_variables`."""
    backend_model = get_pymc_model(model)
    variables = reported_variables | {
        name: reported_variables[name] + shift
        for name, shift in _compute_intercept_shifts(model, reported_variables).items()
    }
    for variable in backend_model.free_RVs:
        if effect := _find_effect_name(backend_model, variable.name):
            product = backend_model[effect].owner.inputs[
                0
            ]  # offset × sd, the input of the Deterministic's identity node
            variables[variable.name] = reported_variables[effect] / product.owner.inputs[1]
    return {variable.name: variables[variable.name] for variable in backend_model.free_RVs}


def get_unreported_names(model: Any) -> set[str]:
    """Return the names of the per-row deterministics, which Bambi omits from its posterior."""
    return {component.alias or name for name, component in model.conditional_parameters.items()}


def _find_effect_name(backend_model: Any, name: str) -> str | None:
    effect = name.removesuffix(_OFFSET_SUFFIX)
    return effect if effect in {variable.name for variable in backend_model.deterministics} else None


def _compute_intercept_shifts(model: Any, variables: dict[str, Variable]) -> dict[str, Variable]:
    """Return, for each centred intercept, the predictors' means times their coefficients."""
    shifts = {}
    for backend_component in model.backend.distributional_components.values():
        component, design = backend_component.component, backend_component.design_matrix_without_intercept
        if design is not None:
            intercept = _get_term_name(component.intercept_term)
            shape = variables[intercept].shape
            terms = [
                variables[_get_term_name(term)].reshape((-1, shape.prod()))
                for term in component.common_terms.values()
            ]
            shifts[intercept] = (design.mean(axis=0) @ pt.concatenate(terms)).reshape(
                shape, ndim=variables[intercept].ndim
            )
    return shifts


def _get_term_name(term: Any) -> str:
    return str(term.alias or term.name)
