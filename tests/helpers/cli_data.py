"""The input file of the command-line tests."""

import pandas as pd
from support import make_sine_data

FIT = "fit data.csv --x x --y t"


def write_data_csv(directory):
    x, t = make_sine_data(40)
    table = pd.DataFrame({"x": x, "t": t, "e": 0.3, "=when": pd.date_range("2024-01-01", periods=40)})
    table.to_csv(directory / "data.csv", index=False)
