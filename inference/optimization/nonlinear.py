"""Nonlinear least squares within the priors' ranges, with standard errors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from truecurve.common.arrays import EPS, Array, compute_euclidean_norms
from truecurve.common.schema import stored
from truecurve.inference.linalg.moments import Moments
from truecurve.inference.optimization.linear import estimate_noise
from truecurve.inference.optimization.search import find_optima
from truecurve.inference.optimization.variable_projection import VariableProjection
from truecurve.inference.posterior.point_estimate import PointEstimate
from truecurve.inference.results.identifiability import format_nonlinear_values
from truecurve.models.bases.functionals import LinearFunctional
from truecurve.models.likelihoods.distributions import GAUSSIAN
from truecurve.models.likelihoods.links import IDENTITY
from truecurve.models.nonlinear.columns import get_nonlinear_mask
from truecurve.models.nonlinear.curves import compute_curves
from truecurve.models.nonlinear.user_formula import compute_function_cost
from truecurve.models.predictor import Evaluator
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.summary import DataSummary

_MAX_STEPS = 200
_MAX_REFINED = 3  # best optima run to convergence, since the search is too coarse to rank close ones
_MAX_DELTA_CHI2 = 6.0  # an optimum within this of the best has a likelihood ratio of at least 1/20
_RELATIVE_STEP = 1e-7  # finite-difference step, relative to a parameter's local scale
_RANK_TOLERANCE = 1e-13  # relative to a column's norm
_MIN_SINGULAR_VALUE = 1e-8  # of the normalized Jacobian: its finite-difference error
_EXACT_FIT_TOLERANCE = 64 * EPS  # residual norm, relative to ‖t‖


@stored(
    "LinearizedEstimate",
    "data",
    "w",
    "c",
    "mixture_weights",
    "values",
    "distribution",
    "nonlinear_roots",
    "other_optima_note",
)
@dataclass(frozen=True, eq=False)
class LinearizedEstimate(PointEstimate):
    """A nonlinear estimate. Its covariance roots have one column per weight and per nonlinear parameter."""

    nonlinear_roots: ParameterValues
    other_optima_note: str  # empty if no other optimum fits about as well

    @property
    def parameter_roots(self) -> ParameterValues:
        return self.nonlinear_roots

    def compute_parameter_quantiles(
        self, quantity: Callable[[ParameterValues], Array], probabilities: Array
    ) -> Array:
        estimates, sd = self.propagate_errors(lambda _, values: quantity(values))
        return np.asarray(
            estimates + np.outer((self.distribution or GAUSSIAN).compute_quantile(probabilities), sd)
        )

    def compute_quantiles(
        self, functional: LinearFunctional, points: Array, probabilities: tuple[float, ...]
    ) -> Array:
        """Under a link, an interval for the curve is that of the predictor, transformed."""
        if self.link is IDENTITY or functional != "value":
            return super().compute_quantiles(functional, points, probabilities)
        mean, sd = self._propagate_to_curves(partial(self.model.predictor.evaluate, functional, points))
        return np.asarray(
            self.link.invert(
                mean + np.outer((self.distribution or GAUSSIAN).compute_quantile(np.array(probabilities)), sd)
            )
        )

    def _compute_nonlinear_moments(self, functional: LinearFunctional, points: Array) -> tuple[Array, Array]:
        mean, sd = self._propagate_to_curves(partial(self.evaluate_curves, functional, points))
        return mean, sd**2

    def _propagate_to_curves(self, evaluate: Evaluator) -> tuple[Array, Array]:
        return self.propagate_errors(
            lambda steps, values: evaluate(self.c.mean + steps @ self.c.root.T, values)
        )


def compute_nonlinear_estimate(data: DataSummary) -> LinearizedEstimate:
    model, rows, design = data.model, data.all_rows, data.model.design
    projection = VariableProjection(model, rows)
    with np.errstate(all="ignore"):
        points, residuals = (
            (optima := find_optima(data)).points[:_MAX_REFINED],
            optima.residuals[:_MAX_REFINED],
        )
        if not compute_function_cost(design):  # the search for an expensive function has already converged
            polished = [projection.polish_optimum(point, _MAX_STEPS) for point in points]
            points, residuals = map(np.array, zip(*polished, strict=True))
    order = np.argsort(compute_euclidean_norms(residuals))
    points, norms = projection.sort_terms(points[order]), compute_euclidean_norms(residuals[order])
    values, c = projection.to_values(points[:1]), projection.solve_weights(points[:1])
    root = compute_estimate_root(projection, points[:1], c)
    tolerance = _EXACT_FIT_TOLERANCE * compute_euclidean_norms(rows.t / rows.noise_scale)
    beta, sd, distribution = estimate_noise(data, len(root), float(norms[0]), tolerance)
    c_moments = Moments(c, sd * root[: design.size])
    roots = dict(zip(projection.free_parameters, sd * root[design.size :], strict=True))
    return LinearizedEstimate(
        data,
        w=c_moments.transform(np.zeros(design.size), design.weight_transform),
        c=c_moments,
        mixture_weights=np.ones(1),
        values=values | {"alpha": np.zeros(1), "beta": np.array([beta])},
        distribution=distribution,
        nonlinear_roots=roots,
        other_optima_note=_describe_other_optima(
            projection, points[norms**2 <= norms[0] ** 2 + _MAX_DELTA_CHI2 * sd**2], roots
        ),
    )


def compute_estimate_root(projection: VariableProjection, point: Array, c: Array) -> Array:
    """A root of (JᵀJ)⁻¹ for the term weights `c` and then the parameters, at one `point` (1, d)."""
    jacobian = _compute_jacobian(projection, c, projection.to_values(point))
    return _compute_covariance_root(projection.build_columns(point)[0], jacobian)


def _describe_other_optima(projection: VariableProjection, points: Array, roots: ParameterValues) -> str:
    """A note on the later `points` that are more than one standard error from every earlier point."""
    values, descriptions = projection.to_values(points), []
    for index in range(1, len(points)):
        is_distinct = [
            np.abs(values[key][:index] - values[key][index]) > compute_euclidean_norms(root)
            for key, root in roots.items()
        ]
        if np.any(is_distinct, axis=0).all():
            descriptions.append(
                format_nonlinear_values(
                    projection.model, {key: column[index] for key, column in values.items()}
                )
            )
    if not descriptions:
        return ""
    return f"Other solutions fit as well, or almost: {'; '.join(descriptions)}. analytic() gives their probabilities."


def _compute_jacobian(projection: VariableProjection, c: Array, values: ParameterValues) -> Array:
    """∂(y/σ)/∂θ as (row, parameter), by central differences. A zero column is replaced by a tiny one."""
    rows, jacobian = projection.rows, np.empty((len(projection.rows), len(projection.free_parameters)))
    for index, (name, parameter) in enumerate(projection.free_parameters.items()):
        scale = parameter.get_local_scale(values[name])
        step = np.maximum(_RELATIVE_STEP * scale, 64 * EPS * np.abs(values[name]))
        stencil = {key: np.repeat(value, 2) for key, value in values.items()} | {
            name: values[name] + step * [-1, 1]
        }
        coefficients = np.tile(c * get_nonlinear_mask(projection.model.design), (2, 1))
        lower, upper = compute_curves(
            projection.model.design, "value", rows.x.values, coefficients, stencil
        ).T
        differences = rows.whiten(np.nan_to_num(upper - lower))
        jacobian[:, index] = (
            differences / np.ptp(stencil[name])
            if differences.any()
            else EPS * rows.t / rows.noise_scale / scale
        )
    return jacobian


def _compute_covariance_root(columns: Array, jacobian: Array) -> Array:
    """L such that LLᵀ = (JᵀJ)⁻¹, for J = [columns | jacobian].

    Singular values below the finite-difference error of `jacobian` are clipped to it, which gives very large
    standard errors in those directions.
    """
    size, nonlinear_count = columns.shape[1], jacobian.shape[1]
    norms = compute_euclidean_norms(np.hstack([columns, jacobian]), axis=0)
    if len(columns) >= size + nonlinear_count and np.isfinite(norms).all() and norms.all():
        r_factor = np.linalg.qr(np.hstack([columns, jacobian]) / norms, mode="r")
        if np.abs(np.diag(r_factor)[:size]).min(initial=1) > _RANK_TOLERANCE:
            _, singular_values, vt = np.linalg.svd(r_factor[size:, size:])
            r_factor[size:, size:] = singular_values.clip(_MIN_SINGULAR_VALUE)[:, None] * vt
            return np.asarray(np.linalg.inv(r_factor) / norms[:, None])
    raise ValueError(
        f"The maximum-likelihood parameters are not unique: {len(columns):,} row(s) at these x do not determine "
        f"{size + nonlinear_count} parameters. Use fewer, fix one at a value, or use analytic()."
    )
