"""Reads a version 2 file: one NetCDF variable for each array, other tags and keys, and no posterior."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import Record, decode_record
from truecurve.inference.algorithms import compute_posterior, maximize_evidence, solve_least_squares
from truecurve.inference.optimization.mode import build_mode_estimate

# For each tag of version 2 whose record differs in version 3: its new tag, and the keys that changed.
_MIGRATIONS: dict[str, tuple[str, dict[str, str]]] = {
    "Axis": ("Axis", {"width": "column_count", "given_names": "input_names", "log": "is_log"}),
    "Nonlinear": ("Nonlinear", {"_function": "function", "_given": "settings"}),
    "StudentT": ("StudentT", {"plain": "base_likelihood"}),
    "Varying on rounded t": ("RoundedVarying", {}),
    "array context": ("ArrayContext", {}),
    "audit": ("DensityAudit", {"gap": "max_error", "allowance": "tolerance"}),
    "bends": ("SecondDifferenceTerm", {"goes_on": "is_extended"}),
    "bound model": ("BoundModel", {}),
    "bumps": ("RadialBasisTerm", {"spread_over_data": "has_auto_centres"}),
    "column": ("Column", {}),
    "computed": ("FunctionTerm", {"size": "column_count", "reach": "x_scale"}),
    "constant noise": ("ConstantNoise", {}),
    "correlation length prior": ("BoundedPowerLaw", {}),
    "data": (
        "DataSummary",
        {
            "suspects": "outlier_candidates",
            "span": "x_range",
            "held": "is_prebound",
            "every_row": "full_rows",
        },
    ),
    "design": ("Design", {"owners": "part_indices", "shown": "selected_part"}),
    "diagnostics": ("Diagnostics", {}),
    "domain": ("Domain", {"landmarks": "representative_x"}),
    "draws": ("PosteriorDraws", {}),
    "error bars": ("ErrorBars", {"relative": "is_relative"}),
    "inner product": ("InnerProduct", {}),
    "known covariance": ("KnownCovariance", {"relative": "is_relative"}),
    "legendre": ("LegendreTerm", {"middle": "midpoint", "half": "half_width"}),
    "moving": (
        "NonlinearTerm",
        {
            "roles": "formula_keys",
            "names": "display_names",
            "ends": "x_range",
            "log": "is_log",
            "probes": "probe_x",
        },
    ),
    "newton": ("NewtonTerm", {}),
    "noise level": ("NoiseLevel", {"floor": "variance_floor"}),
    "places": ("AxisPositions", {}),
    "positive normal": ("PositiveNormal", {}),
    "reduction": (
        "Reduction",
        {
            "triangle": "r_factor",
            "count": "row_count",
            "log_sigma": "sum_log_sigma",
            "sigma_squares": "sum_squared_sigma",
        },
    ),
    "rows": ("Rows", {}),
    "run": ("Provenance", {"missed_share": "missed_mass"}),
    "sample": ("RowSample", {"places": "row_indices"}),
    "shifted": ("CentredTerm", {"middle": "midpoint"}),
    "slope": ("SlopeTerm", {}),
    "unknown": ("FreeParameter", {}),
    "user's formula": (
        "UserFormula",
        {
            "linear": "linear_names",
            "broadcasts": "is_vectorized",
            "transposed": "is_transposed",
            "twins": "exchangeable_groups",
        },
    ),
    "waves": ("FourierTerm", {}),
    "weight prior": ("WeightPrior", {"rows": "matrix", "governed": "is_penalized"}),
}


def read_arrays(path: Path) -> dict[str, Array]:
    import xarray as xr

    # It is given an open file, since xarray would take some names for URLs.
    with path.open("rb") as file, xr.open_datatree(file, engine="h5netcdf", phony_dims="sort") as tree:
        return {str(name): np.array(array) for name, array in tree["truecurve"].data_vars.items()}


def compute_checksum(header: str, arrays: dict[str, Array]) -> str:
    """SHA-256 of the header, then of each array's name, shape and values as little-endian float64."""
    digest = hashlib.sha256(header.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array, dtype="<f8").data)
    return digest.hexdigest()


def decode_state(record: Record, functions: Sequence[Any]) -> dict[str, Any]:
    return decode_record(Record(_migrate_item(record.header), record.arrays), functions)


def add_posterior(state: dict[str, Any]) -> dict[str, Any]:
    """The entries of version 3, computed from the stored data and priors."""
    data = state["data"]
    match state["kind"]:
        case "exact":
            posterior = maximize_evidence(data) if state["maximised"] else compute_posterior(data)
            return state | {"posterior": posterior, "maximized": state["maximised"]}
        case "likelihood":
            return state | {"posterior": solve_least_squares(data)}
        case "mode":
            return state | {
                "posterior": build_mode_estimate(data, state["weights"], state["centre"], state["values"])
            }
    return state


def _migrate_item(item: Any) -> Any:
    if isinstance(item, list):
        return list(map(_migrate_item, item))
    if not isinstance(item, dict):
        return item
    tag, keys = _MIGRATIONS.get(item.get("type", ""), (None, {}))
    return {keys.get(key, key): _migrate_item(part) for key, part in item.items()} | (
        {"type": tag} if tag else {}
    )
