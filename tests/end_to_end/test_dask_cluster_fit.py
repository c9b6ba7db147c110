"""Fits of Parquet partitions on a local Dask cluster."""

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import assert_nuts_agrees, assert_same_posterior, make_sine_data

import truecurve as tc


@pytest.mark.slow
def test_parquet_fit_on_two_process_cluster_matches_in_memory_fit(tmp_path):
    x, t = make_sine_data(60_000)
    data = pd.DataFrame(
        {"when": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(x * 1000, "D"), "level": t}
    )
    dd.from_pandas(data, npartitions=6).to_parquet(tmp_path)
    model, selected = tc.CurveModel(tc.Polynomial(9)), data[10_000:]
    expected = tc.analytic(model, selected.when, selected.level)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as cluster,
        Client(cluster),
    ):
        table = dd.read_parquet(tmp_path)
        table = table[table.when >= selected.when.iloc[0]]  # leaves an empty block
        fit = tc.analytic(model, table.when, table.level)
        assert_nuts_agrees(model, table.when, table.level)
    assert_same_posterior(expected, fit, data.when[::6000])
    assert (fit.rows, fit.labels[1]) == (50_000, "when")
