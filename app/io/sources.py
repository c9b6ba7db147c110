"""File format detection by suffix, decompression and decoding."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from truecurve.io.options import ReadOptions
from truecurve.io.request import ColumnRequest
from truecurve.io.table import Table
from truecurve.io.text import read_text_cells

PARQUET_SUFFIXES = {".parquet", ".parq", ".pq"}
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def read_cells(file: Path, request: ColumnRequest, options: ReadOptions) -> tuple[Table, str | None]:
    """Return the requested columns, unparsed, and the file's separator if it has one."""
    suffix = file.suffix.lower()
    if file.is_dir():
        raise ValueError("this is a directory. Pass the path of a data file.")
    if suffix in WORKBOOK_SUFFIXES and _has_workbook_signature(file):
        from truecurve.io.workbook import read_sheet_cells

        return read_sheet_cells(file, request, options), "\t"
    if options.sheet is not None:
        raise ValueError("--sheet is for a workbook, such as an .xlsx file, which this is not.")
    if suffix in PARQUET_SUFFIXES:
        if options.transpose:
            raise ValueError("--transpose is for text and workbooks. A Parquet file has named columns.")
        from truecurve.io.parquet import read_parquet_cells

        return Table(tuple(read_parquet_cells(file, request))), None
    return _read_text(file, request, options)


def _has_workbook_signature(file: Path) -> bool:
    """Whether the file has a ZIP or OLE2 signature. Many instruments write plain text with an .xls suffix."""
    with file.open("rb") as stream:
        return stream.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def _open_only_member(file: Path) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
        if len(names) != 1:
            raise ValueError(
                f"this archive holds {len(names)} files, not one. Extract it, and pass the file to read."
            )
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # Encrypted, or an unsupported compression method.
            raise zipfile.BadZipFile(error) from error


DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_only_member,
}


def _read_text(file: Path, request: ColumnRequest, options: ReadOptions) -> tuple[Table, str]:
    open_compressed = DECOMPRESSORS.get(file.suffix.lower())
    try:
        with (
            open_compressed(file) if open_compressed else file.open("rb") as binary_stream,
            _open_text_stream(binary_stream, options) as stream,
        ):
            return read_text_cells(stream, request, options)
    except UnicodeError as error:
        raise ValueError(
            f"this is not {options.encoding} text. Pass its encoding, such as --encoding cp1252 (Windows) or "
            "--encoding utf-16 (Excel's Unicode text). A workbook or an archive needs its usual suffix, "
            "such as .xlsx or .gz."
        ) from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if getattr(error, "errno", None):  # An operating system error, not invalid content.
            raise
        raise ValueError(
            f"this cannot be decompressed as {file.suffix} ({error}). Download it again, or correct its suffix."
        ) from error


def _open_text_stream(binary_stream: IO[bytes], options: ReadOptions) -> IO[str]:
    try:
        return io.TextIOWrapper(binary_stream, options.encoding)
    except LookupError as error:
        raise ValueError(f"--encoding {options.encoding} is unknown. Try utf-8, cp1252 or utf-16.") from error
