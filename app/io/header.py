"""Detection of the line on which a table starts, and of whether that line is a header."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from truecurve.io.layout import (
    MAX_HEADER_LINES,
    NumberedLine,
    TableLayout,
    get_trimmed_length,
    iter_nonblank_lines,
    parse_layout,
)
from truecurve.io.names import (
    find_matching_columns,
    get_unit_symbol,
    has_number,
    is_position,
    is_possible_value,
    is_value_like,
    normalize_name,
)
from truecurve.io.options import ReadOptions
from truecurve.io.request import ColumnRequest
from truecurve.io.splitting import SplitRow, is_comment, split_rows


def find_layout(lines: Sequence[str], request: ColumnRequest, options: ReadOptions) -> TableLayout:
    """Find the table's layout in `lines`, the first lines of the file after `options.skip_lines`."""
    leading_lines = list(iter_nonblank_lines(lines, options))
    if not leading_lines:
        raise ValueError("there are no rows to read. Check the path, and that the file was saved.")
    if "\0" in leading_lines[0][1]:
        raise ValueError("this is not plain text. Save it as CSV, or try --encoding utf-16-le.")
    names = [name for name in request.names if not is_position(name)]
    if names and options.header is not False:
        layout = _find_header_by_names(names, leading_lines, lines, options, request.label)
    else:
        layout = _find_table_by_positions(request.value_names, leading_lines, options)
    row = _find_first_data_row(layout, lines, options)
    if row and layout.has_row_names(row):
        return replace(layout, cells=["", *layout.cells], has_row_name_column=True)
    return _drop_setting_columns(layout, lines[layout.body_line_number - options.skip_lines - 1 :])


def _drop_setting_columns(layout: TableLayout, body_lines: Sequence[str]) -> TableLayout:
    """Drop the last headings if they have a value only in the units row, as in an oscilloscope's export."""
    if len(body_lines) < 2:
        return layout
    units, row = map(layout.split_line, body_lines[:2])
    length = get_trimmed_length(row)
    is_short = layout.is_header and 0 < length <= len(row) < get_trimmed_length(
        layout.cells
    ) == get_trimmed_length(units)
    if is_short and not any(map(has_number, units[:length])) and all(map(is_value_like, units[length:][:1])):
        return replace(layout, cells=layout.cells[:length], units_length=length)
    return layout


def _drop_earlier_tables(
    header: TableLayout, leading_lines: Sequence[NumberedLine]
) -> Sequence[NumberedLine]:
    """Drop the lines above the last blank line before `header`, if they have a header of their own."""
    numbers, texts = zip(*leading_lines, strict=True)
    gaps = [i for i in range(1, len(numbers)) if numbers[i - 1] + 1 < numbers[i] <= header.line_number]
    end = max(gaps, default=0)
    has_table = any(header.starts_table(texts[index:end]) for index in range(end))
    return leading_lines[end:] if has_table else leading_lines


def _find_header_by_names(
    names: Sequence[str],
    leading_lines: Sequence[NumberedLine],
    lines: Sequence[str],
    options: ReadOptions,
    label: str | None,
) -> TableLayout:
    """Return the line that matches the most `names`. Ties go to the line just above the first data row."""
    name_pattern = re.compile("|".join(re.escape(normalize_name(name).split('"')[0]) for name in names))
    # This filter avoids splitting every line.
    matching_lines = [line for line in leading_lines if name_pattern.search(normalize_name(line[1]))]
    for candidates in (matching_lines, leading_lines):
        uncommented = ((line_number, text.lstrip(" ").removeprefix("#")) for line_number, text in candidates)
        layouts = [parse_layout(line_number, text, options) for line_number, text in uncommented]
        match_counts = [layout.count_matching_names(names) for layout in layouts]
        if max_count := max(match_counts, default=0):
            break
    best_layouts = [layout for layout, count in zip(layouts, match_counts, strict=True) if count == max_count]
    layouts_with_data = [
        (row[0], layout) for layout in best_layouts if (row := _find_first_data_row(layout, lines, options))
    ]
    if layouts_with_data:
        _, header = min(layouts_with_data, key=lambda pair: (pair[0], -pair[1].line_number))
    else:
        header = best_layouts[-1] if max_count else best_layouts[0]
    if not max_count and all(map(is_value_like, header.cells)):
        raise ValueError(
            f"there is no column {names[0]!r}, and no header above the values on line {header.line_number}. "
            f"Give the columns by position, from 1 to {len(header.cells)}."
        )
    if max_count == len(names):
        indices = [find_matching_columns(header.column_names, name)[0] for name in names if name != label]
        _check_no_data_above(header, indices or [0], _drop_earlier_tables(header, leading_lines))
    return header


def _find_first_data_row(header: TableLayout, lines: Sequence[str], options: ReadOptions) -> SplitRow | None:
    """Return the first row that contains a value, or None if it is incompatible with `header`."""
    body_lines = lines[header.body_line_number - options.skip_lines - 1 :]
    rows = (
        row
        for row in split_rows(body_lines, header.body_line_number, header.separator, header.quotes)
        if row[1]
    )
    with suppress(ValueError):
        for row in islice(rows, MAX_HEADER_LINES):
            if not header.is_compatible(row):
                return None
            if any(map(is_possible_value, row[1])):
                return row
    return None


