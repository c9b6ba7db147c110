"""The `truecurve` command in a subprocess."""

import json
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np
import pytest
from helpers.cli_data import FIT, write_data_csv
from numpy.testing import assert_allclose
from oracles.reference_data import DATA_DIRECTORY
from support import make_sine_data, requires_reference_data

import truecurve as tc


@pytest.mark.slow
def test_demo_runs_in_directory_containing_models_module(tmp_path):
    (tmp_path / "models.py").write_text("raise SystemExit(9)")
    output = subprocess.check_output([sys.executable, "-m", "truecurve", "demo"], cwd=tmp_path, text=True)
    assert "Verdict for the plain model: agrees" in output
    assert "Verdict for the fast route: agrees" in output
    assert (tmp_path / "truecurve-demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_no_check_does_not_import_pymc(tmp_path):
    write_data_csv(tmp_path)
    script = (
        "import sys, truecurve.cli as cli\n"
        "assert cli.main() == cli.main(['invert', 'fit.nc', '--reading', '0.5']) == 0\n"
        "assert not {'pymc', 'pytensor', 'nutpie'} & sys.modules.keys()"
    )
    arguments = f"{FIT} --no-check --json --save fit.nc --plot fit.svg".split()
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=tmp_path, text=True)
    result = json.JSONDecoder().raw_decode(output)[0]
    assert (result["verdict"], result["check"], result["sampled_weights"]) == ("unchecked", None, None)
    assert_allclose(
        result["weights"], tc.analytic(eval(result["model"]), *make_sine_data(40)).weights, atol=1e-9
    )
    assert "sampler" not in (tmp_path / "fit.svg").read_text()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_sigint_exits_with_status_130_and_writes_no_file(tmp_path):
    np.savetxt(tmp_path / "data.txt", np.column_stack(make_sine_data(20_000)))
    script = (
        "import signal, sys, truecurve as tc, truecurve.cli as cli\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # a background job inherits SIG_IGN
        "tc.sample(tc.CurveModel(tc.Spline(), noise=tc.StudentT()), range(50), [0, 1] * 25, draws=10)\n"
        "print('compiled', flush=True)\n"
        "sys.exit(cli.main())"
    )
    arguments = [
        "fit",
        "data.txt",
        "--x",
        "1",
        "--y",
        "2",
        "--student-t",
        "--draws",
        "100000",
        "--save",
        "fit.nc",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, *arguments], cwd=tmp_path, **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(5)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert errors.endswith("truecurve: interrupted\n")
    assert not (tmp_path / "fit.nc").exists()


@pytest.mark.slow
@requires_reference_data
def test_installed_command_fits_prml_data(tmp_path):
    """The expected weights were computed in 80-digit arithmetic."""
    command = [
        Path(sysconfig.get_path("scripts"), "truecurve"),
        "fit",
        DATA_DIRECTORY / "prml/curvefitting.csv",
    ]
    options = "--x x --y t --degree 9 --alpha 0.005 --beta 11.1 --json"
    result = json.loads(subprocess.check_output([*command, *options.split()], cwd=tmp_path))
    tables = json.loads((DATA_DIRECTORY / "prml/tables.json").read_text())
    expected = tables["recomputed"]["bayes_M=9_alpha=0.005_beta=11.1"]["posterior_mean"]
    assert (result["verdict"], result["rows"]) == ("agrees", 10)
    assert_allclose(result["weights"], np.array(expected, float), rtol=1e-9)
