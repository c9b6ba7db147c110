"""Selects the reference that suits a model's structure."""

from typing import Any

from pytensor.gradient import NullTypeGradError

from truecurve.common.arguments import MAX_WEIGHTS
from truecurve.common.arrays import Array
from truecurve.common.deadline import check_deadline, limit_time
from truecurve.inference.integration.density import MAX_DIMENSION
from truecurve.validation.pymc_graph.closed_form import ClosedFormPosterior
from truecurve.validation.pymc_graph.coefficients import MAX_COEFFICIENTS, CoefficientPosterior
from truecurve.validation.pymc_graph.enumeration import EnumeratedBlock
from truecurve.validation.pymc_graph.graph_rewrites import remove_checks, stabilize_graph
from truecurve.validation.pymc_graph.group_quadrature import QuadratureBlock
from truecurve.validation.pymc_graph.integrated import IntegratedPosterior
from truecurve.validation.pymc_graph.posterior import ModelPosterior
from truecurve.validation.pymc_graph.search_region import PriorSearchRegion
from truecurve.validation.pymc_graph.structure import ModelStructure, find_quadratic_variables
from truecurve.validation.pymc_graph.tabulated import TabulatedPosterior

_MAX_ERROR = 0.02  # in sds; with more, the score identities are the stronger check


class IntractableError(ValueError):
    """No reference applies. `reason` says why, without the advice."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"{reason} validate(draws, model) and calibrate(model) test a sampler without a reference."
        )
        self.reason = reason


def find_reference_in_time(
    structure: ModelStructure, draws: Array, seconds: float, progress: bool
) -> ModelPosterior | str:
    """An accurate reference that includes the modes which `draws` reach, or the reason why there is none."""
    try:
        with limit_time(seconds):
            check_deadline()
            reference = compute_reference(structure, draws, progress)
    except TimeoutError:
        return f"It takes longer than time_budget={seconds:g} seconds."
    except IntractableError as error:
        return error.reason
    except (ValueError, NotImplementedError, NullTypeGradError) as error:
        return str(error)
    return (
        reference
        if reference.error <= _MAX_ERROR
        else f"Its error would be at least {reference.error:.2g} sd."
    )


def compute_reference(structure: ModelStructure, starts: Any, progress: bool) -> ModelPosterior:
    """The first that applies: enumeration, a Gaussian block, independent effects, or many coefficients."""
    model_graph = structure.model_graph
    if discrete := model_graph.model.discrete_value_vars:
        structure = structure.with_block(discrete)
        if structure.block_size > 1:
            raise IntractableError(
                f"The model has {structure.block_size:,} discrete unknowns, and the limit is one: "
                f"{structure.format_variables(discrete)}."
            )
        _check_theta_size(structure, "beside a discrete one")
        return TabulatedPosterior.from_block(
            EnumeratedBlock.from_structure(structure, region := _find_region(structure)),
            region,
            starts,
            progress,
        )
    if structure.theta_size <= MAX_DIMENSION:
        _check_block_size(structure, MAX_WEIGHTS, "Gaussian unknowns")
        return (
            IntegratedPosterior.from_structure(structure, starts, progress)
            if structure.theta_size
            else ClosedFormPosterior.from_structure(structure)
        )
    grouped = structure.with_block([max(model_graph.point, key=lambda value: model_graph.point[value].size)])
    if grouped.theta_size <= MAX_DIMENSION and (block := QuadratureBlock.from_structure(grouped)):
        _check_block_size(grouped, MAX_WEIGHTS, "independent effects")
        return TabulatedPosterior.from_block(block, _find_region(grouped), starts, progress)
    log_prior = stabilize_graph(model_graph.model.logp(model_graph.model.free_RVs), model_graph.point)
    coefficients = structure.with_block(find_quadratic_variables(model_graph, remove_checks([log_prior])[0]))
    _check_theta_size(
        coefficients if coefficients.theta_size < structure.theta_size else structure,
        "that are not Gaussian given the others",
    )
    _check_theta_size(coefficients, "that do not have Gaussian priors")
    _check_block_size(coefficients, MAX_COEFFICIENTS, "coefficients under a likelihood that is not Gaussian")
    return CoefficientPosterior.from_structure(coefficients, _find_region(coefficients), progress)


def _find_region(structure: ModelStructure) -> PriorSearchRegion:
    return PriorSearchRegion.from_model_graph(structure.model_graph, structure.theta_variables)


def _check_theta_size(structure: ModelStructure, kind: str) -> None:
    if structure.theta_size > MAX_DIMENSION:
        variables = structure.format_variables(structure.theta_variables)
        raise IntractableError(
            f"The model has {structure.theta_size:,} unknowns {kind}, and the limit is {MAX_DIMENSION}: {variables}."
        )


def _check_block_size(structure: ModelStructure, limit: int, kind: str) -> None:
    if structure.block_size > limit:
        variables = structure.format_variables(structure.block_variables)
        raise IntractableError(
            f"The model has {structure.block_size:,} {kind}, and the limit is {limit:,}: {variables}."
        )
