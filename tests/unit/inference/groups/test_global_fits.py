import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles.reference_data import load_reference_table
from scipy import optimize, special, stats
from studies.grouped_problems import PLATE_MODEL, simulate_plate
from support import requires_reference_data

import truecurve as tc

X = np.linspace(0, 8, 12)
NOISE_SD, PRIOR_SD, LOW, HIGH = 0.2, 5.0, 0.5, 10.0
T = np.random.default_rng(0).normal([1 + 4 * np.exp(-X / 2), 2 - 3 * np.exp(-X / 2.5)], NOISE_SD)
DATA = {"x": np.tile(X, 2), "t": T.ravel(), "group": np.repeat(["A", "B"], len(X))}
LIFETIMES = LOW * (HIGH / LOW) ** ((np.arange(2000) + 0.5) / 2000)


def build_decay_model(shared):
    return tc.CurveModel(
        tc.Decay(tc.LogUniform(LOW, HIGH)), prior=tc.Normal(0, PRIOR_SD), noise_sd=NOISE_SD, shared=shared
    )


@pytest.fixture(scope="module")
def log_evidence_grid():
    """log N(t | 0, σ²I + s²ΦΦᵀ), as (lifetime, group)."""
    columns = (np.column_stack([np.ones(len(X)), np.exp(-X / lifetime)]) for lifetime in LIFETIMES)
    return np.array(
        [
            stats.multivariate_normal(cov=NOISE_SD**2 * np.eye(len(X)) + PRIOR_SD**2 * phi @ phi.T).logpdf(T)
            for phi in columns
        ]
    )


@pytest.fixture(scope="module")
def plate():
    return simulate_plate(np.random.default_rng(0), [0.3, 1, 5])


@pytest.fixture(scope="module")
def plate_fit(plate):
    return tc.analytic(PLATE_MODEL, plate.x, plate.t, group=plate.group)


def assert_row_matches(row, values, log_masses):
    masses = special.softmax(np.ravel(log_masses))[order := np.argsort(values, axis=None)]
    expected = np.interp([0.5, 0.025, 0.975], masses.cumsum() - masses / 2, np.ravel(values)[order])
    assert_allclose(row[["estimate", "low", "high"]], expected, atol=0.03 * row.sd)


def test_shared_lifetime_matches_quadrature(log_evidence_grid):
    fit = tc.analytic(build_decay_model("lifetime"), **DATA)
    assert fit.log_evidence == pytest.approx(
        special.logsumexp(log_evidence_grid.sum(axis=1), b=1 / len(LIFETIMES)), abs=1e-3
    )
    assert_row_matches(fit.summary().loc["lifetime"], LIFETIMES, log_evidence_grid.sum(axis=1))
    names = "lifetime", "noise_sd", "half_life", "constant[A]", "height[A]", "constant[B]", "height[B]"
    assert tuple(fit.summary().index) == names


def test_local_lifetimes_and_their_ratio_match_quadrature(log_evidence_grid):
    fit = tc.analytic(build_decay_model(()), **DATA)
    assert fit.log_evidence == pytest.approx(
        special.logsumexp(log_evidence_grid, b=1 / len(LIFETIMES), axis=0).sum(), abs=3e-3
    )
    assert_row_matches(fit.summary().loc["lifetime[B]"], LIFETIMES, log_evidence_grid[:, 1])
    ratio = fit.derived(lambda lifetime: lifetime["B"] / lifetime["A"]).iloc[0]
    assert_row_matches(ratio, np.outer(1 / LIFETIMES, LIFETIMES), np.add.outer(*log_evidence_grid.T))


@pytest.mark.filterwarnings("ignore:Model check")  # the data are decays
@pytest.mark.parametrize("origin", [0, 2000])
def test_parallel_lines_match_students_t(origin):
    """Far from the origin, each intercept is nearly a function of the shared slope."""
    x, t, group = DATA["x"] + origin, DATA["t"], DATA["group"]
    model = tc.CurveModel(tc.Polynomial(1), prior=tc.Flat(), beta=tc.Flat(), shared="x")
    design = np.column_stack([x, group == "A", group == "B"])
    estimates, (rss,), *_ = np.linalg.lstsq(design, t)
    dof = len(t) - 4  # a flat prior on the noise sd takes one more
    margins = stats.t(dof).ppf(0.975) * np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * rss / dof)
    summary = tc.analytic(model, x, t, group=group).summary().loc[["x", "constant[A]", "constant[B]"]]
    assert_allclose((summary.high - estimates) / margins, 1, atol=0.01)
    assert_allclose((summary.low - estimates) / margins, -1, atol=0.01)


