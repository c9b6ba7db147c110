"""Reading of delimited text. Every non-blank line becomes a row, a skipped line or an error."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from truecurve.io.body import TableBody
from truecurve.io.header import find_layout
from truecurve.io.layout import parse_layout
from truecurve.io.options import EDGE_LINES, ReadOptions
from truecurve.io.request import ColumnRequest
from truecurve.io.splitting import join_rows, split_rows
from truecurve.io.table import SkippedLine, Table

BLOCK_CHARACTERS = 2**20  # Amortizes the overhead of an Arrow call, and fits in the CPU cache.
MAX_TRANSPOSED_CELLS = 20_000_000
HEAD_LINES = 2 * EDGE_LINES  # Includes data rows below a header as late as line EDGE_LINES.


def read_text_cells(stream: IO[str], request: ColumnRequest, options: ReadOptions) -> tuple[Table, str]:
    """Return the requested columns as text, indexed by line number, and the file's separator."""
    if options.transpose:
        stream, options = _transpose(stream, options)
    head = "".join(islice(stream, options.skip_lines, options.skip_lines + HEAD_LINES)).removeprefix("\ufeff")
    block = _read_block(stream)
    is_short = len(block) < BLOCK_CHARACTERS and block.count("\n") < HEAD_LINES
    lines = _split_at_newlines(_strip_footer(head + block, options) if is_short else head)
    layout, start_line = find_layout(lines, request, options), options.skip_lines + 1
    skipped_lines = [
        SkippedLine(line_number, "banner", text.strip())
        for line_number, text in enumerate(lines[: layout.line_number - start_line], start_line)
        if text.strip(layout.separator + " \t\n")
    ]
    body = TableBody.from_lines(
        layout, lines[layout.body_line_number - start_line :], request, options, skipped_lines
    )
    segments: list[str | list[pa.ChunkedArray]] = ["".join(lines[body.first_line_number - start_line :])]
    if not is_short:
        from truecurve.io.blocks import split_blocks

        tail: list[str] = []
        segments += split_blocks(_iter_middle_blocks(block, stream, options, tail), body)
        segments += tail
    remarks = ("Read column 1, which has no heading, as row names.",) if layout.has_row_name_column else ()
    columns = _assemble_columns(segments, body, skipped_lines)
    return Table(columns, skipped_lines=tuple(sorted(skipped_lines)), remarks=remarks), layout.separator


def _transpose(stream: IO[str], options: ReadOptions) -> tuple[IO[str], ReadOptions]:
    """Return the text with its rows as columns, and the options that read it. The longest line sets the separator."""
    text = "".join(islice(stream, options.skip_lines, None)).removeprefix("\ufeff")
    lines = _split_at_newlines(_strip_footer(text, options))
    separator = parse_layout(1, max(lines, key=len), options).separator
    rows = [
        cells for _, cells, _ in split_rows(lines, options.skip_lines + 1, separator, options.quotes) if cells
    ]
    if len(rows) * max(map(len, rows), default=0) > MAX_TRANSPOSED_CELLS:
        raise ValueError(
            f"--transpose takes at most {MAX_TRANSPOSED_CELLS:,} cells. Save the series as columns."
        )
    separator = separator.replace(" ", "\t")
    options = replace(options, separator=separator, quotes=True, skip_lines=0, skip_footer=0)
    return join_rows(zip_longest(*rows, fillvalue=""), separator), options


def _read_block(stream: IO[str]) -> str:
    return stream.read(BLOCK_CHARACTERS) + stream.readline()


def _iter_middle_blocks(block: str, stream: IO[str], options: ReadOptions, tail: list[str]) -> Iterator[str]:
    """Yield blocks of complete lines. Append the file's last lines, which may contain a footer, to `tail`."""
    while len(next_block := _read_block(stream)) >= BLOCK_CHARACTERS:
        yield block
        block = next_block
    middle, *last_lines = _strip_footer(block + next_block, options).rsplit("\n", EDGE_LINES + 1)
    yield middle + "\n"
    tail.append("\n".join(last_lines))


def _strip_footer(text: str, options: ReadOptions) -> str:
    content, *footer = text.removesuffix("\n").rsplit("\n", options.skip_footer)
    return content + "\n" if len(footer) == options.skip_footer else "\n"


def _split_at_newlines(text: str) -> list[str]:
    return io.StringIO(text).readlines()


def _assemble_columns(
    segments: Sequence[str | list[pa.ChunkedArray]], body: TableBody, skipped_lines: list[SkippedLine]
) -> tuple[pd.Series, ...]:
    """Concatenate `segments`, each either Arrow columns or text to be split. The last is always text."""
    line_number_runs: list[Sequence[int]] = []
    line_number, segment_columns, pending_lines = body.first_line_number, [], []
    for position, (segment, next_segment) in enumerate(zip_longest(segments, segments[1:]), 1):
        if isinstance(segment, list):
            line_number_runs.append(range(line_number, line_number + len(segment[0])))
            segment_columns.append(segment)
            line_number += len(segment[0])
            continue
        pending_lines += _split_at_newlines(segment)
        if not isinstance(next_segment, str):  # A quoted cell may continue in the next text segment.
            end = body.find_next_table(pending_lines, line_number)
            row_line_numbers, cells = body.read_rows(
                pending_lines[:end],
                line_number,
                skipped_lines,
                is_last=next_segment is None or end is not None,
            )
            line_number_runs.append(row_line_numbers)
            segment_columns.append([pa.chunked_array([column], pa.large_string()) for column in cells])
            if end is not None:
                later_text = "".join(text for text in segments[position:] if isinstance(text, str))
                body.check_unique([*pending_lines[end:], *_split_at_newlines(later_text)], line_number + end)
                skipped_lines.append(SkippedLine(line_number + end, "table", pending_lines[end].strip()))
                break
            line_number, pending_lines = line_number + len(pending_lines), []
    index = _build_line_index([run for run in line_number_runs if run])
    columns = (
        pa.chunked_array(list(chain(*(part.chunks for part in column))))
        for column in zip(*segment_columns, strict=True)
    )
    return tuple(
        pd.Series(
            pd.arrays.ArrowStringArray(column), index, name=body.layout.column_names[column_index], copy=False
        )
        for column_index, column in zip(body.column_indices, columns, strict=True)
    )


def _build_line_index(runs: list[Sequence[int]]) -> pd.Index:
    """Return the rows' line numbers, as a RangeIndex if they are consecutive."""
    if runs and runs[-1][-1] - runs[0][0] + 1 == sum(map(len, runs)):
        return pd.RangeIndex(runs[0][0], runs[-1][-1] + 1, name="line")
    arrays = [np.arange(run.start, run.stop) if isinstance(run, range) else run for run in runs]
    index: pd.Index = pd.Index(np.concatenate([np.empty(0, np.int64), *arrays]), name="line", copy=False)
    return index
