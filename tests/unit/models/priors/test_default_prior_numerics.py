"""The default prior against reference computations, and at the limits of float64."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from studies.default_prior import compute_random_case_errors
from support import assert_same_posterior, make_sine_data

import truecurve as tc


@pytest.mark.parametrize("seed", range(12))
def test_default_prior_posterior_matches_oracle(seed):
    assert max(compute_random_case_errors(seed)) < 1e-6


def test_degree_with_overflowing_weights_is_rejected():
    with pytest.raises(ValueError, match="overflow float64"):
        tc.analytic(tc.CurveModel(tc.Polynomial(400)), *make_sine_data(200))


@pytest.mark.parametrize("subset", [slice(0, 25, 2), slice(2), slice(1)], ids=str)
@pytest.mark.parametrize(
    "basis", [tc.Polynomial(5), tc.Spline(6) + tc.Fourier(2, 0.3), tc.Polynomial(2)], ids=str
)
def test_bound_model_on_row_subset_matches_dense_quadrature(basis, subset):
    """On a subset, the unpenalized columns are not orthogonal to the penalized ones and may be rank-deficient."""
    x, t = make_sine_data(40)
    model = tc.analytic(tc.CurveModel(basis, beta=7), x, t).model
    fit, prior = tc.analytic(model, x[subset], t[subset]), model.weight_prior
    columns, new_columns = (
        model.design.compute_columns(points) @ np.linalg.inv(prior.matrix) for points in (x[subset], x)
    )
    prior_sds = np.exp(np.linspace(-25, 5, 601))
    log_densities, means, second_moments = [], [], []
    for prior_sd in prior_sds:
        variance = np.where(prior.is_penalized, prior_sd**2, 1)
        kernel, offset = (
            columns * variance @ columns.T + np.eye(len(columns)) / 7,
            t[subset] - columns @ prior.target,
        )
        gain = np.linalg.solve(kernel, columns * variance @ new_columns.T)
        log_densities.append(
            np.log(prior_sd)
            - prior_sd
            - (offset @ np.linalg.solve(kernel, offset) + np.linalg.slogdet(2 * np.pi * kernel)[1]) / 2
        )
        means.append(new_columns @ prior.target + offset @ gain)
        second_moments.append(
            new_columns**2 @ variance
            - np.sum(gain * (columns * variance @ new_columns.T), axis=0)
            + means[-1] ** 2
        )
    mean, second_moment = (np.average(values, 0, np.exp(log_densities)) for values in (means, second_moments))
    assert fit.log_evidence == pytest.approx(np.log(np.exp(log_densities).sum() * 0.05), abs=1e-6)
    assert_allclose(fit.predict(x).mean, mean, atol=1e-6)
    assert_allclose(fit.predict(x).curve_sd, np.sqrt(second_moment - mean**2), rtol=1e-6)


def test_models_bound_to_different_data_are_unequal():
    x, t = make_sine_data(20)
    model = tc.CurveModel(tc.Polynomial(1))
    assert tc.analytic(model, x, t).model != tc.analytic(model, x, 50 * t).model


@pytest.mark.parametrize("method", [tc.maximum_likelihood, tc.analytic])
@pytest.mark.parametrize(
    ("basis", "x"),
    [
        (tc.Fourier(12, "1D"), pd.date_range("2024-01-01", periods=240, freq="h")),
        (tc.Fourier(12, 24), np.arange(240.0)),
        (tc.Fourier(6, 1), 1990 + np.arange(240) / 12),
        (tc.Function(lambda x: np.column_stack([x, np.sin(np.pi * x)])), np.arange(240.0)),
        (
            tc.Linear(),
            np.column_stack([np.arange(240), np.sin(np.arange(240)) ** 2 + np.cos(np.arange(240)) ** 2]),
        ),
    ],
    ids=["dates", "hours", "years", "Function", "Linear"],
)
def test_column_of_rounding_error_is_treated_as_degenerate(method, basis, x):
    t = np.random.default_rng(0).normal(size=240)
    with pytest.raises(ValueError, match="not unique"):
        method(tc.CurveModel(basis, prior=tc.Flat()), x, t)
    if isinstance(basis, tc.Fourier):
        assert np.abs(tc.analytic(tc.CurveModel(basis), x, t).weights).max() < 1
    else:
        with pytest.raises(ValueError, match="is constant over the data"):
            tc.analytic(tc.CurveModel(basis), x, t)


def test_large_integer_x_is_not_treated_as_rounding_error():
    x, t = make_sine_data(30)
    quartic, nanoseconds = tc.CurveModel(tc.Polynomial(4)), 1.7e18 + 2.0**20 * np.arange(30)
    assert_same_posterior(
        tc.maximum_likelihood(quartic, x, t), tc.maximum_likelihood(quartic, nanoseconds, t), x, nanoseconds
    )