def assert_matches_scipy(summary, names, compute_residuals, start):
    result = optimize.least_squares(
        compute_residuals, start, jac="3-point", xtol=1e-14, ftol=1e-14, gtol=1e-14
    )
    errors = np.sqrt(
        np.diag(np.linalg.inv(result.jac.T @ result.jac)) * 2 * result.cost / (len(result.fun) - len(start))
    )
    assert_allclose(summary.estimate[names], result.x, rtol=1e-6)
    assert_allclose(summary.sd[names], errors, rtol=1e-5)


@requires_reference_data
def test_puromycin_matches_scipy():
    table = load_reference_table("classic/puromycin.csv")
    fit = tc.maximum_likelihood(
        tc.CurveModel(tc.Saturation(intercept=False), shared="half"),
        table.conc,
        table.rate,
        group=table.state,
    )
    assert_matches_scipy(
        fit.summary(),
        ["half", "height[treated]", "height[untreated]"],
        lambda p: (
            np.where(table.state == "treated", p[1], p[2]) * table.conc / (p[0] + table.conc) - table.rate
        ),
        [0.05, 200, 160],
    )


@requires_reference_data
def test_dnase_matches_scipy():
    table = load_reference_table("classic/dnase.csv")
    fit = tc.maximum_likelihood(
        tc.CurveModel(tc.Hill(), shared=["bottom", "top", "slope"]),
        table.conc,
        table.density,
        group=table.Run,
    )
    codes, runs = pd.factorize(table.Run)
    assert_matches_scipy(
        fit.summary(),
        ["bottom", "top", "slope", *(f"ec50[{run}]" for run in runs)],
        lambda p: p[0] + (p[1] - p[0]) / (1 + (p[3:][codes] / table.conc) ** p[2]) - table.density,
        [0.01, 2.4, 1, *[4] * len(runs)],
    )


def test_counts_match_statsmodels():
    import statsmodels.api as sm

    x, group = DATA["x"], DATA["group"]
    t = np.random.default_rng(1).poisson(3 * np.exp(x / 4 - (group == "A")))
    model = tc.CurveModel(tc.Polynomial(1), noise=tc.Poisson(), shared="x")
    summary = tc.maximum_likelihood(model, x, t, group=group, exposure=3).summary()
    design = np.column_stack([x, group == "A", group == "B"])
    expected = sm.GLM(t, design, sm.families.Poisson(), exposure=np.full(len(t), 3)).fit(tol=1e-12)
    assert_allclose(summary[["estimate", "sd"]].T, [expected.params, expected.bse], rtol=1e-5)


def test_delta_method_includes_the_covariance_between_groups():
    fit = tc.maximum_likelihood(tc.CurveModel(tc.Polynomial(1), shared="x"), **DATA)
    design = np.column_stack([np.ones(24), DATA["x"], DATA["group"] == "B"])
    expected = tc.maximum_likelihood(tc.CurveModel(tc.Linear()), design[:, 1:], DATA["t"]).summary().iloc[2]
    assert_allclose(fit.derived(lambda constant: constant["B"] - constant["A"]).iloc[0], expected, rtol=1e-6)


@pytest.mark.parametrize("method", [tc.analytic, tc.maximum_likelihood])
def test_an_inactive_compound_is_named_and_does_not_spoil_the_others(method):
    x, t, group, _ = simulate_plate(np.random.default_rng(1), [0.3, 1e7, 3])
    with pytest.warns(tc.ModelWarning, match=r"1 of 3 groups: 1 \(ec50"):
        fit = method(PLATE_MODEL, x, t, group=group)
    assert list(fit.undetermined) == [1]
    names, is_active = ["top", "ec50[0]", "ec50[2]"], group != 1
    expected = method(PLATE_MODEL, x[is_active], t[is_active], group=group[is_active]).summary().loc[names]
    assert np.abs((fit.summary().estimate[names] - expected.estimate) / expected.sd).max() < 1


