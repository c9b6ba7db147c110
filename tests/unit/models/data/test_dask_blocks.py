"""Fits of lazy and partitioned data."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support import assert_same_posterior, make_sine_data

import truecurve as tc

GRID = np.linspace(-0.1, 1.1, 7)
FRAME = pd.DataFrame({"x": make_sine_data(20)[0], "t": make_sine_data(20)[1], "e": 0.5})
TABLE = dd.from_pandas(FRAME, npartitions=2)
LINE = tc.CurveModel(tc.Polynomial(1))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
def test_posterior_is_invariant_to_row_order_blocking_and_saving(seed, tmp_path):
    generator = np.random.default_rng(seed)
    row_count, origin = int(10 ** generator.uniform(0.7, 4.4)), generator.choice([0, 2000, 1.7e9])
    basis = [tc.Polynomial(7), tc.Spline(15), tc.Radial(5), tc.Polynomial(2) + tc.Fourier(2, 0.25)][seed % 4]
    sigma = generator.uniform(0.1, 1, row_count) if seed % 3 == 0 else None
    model = tc.CurveModel(basis, alpha=0.02 if seed % 5 == 0 else None)
    x, t = make_sine_data(row_count, seed)
    x, order = x + origin, generator.permutation(row_count)
    fit = tc.analytic(model, x, t, sigma=sigma)
    fit.save(tmp_path / "fit.nc")
    block_size = int(generator.integers(1 + row_count // 20, row_count + 1))
    equivalent_fits = [
        tc.analytic(model, x[order], t[order], sigma=None if sigma is None else sigma[order]),
        tc.analytic(model, da.from_array(x, block_size), da.from_array(t, row_count), sigma=sigma),
        tc.load(tmp_path / "fit.nc"),
    ]
    for equivalent_fit in equivalent_fits:
        assert_same_posterior(fit, equivalent_fit, origin + GRID)
        assert equivalent_fit.log_evidence == pytest.approx(fit.log_evidence, abs=1e-6)


def test_missing_value_error_reports_block_and_row():
    x, t = make_sine_data(100)
    t[57] = np.nan
    with pytest.raises(ValueError, match="block 2: t has a missing value at row 7"):
        tc.analytic(LINE, da.from_array(x, 25), da.from_array(t, 25))


def test_unequal_lengths_are_rejected():
    x, _ = make_sine_data(100)
    with pytest.raises(ValueError, match="equally long"):
        tc.analytic(LINE, da.from_array(x, 25), da.from_array(x[1:], 25))


def test_plain_sampling_rejects_lazy_data():
    x, _ = make_sine_data(100)
    with pytest.raises(ValueError, match="every row in memory"):
        tc.sample(LINE, da.from_array(x, 25), da.from_array(x, 25), plain=True)


@pytest.mark.parametrize("sigma", [TABLE.e.mean(), da.full(4, 0.5).mean(), dask.delayed(0.5), np.array(0.5)])
@pytest.mark.parametrize(
    "data", [(TABLE.x, TABLE.t), (da.from_array(FRAME.x.to_numpy(), 7), FRAME.t), make_sine_data(20)]
)
def test_lazy_scalar_sigma_is_accepted(data, sigma):
    fit = tc.maximum_likelihood(LINE, *data, sigma=sigma)
    expected = tc.maximum_likelihood(LINE, *make_sine_data(20), sigma=0.5)
    assert fit.weight_sd == pytest.approx(expected.weight_sd)
    assert fit.predict(GRID, sigma=sigma).sd == pytest.approx(expected.predict(GRID, sigma=0.5).sd)


@pytest.mark.parametrize(
    ("x", "t", "message"),
    [
        (TABLE.x, TABLE.repartition(divisions=[0, 5, 19]).t, "same divisions"),
        (TABLE.x, TABLE.repartition(npartitions=3).t, "same divisions"),
        (TABLE.x.mean(), TABLE.t, "x is a single lazy value"),
    ],
)
def test_misaligned_columns_are_rejected(x, t, message):
    with pytest.raises(ValueError, match=message):
        tc.analytic(tc.CurveModel(tc.Polynomial(1)), x, t)
