"""Accepted containers, invalid data and arguments, and size limits."""

import datetime as dt
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers.container_data import LINE
from numpy.testing import assert_allclose
from support import make_sine_data

import truecurve as tc
from truecurve.models.data.columns import as_column
from truecurve.models.data.domain import build_domain

VALID_VALUES = [0.0, 1.0, 2.5, 3.0]
METHODS = [
    tc.analytic,
    tc.maximum_likelihood,
    tc.find_map,
    tc.sample,
    tc.evidence_approximation,
    tc.CurveModel.to_pymc,
]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["x", "t", "sigma"])
@pytest.mark.parametrize(
    "invalid_values",
    [
        [1, 1, np.nan, 3],
        [1, 1, None, 3],
        [1, 1, -np.inf, 3],
        [1, 1, "n/a", 3],
        np.ma.array([1, 1, np.nan, 3], mask=[1, 0, 0, 0]),
        pd.Series([1, 1, pd.NA, 3], dtype="Int64"),
    ],
)
def test_invalid_value_error_names_argument_and_row(method, name, invalid_values):
    with pytest.raises(ValueError, match=rf"^{name} has .* at row 2"):
        method(LINE, **{"x": VALID_VALUES, "t": VALID_VALUES} | {name: invalid_values})


@pytest.mark.parametrize(
    ("x", "t", "sigma", "message"),
    [
        (VALID_VALUES, VALID_VALUES[:3], None, "4 rows and t has 3"),
        ([], [], None, "no rows"),
        (VALID_VALUES, [VALID_VALUES] * 4, None, "t must be one column"),
        (VALID_VALUES, [1j, 2, 3, 4], None, "complex"),
        ([[1, 2], [3]], [1, 2], None, "unequal length"),
        (np.ones((4, 2)), VALID_VALUES, None, "Use Linear"),
        (VALID_VALUES, VALID_VALUES, [1, 0, 1, 1], "sigma must be positive, but is 0 at row 1"),
        (VALID_VALUES, VALID_VALUES, [1, 1, 1, -2], "is -2 at row 3"),
        (VALID_VALUES, VALID_VALUES, [1, 1], "2 values for 4 rows"),
        (VALID_VALUES, np.array(VALID_VALUES) * 1e200, None, "too large"),
        (pd.Series([1, np.nan], index=["a", "b"]), [1, 2], None, "index b"),
        (pd.Series(VALID_VALUES), pd.Series(VALID_VALUES)[::-1], None, "different orders"),
        (pd.to_datetime(["2020-01-01", None]), [1, 2], None, "missing value at row 1"),
        (["01/02/2020", "02/02/2020"], [1, 2], None, "year-first date"),
        ([dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 2, tzinfo=dt.UTC)], [1, 2], None, "some have none"),
        ([1, 1, 1, 1], VALID_VALUES, None, "x is constant"),
        (VALID_VALUES, [7.1] * 4, None, "t is constant"),
        ([1], [1], None, "only one row"),
    ],
)
def test_invalid_data_raises(x, t, sigma, message):
    with pytest.raises(ValueError, match=message):
        tc.analytic(LINE, x, t, sigma=sigma)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "message"),
    [
        *[
            (lambda v=v: replace(LINE, alpha=v), "alpha must be a positive")
            for v in (0, -1, np.nan, np.inf, "1", True)
        ],
        (lambda: replace(LINE, beta=0), "beta must be a positive"),
        (lambda: tc.Polynomial(-1), "degree must be"),
        (lambda: tc.Polynomial(2.5), "degree must be"),
        (lambda: tc.CurveModel(3), "basis must be"),
        (lambda: replace(LINE, alpha=1, prior=tc.Flat()), "not both"),
        (lambda: tc.Normal(0, [1, 0]), "sd must be a positive"),
        (lambda: tc.Gamma(0, 1), "shape must be"),
        (lambda: tc.Fourier(2, period="1ME"), "fixed duration"),
        (
            lambda: tc.analytic(replace(LINE, prior=tc.Normal([0, 0, 0], 1)), VALID_VALUES, VALID_VALUES),
            "3 values, but there are 2",
        ),
        (
            lambda: tc.analytic(replace(LINE, beta=4), VALID_VALUES, VALID_VALUES, sigma=1),
            "beta would be ignored",
        ),
        (lambda: tc.analytic(replace(LINE, relative_sigma=True), VALID_VALUES, VALID_VALUES), "give sigma"),
        (lambda: tc.analytic(tc.Polynomial(1), VALID_VALUES, VALID_VALUES), "must be a CurveModel"),
        (lambda: tc.analytic(LINE, *make_sine_data(9)).predict([1]).interval(95), "between 0 and 1"),
        (lambda: tc.sample(LINE, VALID_VALUES, VALID_VALUES, method="gibbs"), "method must be"),
        (lambda: tc.sample(LINE, VALID_VALUES, VALID_VALUES, seed=-1), "seed must be"),
        (lambda: tc.Polynomial(10**9), "past the limit"),
        (lambda: tc.Spline(10**9), "past the limit"),
        (
            lambda: tc.analytic(tc.CurveModel(tc.Spline(1500) + tc.Radial(1500)), VALID_VALUES, VALID_VALUES),
            "past the limit",
        ),
        (lambda: tc.sample(LINE, VALID_VALUES, VALID_VALUES, draws=10**10), "past the limit"),
        (
            lambda: tc.sample(tc.CurveModel(tc.Spline(500)), VALID_VALUES, VALID_VALUES, draws=10**6),
            "past the limit",
        ),
        (lambda: tc.analytic(tc.CurveModel(tc.Polynomial(60)), np.arange(99) * 1e-9, range(99)), "overflow"),
    ],
)
def test_invalid_argument_or_exceeded_limit_raises(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_lists_arrays_and_pandas_give_equal_weights():
    x, t = make_sine_data(20)
    data = pd.DataFrame({"$dose$": x, "<b>effect\x1b": t})
    fit = tc.analytic(LINE, data["$dose$"], data["<b>effect\x1b"])
    for arguments in ((x, t), (list(x), tuple(t)), (data.iloc[:, :1], data.iloc[:, 1].astype("Float64"))):
        assert_allclose(tc.analytic(LINE, *arguments).weights, fit.weights, rtol=0)


def test_column_names_are_escaped_in_output():
    x, t = make_sine_data(20)
    fit = tc.analytic(LINE, pd.Series(x, name="$dose$"), pd.Series(t, name="<b>effect\x1b"))
    assert fit.labels == ("constant", "$dose$")
    assert fit.predict([1]).table().columns[0] == "$dose$"
    assert fit.plot().get_xlabel() == r"\$dose\$"
    assert "&lt;b&gt;effect" in fit._repr_html_()
    assert r"effect\x1b" in str(fit)


@pytest.mark.parametrize(("dtype", "message"), [("m8[M]", "vary in length"), ("M8[ps]", "finer than")])
def test_unsupported_time_resolution_raises(dtype, message):
    x = np.arange(4).astype(dtype)
    for container in (x, list(x)):
        with pytest.raises(ValueError, match=message):
            tc.analytic(LINE, container, VALID_VALUES)


def test_wide_x_raises_before_large_allocation():
    x = np.random.default_rng(0).normal(size=(5, 40_000))
    model, analytic = tc.CurveModel(tc.Linear()), tc.analytic
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="past the limit"):
            analytic(model, x, range(5))
        assert tracemalloc.get_traced_memory()[1] < 20 * x.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(5, 2000), (3000, 40)])
def test_domain_retains_column_extremes_in_few_rows(shape):
    x = np.random.default_rng(0).normal(size=shape)
    domain = build_domain(as_column("x", x))
    assert_allclose([domain.low, domain.high], [x.min(axis=0), x.max(axis=0)], rtol=0)
    assert len(domain.representative_x) <= min(shape[0], 2 * shape[1])
