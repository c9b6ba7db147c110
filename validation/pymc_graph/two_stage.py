"""Evaluates a graph at many w per θ. Terms in θ alone, such as a kernel's Cholesky factor, are computed once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pytensor.graph.traversal import toposort

from truecurve.common.arrays import Array, iter_chunks
from truecurve.validation.pymc_graph.batched_function import MAX_CHUNK_ELEMENTS, BatchedFunction
from truecurve.validation.pymc_graph.graph_rewrites import find_dependents
from truecurve.validation.pymc_graph.operations import Variable, evaluate_graph
from truecurve.validation.pymc_graph.structure import ModelStructure, join_theta_and_weights


@dataclass(frozen=True, eq=False)
class TwoStageEvaluator:
    """`first_stage` maps θ to `intermediates`, and `second_stage` maps those and w to the outputs."""

    intermediates: list[Variable]
    first_stage: BatchedFunction
    second_stage: BatchedFunction

    @classmethod
    def from_outputs(cls, structure: ModelStructure, outputs: Sequence[Variable]) -> TwoStageEvaluator:
        point = structure.model_graph.point
        theta_dependents, block_dependents = (
            find_dependents(outputs, structure.theta_variables),
            find_dependents(outputs, structure.block_variables),
        )
        block_operands = [
            variable
            for node in toposort(outputs)
            if node.outputs[0] in block_dependents
            for variable in node.inputs
        ]
        intermediates = [
            variable
            for variable in dict.fromkeys([*block_operands, *outputs])
            if variable in theta_dependents and variable not in block_dependents
        ]
        inputs, values = [*intermediates, *structure.block_variables], evaluate_graph(outputs, point)
        second_stage = BatchedFunction(inputs, outputs, {variable: values[variable] for variable in inputs})
        return cls(
            intermediates, BatchedFunction(structure.theta_variables, intermediates, point), second_stage
        )

    def evaluate(self, theta: Array, weights: Array) -> Array:
        """Return (point, sample, output), for θ (point, unknown) and w ([point,] sample, weight)."""
        weights = np.broadcast_to(weights, (len(theta), *weights.shape[-2:]))
        results = np.empty((*weights.shape[:2], self.second_stage.output_size))
        elements_per_point = weights.shape[1] * (self.first_stage.output_size + weights.shape[2])
        for chunk in iter_chunks(len(theta), 4 * MAX_CHUNK_ELEMENTS // max(elements_per_point, 1)):
            results[chunk] = self.second_stage(
                join_theta_and_weights(self.first_stage(theta[chunk]), weights[chunk])
            )
        return results
