"""Converts draws to an ArviZ DataTree. Variables are named as in the model of `to_pymc`."""

from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np
import xarray as xr

from truecurve.common.arguments import check_array_size
from truecurve.common.arrays import Array
from truecurve.inference.mcmc.forward import draw_prior
from truecurve.inference.mcmc.pointwise import compute_log_prior, draw_replicates
from truecurve.inference.mcmc.settings import PosteriorDraws
from truecurve.inference.posterior.weighted_samples import WeightedSamples
from truecurve.models.data.rows import Rows
from truecurve.models.numeric_model import NumericModel
from truecurve.models.pymc.standardization import has_lossy_weights
from truecurve.models.summary import DataSummary

type DatasetGroups = dict[str, xr.Dataset]

_SAMPLE_DIMS = ("chain", "draw")
_PER_ROW_VARIABLES = ("curve", "t")
_PRIOR_DRAW_COUNT = 500
_MAX_CORRELATED_ROWS = 500  # each prior predictive draw factorizes a rows x rows covariance


def build_posterior_tree(
    data: DataSummary, draws: PosteriorDraws, statistics: dict[str, Array]
) -> xr.DataTree:
    groups = {"posterior": _collect_parameters(data.model, draws), "sample_stats": statistics}
    return _build_tree(
        _build_sample_groups(data.model, groups)
        | (_build_data_groups(data.sample_rows) if data.is_complete else {})
    )


def build_pointwise_tree(
    samples: WeightedSamples, draws: PosteriorDraws, statistics: dict[str, Array], rows: Rows, seed: int
) -> xr.DataTree:
    check_array_size(
        "draws x rows",
        max(len(samples.mixture_weights), _PRIOR_DRAW_COUNT) * len(samples.model.noise.bind_rows(rows).x),
        "Pass fewer rows.",
    )
    model, shape = samples.model, (*draws.shape, len(rows))
    if samples.compute_extrapolation_variance("value", rows.x.values) is not None:
        raise ValueError(
            "x extends past the ends of this fit's spline, where the draws have no coefficients. Use predict()."
        )
    curve = samples.compute_marginals("value", rows.x.values).means.T
    groups = {
        "posterior": _collect_parameters(model, draws) | {"curve": curve.reshape(shape)},
        "sample_stats": statistics,
        "log_likelihood": {"t": samples.compute_pointwise_log_likelihood(rows).reshape(shape)},
        "log_prior": compute_log_prior(model, draws),
        "posterior_predictive": {"t": draw_replicates(samples, rows, curve, seed).reshape(shape)},
    }
    return _build_tree(
        _build_sample_groups(model, groups) | _draw_prior_groups(model, rows, seed) | _build_data_groups(rows)
    )


def build_prior_tree(
    model: NumericModel, prior_draws: dict[str, Array], rows: Rows, observed: bool
) -> xr.DataTree:
    groups = _build_prior_groups(model, prior_draws) | _build_data_groups(rows)
    return _build_tree({name: group for name, group in groups.items() if observed or name != "observed_data"})


def _collect_parameters(model: NumericModel, draws: PosteriorDraws) -> dict[str, Array]:
    """Return each parameter once, in the parameterization of its prior, so that PyMC resamples none of them."""
    variables = {"w": draws.weights}
    if has_lossy_weights(model):
        variables["u"] = draws.coordinates @ model.weight_prior.matrix.T
    return variables | {
        parameter.declared_name: draws.unknowns[name] ** (1 / parameter.power)
        for name, parameter in model.free_parameters.items()
    }


def _draw_prior_groups(model: NumericModel, rows: Rows, seed: int) -> DatasetGroups:
    """Draw the prior groups. Per-row variables are omitted for correlated noise above _MAX_CORRELATED_ROWS."""
    if not model.is_proper:
        return {}
    if model.noise.is_independent or len(rows) <= _MAX_CORRELATED_ROWS:
        return _build_prior_groups(model, draw_prior(model, rows, _PRIOR_DRAW_COUNT, seed))
    prior_draws = draw_prior(model, rows[:1], _PRIOR_DRAW_COUNT, seed)
    return _build_prior_groups(
        model, {name: values for name, values in prior_draws.items() if name not in _PER_ROW_VARIABLES}
    )


def _build_prior_groups(model: NumericModel, prior_draws: dict[str, Array]) -> DatasetGroups:
    weight_names = ["w", "u"] if has_lossy_weights(model) else ["w"]
    names_by_group = {
        "prior": [
            *weight_names,
            *(parameter.declared_name for parameter in model.free_parameters.values()),
            "curve",
        ],
        "prior_predictive": ["t"],
    }
    single_chain = {
        group: {name: prior_draws[name][None] for name in names if name in prior_draws}
        for group, names in names_by_group.items()
    }
    return _build_sample_groups(model, single_chain)


def _build_sample_groups(model: NumericModel, groups: dict[str, dict[str, Array]]) -> DatasetGroups:
    return {name: _build_dataset(model, variables) for name, variables in groups.items() if variables}


def _build_dataset(model: NumericModel, variables: dict[str, Array]) -> xr.Dataset:
    """Copy `variables` into a Dataset, so that mutating the tree cannot change the fit."""
    group = xr.Dataset(
        {
            name: (
                (*_SAMPLE_DIMS, "row" if name in _PER_ROW_VARIABLES else "weight")[: values.ndim],
                np.array(values),
            )
            for name, values in variables.items()
        },
        attrs={"sample_dims": list(_SAMPLE_DIMS)},
    )
    labels = list(model.design.labels)
    return group.assign_coords(
        {dim: labels if dim == "weight" else range(size) for dim, size in group.sizes.items()}
    )


def _build_data_groups(rows: Rows) -> DatasetGroups:
    x, coords = np.array(rows.x.values), {"row": rows.input_indices}
    constants = {"x": (("row", "column")[: x.ndim], x)}
    if rows.sigma is not None:
        constants["sigma"] = (("row",), np.array(rows.sigma))
    constants |= {name: (("row",), np.array(values)) for name, values in (rows.covariates or {}).items()}
    return {
        "observed_data": xr.Dataset({"t": ("row", np.array(rows.t))}, coords=coords),
        "constant_data": xr.Dataset(constants, coords=coords),
    }


def _build_tree(groups: DatasetGroups) -> xr.DataTree:
    """Build a DataTree, adding the attributes that ArviZ's schema specifies for every group."""
    attributes = {
        "created_at": datetime.now(UTC).isoformat(),
        "creation_library": "truecurve",
        "creation_library_language": "Python",
        "inference_library": "pymc",
        "inference_library_version": version("pymc"),
    }
    for name, group in groups.items():
        if "row" in group.dims:  # numbered as in the input, which may have omitted rows
            groups[name] = group.assign_coords(row=groups["constant_data"]["row"])
    return xr.DataTree.from_dict({name: group.assign_attrs(attributes) for name, group in groups.items()})
