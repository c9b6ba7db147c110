"""Reading of Parquet columns."""

from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from truecurve.io.request import ColumnRequest

NANOSECOND_YEAR_RANGE = (1678, 2261)


def read_parquet_cells(file: Path, request: ColumnRequest) -> list[pd.Series]:
    """Read the requested columns as floats, dates or text, indexed by 1-based row number."""
    # Registers the pandas.period extension type. Otherwise Arrow reads periods as integer ordinals.
    pa.array(pd.PeriodIndex([], freq="D"))
    try:
        with file.open("rb") as stream:
            parquet_file = pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")
            ranges = _list_range_indexes(parquet_file)
            schema_names = [*parquet_file.schema_arrow.names, *ranges]
            selected_names = [schema_names[index] for index in request.find_indices(schema_names)]
            for name in selected_names:
                if schema_names.count(name) > 1:
                    raise ValueError(f"several columns are named {name!r}. Rename one.")
            columns = {
                name: pd.Series(ranges[name], dtype=float)
                if name in ranges
                else _read_column(stream, parquet_file, name)
                for name in dict.fromkeys(selected_names)
            }
        row_index = pd.RangeIndex(1, len(columns[selected_names[0]]) + 1, name="row")
        return [columns[name].set_axis(row_index).rename(name) for name in selected_names]
    except pa.ArrowException as error:
        raise ValueError(
            f"this cannot be read as Parquet columns of numbers or dates ({error}). "
            "Export it again or, if it is text, end its name in .csv."
        ) from error


def _list_range_indexes(parquet_file: pq.ParquetFile) -> dict[str, range]:
    """A pandas RangeIndex is stored in the metadata, and not as a column. It counts if it is named and current."""
    schema = parquet_file.schema_arrow
    ranges = {
        index["name"]: range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict) and index["name"] and index["name"] not in schema.names
    }
    return {name: values for name, values in ranges.items() if len(values) == parquet_file.metadata.num_rows}


def _read_column(stream: BinaryIO, parquet_file: pq.ParquetFile, name: str) -> pd.Series:
    """Read one column. INT96 timestamps keep nanosecond precision only if that does not overflow."""
    series = _convert_to_series(parquet_file.read(columns=[name])[name])
    is_int96 = any(column.path == name and column.physical_type == "INT96" for column in parquet_file.schema)
    if is_int96 and series.dt.year.dropna().between(*NANOSECOND_YEAR_RANGE).all():
        return _convert_to_series(pq.ParquetFile(stream).read(columns=[name])[name])
    return series


def _convert_to_series(column: pa.ChunkedArray) -> pd.Series:
    series: pd.Series
    if pa.types.is_float32(column.type):
        series = column.to_pandas()
    elif pa.types.is_decimal(column.type):  # Arrow rounds correctly from a string, but not from a decimal.
        series = column.cast(pa.string()).cast(pa.float64()).to_pandas()
    elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        series = column.cast(pa.float64(), safe=False).to_pandas()
    elif (
        pa.types.is_timestamp(column.type)
        or pa.types.is_date(column.type)
        or pa.types.is_duration(column.type)
    ):
        series = column.to_pandas(date_as_object=False)
    elif getattr(column.type, "extension_name", None) == "pandas.period":
        series = column.to_pandas().dt.to_timestamp()
    else:
        series = column.cast(pa.string()).to_pandas().astype("string[pyarrow]").fillna("")
    return series