def test_row_order_labels_and_masks_do_not_matter(plate):
    order, labels = np.random.default_rng(0).permutation(36), np.array(["b", "a", "c"])
    expected = tc.maximum_likelihood(
        PLATE_MODEL, plate.x[1:], plate.t[1:], group=labels[plate.group[1:]]
    ).summary()
    group = pd.Categorical(labels[plate.group[order]], ["c", "unused", "a", "b"])
    fit = tc.maximum_likelihood(
        PLATE_MODEL, plate.x[order], np.ma.MaskedArray(plate.t[order], order == 0), group=group
    )
    assert fit.groups == ("c", "a", "b")
    pd.testing.assert_frame_equal(fit.summary().loc[expected.index], expected, rtol=1e-5)


def test_a_selected_group_has_the_read_outs_of_a_single_curve(plate_fit):
    fit, summary = plate_fit.select_group(1), plate_fit.summary()
    assert_allclose(fit.summary().loc["ec50"], summary.loc["ec50[1]"], atol=0.03 * summary.sd["ec50[1]"])
    assert_allclose(
        np.ravel(fit.predict(0).curve_interval()),
        summary.loc["bottom", ["low", "high"]],
        atol=0.03 * summary.sd["bottom"],
    )
    assert fit.derivative(1).mean > 0
    assert fit.integral(0, 1).mean == pytest.approx(
        np.mean(fit.predict(np.linspace(0, 1, 50)).curve_mean), rel=0.02
    )
    assert fit.invert([52]).solutions[0].low < summary.estimate["ec50[1]"]
    assert not fit.residuals.findings
    assert "group 1" in str(fit)


def test_derived_takes_scalar_functions_and_all_groups(plate_fit):
    summary = plate_fit.summary()
    logarithm = plate_fit.derived(lambda ec50: math.log(ec50[2])).iloc[0]
    assert math.exp(logarithm.high) == pytest.approx(
        summary.high["ec50[2]"], abs=0.04 * summary.sd["ec50[2]"]
    )
    largest = plate_fit.derived(lambda ec50, top: np.max(list(ec50.values()), axis=0) + 0 * top).iloc[0]
    assert largest.estimate == pytest.approx(summary.estimate["ec50[2]"], rel=0.005)
    with pytest.raises(ValueError, match="mapping by group"):
        plate_fit.derived(lambda ec50: 2 * ec50)
    with pytest.raises(ValueError, match="no group 7"):
        plate_fit.derived(lambda ec50: ec50[7])


@pytest.mark.parametrize(("lifetimes", "expected"), [((3, 3), "shared"), ((2, 4), "separate")])
def test_compare_finds_whether_a_parameter_is_shared(lifetimes, expected):
    t = np.random.default_rng(2).normal(np.exp(-X / np.c_[list(lifetimes)]) * [[3], [5]], 0.05).ravel()
    models = {"shared": tc.CurveModel(tc.Decay(), shared="lifetime"), "separate": tc.CurveModel(tc.Decay())}
    comparison = tc.compare(models, DATA["x"], t, group=DATA["group"])
    assert f"Best by evidence: {expected}" in str(comparison)
    assert_allclose(comparison.table["effective parameters"], [5, 6], atol=0.4)


@pytest.mark.parametrize(("group_count", "axes_count"), [(3, 1), (7, 8)])
def test_plot_has_a_curve_for_each_group(group_count, axes_count):
    x, t, group, _ = simulate_plate(np.random.default_rng(0), np.geomspace(0.1, 10, group_count))
    axes = np.ravel(tc.maximum_likelihood(PLATE_MODEL, x, t, group=[f"${each}$" for each in group]).plot())
    axes[0].figure.canvas.draw()
    assert (len(axes), sum(len(ax.collections) for ax in axes)) == (axes_count, group_count)


