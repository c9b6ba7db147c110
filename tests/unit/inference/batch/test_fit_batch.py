import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import truecurve as tc

X = np.linspace(0, 10, 24)
DECAY = tc.CurveModel(tc.Decay())
METHODS = ["maximum_likelihood", "analytic"]


def decay(x, constant, height, lifetime):
    return constant + height * np.exp(-x / lifetime)


def simulate_decays(curve_count, seed=0, noise_sd=0.05):
    generator = np.random.default_rng(seed)
    truths = generator.uniform([0, 1, 1], [2, 4, 4], (curve_count, 3))
    return generator.normal(decay(X, *truths.T[..., None]), noise_sd), truths


def assert_matches_single_fits(batch, labels):
    for label in labels:
        single = batch[label]
        expected, actual = single.summary().iloc[:, :4], batch.summary().loc[label]
        assert list(actual.index) == list(expected.index)
        tolerance = 1.5 * (batch.status.error[label] + getattr(single, "error", 0))
        scales = expected.sd.fillna(expected.estimate).to_numpy()[:, None]
        np.testing.assert_allclose(actual / scales, expected / scales, rtol=0, atol=tolerance + 1e-9)


def test_least_squares_matches_scipy():
    t, truths = simulate_decays(40)
    summary = tc.fit_batch(DECAY, X, t, "maximum_likelihood").summary()
    for index, truth in enumerate(truths):
        estimates, covariance = curve_fit(decay, X, t[index], truth, xtol=1e-12, ftol=1e-12)
        rows, errors = summary.loc[index].iloc[:3], np.sqrt(np.diag(covariance))
        np.testing.assert_allclose(rows.estimate / errors, estimates / errors, rtol=0, atol=2e-3)
        np.testing.assert_allclose(rows.sd, errors, rtol=2e-3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("term", "function"),
    [
        (tc.Decay(), lambda p: 3 * np.exp(-X / p)),
        (tc.Logistic(), lambda p: 3 / (1 + np.exp(2 + p - X))),
        (tc.Peak(), lambda p: 3 * np.exp(-((X - 2 - p) ** 2) / 2)),
        (tc.Hill(), lambda p: 3 * X**2 / (p**2 + X**2)),
        (tc.Sinusoid(), lambda p: np.sin(X * p / 2 + p)),
        (tc.Polynomial(2), lambda p: p * X),
        (tc.Nonlinear(lambda x, a, k: a * x / (k + x), k=tc.LogUniform(0.1, 100)), lambda p: 5 * X / (p + X)),
    ],
    ids=["decay", "logistic", "peak", "hill", "sinusoid", "polynomial", "function"],
)
def test_a_batch_matches_single_fits(term, function, method):
    t = np.random.default_rng(1).normal([function(p) for p in (2.0, 2.6, 3.3)], 0.05)
    batch = tc.fit_batch(tc.CurveModel(term), X, t, method)
    assert batch.status.ok.all()
    assert_matches_single_fits(batch, range(3))


def test_a_plateau_beyond_the_grid_is_not_omitted():
    """With 16 rows, some curves allow a midpoint far past the last x, with about 0.2% of the posterior."""
    x, generator = np.linspace(0, 10, 16), np.random.default_rng(2)
    t = generator.normal(1 + 2.3 / (1 + np.exp((6.5 - x) / 1.1)), 0.1, (8, 16))
    assert_matches_single_fits(tc.fit_batch(tc.CurveModel(tc.Logistic()), x, t), range(8))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(), (24,), (6, 1), (6, 24)])
def test_sigma_and_missing_readings(method, shape):
    t, generator = simulate_decays(6)[0], np.random.default_rng(3)
    t[1, 5] = t[2, 0] = t[3, 0] = t[4, 7:11] = np.nan
    sigma = generator.uniform(0.04, 0.07, shape)
    batch = tc.fit_batch(DECAY, X, t, method, sigma=sigma)
    assert_matches_single_fits(batch, range(6))
    is_present = ~np.isnan(t[4])
    single = getattr(tc, method)(
        DECAY, X[is_present], t[4, is_present], sigma=np.broadcast_to(sigma, t.shape)[4, is_present]
    )
    pd.testing.assert_frame_equal(batch[4].summary(), single.summary())


@pytest.mark.parametrize("method", METHODS)
def test_a_failed_curve_gets_a_status_and_one_warning(method):
    t = simulate_decays(8)[0]
    t[2], t[5, 3] = np.nan, np.inf
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        batch = tc.fit_batch(DECAY, X, t, method)
    assert [str(each.message).split(";")[0] for each in caught] == ["2 of 8 curves could not be fitted"]
    assert list(batch.status.index[~batch.status.ok]) == [2, 5]
    assert "missing" in batch.status.message[2]
    assert "row 3" in batch.status.message[5]
    assert batch.summary().loc[[2, 5]].isna().all(axis=None)
    assert_matches_single_fits(batch, [0, 7])
    assert "could not be fitted" in str(batch)


def test_a_curve_without_signal_has_the_single_fits_warning():
    t = simulate_decays(4)[0]
    t[1] = np.random.default_rng(0).normal(1, 0.05, len(X))
    with pytest.warns(tc.ModelWarning, match="1 of 4 curves have a warning"):
        batch = tc.fit_batch(DECAY, X, t)
    assert batch.status.ok.all()
    assert "lifetime" in batch.status.message[1]


