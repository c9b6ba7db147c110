"""Completes each API entry with the fields in api_fields.toml, and links the public names in its text.

A parameter or a return value with no description is a warning, which fails the build.
"""

import inspect
import re
import tomllib
from annotationlib import Format
from pathlib import Path

from sphinx.util.logging import getLogger

import truecurve

FIELDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
LINKED_NAMES = "|".join(name for name in truecurve.__all__ if name != "testing")
# The constructor of a result is internal: api.md lists it with empty parentheses.
RESULT_NAMES = re.findall(
    r"autoclass:: (?:truecurve\.)?([\w.]+)\(\)", Path(__file__).with_name("api.md").read_text("utf-8")
)


def list_missing_fields(kind, name, value, text):
    """Yield (field, description or None)."""
    own = FIELDS["entries"].get(name, {})
    for parameter in inspect.signature(value, annotation_format=Format.STRING).parameters:
        is_private = parameter.startswith("_") and parameter not in own
        if parameter != "self" and not is_private and f":param {parameter}:" not in text:
            yield f"param {parameter}", own.get(parameter) or FIELDS["parameters"].get(parameter)
    if kind != "class" and ":returns:" not in text:
        yield "returns", own.get("returns") or FIELDS["returns"].get(name.rpartition(".")[2])


def complete_docstring(app, kind, qualified_name, value, options, lines):
    name = qualified_name.removeprefix("truecurve.")
    if kind in ("function", "method", "class") and name not in RESULT_NAMES and not name.endswith("Warning"):
        text = "\n".join(lines).rstrip()
        fields = list(list_missing_fields(kind, name, value, text))
        for field in (field for field, description in fields if description is None):
            getLogger(__name__).warning(f"{name} has no description of its {field}")
        separator = [] if re.search(r"^:\w+", text, re.MULTILINE) else [""]
        lines[:] = [
            *text.splitlines(),
            *separator,
            *(f":{field}: {description}" for field, description in fields),
            "",
        ]
    pattern = rf"(?<![`:])`(({LINKED_NAMES})(?:\([^`<]*\))?)`"
    lines[:] = [re.sub(pattern, r":py:obj:`\1 <truecurve.\2>`", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", complete_docstring)