def test_saved_fits_open_whole(tmp_path, plate, plate_fit):
    path = tmp_path / "fit.nc"
    for fit in (plate_fit, tc.maximum_likelihood(PLATE_MODEL, plate.x, plate.t, group=plate.group)):
        fit.save(path)
        loaded = tc.load(path)
        assert str(loaded) == str(fit)
        pd.testing.assert_frame_equal(
            *(each.derived(lambda slope: slope[0] - slope[1]) for each in (loaded, fit))
        )
        assert loaded.plot().lines
        (single := fit.select_group(0)).save(path)
        assert str(tc.load(path).predict([1])) == str(single.predict([1]))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (tc.CurveModel(tc.Decay(), shared="tau"), {}, "Choose from: constant, height, lifetime"),
        (tc.CurveModel(tc.Decay(), shared="lifetime"), {"group": None}, "shared= needs group="),
        (tc.CurveModel(tc.Decay()), {"t": np.exp(-DATA["x"])}, "do not determine the noise"),
        (tc.CurveModel(tc.Decay()), {"group": ["A", "B"]}, "group has 2 rows"),
        (tc.CurveModel(tc.Decay()), {"group": ["A"] * 23 + [None]}, "missing label at row 23"),
        (tc.CurveModel(tc.Polynomial(1), noise=tc.Correlated()), {}, "this model's is Correlated"),
        (tc.CurveModel(tc.Polynomial(1)), {"sigma": 1, "sigma_x": 0.1}, "group= takes independent"),
        (tc.CurveModel(tc.Nonlinear(lambda x, a: a * x / x.sum())), {}, "does not depend on the other x"),
    ],
)
def test_bad_input_names_its_cause(model, options, message):
    with pytest.raises(ValueError, match=message):
        tc.analytic(model, **DATA | options)


@pytest.mark.slow
def test_nuts_agrees_and_planted_faults_do_not(tmp_path, plate, plate_fit):
    sampled = tc.sample(PLATE_MODEL, plate.x, plate.t, group=plate.group, draws=3000, seed=1)
    assert tc.validate(sampled, plate_fit).verdict == "agrees"
    posterior = sampled.idata.posterior.to_dataset()
    assert (posterior.ec50.dims, posterior.group.values.tolist()) == (("chain", "draw", "group"), [0, 1, 2])
    shifted = posterior.assign(slope=posterior.slope + [0, 0.15, 0] * posterior.slope.std(["chain", "draw"]))
    decorrelated = posterior.assign(top=posterior.top.roll(draw=500))
    assert [tc.validate(each, plate_fit).verdict for each in (shifted, decorrelated)] == ["disagrees"] * 2
    sampled.save(tmp_path / "fit.nc")
    assert str(tc.load(tmp_path / "fit.nc")) == str(sampled)
    assert sampled.select_group(0).predict(1).mean == pytest.approx(
        plate_fit.select_group(0).predict(1).mean, rel=0.005
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise", "simulate"),
    [
        (tc.StudentT(), lambda generator, curve: curve + generator.standard_t(3, 24)),
        (tc.Poisson(), lambda generator, curve: generator.poisson(curve)),
    ],
    ids=["Student-t", "Poisson"],
)
def test_nuts_agrees_under_other_likelihoods(noise, simulate):
    t = simulate(np.random.default_rng(0), np.repeat([40, 90], 12) * np.exp(-DATA["x"] / 3))
    model, data = tc.CurveModel(tc.Decay(intercept=False), noise=noise, shared="lifetime"), DATA | {"t": t}
    assert (
        tc.validate(tc.sample(model, **data, draws=4000, seed=1), tc.analytic(model, **data)).verdict
        == "agrees"
    )


def test_a_heavy_tail_of_a_local_weight_matches_quadrature():
    """One row sets each height, and may be an outlier. Few draws for each shared point would miss that tail."""
    t = np.repeat([40, 90], 12) * np.exp(-DATA["x"] / 3) + np.random.default_rng(0).standard_t(3, 24)
    term, prior = tc.Decay(tc.LogUniform(2.5, 3.5), intercept=False), tc.Normal(65, 1000)
    model = tc.CurveModel(
        term, noise=tc.StudentT(4), prior=prior, noise_sd=tc.LogUniform(0.5, 4), shared="lifetime"
    )
    lifetimes, sds, offsets = np.ix_(
        np.geomspace(2.5, 3.5, 40), np.geomspace(0.5, 4, 30), np.linspace(-16, 16, 400)
    )
    first, second = (
        sum(
            stats.t.logpdf(y, 4, (centre + offsets) * np.exp(-x / lifetimes), sds)
            for x, y in zip(X, rows, strict=True)
        )
        for centre, rows in zip([40, 92], t.reshape(2, -1), strict=True)
    )
    log_masses = special.logsumexp(special.logsumexp(first, axis=2, keepdims=True) + second, axis=(0, 1))
    assert_row_matches(
        tc.analytic(model, **DATA | {"t": t}).summary().loc["height[B]"], 92 + offsets, log_masses
    )
