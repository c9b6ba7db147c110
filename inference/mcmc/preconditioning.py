"""Computes the graph inputs of the preconditioned PyMC model."""

from dataclasses import dataclass, replace

import numpy as np

from truecurve.common.arrays import Array
from truecurve.inference.latent.approximation import GaussianApproximation
from truecurve.inference.latent.series_coordinates import has_sheared_coordinates
from truecurve.inference.linalg.generalized_svd import LeastSquaresBlock
from truecurve.inference.linalg.whitening import Whitening
from truecurve.models.bases.design import Design
from truecurve.models.data.columns import Column
from truecurve.models.data.rows import Rows
from truecurve.models.likelihoods.series_scaling import (
    compute_column_moments,
    compute_column_precision,
    compute_log_semivariance,
    compute_median_gap,
)
from truecurve.models.nonlinear.columns import get_nonlinear_mask
from truecurve.models.nonlinear.weight_map import get_inner_product_arrays, project_curve, weight_curve
from truecurve.models.priors.prior import ParameterValues
from truecurve.models.pymc.coordinates import (
    CurveSpec,
    GraphSpec,
    ParameterSpec,
    UnpackedPoint,
    unpack_coordinates,
)
from truecurve.models.pymc.nonlinear import build_curve_spec, build_term_inputs
from truecurve.models.summary import DataSummary

_MAX_SMALL_SIZE = 600  # matrix entries; above this, BLAS multiplies faster than a loop
_MIN_REDUCED_ROWS = 2000  # enough to confine the noise parameters to where a reduction holds
_MAX_REDUCTION_ERROR = 1e-7  # in χ², below the tolerance of the density audit


@dataclass(frozen=True, eq=False)
class PreconditionedModel:
    whitening: Whitening
    spec: GraphSpec
    inputs: dict[str, Array]
    projected_curve: Array | None

    @property
    def size(self) -> int:
        return len(self.whitening.centre) + len(self.spec.free_parameters)

    @property
    def coordinate_sds(self) -> dict[str, float]:
        """The sd of each free parameter's coordinate."""
        names = (parameter.name for parameter in self.spec.free_parameters)
        return {name: float(np.linalg.norm(self.inputs[f"{name}_map"][1:])) for name in names}

    @property
    def max_coordinate_sd(self) -> float:
        return max(self.coordinate_sds.values(), default=0)

    def unpack_coordinates(self, q: Array) -> tuple[Array, Array, UnpackedPoint]:
        """Map q, along its last axis, to w, c and the other variables. Exchangeable components are sorted."""
        inputs = {
            name: value.reshape(value.shape + (1,) * (q.ndim - 1)) for name, value in self.inputs.items()
        }
        point = unpack_coordinates(np.moveaxis(q, -1, 0), inputs, self.spec, np)
        z, (weights, weight_root) = np.moveaxis(point.z, 0, -1), self.whitening.weight_map
        fixed = {
            name: np.full(q.shape[:-1], self.inputs[f"{name}_centre"])
            for name in (*self.spec.fixed_names, "beta")
        }
        z = z + self._compute_projection_shift(fixed | point.values)
        w, c = weights + z @ weight_root.T, self.whitening.centre + z @ self.whitening.root.T
        w, c, values = self.whitening.model.predictor.sort_samples(w, c, fixed | point.values)
        return w, c, replace(point, values={name: values[name] for name in point.values})

    def _compute_projection_shift(self, values: ParameterValues) -> Array | float:
        if self.projected_curve is None:
            return 0.0
        flat_values = {name: np.ravel(value) for name, value in values.items()}
        projections = project_curve(self.whitening.model.design, self.projected_curve, flat_values)
        changes = (projections - self.inputs["projection_centres"]).reshape(*values["beta"].shape, -1)
        return np.asarray(changes @ self.inputs["projection_columns"])


