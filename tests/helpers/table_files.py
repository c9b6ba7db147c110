"""Writes data files and reads them with `read_table`."""

import openpyxl

from truecurve.io import ReadOptions, read_table

NAMES, POSITIONS = ("x", "y"), ("1", "2")


def read_content(directory, content, columns=NAMES, **options):
    """Write `content` (text or bytes) to a file in `directory`, and return its table."""
    file = directory / "data.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(file, columns, ReadOptions(**options))


def get_values(table):
    return [column.tolist() for column in table.columns]


def read_values(file, columns=NAMES, **options):
    return get_values(read_table(file, columns, ReadOptions(**options)))


def write_workbook(directory, **sheets):
    """Write a workbook with one sheet for each keyword, whose value is a list of rows, and return its path."""
    workbook = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(directory / "book.xlsx")
    return directory / "book.xlsx"
