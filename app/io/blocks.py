"""Fast path for the middle of a long file: Arrow parses it in blocks.

A block is accepted only if every line is exactly one complete row, so that no other parsing rule applies.
Any other block is returned as text.
"""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from truecurve.io.body import TableBody


def split_blocks(blocks: Iterable[str], body: TableBody) -> list[list[pa.ChunkedArray] | str]:
    """Return the requested columns of each block, or its text if the fast path rejects it."""
    futures, max_pending = [], 2 * pa.cpu_count()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for block in blocks:
            futures.append(pool.submit(lambda text: _parse_block(text, body) or text, block))
            wait(futures[-max_pending - 1 : -max_pending])  # Bounds memory, and keeps blocks in the cache.
    return [future.result() for future in futures]


def _parse_block(block: str, body: TableBody) -> list[pa.ChunkedArray] | None:
    data, separator = block.encode(), body.layout.separator
    if separator == " ":
        data = b"\n".join(map(b" ".join, map(bytes.split, data.split(b"\n"))))
    is_quoted = body.layout.quotes is not False and '"' in block
    if ("#" in block and re.search(r"\n\s*#", "\n" + block)) or (
        is_quoted and not _has_standard_quoting(data, separator)
    ):
        return None
    names = [str(index) for index in range(body.column_count)]
    requested_names, extra_names = (
        [names[index] for index in body.column_indices],
        names[len(body.layout.cells) :],
    )
    column_types = dict.fromkeys(requested_names + extra_names, pa.large_string())
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char='"' if is_quoted else False, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=column_types, include_columns=list(column_types)
            ),
        )
    except ValueError:
        return None
    if is_quoted and table.num_rows != np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")):
        return None
    is_first_blank = _is_blank(table[requested_names[0]])
    has_blank_row = (
        is_first_blank.any() and np.all([_is_blank(table[name]) for name in requested_names], axis=0).any()
    )
    if has_blank_row or not all(_is_blank(table[name]).all() for name in extra_names):
        return None
    return [table[name] for name in requested_names]


def _has_standard_quoting(data: bytes, separator: str) -> bool:
    """Whether every quote opens a cell, closes a cell, or is escaped by doubling."""
    codes = np.frombuffer(data, np.uint8)
    indices = np.flatnonzero(codes == ord('"'))
    # Index -1 wraps to the last byte, which is a newline.
    adjacent = np.concatenate([codes.take(indices[::2] - 1), codes.take(indices[1::2] + 1)])
    return len(indices) % 2 == 0 and not adjacent.tobytes().translate(None, f'{separator}\n"'.encode())


def _is_blank(cells: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)))
