"""Expands b(θ) and Q(θ) as linear combinations of constant arrays, such as XᵀX / σ² + I / τ².

The gradient depends on θ through a few scalars, the factors. The graph determines which monomials in the
factors can occur, and gradients at random factor values determine each monomial's array. Evaluating the
expansion needs no further pass over the data.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from pytensor.graph.traversal import toposort

from truecurve.common.arrays import Array
from truecurve.validation.pymc_graph.batched_function import split_last_axis
from truecurve.validation.pymc_graph.graph_rewrites import find_dependents
from truecurve.validation.pymc_graph.operations import Variable, evaluate_graph
from truecurve.validation.pymc_graph.polynomials import Monomial, expand_node
from truecurve.validation.pymc_graph.precision import PrecisionProbes, QuadraticCoefficients
from truecurve.validation.pymc_graph.structure import ModelStructure, join_theta_and_weights
from truecurve.validation.pymc_graph.two_stage import TwoStageEvaluator

type ExponentSet = set[tuple[int, ...]]  # one tuple per monomial, with an exponent for each factor

MAX_FACTORS = 24
MAX_MONOMIALS = 200
RATIO_DIGITS = 9  # two intermediates share a factor if their ratio is constant to this many digits
ROUNDING_THRESHOLD = 1e-13  # relative to an entry's largest term; an extreme θ would amplify smaller ones
MONOMIAL_ENTRY_COST = 0.0002  # µs per entry of one monomial's array


@dataclass(frozen=True, eq=False)
class PrecisionExpansion:
    """Each element of `gradient.intermediates` is proportional to one factor.

    `factor_indices` has the index of that factor, or -1 for a constant element.
    """

    gradient: TwoStageEvaluator
    factor_indices: Array
    exponents: Array  # (monomial, factor)

    @classmethod
    def from_structure(
        cls, structure: ModelStructure, gradient: TwoStageEvaluator, thetas: Array
    ) -> PrecisionExpansion | None:
        """Return None if the model has no such expansion, or exceeds MAX_FACTORS or MAX_MONOMIALS.

        :param thetas: A few distinct points.
        """
        gradients, intermediates = structure.block_gradients, gradient.intermediates
        block_dependents = find_dependents(gradients, structure.block_variables)
        values = evaluate_graph(gradients, structure.model_graph.point)
        nodes = [node for node in toposort(gradients) if node.outputs[0] in block_dependents]
        factor_indices = (
            _assign_factor_indices(gradient.first_stage(thetas))
            if block_dependents.issuperset(gradients)
            else None
        )
        if factor_indices is None:
            return None
        unit_exponents = np.eye(factor_indices.max() + 1, dtype=int)
        unit_exponents = np.vstack([unit_exponents, np.zeros(len(unit_exponents), dtype=int)])
        index_arrays = split_last_axis(
            factor_indices, [np.shape(values[intermediate]) for intermediate in intermediates]
        )
        exponent_sets = {
            intermediate: {tuple(unit_exponents[index]) for index in np.unique(indices)}
            for intermediate, indices in zip(intermediates, index_arrays, strict=True)
        }
        exponent_sets |= {variable: {tuple(unit_exponents[-1])} for variable in structure.block_variables}
        for node in nodes:
            expansion = expand_node(node, exponent_sets, values)
            if expansion is None:
                return None
            exponents = set().union(
                *(
                    _expand_monomial(monomial, exponent_sets, tuple(unit_exponents[-1]))
                    for monomial in expansion
                )
            )
            if len(exponents) > MAX_MONOMIALS:
                return None
            exponent_sets |= dict.fromkeys(node.outputs, exponents)
        return cls(
            gradient,
            factor_indices,
            np.array(sorted(set().union(*(exponent_sets[output] for output in gradients)))),
        )

    def fit_coefficients(self, theta: Array, probes: PrecisionProbes, centre: Array) -> QuadraticCoefficients:
        """Fit the arrays, most accurately near `theta`. If a factor is zero there, use direct finite differences."""
        first_stage = self.gradient.first_stage
        base_values, generator = first_stage(theta), np.random.default_rng(0)
        if not np.all(np.abs(base_values[self.factor_indices >= 0]) > 0):
            return probes.build_direct_coefficients(self.gradient, centre)
        shape = 2 * len(self.exponents), self.exponents.shape[1]
        ratios = generator.choice([-1, 1], shape) * 2 ** generator.uniform(-1, 1, shape)
        intermediates = base_values * np.column_stack([ratios, np.ones(len(ratios))])[:, self.factor_indices]
        measurements = probes.measure_coefficients(
            lambda weights: self.gradient.second_stage(join_theta_and_weights(intermediates, weights)), centre
        )
        arrays = measurements @ np.linalg.pinv(self._evaluate_monomials(ratios))
        arrays[np.abs(arrays) < ROUNDING_THRESHOLD * np.abs(arrays).max(axis=1, keepdims=True)] = 0
        representatives = [np.argmax(self.factor_indices == factor) for factor in range(shape[1])]

        def evaluate_expansion(points: Array) -> Array:
            factors = first_stage(points)[:, representatives] / base_values[representatives]
            return np.asarray(arrays @ self._evaluate_monomials(factors))

        return QuadraticCoefficients(evaluate_expansion, first_stage.cost + MONOMIAL_ENTRY_COST * arrays.size)

    def _evaluate_monomials(self, ratios: Array) -> Array:
        monomials = np.ones((len(self.exponents), len(ratios)))
        for row, factor in zip(*np.nonzero(self.exponents), strict=True):
            monomials[row] *= ratios[:, factor] ** int(self.exponents[row, factor])
        return monomials


def _assign_factor_indices(intermediates: Array) -> Array | None:
    """Give proportional columns of `intermediates` (point, element) the same index, and constant columns -1."""
    is_varying = (intermediates != intermediates[0]).any(axis=0)
    ratios = intermediates[1:, is_varying] / intermediates[0, is_varying]
    if not is_varying.any() or not np.isfinite(ratios).all():
        return None
    mantissas, exponents = np.frexp(ratios)
    unique_ratios, inverse = np.unique(
        np.vstack([mantissas.round(RATIO_DIGITS), exponents]), axis=1, return_inverse=True
    )
    factor_indices = np.full(len(is_varying), -1)
    factor_indices[is_varying] = inverse
    return factor_indices if unique_ratios.shape[1] <= MAX_FACTORS else None


def _expand_monomial(
    monomial: Monomial, exponent_sets: dict[Variable, ExponentSet], zero_exponents: tuple[int, ...]
) -> ExponentSet:
    """Return the factor exponents in `monomial`. A divisor is always an intermediate, with one factor per element."""
    exponents = {zero_exponents}
    for variable, power in monomial:
        for _ in range(abs(power)):
            exponents = {
                tuple(np.add(left, np.sign(power) * np.array(right)))
                for left, right in product(exponents, exponent_sets[variable])
            }
    return exponents
