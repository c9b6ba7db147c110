"""Masked rows and sigma=inf. The oracle is the same call on the remaining rows."""

import pickle

import astropy.units as u
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pint
import pytest
from astropy.table import MaskedColumn
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose, assert_array_equal

import truecurve as tc

LINE = tc.CurveModel(tc.Polynomial(1))
ROBUST = tc.CurveModel(tc.Polynomial(1), noise=tc.StudentT(4))
X = np.linspace(0, 5, 30)
NOISE = np.random.default_rng(0).normal(0, 0.1, 30)
T, SIGMA = 1 + 0.5 * X + NOISE, np.linspace(0.09, 0.12, 30)
MASK = np.isin(np.arange(30), [0, 4, 5, 29])
KEPT = np.flatnonzero(~MASK)


def mask_rows(values, mask=MASK, fill_value=np.nan):
    return np.ma.array(np.where(mask, fill_value, values), mask=mask)


def assert_same_fit(actual, expected, omitted_count=4, rtol=0):
    assert (actual.rows, actual.omitted_row_count) == (expected.rows, omitted_count)
    assert_allclose(actual.weights, expected.weights, rtol=rtol)
    assert_allclose(actual.summary().to_numpy(), expected.summary().to_numpy(), rtol=rtol)


def make_long_line(row_count, outlier_index):
    generator = np.random.default_rng(1)
    x = np.linspace(0, 1, row_count)
    t = x + generator.normal(0, 0.1, row_count)
    t[outlier_index] += 1
    mask = generator.random(row_count) < 0.1
    mask[: row_count // 4], mask[outlier_index] = True, False
    return x, mask_rows(t, mask)


@pytest.mark.parametrize(
    "method",
    [
        tc.analytic,
        tc.maximum_likelihood,
        tc.evidence_approximation,
        lambda model, x, t: tc.compare([model, tc.CurveModel(tc.Spline(5))], x, t).best,
        pytest.param(lambda _, x, t: tc.auto(x, t, noise=None).best, marks=pytest.mark.slow),
        pytest.param(tc.find_map, marks=pytest.mark.slow),
    ],
)
def test_method_fits_remaining_rows(method):
    assert_same_fit(method(LINE, X, mask_rows(T)), method(LINE, X[KEPT], T[KEPT]))


@pytest.mark.parametrize(
    ("model", "t"),
    [
        (tc.CurveModel(tc.Decay()), 3 * np.exp(-X) + NOISE),
        (tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated()), T),
        (ROBUST, T),
    ],
)
@pytest.mark.slow
def test_model_fits_remaining_rows(model, t):
    assert_same_fit(tc.analytic(model, X, mask_rows(t)), tc.analytic(model, X[KEPT], t[KEPT]))


@pytest.mark.parametrize(
    "arguments",
    [
        {"x": mask_rows(X, fill_value=1e30)},
        {"sigma": mask_rows(SIGMA, fill_value=-1)},
        {"sigma": np.where(MASK, np.inf, SIGMA).tolist(), "t": np.where(MASK, np.nan, T)},
        {"t": mask_rows(T), "x": np.where(MASK, np.inf, X), "sigma": np.where(MASK, 0, SIGMA)},
        {"x": mask_rows(X, MASK & (X < 0.7)), "t": mask_rows(T, MASK & (X > 0))},
        {"t": mask_rows(T)[:, None]},
        {"t": mask_rows(T.astype(str), fill_value="n/a")},
        {"t": MaskedColumn(T, mask=MASK)},
        {"t": Masked(T * u.m, MASK), "sigma": 100 * SIGMA * u.cm},
        {"t": list(Masked(T * u.m, MASK))},
        {"t": T * u.m, "sigma": Masked(100 * SIGMA * u.cm, MASK)},
        {"t": T * u.m, "sigma": np.ma.array(100 * SIGMA * u.cm, mask=MASK)},
        {"t": pint.Quantity(mask_rows(T), "m")},
        {"t": da.from_array(mask_rows(T), chunks=2)},
        {"x": da.from_array(X, chunks=2), "t": mask_rows(T)},
    ],
)
def test_omitted_row_may_hold_any_values(arguments):
    actual = tc.analytic(LINE, **{"x": X, "t": T, "sigma": SIGMA} | arguments)
    assert_same_fit(actual, tc.analytic(LINE, X[KEPT], T[KEPT], sigma=SIGMA[KEPT]), rtol=1e-9)


