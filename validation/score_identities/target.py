"""A model's log density and its gradient, on rows of the unconstrained value variables."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan

from truecurve.common.arrays import Array, iter_chunks
from truecurve.common.progress import show_delayed_progress_bar
from truecurve.validation.pymc_graph.batched_function import split_last_axis
from truecurve.validation.pymc_graph.graph_rewrites import remove_checks
from truecurve.validation.pymc_graph.structure import ModelStructure
from truecurve.validation.pymc_graph.verification import verify_rows

_CHECKED_COUNT, _CHUNK_SIZE = 8, 256
_MAX_INTERPRETED_COST = 500.0  # microseconds per draw; above it, compiling is quicker


@dataclass(frozen=True, eq=False)
class DifferentiableTarget:
    """A row holds any discrete variables, and then the continuous ones, which are the block of `structure`.

    :param function: From rows to the log density, followed by the gradient.
    """

    structure: ModelStructure
    function: Callable[[Array], Array]

    @classmethod
    def from_structure(cls, structure: ModelStructure, rows: Array) -> DifferentiableTarget:
        """The interpreter if it is quick and agrees with PyTensor at some `rows`, or else PyMC's compiler."""
        checked = rows[np.linspace(0, len(rows) - 1, _CHECKED_COUNT).astype(int)]
        if not any(isinstance(node.op, Scan) for node in toposort([structure.logp])):
            with suppress(ValueError, NotImplementedError):
                function = structure.build_function([structure.logp, *structure.block_gradients])
                if function.cost < _MAX_INTERPRETED_COST and np.isfinite(function(checked)).all():
                    verify_rows(structure, checked)
                    return cls(structure, function)
        return cls(structure, _compile_function(structure))

    def evaluate(self, rows: Array, progress: bool = False) -> tuple[Array, Array]:
        """The log densities and the gradients."""
        results = np.empty((len(rows), 1 + self.structure.block_size))
        with show_delayed_progress_bar("Differentiating", progress) as report_progress:
            for chunk in iter_chunks(len(rows), _CHUNK_SIZE):
                results[chunk] = self.function(rows[chunk])
                report_progress(chunk.stop / len(rows))
        return results[:, 0], results[:, 1:]

    @cached_property
    def variable_slices(self) -> dict[str, slice]:
        """The gradient's columns of each variable, by name."""
        model_graph, variables = self.structure.model_graph, self.structure.block_variables
        ends = np.cumsum([0, *(model_graph.point[value].size for value in variables)]).tolist()
        return {
            model_graph.get_variable_name(value): slice(*ends[index : index + 2])
            for index, value in enumerate(variables)
        }


def _compile_function(structure: ModelStructure) -> Callable[[Array], Array]:
    variables, logp = [*structure.theta_variables, *structure.block_variables], structure.original_logp
    gradients = pt.grad(
        rewrite_pregrad(remove_checks([logp])[0]), structure.block_variables, disconnected_inputs="ignore"
    )
    compiled = pm.compile(
        variables, pt.concatenate([each.ravel() for each in (logp, *gradients)]), on_unused_input="ignore"
    )
    shapes = [structure.model_graph.point[variable].shape for variable in variables]

    def evaluate_row(row: Array) -> Array:
        return np.asarray(
            compiled(
                *(
                    np.array(value, variable.dtype)
                    for value, variable in zip(split_last_axis(row, shapes), variables, strict=True)
                )
            )
        )

    return lambda rows: np.array(list(map(evaluate_row, rows)))
