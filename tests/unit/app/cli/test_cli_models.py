"""The command gives the library's answers for many curves, the shapes and the likelihoods."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import truecurve as tc
from truecurve.cli import main

DOSES = np.append(0, np.geomspace(0.01, 100, 11))
EC50S = {"A": 0.3, "=B": 3.0}
PLATE = "fit wide.csv --x dose --y A =B --shape hill"
COLUMNS = ["estimate", "sd", "low", "high"]


@pytest.fixture
def plate(tmp_path, monkeypatch):
    """Writes wide.csv and long.csv, and returns the long table."""
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(0)
    wide = pd.DataFrame(
        {name: generator.normal(100 * DOSES / (ec50 + DOSES), 3) for name, ec50 in EC50S.items()}
    )
    wide.assign(dose=DOSES).to_csv("wide.csv", index=False)
    table = wide.assign(dose=DOSES).melt("dose", var_name="compound", value_name="response")
    table.to_csv("long.csv", index=False)
    return table


@pytest.fixture
def counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generator, x = np.random.default_rng(0), np.linspace(0, 4, 30)
    table = pd.DataFrame(
        {"x": x, "t": 1 + generator.binomial(18, 1 / (1 + np.exp(2 - x))), "n": 20 + np.arange(30) % 3}
    )
    table.to_csv("counts.csv", index=False)
    return table


@pytest.fixture
def run_command(capsys):
    def run(command, status=0):
        assert main(shlex.split(command)) == status
        captured = capsys.readouterr()
        return captured.err if status == 2 else captured.out

    return run


def read_parameters(output):
    return pd.DataFrame(json.loads(output)["parameters"])


@pytest.mark.parametrize("source", ["wide.csv --y-range A =B", "long.csv --y response --group compound"])
def test_global_fit_matches_library(plate, run_command, source):
    run_command(f"fit {source} --x dose --shape hill --shared bottom top --no-check --parameters out.csv")
    model = tc.CurveModel(tc.Hill(), shared=["bottom", "top"])
    expected = tc.analytic(model, plate.dose, plate.response, group=plate.compound).summary()
    table = pd.read_csv("out.csv").query("parameter == 'ec50'")
    assert table.curve.tolist() == ["A", "'=B"]
    np.testing.assert_allclose(table[COLUMNS], expected.loc[["ec50[A]", "ec50[=B]"]], rtol=1e-3)


@pytest.mark.parametrize("source", ["wide.csv --y A =B", "long.csv --y response --group compound --batch"])
def test_batch_matches_single_fits(plate, run_command, source):
    table = read_parameters(run_command(f"fit {source} --x dose --shape hill --json"))
    for label, rows in plate.groupby("compound"):
        expected = tc.analytic(tc.CurveModel(tc.Hill()), rows.dose, rows.response).summary()
        actual = table[table.curve == label].set_index("parameter")
        assert ((actual.estimate - expected.estimate).abs() < 0.02 * expected.sd).all()


@pytest.mark.parametrize("option", ["", "--shared bottom top --no-check"])
def test_saved_curves_predict_and_invert(plate, run_command, tmp_path, option):
    run_command(f"{PLATE} {option} --save fit.nc --plot fit.svg --y-label 'Cost in $ and $'")
    figure = (tmp_path / "fit.svg").read_text()
    assert "Cost in $ and $" in figure.replace("\\$", "$")
    assert "nolegend" not in figure
    run_command("predict fit.nc --at 0.3 3 --output out.csv")
    assert pd.read_csv("out.csv")["mean"].iloc[[0, 3]].tolist() == pytest.approx([50, 50], abs=6)
    (solution,) = json.loads(run_command("invert fit.nc --reading 50 --curve =B --json"))["solutions"]
    assert solution["low"] < EC50S["=B"] < solution["high"]
    assert "'A', '=B'" in run_command("invert fit.nc --reading 50", status=2)


def test_curve_that_cannot_be_fitted_is_reported(plate, run_command):
    plate.assign(response=plate.response.where(plate.compound == "A", 5.0)).to_csv("long.csv", index=False)
    table = read_parameters(
        run_command("fit long.csv --x dose --y response --group compound --batch --shape hill --json")
    )
    assert table.groupby("curve").warning.first().map(bool).to_dict() == {"A": False, "=B": True}


@pytest.mark.parametrize(
    ("options", "noise", "covariates"),
    [
        ("--trials n", tc.Binomial(), {"trials": "n"}),
        ("--trials 20", tc.Binomial(), {"trials": 20}),
        ("--exposure n", tc.Poisson(), {"exposure": "n"}),
        ("--noise negative-binomial", tc.NegativeBinomial(), {}),
        ("--noise poisson --link identity", tc.Poisson("identity"), {}),
        ("--noise proportional", tc.Proportional(), {}),
        ("--sigma-x 0.2", None, {"sigma_x": 0.2}),
    ],
)
def test_likelihood_matches_library(counts, run_command, options, noise, covariates):
    table = read_parameters(run_command(f"fit counts.csv --x x --y t --degree 1 --no-check --json {options}"))
    columns = {name: counts.get(value, value) for name, value in covariates.items()}
    expected = tc.analytic(
        tc.CurveModel(tc.Polynomial(1), noise=noise), counts.x, counts.t, **columns
    ).summary()
    np.testing.assert_allclose(table[COLUMNS], expected, rtol=1e-6)


def test_trials_by_position_and_in_predictions(counts, run_command):
    by_name, by_position = (
        json.loads(run_command(f"fit --no-check --json --save fit.nc {options} counts.csv"))
        for options in ("--trials n --x x --y t", "--trials 3 --x 1 --y 2")
    )
    assert by_name["weights"] == by_position["weights"]
    run_command("predict fit.nc --at 2 --trials 100 --output out.csv")
    assert pd.read_csv("out.csv")["mean"].item() == pytest.approx(47, abs=6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--shape hill --fix top=100 --no-intercept", "Hill(bottom=0"),
        ("--shape voigt --peaks 1", "shape='voigt'"),
        ("--shape growth", "Growth()"),
    ],
)
def test_shape_options(plate, run_command, options, expected):
    assert (
        expected
        in json.loads(run_command(f"fit wide.csv --x dose --y A --no-check --json {options}"))["model"]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--y A =B", "one stated model"),
        ("--y A --shape hill --shared top", "need several curves"),
        ("--y A =B --shape hill --shared roof", "roof"),
        ("--y A --shape hill --fix roof=1", "--fix roof"),
        ("--y A --shape hill --peaks 2", "--peaks needs"),
        ("--y A --degree 1 --link log", "--link needs"),
        ("--y A --degree 1 --parameters wide.csv", "overwrite"),
    ],
)
def test_invalid_options_name_their_cause(plate, run_command, options, message):
    assert message in run_command(f"fit wide.csv --x dose {options}", status=2)


def test_many_curves_over_dates_name_their_time_unit(plate, run_command):
    dates = pd.Timestamp("2030-01-01") + pd.to_timedelta(plate.index, "D")
    plate.assign(day=dates).to_csv("long.csv", index=False)
    output = run_command("fit long.csv --x day --y response --group compound --degree 1 --no-check")
    assert "Times are in days since 2030-01-01" in output
