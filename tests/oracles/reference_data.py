"""Loaders for public reference data sets, which are not distributed with the project.

`TRUECURVE_DATA` sets their directory. The default is `shared/data` in the parent directory of the repository.
"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd

import truecurve as tc

DATA_DIRECTORY = Path(
    os.environ.get("TRUECURVE_DATA", Path(__file__).resolve().parents[3] / "shared" / "data")
)


def load_reference_table(relative_path):
    return pd.read_csv(
        DATA_DIRECTORY / relative_path, engine="pyarrow"
    )  # parses floats with correct rounding


def load_certified_values(group):
    """Return NIST's certified values by data set name. `group` is "lls" or "univariate"."""
    return json.loads((DATA_DIRECTORY / "nist" / "certified.json").read_text())[group]


def count_correct_digits(values, expected):
    """Return the minimum number of correct significant digits in `values`, at most the 15 that NIST certifies."""
    expected = np.array(expected, dtype=float)
    return float(-np.log10(max(np.max(np.abs(values - expected) / np.abs(expected)), 1e-15)))


def load_least_squares_problem(metadata):
    """Return the model, x and t of the NIST linear data set that `metadata` describes."""
    data = load_reference_table(f"nist/{metadata['file']}")
    if metadata["model"] != "polynomial":
        return tc.CurveModel(tc.Linear()), data.drop(columns="y"), data.y
    basis = tc.Polynomial(max(metadata["powers"]), intercept=0 in metadata["powers"])
    return tc.CurveModel(basis), data.x, data.y


# Values are (file stem, x column, t column, basis).
CLASSIC_DATASETS = {
    "cars": ("cars", "speed", "dist", tc.Polynomial(2)),
    "mcycle": ("mcycle", "times", "accel", tc.Spline()),
    "lidar": ("lidar", "range", "logratio", tc.Spline()),
    "cherry blossoms": ("cherry_blossoms", "year", "doy", tc.Spline()),
    "co2": ("co2_mauna_loa_monthly", "decimal_date", "average", tc.Polynomial(2) + tc.Fourier(3, period=1)),
}


def load_classic_problem(name):
    file_stem, x_column, t_column, basis = CLASSIC_DATASETS[name]
    data = load_reference_table(f"classic/{file_stem}.csv")[[x_column, t_column]].dropna()
    return tc.CurveModel(basis), data[x_column], data[t_column]


def load_co2():
    """Return x, t and sigma (None) of the monthly Mauna Loa series."""
    data = load_reference_table("classic/co2_mauna_loa_monthly.csv")[["decimal_date", "average"]].dropna()
    return data.decimal_date.to_numpy(), data.average.to_numpy(), None


def load_classic_columns(name, *column_names):
    """Return x, t and sigma from `column_names` of data set `name`. With two names, sigma is None."""
    data = load_reference_table(f"classic/{name}.csv")
    return [*(data[column].to_numpy(float) for column in column_names), None][:3]
