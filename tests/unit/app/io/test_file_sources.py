"""Paths, compressed files and archives."""

import zipfile

import pandas as pd
import pytest
from helpers.table_files import read_values

from truecurve.io import read_table, write_table


def test_unreadable_path_raises(tmp_path):
    (tmp_path / "text.parquet").write_text("x,y\n1,2\n")
    for name, message in [("absent.csv", "No such file"), ("", "directory"), ("text.parquet", "Parquet")]:
        with pytest.raises(ValueError, match=message):
            read_table(tmp_path / name, ["x"])


@pytest.mark.parametrize("name", ["a.csv.gz", "a.bz2", "a.XZ", "a.zip"])
def test_compressed_file_round_trips(tmp_path, name):
    file = tmp_path / name
    write_table(pd.DataFrame({"x": [1, 2], "y": [0.1, 1.125]}), file)
    assert read_values(file) == [[1, 2], [0.1, 1.125]]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.bz2", "a.XZ", "a.zip"])
def test_corrupt_compressed_file_raises(tmp_path, name):
    file = tmp_path / name
    write_table(pd.DataFrame({"x": [1, 2], "y": [0.1, 1.125]}), file)
    for corrupt_bytes in (file.read_bytes()[:-9], b"x,y\n1,2\n"):
        file.write_bytes(corrupt_bytes)
        with pytest.raises(ValueError, match="cannot be decompressed"):
            read_values(file)


def test_archive_must_contain_one_data_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("data/a.csv", "x,y\n1,2\n".encode("utf-16"))
        archive.writestr("__MACOSX/data/._a.csv", "")
    assert read_values(tmp_path / "a.zip", encoding="utf-16") == [[1], [2]]
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.csv", "x,y\n3,4\n")
    with pytest.raises(ValueError, match="holds 2 files"):
        read_values(tmp_path / "a.zip")
