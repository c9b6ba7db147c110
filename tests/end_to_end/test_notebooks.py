"""The notebooks run with real sampling, and their committed outputs are complete and clean."""

import re
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb"))
ABSOLUTE_PATH = re.compile(r"(?<![\w.:/<)])/[\w.-]+/[\w.-]+|\b[A-Za-z]:\\\w")


parametrize_notebooks = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


# Runs after a notebook that has sliders.
MOVE_SLIDERS = """
for slider, value in zip(sliders.values(), [15, 1e-8, 1e3, 1], strict=True):
    before, slider.value = bytes(picture.value), value
    assert bytes(picture.value) != before, slider.description
"""


def read_notebook(path):
    return nbformat.read(path, as_version=4)


def get_cells(notebook, cell_type):
    return [cell for cell in notebook.cells if cell.cell_type == cell_type]


def get_outputs(notebook):
    return [output for cell in get_cells(notebook, "code") for output in cell.outputs]


def count_figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in get_outputs(notebook))


def get_markdown(notebook):
    return "\n\n".join(cell.source for cell in get_cells(notebook, "markdown"))


def extract_solutions(notebook):
    """Return the Python code blocks inside <details> elements."""
    details = "\n".join(re.findall(r"<details>.*?</details>", get_markdown(notebook), re.DOTALL))
    return re.findall(r"```python\n(.*?)```", details, re.DOTALL)


@pytest.mark.slow
@parametrize_notebooks
def test_notebook_and_solutions_run(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel then draws inline
    notebook = read_notebook(path)
    committed_figure_count, extra_sources = count_figures(notebook), extract_solutions(notebook)
    if any("ipywidgets" in cell.source for cell in get_cells(notebook, "code")):
        extra_sources.append(MOVE_SLIDERS)
    notebook.cells += [nbformat.v4.new_code_cell(code) for code in extra_sources]
    # With no directories to search, the only kernel is this interpreter's own.
    kernel = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, kernel, timeout=600, resources={"metadata": {"path": str(tmp_path)}})
    client.execute(cleanup_kc=True)
    assert count_figures(notebook) >= committed_figure_count


@parametrize_notebooks
def test_committed_notebook_is_valid_and_executed_in_order(path):
    notebook = read_notebook(path)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in get_cells(notebook, "code")]
    assert counts == list(range(1, len(counts) + 1))


@parametrize_notebooks
def test_committed_notebook_has_figures(path):
    notebook = read_notebook(path)
    assert count_figures(notebook) >= 3


@parametrize_notebooks
def test_committed_notebook_ends_with_versions(path):
    notebook = read_notebook(path)
    assert "truecurve" in notebook.cells[-1].outputs[0].text


@parametrize_notebooks
def test_committed_outputs_are_clean(path):
    notebook = read_notebook(path)
    texts = [cell.source for cell in notebook.cells]
    for output in get_outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        texts += [text for mime_type, text in output.get("data", {}).items() if mime_type.startswith("text/")]
        texts.append(output.get("text", ""))
    assert not [match for text in texts for match in ABSOLUTE_PATH.findall(text)]
    assert not [text for text in texts if "\r" in text or "\x1b" in text]  # progress bars
    assert "widgets" not in notebook.metadata


def get_prose(notebook):
    return re.sub(r"```.*?```", "", get_markdown(notebook), flags=re.DOTALL)


@parametrize_notebooks
def test_notebook_has_title_question_and_nested_headings(path):
    notebook = read_notebook(path)
    text = get_prose(notebook)
    levels = [len(marks) for marks in re.findall(r"^(#+) ", text, re.MULTILINE)]
    assert re.match(r"# .+\n\n\*\*.+\?\*\*", text)
    assert levels.count(1) == 1
    assert all(current <= previous + 1 for previous, current in pairwise(levels))


@parametrize_notebooks
def test_notebook_has_solutions(path):
    notebook = read_notebook(path)
    assert len(extract_solutions(notebook)) >= 3


@parametrize_notebooks
def test_notebook_links_resolve(path):
    text = get_prose(read_notebook(path))
    assert all((NOTEBOOK_DIRECTORY / link).exists() for link in re.findall(r"\]\((.+?\.ipynb)\)", text))


def test_index_links_every_notebook():
    links = re.findall(r"\]\((.+?\.ipynb)\)", (NOTEBOOK_DIRECTORY / "README.md").read_text(encoding="utf-8"))
    assert len(NOTEBOOKS) == 11
    assert set(links) == {path.name for path in NOTEBOOKS}


def test_notebook_directory_is_under_five_megabytes():
    files = [
        path
        for path in NOTEBOOK_DIRECTORY.rglob("*")
        if path.is_file() and ".ipynb_checkpoints" not in path.parts
    ]
    assert sum(path.stat().st_size for path in files) < 5_000_000
