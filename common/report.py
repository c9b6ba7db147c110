"""Display of results as terminal text or notebook HTML, and warnings."""

import html
import os
import re
import sys
import textwrap
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from truecurve.common.threads import GLOBAL_STATE_LOCK

if TYPE_CHECKING:
    import pandas as pd

_LINE_WIDTH = 100


class ModelWarning(UserWarning):
    """The data contradict the model, or leave part of it undetermined."""


class SamplingWarning(UserWarning):
    """The sampler's diagnostics indicate that its draws are unreliable."""


@dataclass(frozen=True, eq=False)
class Report:
    """A title, followed by lines of text, an optional table and notes."""

    title: str
    lines: tuple[str, ...] = ()
    table: "pd.DataFrame | None" = None
    notes: tuple[str, ...] = ()

    def to_text(self) -> str:
        table = (
            []
            if self.table is None
            else [self.table.to_string(index=False, float_format=_format_number, na_rep="")]
        )
        parts = [self.title, *map(_wrap_line, self.lines), *table, *map(_wrap_line, self.notes)]
        return escape_control_characters("\n".join(parts))

    def to_html(self) -> str:
        table = (
            ""
            if self.table is None
            else self.table.to_html(index=False, float_format=_format_number, na_rep="")
        )
        header = "<br>".join([f"<b>{html.escape(self.title)}</b>", *map(html.escape, self.lines)])
        notes = "<br>".join(map(html.escape, self.notes))
        # The classes stop a notebook from typesetting a column name with dollar signs in it.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{header}</p>{table}<p>{notes}</p></div>'


class Printable(ABC):
    @abstractmethod
    def build_report(self) -> Report: ...

    def __repr__(self) -> str:
        return self.build_report().to_text()

    def _repr_html_(self) -> str:
        return self.build_report().to_html()


def build_data_frame(columns: Sequence[tuple[str, Any]]) -> "pd.DataFrame":
    """Build a DataFrame from (name, values) pairs. Names may repeat, since a user's can equal a built-in one."""
    import pandas as pd

    table = pd.DataFrame({index: values for index, (_, values) in enumerate(columns)})
    return table.set_axis([name for name, _ in columns], axis="columns")


def format_paragraphs(lines: Sequence[str]) -> str:
    return escape_control_characters("\n".join(map(_wrap_line, lines)))


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that a column name cannot inject terminal escape sequences."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def emit_warning(message: str, category: type[Warning]) -> None:
    """Emit a warning attributed to the first stack frame outside truecurve."""
    package_directories = {
        os.path.dirname(module.__file__) + os.sep
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] == "truecurve" and module.__file__
    }
    with GLOBAL_STATE_LOCK:  # Numba, compiling in another thread, would catch the warning
        warnings.warn(message, category, skip_file_prefixes=tuple(package_directories), stacklevel=2)


def _format_number(value: float) -> str:
    return f"{value:.6g}"


def _wrap_line(line: str) -> str:
    return textwrap.fill(line, _LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
