"""`write_table`."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers.table_files import get_values

from truecurve.io import read_table, write_table


@pytest.mark.parametrize("name", ["=1+1", "-y", "@y", "2024", "1", "'y", "a;b", 'a "b", c', "# y", "µ", "NA"])
def test_written_table_round_trips_exactly(tmp_path, name):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, size=500)
    times = pd.date_range("2024-03-30", periods=500, freq="500001ms", tz="Europe/Paris")
    write_table(pd.DataFrame({name: numbers, "t": times}), tmp_path / "out.csv")
    table = read_table(tmp_path / "out.csv", [name, "t"])
    assert get_values(table) == [numbers.tolist(), times.tolist()]
    assert table.columns[0].name == name


def test_formula_prefixes_are_escaped():
    stream = io.StringIO()
    write_table(pd.DataFrame({"=a": ["+b", "c"], "y": [-1.5, 2.0]}), stream)
    assert stream.getvalue() == '"\'=a","y"\n"\'+b",-1.5\n"c",2.0\n'
