"""Priors on `noise_sd`, and validation of prior arguments."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import make_sine_data

import truecurve as tc
from truecurve.models.priors.prior import Prior


@pytest.mark.parametrize("row_count", [4, 5, 30])
def test_flat_prior_with_wide_log_uniform_gives_t_interval(row_count):
    x, t = make_sine_data(row_count)
    fit = tc.analytic(
        tc.CurveModel(tc.Polynomial(1), prior=tc.Flat(), noise_sd=tc.LogUniform(1e-9, 1e9)), x, t
    )
    regression = stats.linregress(x, t)
    assert_allclose(
        np.ravel(fit.derivative(0).interval()),
        stats.t.interval(0.95, row_count - 2, regression.slope, regression.stderr),
        rtol=1e-5,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise_sd": tc.Gamma(2, 1)}, "prior on a precision"),
        ({"beta": tc.HalfNormal(2)}, "use noise_sd="),
        ({"alpha": tc.HalfNormal(2)}, "number or a Gamma"),
        ({"prior": tc.HalfNormal(2)}, "prior must be"),
        ({"noise_sd": stats.halfnorm()}, "noise_sd must be"),
        ({"noise_sd": tc.Uniform(-1, 1)}, "0 or more"),
        ({"noise_sd": tc.Normal([1, 2], 1)}, "one mean"),
        ({"noise_sd": 1, "beta": 1}, "not both"),
    ],
)
def test_invalid_prior_argument_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        tc.CurveModel(tc.Polynomial(1), **options)


def test_incomplete_prior_subclass_cannot_be_instantiated():
    @dataclass(frozen=True)
    class IncompletePrior(Prior):
        def compute_log_density(self, value):
            return -value

    with pytest.raises(TypeError, match="build_pymc_spec"):
        IncompletePrior()