def precondition_model(
    data: DataSummary, approx: GaussianApproximation, free_names: tuple[str, ...], for_mode: bool = False
) -> PreconditionedModel:
    """Centre and scale the model at `approx`. Parameters not in `free_names` are fixed at its values."""
    model, whitening, family_inputs = data.model, approx.whitening, {}
    if (
        model.noise.graph_family and approx.rows
    ):  # the graph evaluates the predictor at the likelihood's points
        likelihood = model.noise.bind_rows(approx.rows)
        family_inputs = likelihood.graph_inputs | {"observed": approx.rows.t}
        approx = replace(approx, rows=Rows(Column(likelihood.x), np.zeros(len(likelihood.x))))
    rows = None if approx.rows is None else approx.rows[model.noise.build_covariance(approx.rows).row_order]
    curve = CurveSpec() if rows is None else build_curve_spec(model.design, rows.x.values, approx.values)
    inputs = (
        _build_likelihood_inputs(data, approx)
        | family_inputs
        | _build_prior_inputs(whitening)
        | _build_parameter_inputs(data, approx, free_names)
    )
    reduced_inputs = (
        {} if rows is None or curve.terms or for_mode else _reduce_rows(data, approx, rows, inputs)
    )
    inputs |= reduced_inputs
    inputs |= approx.triangular_map
    if (has_sheared_coordinates(model) or approx.triangular_map) and not for_mode:
        inputs |= _build_series_inputs(data, approx, None if curve.terms else inputs["data_columns"].T)
    if rows is not None and curve.terms:
        inputs |= _build_nonlinear_inputs(model.design, rows, approx)
    parameters = tuple(
        ParameterSpec(name, type(model.free_parameters[name].prior), model.free_parameters[name].power)
        for name in free_names
    )
    spec = GraphSpec(
        parameters,
        for_mode,
        fixed_names=tuple(
            name for name in model.space.parameters if name not in (*free_names, *model.precisions)
        ),
        likelihood=model.noise.graph_type,
        distribution=type(model.noise.distribution),
        is_small=inputs["data_columns"].size <= _MAX_SMALL_SIZE,
        curve=curve,
        warped_names=tuple(approx.warps),
        has_decorrelation="decorrelation" in inputs,
        has_triangular_map=bool(approx.triangular_map),
        has_reduced_rows=bool(reduced_inputs),
        family=model.noise.graph_family,
        has_projection=approx.projected_curve is not None,
    )
    return PreconditionedModel(whitening, spec, inputs, approx.projected_curve)


def _build_series_inputs(
    data: DataSummary, approx: GaussianApproximation, fixed_columns: Array | None
) -> dict[str, Array]:
    """Return the inputs of the functions in `series_scaling`."""
    model, inputs = data.model, {}
    if "beta" in model.free_parameters:
        gap = compute_median_gap(model.design.domain.representative_x)
        reference = 0.0 if approx.triangular_map else compute_log_semivariance(approx.values, gap, np)
        inputs["beta_shear"] = np.array([gap, reference])
    if fixed_columns is not None:
        moments = inputs["column_moments"] = compute_column_moments(
            np.sort(data.all_rows.x.values), fixed_columns
        )
        inputs["column_precision"] = compute_column_precision(approx.values, moments, np)
    return inputs


def _build_likelihood_inputs(data: DataSummary, approx: GaussianApproximation) -> dict[str, Array]:
    """Return the reduced rows, with the dropped rows' count and sum of squares, or the unreduced rows."""
    model, whitening, count, inputs = data.model, approx.whitening, data.reduction.row_count, {}
    if approx.rows is None:
        block, features = whitening.data, np.empty((0, len(whitening.centre)))
        dropped_count, squares = count - len(whitening.centre), whitening.irreducible_squares
    else:
        covariance = model.noise.build_covariance(approx.rows)
        rows = approx.rows[covariance.row_order]
        scale, columns = (
            np.sqrt(whitening.beta) / rows.noise_scale,
            model.design.compute_columns(rows.x.values),
        )
        block = LeastSquaresBlock(scale[:, None] * columns, scale * rows.t).reparameterize(
            whitening.centre, whitening.root
        )
        features, dropped_count = covariance.features, 0
        squares = whitening.beta * count * model.level.variance_floor
        if model.noise.depends_on_curve or model.noise.graph_family:
            inputs = {"curve_origin": columns @ whitening.centre, "row_scales": scale}
        if rows.correlation is not None:
            inputs = {"decorrelation": rows.decorrelation}
            block = replace(block, residual=rows.decorrelation @ block.residual)
    return inputs | {
        "data_columns": block.rows.T,
        "data_residual": block.residual,
        "folded_count": np.array(float(dropped_count)),
        "folded_squares": np.array(squares),
        "noise_features": features,
        "noise_numbers": model.noise.distribution.parameters,
    }


