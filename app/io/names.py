"""Column names: matching them, distinguishing them from values, and escaping them for spreadsheets."""

import re
import unicodedata
from collections.abc import Sequence

DEFAULT_MISSING_MARKERS = ("na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none")
# Matches a number, a date or a spreadsheet error code in any language, whether or not it parses.
VALUE_PATTERN = re.compile(
    r"[-+−]?(?:[.,]?\d[-+\d.,:/ eEdDTZ]*|(?i:inf|\d[-\d./ ]*:[\d:.]+ ?[ap]m|\d+ days?,? \+?[\d:.]+))|#[^\sa-z]+"
)
UNIT_SYMBOL = "(?:[A-Z]{0,2}[$¢-¥₠-₿]|[%‰])"  # A currency such as €, $ or R$, percent or per mille.
NUMBER_WITH_SYMBOL_PATTERN = re.compile(
    rf"[-+−]?({UNIT_SYMBOL})\s?[-+−]?[.,]?\d.*|[-+−]?[.,]?\d[^a-z]*?\s?({UNIT_SYMBOL})"
)
MONTH_NAME_PATTERN = re.compile(
    r"(?i)(?:\w+[-,. /]+){0,2}(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*[-,. /]+\d"
)
# The digits of m2, cm-1, s^-2, 1/s and 10^3.
UNIT_DIGITS_PATTERN = re.compile(r"(?<=[^\W\d])[*^]*[-−]?\d\b|\b1/(?=[^\W\d])|10\^-?\d+")
# A spreadsheet converts these to formulas, numbers or dates, unless they have a leading apostrophe.
SPREADSHEET_ESCAPE_PATTERN = re.compile(r"[\t\r]|\s*(?:[-=+@']|\.?\d|(?i:true|false)$)")


def is_value_like(cell: str) -> bool:
    return bool(VALUE_PATTERN.fullmatch(cell.strip())) or cell.strip().lower() in DEFAULT_MISSING_MARKERS


def get_unit_symbol(cell: str) -> str:
    """Return the currency or percent symbol of a number, or an empty string."""
    match = NUMBER_WITH_SYMBOL_PATTERN.fullmatch(cell.strip())
    return (match[1] or match[2]) if match else ""


def is_possible_value(cell: str) -> bool:
    """Like `is_value_like`, but also true for cells that could be headings, such as 95% or May 2024."""
    return is_value_like(cell) or bool(get_unit_symbol(cell) or MONTH_NAME_PATTERN.match(cell.strip()))


def has_number(cell: str) -> bool:
    """Whether the cell contains a number that is not part of a unit."""
    return bool(VALUE_PATTERN.fullmatch(cell.strip()) or re.search(r"\d", UNIT_DIGITS_PATTERN.sub("", cell)))


def escape_spreadsheet_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and SPREADSHEET_ESCAPE_PATTERN.match(cell) else cell


def unescape_spreadsheet_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and SPREADSHEET_ESCAPE_PATTERN.match(cell[1:]) else cell


def is_position(text: str) -> bool:
    return text.isdecimal() and int(text) > 0


def find_matching_columns(names: Sequence[str], requested_name: str) -> list[int]:
    """Return the indices of exact matches or, if there are none, of matches that ignore case and spacing."""
    exact_matches = [index for index, name in enumerate(names) if name == requested_name]
    return exact_matches or [
        index for index, name in enumerate(names) if normalize_name(name) == normalize_name(requested_name)
    ]


def normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().lstrip("#").split())


def find_column(names: Sequence[str], requested_name: str) -> int:
    """Return the index of the unique column with this name or, if none matches, at this 1-based position."""
    matches = find_matching_columns(names, requested_name)
    if len(matches) > 1:
        positions = " and ".join(str(index + 1) for index in matches)
        raise ValueError(
            f"columns {positions} are each named {requested_name!r}. Rename one, or give its position."
        )
    if matches:
        return matches[0]
    if is_position(requested_name) and int(requested_name) <= len(names):
        return int(requested_name) - 1
    raise ValueError(
        f"there is no column {requested_name!r}. The columns are {', '.join(map(repr, names))}. "
        f"Give one of these, or a position from 1 to {len(names)}."
    )
