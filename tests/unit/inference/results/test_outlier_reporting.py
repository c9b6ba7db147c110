"""Outlier detection when a fit retains only a sample of its rows."""

import dask.array as da
import numpy as np
import pytest
from support import make_sine_data

import truecurve as tc

LINE = tc.CurveModel(tc.Polynomial(1))


@pytest.mark.slow
@pytest.mark.parametrize("row_index", [0, 1, 4096, 654_321, 999_999])
@pytest.mark.parametrize("use_dask", [False, True])
def test_single_outlier_in_million_rows_is_reported(row_index, use_dask):
    x = np.linspace(0, 1, 10**6)
    t = 2 * x + np.random.default_rng(0).normal(0, 0.5, len(x))
    t[row_index] = -999 if row_index % 2 else t[row_index] + 4.5
    with pytest.warns(tc.ModelWarning, match=rf"Outliers: at least 1 .*\(row {row_index},"):
        tc.analytic(LINE, *((da.from_array(values, 300_001) for values in (x, t)) if use_dask else (x, t)))


@pytest.mark.slow
def test_outlier_added_by_single_row_update_is_reported(tmp_path):
    generator, x = np.random.default_rng(0), np.linspace(0, 1, 20_000)
    fit = tc.analytic(LINE, x, x + generator.normal(size=len(x)))
    assert not fit.residuals.findings
    for step in range(600):
        fit = fit.update(0.5, 50.0 if step == 3 else generator.normal(0.5))
    fit.save(tmp_path / "fit.nc")
    assert "(row 20003," in tc.load(tmp_path / "fit.nc").residuals.findings["outliers"]
    assert len(fit.posterior.data.outlier_candidates) <= 512
    assert (
        200 < np.sum(fit.posterior.data.sample.row_indices >= 20_000) < 400
    )  # proportional to the 600 added rows


@pytest.mark.slow
@pytest.mark.parametrize(("knot_count", "row_index"), [(30, 0), (30, 299_999), (400, 123_456)])
@pytest.mark.filterwarnings("ignore::truecurve.ModelWarning")
def test_single_outlier_in_large_spline_fit_is_reported(knot_count, row_index):
    x, t = make_sine_data(300_000)
    order = np.random.default_rng(0).permutation(len(x))
    x, t = x[order], t[order]
    t[row_index] += 3.5
    assert (
        f"(row {row_index},"
        in tc.analytic(tc.CurveModel(tc.Spline(knot_count)), x, t).residuals.findings["outliers"]
    )
