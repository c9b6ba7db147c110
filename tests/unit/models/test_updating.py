"""`update` against a fit of the concatenated rows."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import assert_same_posterior, make_sine_data

import truecurve as tc

LINE, SPLINE = tc.CurveModel(tc.Polynomial(1)), tc.CurveModel(tc.Spline(9))


@pytest.mark.slow
@pytest.mark.parametrize("method", [tc.analytic, tc.evidence_approximation])
@pytest.mark.parametrize(
    "model",
    [
        LINE,
        SPLINE,
        tc.CurveModel(tc.Polynomial(4)),
        tc.CurveModel(tc.Radial(5), alpha=0.3, beta=7),
        tc.CurveModel(tc.Fourier(3, 1)),
    ],
    ids=str,
)
def test_update_matches_refit_while_all_rows_are_retained(method, model):
    x, t = make_sine_data(200, noise=1)
    initial = method(model, x[:2], t[:2])
    updated, refit = initial.update(x[2:199], t[2:199]).update(x[199], t[199]), method(model, x, t)
    assert_same_posterior(refit, updated, x)
    assert updated.log_evidence == pytest.approx(refit.log_evidence, abs=1e-6)
    assert (initial.rows, updated.rows) == (2, 200)
    assert initial.predict(0.9).outside[0]
    assert not updated.predict(0.9).outside[0]


def test_update_accepts_earlier_dates():
    (_, t), dates = make_sine_data(40), pd.date_range("2024-03-01", periods=40, freq="25h", tz="Europe/Oslo")
    assert_allclose(
        tc.analytic(SPLINE, dates[20:], t[20:]).update(dates[:20], t[:20]).weights,
        tc.analytic(SPLINE, dates, t).weights,
    )


def test_update_matches_columns_by_name():
    x, t = make_sine_data(40)
    table, model = pd.DataFrame({"a": x, "b": np.cos(5 * x)}), tc.CurveModel(tc.Linear())
    assert_allclose(
        tc.analytic(model, table[:9], t[:9]).update(table[["b", "a"]][9:], t[9:]).weights,
        tc.analytic(model, table, t).weights,
    )


def test_update_accepts_dask_blocks():
    x, t = make_sine_data(40)
    blocks = da.from_array(x[9:], 7), da.from_array(t[9:], 7)
    assert_same_posterior(tc.analytic(SPLINE, x, t), tc.analytic(SPLINE, x[:9], t[:9]).update(*blocks), x)


def test_update_above_retention_limit_recomputes_prior_scales():
    x = np.concatenate([np.linspace(0, 1e-3, 12_000), np.linspace(1, 100, 500)])
    t = 50 * x + np.random.default_rng(0).normal(size=len(x))
    updated = tc.analytic(LINE, x[:12_000], t[:12_000]).update(x[12_000:], t[12_000:])
    assert_same_posterior(tc.analytic(LINE, x, t), updated, x[::500])


@pytest.mark.parametrize("basis", [tc.Spline(9), tc.Radial(9)], ids=str)
def test_update_above_retention_limit_rejects_x_far_outside_knots(basis):
    fit = tc.analytic(tc.CurveModel(basis), *make_sine_data(12_000))
    assert fit.update([1.01], [0.0]).rows == 12_001
    with pytest.raises(ValueError, match="well outside the 0 to 1"):
        fit.update([2.0], [0.0])


def test_update_preserves_bound_model():
    x, t = make_sine_data(60)
    model = tc.analytic(SPLINE, x[::2], t[::2]).model
    updated = tc.analytic(model, x[:30], t[:30]).update(x[30:], t[30:])
    assert updated.model is model
    assert_same_posterior(tc.analytic(model, x, t), updated, x)


def test_bound_model_warns_of_x_outside_domain():
    x, t = make_sine_data(60)
    model = tc.analytic(SPLINE, x[::2], t[::2]).model
    with pytest.warns(tc.ModelWarning, match="well outside"):
        tc.analytic(model, 2 * x, t)