def test_infinite_sigma_in_dask_table_omits_row():
    table = dd.from_pandas(pd.DataFrame({"x": X, "t": T, "sd": np.where(MASK, np.inf, SIGMA)}), npartitions=3)
    expected = tc.analytic(LINE, X[KEPT], T[KEPT], sigma=SIGMA[KEPT])
    assert_same_fit(tc.analytic(LINE, table.x, table.t, sigma=table.sd), expected, rtol=1e-9)


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: x.astype(str), lambda x: da.from_array(x, 1)])
def test_masked_dates_do_not_set_origin(convert):
    dates = np.datetime64("2020-01-01") + np.arange(30)
    actual = tc.analytic(LINE, convert(np.ma.array(dates, mask=MASK)), T)
    assert_same_fit(actual, tc.analytic(LINE, dates[KEPT], T[KEPT]), rtol=1e-9)


@pytest.mark.parametrize("convert", [lambda x: x, list])
def test_one_masked_column_of_x_omits_row(convert):
    x, model = np.ma.column_stack([X, mask_rows(X**2)]), tc.CurveModel(tc.Linear())
    assert_same_fit(tc.analytic(model, convert(x), T), tc.analytic(model, x.data[KEPT], T[KEPT]))


@pytest.mark.parametrize("cause", ["masked t", "infinite variance", "masked covariance"])
def test_covariance_matrix_is_marginalized(cause):
    covariance = 0.01 * 0.3 ** np.abs(np.arange(30) - np.arange(30)[:, None])
    t, sigma = {
        "masked t": (mask_rows(T), covariance),
        "infinite variance": (T, covariance + np.diag(np.where(MASK, np.inf, 0))),
        "masked covariance": (T, mask_rows(covariance, MASK | MASK[:, None])),
    }[cause]
    expected = tc.analytic(LINE, X[KEPT], T[KEPT], sigma=covariance[np.ix_(KEPT, KEPT)])
    assert_same_fit(tc.analytic(LINE, X, t, sigma=sigma), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"t": np.where(X[7] == X, np.nan, T)},
            r"t has a missing value at row 7 .* drop those rows, or mask",
        ),
        ({"t": np.where(X[7] == X, np.inf, T)}, "t has an infinite value at row 7"),
        ({"sigma": np.where(X[7] == X, 0, SIGMA)}, "is 0 at row 7"),
        ({"sigma": np.nan}, "sigma has a missing value at row 1"),
        ({"sigma": np.diag(np.where(X[7] == X, 0, SIGMA))}, "positive variance at row 7"),
        ({"sigma": np.ma.array(np.eye(30), mask=np.eye(30, k=1))}, "sigma has a missing value at row 1"),
        ({"t": mask_rows(T, ~MASK)}, "All 30 row"),
        ({"t": da.from_array(mask_rows(T, ~MASK), chunks=7)}, "All 30 row"),
        (
            {"t": da.from_array(np.where(X[15] == X, np.nan, T), chunks=7)},
            "at row 1 .* is row 14 of the input",
        ),
        ({"sigma": np.inf}, "All 30 row"),
        ({"sigma": np.ma.masked}, "All 30 row"),
    ],
)
def test_invalid_input_error_counts_input_rows(arguments, message):
    with pytest.raises(ValueError, match=message):
        tc.analytic(LINE, **{"x": mask_rows(X), "t": T} | arguments)


def test_prediction_rejects_infinite_sigma():
    with pytest.raises(ValueError, match="sigma has an infinite value"):
        tc.analytic(LINE, X, T, sigma=SIGMA).predict(1, sigma=np.inf)


def test_report_gives_omitted_count():
    assert "26 rows (4 more left out)" in repr(tc.analytic(LINE, X, mask_rows(T)))
    assert "4 row(s) were left out" in repr(tc.compare([LINE], X, mask_rows(T)))
    assert "left out" not in repr(tc.analytic(LINE, X, mask_rows(T, X < 0)))


