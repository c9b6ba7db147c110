import pickle
import subprocess
import sys

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from support import make_sine_data

import truecurve as tc
from truecurve.models.priors import default

X, T = make_sine_data(30)
DATES = pd.Series(pd.date_range("2024-03-20", periods=30, tz="Europe/Oslo"), name="when/ü")
SIGMA = np.linspace(0.2, 0.4, 30)
PROBLEMS = {
    "known": (tc.CurveModel(tc.Polynomial(9), alpha=0.005, beta=11.1), X, None),
    "dates": (
        tc.CurveModel(tc.Spline(6) + tc.Fourier(1, "7D") + tc.Radial(3, "5D"), relative_sigma=True),
        DATES,
        SIGMA,
    ),
    "columns": (
        tc.CurveModel(tc.Linear(), prior=tc.Normal([0, 1, 2], 3), beta=tc.Gamma(2, 1)),
        np.column_stack([X, X**2]),
        None,
    ),
    "noise sd": (tc.CurveModel(tc.Polynomial(4), noise_sd=tc.LogUniform(0.01, 10)), X, None),
    "flat": (tc.CurveModel(tc.Radial([0.2, 0.7], intercept=False), prior=tc.Flat(), beta=tc.Flat()), X, None),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", [tc.analytic, tc.evidence_approximation, tc.maximum_likelihood, tc.find_map, tc.sample]
)
@pytest.mark.parametrize("name", PROBLEMS)
def test_loaded_fit_equals_saved_fit(tmp_path, method, name):
    model, x, sigma = PROBLEMS[name]
    fit = method(model, x, T, sigma=sigma)
    fit.save(tmp_path / "fit.nc")
    loaded = tc.load(tmp_path / "fit.nc")
    assert type(loaded) is type(fit)
    assert loaded.model.stated == model
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.predict(x[:3]).table(), fit.predict(x[:3]).table(), rtol=1e-13)
    if method is tc.analytic:
        assert_array_equal(*(each.update(x, T, sigma=sigma).weights for each in (fit, loaded)))
    if method is tc.sample:
        exact = tc.analytic(model, x, T, sigma=sigma)
        assert tc.validate(loaded, exact).to_dict() == tc.validate(fit, exact).to_dict()
        with az.from_netcdf(tmp_path / "fit.nc") as tree:
            assert_array_equal(tree.posterior["w"], fit.idata.posterior["w"])


def test_load_checks_user_function(tmp_path):
    fit = tc.analytic(tc.CurveModel(tc.Polynomial(1) + tc.Function(np.exp)), X, T)
    fit.save(tmp_path / "fit.nc")
    assert_array_equal(tc.load(tmp_path / "fit.nc", function=np.exp).weights, fit.weights)
    for function, message in ((None, "holds no code"), (np.cosh, "same function")):
        with pytest.raises(ValueError, match=message):
            tc.load(tmp_path / "fit.nc", function=function)


def test_loaded_fit_does_not_need_its_file(tmp_path, exact):
    path = tmp_path / "fit.nc"
    exact.save(path)
    loaded = tc.load(path)
    loaded.save(path)
    path.unlink()
    assert_array_equal(loaded.predict(X).sd, exact.predict(X).sd)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_full_disk_raises_and_keeps_previous_file(tmp_path, exact):
    exact.save(tmp_path / "fit.nc")
    script = (
        "import resource, signal, truecurve as tc\n"
        "fit = tc.load('fit.nc').update([0.5], [0.1])\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN); resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))\n"
        "try: fit.save('fit.nc')\n"
        "except OSError as error: print(error.strerror)"
    )
    run = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, "File too large\n")
    assert_array_equal(tc.load(tmp_path / "fit.nc").weights, exact.weights)
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a::b.nc", "fit[1]*.nc", "https:fit.nc"])
def test_file_name_is_not_parsed_as_url(tmp_path, exact, name, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exact.save(name)
    assert_array_equal(tc.load(name).weights, exact.weights)


def test_changed_default_does_not_affect_saved_fit(tmp_path, monkeypatch):
    fit = tc.analytic(tc.CurveModel(tc.Polynomial(4) + tc.Spline(5)), X, T)
    fit.save(tmp_path / "fit.nc")
    monkeypatch.setattr(default, "CONSTANT_SD", 0.01)
    monkeypatch.setattr(tc.Spline, "build_terms", lambda *_: ())
    assert tc.analytic(fit.model.stated, X, T).log_evidence != pytest.approx(fit.log_evidence, abs=0.1)
    assert str(tc.load(tmp_path / "fit.nc")) == str(fit)


def test_results_survive_pickling():
    fit = tc.analytic(tc.CurveModel(tc.Spline(5)), X, T)
    for result in (
        fit,
        fit.integral(0, [0.5, 1]),
        fit.derivative(X),
        fit.predict(X),
        fit.invert(0.2),
        fit.residuals,
    ):
        assert str(pickle.loads(pickle.dumps(result))) == str(result)
    point = tc.maximum_likelihood(fit.model, X, T)
    assert str(pickle.loads(pickle.dumps(point))) == str(point)


@pytest.mark.slow
def test_invalid_file_is_rejected_with_cause(tmp_path, exact):
    path = tmp_path / "fit.nc"

    def edit_file(change):
        with h5py.File(path, "r+") as file:
            change(file)

    for damage, message in (
        (lambda: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda: path.write_text("x,t\n"), "not a NetCDF file"),
        (
            lambda: edit_file(lambda file: file["truecurve/buffer"].__setitem__(slice(8), 1)),
            "checksum",
        ),
        (lambda: edit_file(lambda file: file.attrs.modify("truecurve_format", 4)), "newer truecurve"),
        (lambda: xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf"), "not a saved truecurve fit"),
        (path.unlink, "no file"),
    ):
        exact.save(path)
        damage()
        with pytest.raises(ValueError, match=message):
            tc.load(path)