def _has_values_at(cells: Sequence[str], column_indices: Sequence[int]) -> bool:
    return all(index < len(cells) and is_possible_value(cells[index]) for index in column_indices)


def _check_no_data_above(
    layout: TableLayout, column_indices: Sequence[int], leading_lines: Sequence[NumberedLine]
) -> None:
    for line_number, text in leading_lines:
        if line_number >= layout.line_number:
            return
        cells = layout.split_line(text)
        is_data = len(cells) == len(layout.cells) and _has_values_at(cells, column_indices)
        if (is_data or (not layout.is_header and is_value_like(cells[0]))) and not is_comment(text, cells):
            raise ValueError(
                f"line {line_number} looks like data, but is above the "
                f"{'header' if layout.is_header else 'table'} on line {layout.line_number}. "
                f"Move it, or skip the preceding lines with --skip-lines {layout.line_number - 1}."
            )


def _find_table_by_positions(
    column_names: Sequence[str], leading_lines: Sequence[NumberedLine], options: ReadOptions
) -> TableLayout:
    """Locate the table, without column names, from the first row that has a value in every requested column."""
    column_indices = [int(name) - 1 for name in column_names if is_position(name)]
    layouts: list[TableLayout] = []
    for layout in _iter_uncommented_layouts(leading_lines, column_indices, options):
        layouts.append(layout)
        if _has_values_at(layout.cells, column_indices):
            first_layout = _find_table_start(layouts, options)
            break
    else:
        if not layouts:
            raise ValueError("the first lines are all comments. Skip them with --skip-lines.")
        first_layout = layouts[0]
    if (
        first_layout.separator == ","
        and not options.separator
        and re.search(r"\d,\d+ +[-+]?\d+,\d", first_layout.text)
    ):
        raise ValueError(
            f"the commas on line {first_layout.line_number} could be separators or decimal marks. "
            "Pass --separator ',' or --separator space."
        )
    next_line = next(
        (text for line_number, text in leading_lines if line_number > first_layout.line_number), "\n"
    )
    has_values = _is_data_row(first_layout.cells, first_layout.split_line(next_line), options)
    if (
        options.header is None
        and has_values
        and first_layout.count_matching_names(column_names) == len(column_names)
    ):
        raise ValueError(
            f"line {first_layout.line_number} could be a row of values, or a header with the names "
            f"{', '.join(column_names)}. Pass --no-header or --header."
        )
    first_layout = replace(
        first_layout, is_header=not has_values if options.header is None else options.header
    )
    _check_no_data_above(first_layout, column_indices, leading_lines)
    return first_layout


def _iter_uncommented_layouts(
    leading_lines: Sequence[NumberedLine], column_indices: Sequence[int], options: ReadOptions
) -> Iterator[TableLayout]:
    """Split each non-comment line at its own separator, or at the preceding header's if that gives a data row."""
    header = None
    for line_number, text in leading_lines:
        layout = parse_layout(line_number, text, options)
        cells = header.split_line(text) if header else []
        if (
            header
            and header.is_compatible((line_number, cells, text))
            and _has_values_at(cells, column_indices)
        ):
            layout = replace(header, line_number=line_number, text=text, cells=cells)
        if not is_comment(text, layout.cells):
            header = None if any(map(is_value_like, layout.cells)) else layout
            yield layout


def _is_data_row(cells: Sequence[str], next_cells: Sequence[str], options: ReadOptions) -> bool:
    """Whether `cells` are values. A cell such as 95% counts only if the cell below it has a unit symbol too."""
    has_symbols = any(
        get_unit_symbol(cell) and get_unit_symbol(next_cell)
        for cell, next_cell in zip(cells, next_cells, strict=False)
    )
    return has_symbols or any(is_value_like(cell) or cell.strip() in options.missing for cell in cells)


def _find_table_start(layouts: Sequence[TableLayout], options: ReadOptions) -> TableLayout:
    """Search upwards from the last of `layouts`, through rows of the same shape and then their header lines."""
    data_row = start = layouts[-1]
    is_in_header = False
    for candidate in reversed(layouts[:-1]):
        is_heading = not _is_data_row(candidate.cells, data_row.cells, options)
        is_compatible = candidate.is_compatible((data_row.line_number, data_row.cells, data_row.text))
        if is_in_header:
            is_wide_enough = get_trimmed_length(candidate.cells) >= get_trimmed_length(start.cells)
            is_compatible = is_compatible and is_wide_enough and not any(map(has_number, candidate.cells))
        elif is_heading and candidate.separator == ",":
            is_compatible = True  # Extra cells from decimal commas must raise an error, not start a table.
        if not is_compatible or candidate.separator != data_row.separator:
            break
        start, is_in_header = candidate, is_in_header or is_heading
    return start