def test_omitted_count_survives_saving_and_update(tmp_path):
    t = mask_rows(T)
    tc.analytic(LINE, X[:15], t[:15]).save(tmp_path / "fit.nc")
    loaded = pickle.loads(pickle.dumps(tc.load(tmp_path / "fit.nc")))
    assert loaded.omitted_row_count == 3
    assert_same_fit(loaded.update(X[15:], t[15:]), tc.analytic(LINE, X[KEPT], T[KEPT]))


@pytest.mark.parametrize("row_count", [200, 40_000])
@pytest.mark.parametrize("route", ["memory", "dask", "update", "dask update"])
def test_outlier_finding_names_input_row(row_count, route):
    outlier_index, split = row_count - 7, 3 * row_count // 4
    x, t = make_long_line(row_count, outlier_index)
    source = da.from_array(t, chunks=row_count // 10) if "dask" in route else t
    with pytest.warns(tc.ModelWarning, match=rf"\(row {outlier_index}, counting from 0\)"):
        fit = (
            tc.analytic(LINE, x[:split], t[:split]).update(x[split:], source[split:])
            if "update" in route
            else tc.analytic(LINE, x, source)
        )
    assert (fit.rows, fit.omitted_row_count) == (t.count(), t.mask.sum())


def test_fill_value_error_names_input_row():
    with pytest.raises(ValueError, match="at row 20 "):
        tc.analytic(ROBUST, X, mask_rows(np.where(X[20] == X, 1e30, T)))


def test_outlier_weights_align_with_input_rows():
    t = mask_rows(T + 3 * (X[20] == X))
    fit = tc.analytic(ROBUST, X, t)
    weights = fit.outlier_weights()
    assert_array_equal(np.isnan(weights), MASK)
    assert np.flatnonzero(weights < 0.05).tolist() == [20]
    assert_allclose(fit.outlier_weights(X, t), weights)


def test_fit_gaussian_omits_masked_values():
    fit = tc.fit_gaussian(mask_rows(T))
    assert (fit.mean, fit.variance) == pytest.approx((T[KEPT].mean(), T[KEPT].var()))
    assert (fit.posterior.rows, fit.posterior.omitted_row_count) == (26, 4)


@pytest.mark.slow
def test_pymc_model_observes_remaining_rows():
    model = LINE.to_pymc(X, mask_rows(T))
    assert_array_equal(model.coords["row"], KEPT)
    assert_array_equal(model.rvs_to_values[model["t"]].eval(mode="FAST_COMPILE"), T[KEPT])


@pytest.mark.slow
def test_sampled_fit_labels_rows_by_input_index(textbook):
    model = textbook[0]
    x, t = X / 5, T + 2 * NOISE
    fit = tc.sample(model, x, mask_rows(t), seed=1)
    expected = tc.sample(model, x[KEPT], t[KEPT], seed=1)
    assert_same_fit(fit, expected)
    tree = fit.pointwise()
    for group in ("observed_data", "log_likelihood", "posterior_predictive", "prior_predictive"):
        assert_array_equal(tree[group]["row"], KEPT)
    assert_array_equal(tree["log_likelihood"]["t"], expected.pointwise()["log_likelihood"]["t"])


@pytest.mark.slow
def test_prior_predictive_draws_remaining_rows(textbook):
    draws = tc.prior_predictive(textbook[0], mask_rows(X / 5), draws=5, seed=1)
    assert_array_equal(draws.t, tc.prior_predictive(textbook[0], X[KEPT] / 5, draws=5, seed=1).t)
    assert_array_equal(draws.idata["prior_predictive"]["row"], KEPT)


@pytest.mark.slow
def test_calibration_sampler_receives_masked_input_rows(textbook):
    model, x = textbook[0], X / 5

    def draw_exact(t, seed):
        assert_array_equal(t.mask, MASK)
        fit = tc.analytic(model, x, t)
        return fit.weights + np.random.default_rng(seed).normal(size=(2, 50, 10)) @ fit.weight_root.T

    assert tc.calibrate(model, mask_rows(x), runs=30, seed=1, sampler=draw_exact, progress=False)
