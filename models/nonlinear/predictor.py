"""The predictor of a model with nonlinear terms."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from truecurve.common.arrays import Array
from truecurve.models.bases.basis import Basis
from truecurve.models.bases.design import Design
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.bases.term import Term
from truecurve.models.data.rows import Rows, RowSource, concatenate_rows
from truecurve.models.nonlinear.columns import list_nonlinear_terms
from truecurve.models.nonlinear.curves import (
    build_design_matrices,
    build_term_matrices,
    compute_curves,
    compute_term_curves,
    describe_nonlinear_terms,
)
from truecurve.models.nonlinear.exchangeability import list_ordered_names, sort_working_weights
from truecurve.models.nonlinear.g_prior import build_g_prior
from truecurve.models.nonlinear.weight_map import to_user_weights
from truecurve.models.parameters import Parameters
from truecurve.models.predictor import Evaluator, LinearPredictor, Predictor, PriorScale
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.priors.weights import WeightPrior


@dataclass(frozen=True, eq=False)
class NonlinearPredictor(Predictor):
    """Some columns, and any offset, depend on θ."""

    allows_flat_prior = False  # a column can shrink to zero, which makes the posterior improper
    has_default_link = False
    allows_knot_search = False  # more knots would imitate a nonlinear term
    has_heavy_tails = True
    min_grid_size = 1000  # a peak may be narrow, or a period short

    @cached_property
    def parameters(self) -> Parameters:
        return {
            name: value
            for term, _ in list_nonlinear_terms(self.design)
            for name, value in term.parameters.items()
        }

    @property
    def ordered_names(self) -> tuple[tuple[str, ...], ...]:
        return list_ordered_names(self.design)

    def describe_terms(self) -> list[str]:
        return describe_nonlinear_terms(self.design)

    @staticmethod
    def load_rows(source: RowSource, convert_rows: Callable[[Rows], Rows]) -> Rows:
        if not isinstance(source, Rows):
            raise ValueError(
                "A model with nonlinear terms needs every row in memory. Call .compute() on the Dask input."
            )
        return concatenate_rows(source.map(convert_rows))

    def build_default_prior(self, scale: PriorScale) -> tuple[Design, WeightPrior]:
        return build_g_prior(self.design, scale.reduction, scale.rows, scale.t_norm, scale.is_weighted)

    def build_design(
        self, functional: LinearFunctional, points: Array, values: ParameterValues
    ) -> tuple[Array, Array]:
        return build_design_matrices(self.design, functional, points, values)

    def build_term_design(
        self, functional: LinearFunctional, points: Array, values: ParameterValues
    ) -> tuple[Array, Array]:
        return build_term_matrices(self.design, functional, points, values)

    def evaluate(
        self, functional: LinearFunctional, points: Array, c: Array, values: ParameterValues
    ) -> Array:
        return compute_curves(self.design, functional, points, c, values)

    def build_standardizer(
        self, functional: LinearFunctional, points: Array, mean: Array, sd: Array
    ) -> Evaluator:
        evaluate = partial(compute_term_curves, self.design, functional, points)
        return lambda weights, values: np.asarray((evaluate(weights, values).T - mean) / sd)

    def sort_samples(
        self, w: Array, c: Array, values: ParameterValues
    ) -> tuple[Array, Array, ParameterValues]:
        batch_shape, flat_values = c.shape[:-1], {name: np.ravel(value) for name, value in values.items()}
        flat_c = c.reshape(math.prod(batch_shape), self.design.size)
        flat_values, flat_c = sort_working_weights(self.design, flat_values, flat_c)
        w = to_user_weights(self.design, flat_c, flat_values).reshape(c.shape)
        return (
            w,
            flat_c.reshape(c.shape),
            {name: value.reshape(batch_shape) for name, value in flat_values.items()},
        )


def select_predictor(parts: Iterable[Basis | Term]) -> type[Predictor]:
    """The predictor of a sum of these bases or terms."""
    return NonlinearPredictor if any(part.is_nonlinear for part in parts) else LinearPredictor


def build_predictor(design: Design) -> Predictor:
    return select_predictor(design.terms)(design)