def test_an_exception_in_a_users_function_does_not_stop_the_batch():
    def function(x, rate):
        if len(x) == 23:
            raise ZeroDivisionError("unexpected length")
        return np.exp(-rate * x)

    t = np.random.default_rng(0).normal(np.exp(-X), 0.01, (3, 24))
    x, group = np.tile(X, 3)[1:], np.arange(3).repeat(24)[1:]
    with pytest.warns(tc.ModelWarning, match="1 of 3"):
        batch = tc.fit_batch(
            tc.CurveModel(tc.Nonlinear(function, rate=tc.LogUniform(0.01, 100))),
            x,
            t.ravel()[1:],
            "maximum_likelihood",
            group=group,
        )
    assert list(batch.status.ok) == [False, True, True]


def test_long_data_in_any_order_equal_wide_data():
    t = simulate_decays(5)[0]
    t[3, 20:] = np.nan
    wide = pd.DataFrame(t, ["A1", "A2", "B1", "B2", "C1"], X)
    long = (
        wide.stack().dropna().rename_axis(["well", "x"]).reset_index(name="t").sample(frac=1, random_state=0)
    )
    expected = tc.fit_batch(DECAY, X, wide, "maximum_likelihood").summary()
    actual = tc.fit_batch(DECAY, long.x, long.t, "maximum_likelihood", group=long.well).summary()
    pd.testing.assert_frame_equal(actual.loc[expected.index], expected, rtol=1e-3)


def test_counts_take_exposure():
    generator, model = np.random.default_rng(0), tc.CurveModel(tc.Polynomial(1), noise=tc.Poisson())
    exposure = np.array([[1.0], [10.0]])
    t = generator.poisson(exposure * np.exp(2 - X / 5))
    batch = tc.fit_batch(model, X, t, "maximum_likelihood", exposure=exposure)
    expected = tc.maximum_likelihood(model, X, t[1], exposure=10).summary()
    np.testing.assert_allclose(batch.summary().loc[1], expected.iloc[:, :4])


def test_many_blocks_keep_their_order():
    t, truths = simulate_decays(5000, noise_sd=0.002)
    summary = tc.fit_batch(DECAY, X, t, "maximum_likelihood").summary()
    np.testing.assert_allclose(summary.estimate.xs("lifetime", level="parameter"), truths[:, 2], rtol=0.03)


@pytest.mark.parametrize("labels", [None, ["a", "b", "c"], [0.5, 1.0, 2.0], [("a", 1), ("a", 2), ("b", 1)]])
def test_a_saved_batch_opens_whole(tmp_path, labels):
    t = simulate_decays(3)[0]
    t[1] = np.nan
    with pytest.warns(tc.ModelWarning):
        batch = tc.fit_batch(DECAY, X, pd.DataFrame(t, labels))
    batch.save(tmp_path / "batch.nc")
    loaded = tc.load(tmp_path / "batch.nc")
    pd.testing.assert_frame_equal(loaded.summary(), batch.summary())
    pd.testing.assert_frame_equal(loaded.status, batch.status)
    label = batch.labels[2]
    pd.testing.assert_frame_equal(loaded[label].summary(), batch[label].summary())


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, X), {}, r"shape \(curve_count, row_count\)"),
        ((X, np.ones((24, 3))), {}, "transpose"),
        ((X, np.ones((3, 24)), "sample"), {}, "method must be"),
        ((X, X), {"group": [1, 2]}, "group has 2"),
        ((X, X), {"group": ["a"] * 23 + [None]}, "missing label at row 23"),
        ((X, pd.DataFrame(np.ones((2, 24)), ["a", "a"])), {}, "'a' is repeated"),
    ],
)
def test_bad_input_names_its_cause(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        tc.fit_batch(DECAY, *arguments, **options)


def test_a_dask_array_equals_a_numpy_array():
    import dask.array as da

    t = simulate_decays(30)[0]
    expected = tc.fit_batch(DECAY, X, t, "maximum_likelihood")
    actual = tc.fit_batch(DECAY, X, da.from_array(t, (7, 10)), "maximum_likelihood")
    pd.testing.assert_frame_equal(actual.summary(), expected.summary(), rtol=1e-3, check_index_type=False)
    pd.testing.assert_frame_equal(actual[17].summary(), expected[17].summary())


@pytest.mark.slow
def test_a_long_dask_table_runs_on_a_cluster():
    import dask.dataframe as dd
    from distributed import Client

    t = simulate_decays(12)[0]
    long = pd.DataFrame({"well": np.tile(list("abcdefghijkl"), 24), "x": X.repeat(12), "t": t.T.ravel()})
    expected = tc.fit_batch(DECAY, long.x, long.t, "maximum_likelihood", group=long.well)
    table = dd.from_pandas(long, npartitions=3)
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None):
        actual = tc.fit_batch(DECAY, table.x, table.t, "maximum_likelihood", group=table.well)
        assert actual["c"].weights == pytest.approx(expected["c"].weights)
    pd.testing.assert_frame_equal(actual.summary(), expected.summary(), rtol=1e-3, check_index_type=False)
