"""Loads saved fits, of any version. docs/saved-fits.md describes the format."""

import importlib
import json
import math
import os
import pkgutil
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.schema import Record, decode_record
from truecurve.common.threads import limit_blas_threads
from truecurve.inference import latent
from truecurve.inference.analytic import ExactFit
from truecurve.inference.batch.fit import restore_batch
from truecurve.inference.groups.distribution import GroupedDraws
from truecurve.inference.groups.fit import GroupedExactFit, GroupedFit, GroupedLikelihoodFit, build_group_fit
from truecurve.inference.groups.sampling import GroupedSampledFit
from truecurve.inference.mcmc.sampling import build_sampled_fit
from truecurve.inference.optimization.least_squares import LikelihoodFit
from truecurve.inference.optimization.mode import ModeFit
from truecurve.inference.results.saving import FORMAT_VERSION, compute_checksum
from truecurve.models import bases, likelihoods, nonlinear, priors
from truecurve.models.summary import DataSummary
from truecurve.serialization import version1, version2


@limit_blas_threads
def load(path: str | os.PathLike[str], *, function: Any = None) -> Any:
    """Read a fit or a batch that `save` wrote. It predicts, validates and updates as it did before.

    A file holds no code, so if the basis used a function, pass it as `function` (a list, for several).
    """
    version, record = _read_record(Path(path))
    functions = [] if function is None else [function] if callable(function) else list(function)
    register_schemas()
    state = {1: version1.decode_state, 2: version2.decode_state}.get(version, decode_record)(
        record, functions
    )
    if state["kind"] == "batch":
        return restore_batch(state)
    if state["kind"] == "grouped":
        _check_probes(state["distribution"].grouped.summarize_group(0), state["probes"])
        return _restore_grouped_fit(state)
    _check_probes(state["data"], state["probes"])
    if version < FORMAT_VERSION:
        state = version2.add_posterior(state)
    match state["kind"]:
        case "exact":
            return ExactFit(state["posterior"], state["maximized"])
        case "likelihood":
            return LikelihoodFit(state["posterior"])
        case "group":
            return build_group_fit(state["posterior"], state["title"])
        case "mode":
            return ModeFit(state["posterior"], state["mode"], state["distance"])
    return build_sampled_fit(state["data"], state["draws"], state["statistics"], state["run"])


def _restore_grouped_fit(state: dict[str, Any]) -> GroupedFit:
    if isinstance(distribution := state["distribution"], GroupedDraws):
        return GroupedSampledFit(distribution, state["statistics"], state["diagnostics"], state["seed"])
    return (GroupedExactFit if distribution.grouped.model.has_priors else GroupedLikelihoodFit)(distribution)


def _check_probes(data: DataSummary, expected: Array) -> None:
    tolerance = 1e-8 * np.abs(expected).max(axis=0) + 1e-12 * np.abs(expected).max()
    try:
        is_different = (np.abs(data.probe_columns - expected) > tolerance).any()
    except ValueError:  # another function may not even give as many columns
        is_different = True
    if is_different:
        raise ValueError(
            "The basis does not give the values that it gave when this fit was saved. Pass the same function."
        )


def _read_record(path: Path) -> tuple[int, Record]:
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    try:
        with h5py.File(path, locking=False) as file:
            attributes = (file.attrs.get(f"truecurve_{key}") for key in ("format", "header", "checksum"))
            version, header, checksum = (np.ravel(attribute)[0] for attribute in attributes)
            buffer = file["truecurve/buffer"][()] if version == FORMAT_VERSION else None
        arrays = version2.read_arrays(path) if version in (1, 2) else {}
    except PermissionError:
        raise
    except Exception as error:  # HDF5 reports damage as any of a dozen types
        raise ValueError(f"{path} is damaged, or is not a NetCDF file: {error}") from error
    if version is None:
        raise ValueError(f"{path} is NetCDF, but not a saved truecurve fit.")
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path} has format version {version}, from a newer truecurve; "
            f"this one reads up to version {FORMAT_VERSION}. Upgrade truecurve."
        )
    header = str(header)
    if checksum != (
        version2.compute_checksum(header, arrays) if buffer is None else compute_checksum(header, buffer)
    ):
        raise ValueError(f"{path} is damaged: its contents do not match its checksum.")
    content = json.loads(header)
    return int(version), Record(content, arrays) if buffer is None else _unpack_arrays(content, buffer)


def _unpack_arrays(content: dict[str, Any], buffer: Array) -> Record:
    arrays = {
        name: np.frombuffer(buffer, each["dtype"], math.prod(each["shape"]), each["offset"]).reshape(
            each["shape"]
        )
        for name, each in content["arrays"].items()
    }
    return Record(content["fit"], arrays)


@cache
def register_schemas() -> None:
    """A class joins the schema when its module is imported."""
    for package in (bases, latent, likelihoods, nonlinear, priors):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
