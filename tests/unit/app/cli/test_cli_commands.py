"""The `fit`, `predict` and `invert` commands, called in this process."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers.cli_data import FIT, write_data_csv
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc
from truecurve.cli import main
from truecurve.models import scan


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in a directory with data.csv and returns (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    write_data_csv(tmp_path)
    return lambda command, *arguments: (main([*command.split(), *arguments]), *capsys.readouterr())


@pytest.mark.slow
def test_json_output_contains_exact_posterior_mean(run_command):
    status, output, errors = run_command(f"{FIT} --degree 9 --alpha 0.005 --beta 11.1 --json --at 0.5")
    result, exact = (
        json.loads(output),
        tc.analytic(tc.CurveModel(tc.Polynomial(9), 0.005, 11.1), *make_sine_data(40)),
    )
    assert (status, errors, result["verdict"], result["rows"]) == (0, "", "agrees", 40)
    assert_allclose(result["weights"], exact.weights, rtol=1e-12)
    assert result["predictions"][0]["sd"] == pytest.approx(exact.predict(0.5).sd[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected_status", "expected_text"),
    [
        ("", 0, "Model: tc.CurveModel(tc.Spline()) Trend: a spline."),
        ("--degree auto", 0, "The evidence chose Polynomial(3) of 16"),
        ("--spline 8 --sigma e", 0, "set by each row's sigma"),
        ("--degree 3 --sigma e --relative-sigma", 0, "in proportion to sigma"),
        ("--degree 3 --draws 50", 3, "draws per chain"),
        ("--student-t", 0, "agrees"),
        ("--student-t --spline 200 --draws 50", 3, "no exact posterior"),
        ("--student-t --degree 1 --no-check", 0, "noise scale"),
        ("--degree 1 --no-check", 0, "such as --spline"),
        ("--shape sinusoid --no-check", 0, " period "),
        ("--shape peak --degree 1 --no-check", 0, "tc.Peak() + tc.Polynomial(1)"),
        ("--period 1 --no-check", 0, "tc.Polynomial(0) + tc.Fourier(1, period=1.0)"),
        ("--degree 0 --period 1 --harmonics 3 --no-check", 0, "cos 3"),
        ("--degree 3 --noise varying --no-check", 0, "The noise sd runs from"),
        ("--degree 1 --noise correlated --no-check", 0, "correlation length"),
        ("--degree 3 --sigma e --noise scatter --no-check", 0, "chi^2 per degree of freedom"),
        ("--no-intercept --no-check", 0, "tc.Spline(intercept=False)"),
    ],
)
def test_model_options_set_output_and_exit_status(run_command, options, expected_status, expected_text):
    status, output, _ = run_command(f"{FIT} {options}")
    assert status == expected_status
    assert expected_text in " ".join(output.split())


@pytest.mark.slow
def test_confirmed_rejection_exits_with_status_1(run_command, monkeypatch):
    original = scan.reduce_rows
    monkeypatch.setattr(scan, "reduce_rows", lambda design, x, rows: original(design, x[1:], rows[1:]))
    status, output, _ = run_command(f"{FIT} --degree 3")
    assert status == 1
    assert "8,000 draws" in output
    assert "longer run confirms it" in output


@pytest.mark.slow
def test_fit_writes_output_files_and_predict_loads_saved_fit(run_command, tmp_path):
    assert (
        run_command(
            "fit data.csv --x =when --y t --degree 3 --save fit.nc --plot fit.svg --plot-sampler --predictions p.csv"
        )[0]
        == 0
    )
    assert (tmp_path / "p.csv").read_text().startswith('"\'=when"')
    assert "sampler: 95%" in (tmp_path / "fit.svg").read_text()
    status, output, errors = run_command("predict fit.nc --at 2024-01-10 2025-01-01 --plot p.png")
    table, prediction = (
        pd.read_csv(io.StringIO(output)),
        tc.load("fit.nc").predict(["2024-01-10", "2025-01-01"]),
    )
    assert status == 0
    assert "outside the data's range" in errors
    assert_allclose(table["mean"], prediction.mean)
    assert list(table["outside data"]) == [False, True]
    assert len(pd.read_csv(io.StringIO(run_command("predict fit.nc data.csv")[1]))) == 40


@pytest.mark.slow
def test_text_output_sections_are_ordered_and_concise(run_command):
    output = run_command("fit data.csv --x =when --y t --spline 8 --beta 1000")[1]
    sections = ["t against =when, 40 rows", "parameter", "=when, per day", "Model check:", "Verdict: agrees"]
    offsets = [output.index(section) for section in sections]
    assert offsets == sorted(offsets)
    assert len(output[offsets[-1] :].splitlines()) == 2
    assert "bend 1" not in output
    assert output.count("Noise level") == 1


@pytest.mark.slow
def test_log_x_is_selected_only_if_valid_at_prediction_points(run_command):
    x = np.geomspace(0.1, 100, 30)
    pd.DataFrame({"x": x, "t": np.random.default_rng(0).normal(np.log(x), 0.05)}).to_csv(
        "data.csv", index=False
    )
    for options, is_log in {
        "": True,
        "--no-log-x": False,
        "--at 0": False,
        "--degree 2 --log-x": True,
    }.items():
        assert json.loads(run_command(f"{FIT} --no-check --json {options}")[1])["log_x"] is is_log


@pytest.mark.slow
def test_invert_estimates_x_from_saved_fit(run_command):
    x, sigma = np.arange(0.0, 12, 2), np.linspace(0.004, 0.014, 6)
    t = np.random.default_rng(0).normal(0.1 * x, sigma)
    pd.DataFrame({"x": x, "t": t, "e": sigma}).to_csv("data.csv", index=False)
    assert run_command(f"{FIT} --degree 1 --no-intercept --sigma e --no-check --save line.nc")[0] == 0
    status, output, _ = run_command(
        "invert line.nc --reading 0.51 0.49 --sigma 0.009 --probability 0.9 --json"
    )
    (solution,), slope = json.loads(output)["solutions"], np.sum(x * t / sigma**2) / np.sum(x**2 / sigma**2)
    sd = np.sqrt(0.009**2 / 2 + 25 / np.sum(x**2 / sigma**2)) / slope
    assert status == 0
    assert_allclose(
        [solution["x"], solution["high"] - solution["low"]], [0.5 / slope, 2 * 1.645 * sd], rtol=2e-3
    )
    assert run_command("invert line.nc --reading 5")[1].startswith("No solution")
    assert run_command("invert line.nc --reading 5 --within 0 100")[1].startswith("1 solution")


def test_json_output_lists_skipped_lines(run_command, tmp_path):
    (tmp_path / "units.csv").write_text("x,t\nmm,V\n1,2.1\n2,3.9\n3,6.2\n4,7.9\n")
    result = json.loads(run_command("fit units.csv --x x --y t --degree 1 --no-check --json")[1])
    assert (result["rows"], result["passed_over"]) == (4, [{"line": 2, "kind": "units", "text": "mm,V"}])


@pytest.mark.slow
def test_json_output_counts_dropped_rows(run_command, tmp_path):
    with (tmp_path / "data.csv").open("a") as file:
        file.write("0.5,,0.3,2024-03-01\n")
    assert run_command(FIT)[0] == 2
    assert json.loads(run_command(f"{FIT} --degree 3 --drop-missing --json")[1])["dropped_rows"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("fit nowhere.csv --x x --y t", "nowhere.csv"),
        ("fit data.csv --x x --y height", "height"),
        ("fit data.csv --x x --y =when", "column of numbers"),
        ("fit data.csv --x e --y t", "e is constant"),
        (f"{FIT} --degree -1", "degree must be"),
        (f"{FIT} --alpha 0", "alpha must be"),
        (f"{FIT} --sigma x", "line 2"),
        (f"{FIT} --draws 99999999999", "limit"),
        (f"{FIT} --degree auto --student-t", "Give a degree"),
        (f"{FIT} --degree auto --shape decay", "Give a degree"),
        (f"{FIT} --student-t --no-check --degree 210", "only the sampler"),
        (f"{FIT} --noise scatter", "needs --sigma"),
        (f"{FIT} --period 7D", "must be a number"),
        ("fit data.csv --x =when --y t --period 7", "must be a duration"),
        (f"{FIT} --period 1 --log-x", "one or the other"),
        (f"{FIT} --harmonics 2", "needs a --period"),
        (f"{FIT} --plot-sampler", "needs --plot"),
        ("invert data.csv --reading 1", "not a NetCDF file"),
        (f"{FIT} --predictions ./data.csv", "would overwrite"),
        (f"{FIT} --save no/fit.nc", "directory does not exist"),
        (f"{FIT} --plot fit.doc", "must end in"),
        ("predict data.csv", "not a NetCDF file"),
    ],
)
def test_usage_error_prints_one_line_and_preserves_input(run_command, tmp_path, command, expected_text):
    original_bytes = (tmp_path / "data.csv").read_bytes()
    status, output, errors = run_command(command)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert expected_text in errors
    assert (tmp_path / "data.csv").read_bytes() == original_bytes
