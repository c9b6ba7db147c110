"""Text columns: missing-value detection, casting with Arrow, and error messages that locate a cell."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from truecurve.common.threads import map_in_threads
from truecurve.io.names import DEFAULT_MISSING_MARKERS
from truecurve.io.options import ReadOptions

PROBE_CELL_COUNT = 500  # Cast first to fail early, since Arrow scans the whole array before raising.


def to_chunked_array(cells: pd.Series) -> pa.ChunkedArray:
    text = pa.array(cells.array)
    return text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])


def get_missing_markers(options: ReadOptions) -> list[str]:
    return ["", *DEFAULT_MISSING_MARKERS, *(marker.strip().lower() for marker in options.missing)]


def drop_missing_cells(column: pd.Series, options: ReadOptions) -> pd.Series:
    """Return the non-missing cells, stripped, with U+2212 replaced by an ASCII minus sign."""
    cells = column.str.strip()
    if may_contain(cells, "−"):
        cells = cells.str.replace("−", "-", regex=False)
    return cells[~_is_missing(to_chunked_array(cells), get_missing_markers(options))]


def _is_missing(cells: pa.Array | pa.ChunkedArray, markers: list[str]) -> np.ndarray:
    """Return a mask of the missing cells. For speed, only cells no longer than a marker are lowercased."""
    mask: np.ndarray = np.asarray(pc.binary_length(cells)) <= max(len(marker.encode()) for marker in markers)
    short_cells = pc.utf8_lower(cells.take(np.flatnonzero(mask)))
    mask[mask] = pc.is_in(short_cells, pa.array(markers, cells.type))
    return mask


def may_contain(cells: pd.Series, character: str) -> bool:
    """Return False only if no cell contains `character`. Searching the raw buffers is ten times as fast."""
    buffers = (chunk.buffers()[2] for chunk in to_chunked_array(cells).chunks)
    return any(character.encode() in buffer.to_pybytes() for buffer in buffers if buffer)


def cast_canonical(
    column: pd.Series, data_type: pa.DataType, options: ReadOptions, decimal: str | None = "."
) -> pd.Series:
    """Cast a column whose cells are all missing or in Arrow's syntax. Raise ArrowInvalid otherwise."""
    markers = get_missing_markers(options)

    def cast_directly(cells: pa.Array) -> pa.Array:
        return _normalize_decimal_mark(cells, decimal).cast(data_type)

    def cast_with_nulls(cells: pa.Array) -> pa.Array:
        return cast_directly(pc.if_else(_is_missing(cells, markers), None, cells))

    def cast_chunk(cells: pa.Array) -> pa.Array:
        # A direct cast would parse a marker such as -999 as a number.
        for convert in [cast_with_nulls] if options.missing else [cast_directly, cast_with_nulls]:
            with suppress(pa.ArrowInvalid):
                convert(pa.concat_arrays([cells[:PROBE_CELL_COUNT]]))
                return convert(cells)
        return cast_with_nulls(pc.utf8_trim_whitespace(cells))

    return _convert_chunks(column, cast_chunk, data_type)


def cast_cells(cells: pd.Series, data_type: pa.DataType, decimal: str | None) -> pd.Series:
    """Cast with Arrow, which rounds correctly, unlike pandas.to_numeric."""
    return _convert_chunks(
        cells, lambda chunk: _normalize_decimal_mark(chunk, decimal).cast(data_type), data_type
    )


def _convert_chunks(
    cells: pd.Series, convert: Callable[[pa.Array], pa.Array], data_type: pa.DataType
) -> pd.Series:
    values = pa.chunked_array(map_in_threads(convert, to_chunked_array(cells).chunks), data_type).to_pandas()
    return pd.Series(values.array, cells.index, name=cells.name, copy=False)


def _normalize_decimal_mark(cells: pa.Array, decimal: str | None) -> pa.Array:
    """Replace decimal commas with points, in one vectorized pass over the data buffer."""
    validity, offsets, data = cells.buffers()
    if decimal != "," or not data:
        return cells
    codes = np.frombuffer(data, np.uint8)
    replaced = pa.py_buffer(codes + (codes == ord(",")) * np.uint8(ord(".") - ord(",")))
    return pa.Array.from_buffers(cells.type, len(cells), [validity, offsets, replaced], offset=cells.offset)


def describe_first_cell(cells: pd.Series) -> str:
    """Format the content and location of the first of `cells` for an error message."""
    cell = repr(str(cells.iloc[0])[:60])
    if cells.name is None:
        return cell
    return f"{cell} at {cells.index.name} {cells.index[0]}, column {cells.name!r},"


def suggest_cell_fix(cells: pd.Series) -> str:
    if cells.name is None:
        return "Give a finite number such as 1.5, or a date such as 2030-01-31."
    return f"Correct it, or drop such rows with --missing={str(cells.iloc[0])[:60]!r} --drop-missing."
