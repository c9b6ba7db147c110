"""The draws and references that `validate` accepts, and the order of its decisions."""

import json

import arviz as az
import numpy as np
import pytest
from helpers.diagnoses import assert_disagrees
from numpy.testing import assert_allclose
from studies.verdict_rates import unwhiten_draws
from support import draw_independent_samples, make_sine_data

import truecurve as tc


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1e9])
@pytest.mark.parametrize("sd_ratio", [1.0, 0.9])
def test_verdict_is_invariant_to_units(unit, sd_ratio):
    x, t = make_sine_data(20)

    def compute_verdict(x_unit, t_unit):
        scale = t_unit / x_unit ** np.arange(4)
        exact = tc.analytic(
            tc.CurveModel(tc.Polynomial(3), prior=tc.Normal(0, 9 * scale), beta=11 / t_unit**2),
            x * x_unit,
            t * t_unit,
        )
        z = sd_ratio * np.random.default_rng(0).standard_normal((4, 1000, 4))
        return tc.validate(unwhiten_draws(exact, z), exact)

    baseline = compute_verdict(1.0, 1.0)
    assert baseline.verdict == ("agrees" if sd_ratio == 1 else "disagrees")
    for rescaled in (compute_verdict(unit, 1.0), compute_verdict(1.0, unit), compute_verdict(unit, 1 / unit)):
        assert rescaled.verdict == baseline.verdict
        assert_allclose(
            [check.p for check in rescaled.checks], [check.p for check in baseline.checks], atol=1e-4
        )


def test_nonconvergence_takes_precedence_over_rejection(exact):
    wrong_draws = draw_independent_samples(exact) * 2
    with_nan, stuck, separated = wrong_draws.copy(), wrong_draws.copy(), wrong_draws.copy()
    with_nan[1, 5, 0], stuck[2], separated[0] = np.nan, wrong_draws[2, 0], wrong_draws[0] + exact.weight_sd
    for draws, message in (
        (with_nan, "NaN"),
        (stuck, "Chain 2 is stuck"),
        (separated, "R-hat"),
        (wrong_draws[:, :50], "ESS"),
    ):
        verdict = tc.validate(draws, exact)
        assert verdict.verdict == "inconclusive"
        assert message in str(verdict)
        json.dumps(verdict.to_dict(), allow_nan=False)


def test_small_error_disagrees_with_enough_draws():
    draws = np.random.default_rng(0).normal(0.02, 1, (4, 100_000))
    assert_disagrees(tc.validate(draws, tc.Exact(0, 1)), "sd too high")


@pytest.fixture(scope="module")
def draws(exact):
    return draw_independent_samples(exact)


@pytest.fixture(scope="module")
def tree(draws):
    return az.from_dict({"posterior": {"slopes": draws[..., 1:], "intercept": draws[..., 0]}})


@pytest.fixture(scope="module")
def array_verdict(exact, draws):
    return tc.validate(draws, exact)


def test_tree_and_array_give_same_verdict(exact, tree, array_verdict):
    tree_verdict = tc.validate(tree, exact, var_names=["intercept", "slopes"])
    assert tree_verdict.to_dict() == array_verdict.to_dict()


def test_verdict_text_summarizes_draws_and_omits_passed_tests(array_verdict):
    assert "Read 4 chain(s) of 2,000 draws of 10 parameter(s)" in str(array_verdict)
    assert str(array_verdict).splitlines()[1].startswith("In normal scores, every mean is shown")
    assert "means, jointly" not in str(array_verdict) + array_verdict._repr_html_()


def test_verdict_tables_list_tests_and_sampled_means(draws, array_verdict):
    assert array_verdict.tests.set_index("test").result["means, jointly"] == "passes"
    assert_allclose(array_verdict.table["sampled mean"][:10], draws.mean(axis=(0, 1)))


def test_tree_with_unknown_variables_requires_var_names(exact, tree):
    with pytest.raises(ValueError, match="var_names"):
        tc.validate(tree, exact)


@pytest.mark.parametrize("axes", [(1, 0, 2), (2, 0, 1), (0, 2, 1)])
def test_swapped_axes_raise(exact, axes):
    with pytest.raises(ValueError, match="look swapped"):
        tc.validate(draw_independent_samples(exact).transpose(axes), exact)


@pytest.mark.parametrize(
    "covariance", [[[1, 2], [2, 1]], [[1, 0.5], [0.1, 1]], [[1, 0], [0, 0]], [1, 1], [[1, 0], [0, np.nan]]]
)
def test_invalid_covariance_raises(covariance):
    with pytest.raises(ValueError, match="covariance must"):
        tc.Exact([0, 0], covariance)
