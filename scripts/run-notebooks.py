"""Run the course's notebooks one at a time, and save each with its new outputs.

Arguments are file name prefixes that select notebooks: `run-notebooks.py 06 07`.
A notebook that fails is not modified.
"""

import base64
import io
import os
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from PIL import Image

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"


def execute_notebook(notebook, working_directory):
    # With empty kernel_dirs, the only kernel is that of the running interpreter.
    kernel_manager = AsyncKernelManager(
        kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[])
    )
    NotebookClient(
        notebook,
        kernel_manager,
        timeout=600,
        record_timing=False,
        coalesce_streams=True,
        resources={"metadata": {"path": working_directory}},
    ).execute(cleanup_kc=True)


def is_transient_output(data):
    """Whether the output is a widget, or the blank text that a progress bar leaves."""
    return "application/vnd.jupyter.widget-view+json" in data or not data.get("text/plain", "text").strip()


def compact_outputs(notebook):
    """Drop outputs that need a running kernel, and quantize PNG figures, which cuts them to a third of the size."""
    notebook.metadata.pop("widgets", None)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if not is_transient_output(output.get("data", {}))]
        for data in (output.get("data", {}) for output in cell.outputs):
            if "image/png" in data:
                image, buffer = Image.open(io.BytesIO(base64.b64decode(data["image/png"]))), io.BytesIO()
                image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
                    buffer, "png", optimize=True
                )
                data["image/png"] = base64.b64encode(buffer.getvalue()).decode()


def main(prefixes):
    paths = [
        path for path in sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb")) if path.name.startswith(prefixes or "")
    ]
    if not paths:
        sys.exit(f"No notebook's name starts with {' or '.join(prefixes)}.")
    os.environ.pop("MPLBACKEND", None)  # the kernel then draws inline
    for path in paths:
        notebook, start_time = nbformat.read(path, as_version=4), time.perf_counter()
        with tempfile.TemporaryDirectory() as working_directory:
            execute_notebook(notebook, working_directory)
        compact_outputs(notebook)
        nbformat.write(notebook, path)
        print(f"{path.name}: {time.perf_counter() - start_time:.0f} s", flush=True)


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
