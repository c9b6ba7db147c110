"""Encoding and compression of the output of `truecurve predict`."""

import gzip
import io
import sys
import tarfile
import zipfile

import pandas as pd
import pytest
from support import make_sine_data

import truecurve as tc
from truecurve.cli import main

COLUMN_NAME = "Δt (µs)"


@pytest.fixture
def run_predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, t = make_sine_data(20)
    tc.analytic(tc.CurveModel(tc.Polynomial(3)), pd.Series(x, name=COLUMN_NAME), t).save("fit.nc")
    return lambda *arguments: main(["predict", "fit.nc", "--at", "0.5", *arguments])


def test_piped_csv_is_utf8(run_predict, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr(sys, "stdout", pipe)
    assert run_predict() == 0
    assert pipe.buffer.getvalue().decode().startswith(f'"{COLUMN_NAME}",')


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.zip", "out.csv.zip", "out.tar", "out.tar.gz", "out.csv.gz", "out.xz"])
def test_compressed_output_matches_uncompressed_output(run_predict, tmp_path, name):
    assert (run_predict("--output", name), run_predict("--output", "plain.csv")) == (0, 0)
    pd.testing.assert_frame_equal(pd.read_csv(name), pd.read_csv("plain.csv"))
    assert {path.name for path in tmp_path.iterdir()} == {"fit.nc", "plain.csv", name}
    if name.endswith(".zip"):
        with zipfile.ZipFile(name) as archive:
            assert archive.namelist() == ["out.csv"]
    elif ".tar" in name:
        with tarfile.open(name) as archive:
            assert archive.getnames() == ["out.csv"]
    elif name.endswith(".gz"):
        compressed = (tmp_path / name).read_bytes()
        assert compressed[10:].startswith(b"out.csv\0")  # The original name follows a header of 10 bytes.
        assert gzip.decompress(compressed) == (tmp_path / "plain.csv").read_bytes()


def test_unsupported_compression_exits_with_status_2(run_predict, capsys):
    assert run_predict("--output", "out.zst") == 2
    assert "end its name in .gz" in capsys.readouterr().err
