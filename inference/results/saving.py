"""Writes a fit as NetCDF that ArviZ opens. docs/saved-fits.md describes the format."""

import hashlib
import json
import os
from typing import Any

import numpy as np

from truecurve.common.arrays import Array
from truecurve.common.atomic import write_atomically
from truecurve.common.schema import encode_record

FORMAT_VERSION = 3
_ALIGNMENT = 16  # bytes


def write_fit(path: str | os.PathLike[str], state: dict[str, Any], groups: dict[str, Any]) -> None:
    """`groups` are datasets for ArviZ, which loading does not read."""
    import xarray as xr

    record = encode_record(state)
    layout, buffer = _pack_arrays(record.arrays)
    header = json.dumps({"fit": record.header, "arrays": layout})
    attrs = {
        "truecurve_format": FORMAT_VERSION,
        "truecurve_header": header,
        "truecurve_checksum": compute_checksum(header, buffer),
    }
    fit_group = xr.Dataset({"buffer": ("byte", buffer), "weights": ("weight", state["weights"])})
    tree = xr.DataTree.from_dict(groups | {"/": xr.Dataset(attrs=attrs), "/truecurve": fit_group})
    content = tree.to_netcdf(engine="h5netcdf")  # in memory, since HDF5 crashes when a write to disk fails
    write_atomically(path, lambda temporary_path: temporary_path.write_bytes(content))


def compute_checksum(header: str, buffer: Array) -> str:
    """SHA-256 of the header and then the buffer."""
    digest = hashlib.sha256(header.encode())
    digest.update(buffer.data)
    return digest.hexdigest()


def _pack_arrays(arrays: dict[str, Array]) -> tuple[dict[str, Any], Array]:
    """Return each array's dtype, shape and offset, and a single buffer: HDF5 is slow to open many datasets."""
    layout, buffer = {}, bytearray()
    for name, array in arrays.items():
        layout[name] = {"dtype": array.dtype.str, "shape": array.shape, "offset": len(buffer)}
        buffer += array.tobytes()
        buffer += bytes(-len(buffer) % _ALIGNMENT)
    return layout, np.frombuffer(buffer, np.uint8)