def _reduce_rows(
    data: DataSummary, approx: GaussianApproximation, rows: Rows, inputs: dict[str, Array]
) -> dict[str, Array]:
    """The likelihood's reduction of many rows, if it has one that matches them at the centre of `approx`."""
    if len(rows) < _MIN_REDUCED_ROWS or data.model.noise.graph_family:
        return {}
    covariance = data.model.noise.build_covariance(rows)
    matrix = np.column_stack([inputs["data_columns"].T, inputs["data_residual"]])
    gram = covariance.build_gram(matrix)
    reduced_inputs = gram.graph_inputs
    if not reduced_inputs or sum(value.size for value in reduced_inputs.values()) > matrix.size:
        return {}
    values = {name: np.atleast_1d(value) for name, value in approx.values.items()} | {"beta": np.ones(1)}
    whitened = covariance.whiten(matrix, values)
    error = np.abs(gram(values)[0] - whitened.T @ whitened).max()
    return reduced_inputs if error < _MAX_REDUCTION_ERROR else {}


def _build_nonlinear_inputs(design: Design, rows: Rows, approx: GaussianApproximation) -> dict[str, Array]:
    """The design's columns are zero for nonlinear terms, so the graph adds those terms, in the same units."""
    whitening, mask = approx.whitening, get_nonlinear_mask(design)
    row_scales = np.sqrt(whitening.beta) / rows.noise_scale
    inputs = build_term_inputs(design)
    if design.inner_product is not None:
        basis_weights = get_inner_product_arrays(design)["basis_weights"]
        inputs["fixed_basis"] = basis_weights @ design.compute_columns(rows.x.values).T * row_scales
    if (curve := approx.projected_curve) is not None:
        centre = {name: np.atleast_1d(value) for name, value in approx.values.items()}
        inputs["weighted_curve"], inputs["projection_columns"] = (
            weight_curve(design, curve),
            np.linalg.inv(whitening.root).T[mask],
        )
        inputs["projection_centres"] = project_curve(design, curve, centre)[0]
    return inputs | {
        "x": rows.x.values,
        "row_scales": row_scales,
        "height_centres": whitening.centre[mask],
        "height_columns": whitening.root[mask].T,
        "drift": approx.mean_shift,
    }


def _build_prior_inputs(whitening: Whitening) -> dict[str, Array]:
    """Return the prior's rows and, for non-centring, each block's precision and information vector for z."""
    prior, is_penalized = whitening.prior, whitening.model.weight_prior.is_penalized
    inputs: dict[str, Array] = {}
    for name, block in (
        ("data", whitening.data),
        ("prior", prior[is_penalized]),
        ("fixed", prior[~is_penalized]),
    ):
        inputs |= {
            f"{name}_precision": np.sum(block.rows**2, axis=0),
            f"{name}_pull": block.residual @ block.rows,
        }
    if whitening.model.noise.graph_family:  # the rows' information is not proportional to β
        for name in ("precision", "pull"):
            inputs[f"fixed_{name}"], inputs[f"data_{name}"] = (
                inputs[f"fixed_{name}"] + inputs[f"data_{name}"],
                0 * inputs[f"data_{name}"],
            )
    if whitening.model.weight_prior.is_flat:  # it has no rows, so it is declared as one row of zeros
        prior, is_penalized = (
            LeastSquaresBlock(np.zeros((1, len(whitening.centre))), np.zeros(1)),
            np.zeros(1, bool),
        )
    return inputs | {
        "prior_columns": prior.rows.T,
        "prior_residual": prior.residual,
        "governed": 1.0 * is_penalized,
    }


def _build_parameter_inputs(
    data: DataSummary, approx: GaussianApproximation, free_names: tuple[str, ...]
) -> dict[str, Array]:
    """Return each parameter's central value and, if free, its prior, origin and Cholesky factor row."""
    parameters = data.model.free_parameters
    inputs = {f"{name}_centre": np.array(float(value)) for name, value in approx.values.items()}
    indices = [list(parameters).index(name) for name in free_names]
    for name, factor_row in zip(
        free_names, np.linalg.cholesky(approx.covariance[np.ix_(indices, indices)]), strict=True
    ):
        inputs[f"{name}_map"] = np.append(parameters[name].to_coordinate(approx.values[name]), factor_row)
        inputs[f"{name}_prior"] = parameters[name].prior.parameters
    return inputs | {f"{name}_warp": warp for name, warp in approx.warps.items()}
