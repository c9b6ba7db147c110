"""Sphinx settings. The tutorial and how-tos run as they are built; the course notebooks keep their outputs."""

import os
import re
import sys
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert

sys.path.insert(0, str(Path(__file__).parent))

project = "truecurve"
extensions = ["myst_nb", "sphinx.ext.autodoc", "api_fields"]
html_theme = "furo"
html_title = "truecurve"
html_static_path, html_css_files = ["static"], ["site.css"]
html_math_renderer = "mathml"
html_sourcelink_suffix = ""  # so that a notebook's source keeps its .ipynb
exclude_patterns = ["**/.ipynb_checkpoints"]

myst_enable_extensions = ["dollarmath"]
myst_update_mathjax = False
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_excludepatterns = ["*.ipynb"]
nb_execution_raise_on_error = True
nb_execution_timeout = 600
os.environ["PYTHONSTARTUP"] = str(Path(__file__).with_name("startup.py"))  # read by the kernel

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"


def convert_formula(node, display="inline"):
    """Browsers ignore MathML's mathvariant. With braces, these letters become Unicode characters instead."""
    return convert(re.sub(r"(\\math(?:cal|bb)) +(\w)", r"\1{\2}", node.astext()), display=display)


def add_download_link(app, page_name, template, context, doctree):
    if (source := context.get("sourcename", "")).endswith(".ipynb"):
        link = f'<p><a download href="../_sources/{source}">Download this notebook</a></p>'
        context["body"] = context["body"].replace("</h1>", f"</h1>{link}", 1)


def write_inline(writer, node):
    writer.body.append(convert_formula(node))
    raise nodes.SkipNode


def write_block(writer, node):
    writer.body.append(f'<div class="formula">{convert_formula(node, "block")}</div>')
    raise nodes.SkipNode


def setup(app):
    """Formulas become MathML, which a browser draws with no script and no network."""
    app.add_html_math_renderer("mathml", (write_inline, None), (write_block, None))
    app.connect("html-page-context", add_download_link)
