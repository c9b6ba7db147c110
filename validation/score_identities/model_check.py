"""Applies the score identities to the draws of a PyMC model."""

from dataclasses import replace

import numpy as np
from pytensor.gradient import NullTypeGradError

from truecurve.common.arrays import Array
from truecurve.validation.pymc_graph.dims_model import UNCONSTRAINED_SUFFIX
from truecurve.validation.pymc_graph.draw_loading import describe_constraint_violation
from truecurve.validation.pymc_graph.structure import ModelStructure
from truecurve.validation.score_identities.decision import check_convergence, decide_from_identities
from truecurve.validation.score_identities.smoothness import find_irregular_variables
from truecurve.validation.score_identities.target import DifferentiableTarget
from truecurve.validation.verdict import Verdict

METHOD = "the score identities, which need no reference"


@np.errstate(all="ignore")
def check_identities(verdict: Verdict, structure: ModelStructure, draws: Array, progress: bool) -> Verdict:
    """`draws` are those of the parameters, as (chain, draw, parameter)."""
    model_graph, verdict = structure.model_graph, replace(verdict, method=METHOD)
    if finding := describe_constraint_violation(model_graph, draws):
        return replace(verdict, verdict="disagrees", diagnosis=(finding,))
    is_varying = np.ptp(draws, axis=(0, 1)) > 0
    if (
        result := check_convergence(
            verdict, np.array(model_graph.labels)[is_varying].tolist(), draws[..., is_varying]
        )
    ) is not None:
        return result
    structure = structure.with_block(model_graph.model.continuous_value_vars)
    rows = structure.convert_draws(np.concatenate(draws))
    if not structure.block_size or not np.isfinite(rows).all():
        cause = "Some draws are rounded onto a bound" if structure.block_size else "Every unknown is discrete"
        return replace(
            verdict, diagnosis=(f"{cause}, so there is no gradient to test. Use calibrate(model).",)
        )
    try:
        target = DifferentiableTarget.from_structure(structure, rows)
    except (NotImplementedError, NullTypeGradError) as error:
        return replace(
            verdict,
            diagnosis=(f"The model has no gradient to test ({type(error).__name__}). Use calibrate(model).",),
        )
    return _test_rows(verdict, target, rows, progress)


def _test_rows(verdict: Verdict, target: DifferentiableTarget, rows: Array, progress: bool) -> Verdict:
    structure, (log_densities, gradients) = target.structure, target.evaluate(rows, progress)
    if count := int(np.sum(~np.isfinite(log_densities))):
        return replace(
            verdict, verdict="disagrees", diagnosis=(f"{count:,} draws lie where the model's density is 0.",)
        )
    faults, is_tested = find_irregular_variables(target, rows), np.isfinite(gradients).all(axis=0)
    for name, columns in target.variable_slices.items():
        faults |= (
            {name: "has no finite gradient"} if not is_tested[columns].all() and name not in faults else {}
        )
        is_tested[columns] = name not in faults
    omissions = [
        f"Not tested: {name}, along which the density {fault}, so that the identities do not hold."
        for name, fault in faults.items()
    ]
    if structure.theta_variables:
        omissions.append(
            f"Not tested: {structure.format_variables(structure.theta_variables)}, which are discrete."
        )
    if not is_tested.any():
        return replace(verdict, diagnosis=(*omissions, "Use calibrate(model)."))
    names, signs = _name_coordinates(structure, rows)
    values = (rows[:, structure.theta_size :] * signs)[:, is_tested]
    verdict = decide_from_identities(
        verdict, np.array(names)[is_tested].tolist(), values, (gradients * signs)[:, is_tested]
    )
    return replace(verdict, diagnosis=(*verdict.diagnosis, *omissions))


def _name_coordinates(structure: ModelStructure, rows: Array) -> tuple[list[str], Array]:
    """The name of the parameter that each coordinate maps to, if there is one; and -1 if that map decreases."""
    model_graph = structure.model_graph
    names: list[str] = []
    signs: list[float] = []
    parameters = {parameter.name: parameter for parameter in model_graph.parameters}
    for value in structure.block_variables:
        name, size = model_graph.get_variable_name(value), model_graph.point[value].size
        parameter = (
            parameters.get(name)
            or parameters.get(name.removesuffix(UNCONSTRAINED_SUFFIX))
            or parameters.get(name.removesuffix("_offset"))
        )
        if parameter is None or len(parameter.labels) != size:
            names, signs = [*names, *model_graph.label_values([value])], [*signs, *np.ones(size)]
            continue
        shifted = rows[0].copy()
        shifted[structure.theta_size + len(names) :][:size] += 1e-3
        changes = np.diff(structure.build_function([parameter.graph])(np.array([rows[0], shifted])), axis=0)[
            0
        ]
        names, signs = [*names, *parameter.labels], [*signs, *np.where(changes < 0, -1.0, 1.0)]
    return names, np.array(signs)
