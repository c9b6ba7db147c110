"""Install a wheel and the git repository, with pip and with uv, and run the demo beside a user's models.py.

Each install goes into an empty directory and uses the dependencies of the running environment.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INSTALLERS = {
    "pip": [sys.executable, "-m", "pip", "install"],
    "uv": [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable],
}


def check_install(installer, source, temporary_directory):
    install_directory = Path(tempfile.mkdtemp(dir=temporary_directory))
    working_directory = Path(tempfile.mkdtemp(dir=temporary_directory))
    subprocess.run(
        [*INSTALLERS[installer], "--quiet", "--no-deps", "--target", install_directory, source], check=True
    )
    (working_directory / "models.py").write_text("raise SystemExit('the wrong models was imported')\n")
    process_options = {
        "cwd": working_directory,
        "env": os.environ | {"PYTHONPATH": f"{working_directory}{os.pathsep}{install_directory}"},
        "text": True,
    }
    module_path = subprocess.check_output(
        [sys.executable, "-c", "import truecurve.models as m; print(m.__file__)"], **process_options
    )
    assert module_path.startswith(str(install_directory)), module_path
    output = subprocess.check_output([install_directory / "bin" / "truecurve", "demo"], **process_options)
    assert output.count(": agrees") == 2, output
    assert (working_directory / "truecurve-demo.png").stat().st_size
    print(f"{installer} install {Path(source).name}: the demo agrees")


with tempfile.TemporaryDirectory() as temporary_directory:
    repository = f"git+{ROOT.as_uri()}"
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", temporary_directory, repository],
        check=True,
    )
    for installer in INSTALLERS:
        for source in (str(next(Path(temporary_directory).glob("*.whl"))), repository):
            check_install(installer, source, temporary_directory)
